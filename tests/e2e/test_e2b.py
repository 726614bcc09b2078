"""E2B's published clients, unmodified. The tests that they run are in tests/e2b.

All that needs the interpreter's template is in this file, so that it boots once.
"""

import base64
import csv
import json
import random
import re
import shutil
import ssl
import sys
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
from harness.agent import PATIENCE, connect
from harness.e2b_clients import DOMAIN, PROJECT, E2bServer, client_variables, raw_request
from harness.server import BIN, ENV, PROGRAMS, altered_copy, eventually

pytestmark = pytest.mark.timeout(1500)


@pytest.fixture(scope="module")
def running_host(server, tmp_path_factory):
    made = E2bServer(tmp_path_factory.mktemp("e2b"), server.state / "snapshots")
    yield made.start()
    made.remove()


@pytest.fixture
def host(running_host):
    yield running_host
    running_host.client.delete_all()


@pytest.fixture(scope="module")
def interpreter(running_host):
    """Under emulation, its first boot takes longer than a client waits."""
    accepted = running_host.client.post("/v1/sandboxes", {"template": "code-interpreter-v1"}).ok()

    def outcome():
        operation = running_host.client.finished(accepted)
        return operation["state"] in ("succeeded", "failed") and operation

    operation = eventually(outcome, timeout=900)
    assert operation["state"] == "succeeded", operation
    running_host.client.delete_all()


def test_the_cli(host):
    host.use("loopback")

    def e2b(*arguments, **options):
        return host.run_cli("sandbox", *arguments, **options)

    def listed(state):
        return [each["sandboxId"] for each in json.loads(e2b("list", "-s", state, "-f", "json"))]

    sandbox = re.findall(r"\b[0-9a-f]{32}\b", e2b("create", "base", "--detach"))[-1]
    script = 'read word; echo "$word $A"; exit 3'
    assert e2b("exec", "-e", "A=b", sandbox, script, input="piped\n", code=3) == "piped b\n"
    sample = json.loads(e2b("metrics", sandbox, "--format", "json").strip().splitlines()[-1])
    assert 0 < sample["memUsed"] < sample["memTotal"]

    e2b("pause", sandbox)
    assert listed("paused") == [sandbox]
    e2b("resume", sandbox)
    assert json.loads(e2b("info", sandbox, "-f", "json"))["state"] == "running"
    log = e2b("logs", sandbox, "--format", "json").strip().splitlines()
    assert re.search("created.*paused.*resumed", " ".join(json.loads(e)["message"] for e in log))

    assert "killed" in e2b("kill", sandbox)
    assert listed("running,paused") == []
    assert '"base"' in host.run_cli("template", "list", "-f", "json")


def test_a_lifetime_outlasts_a_crash_of_the_server(host):
    host.use("loopback")
    key = {"X-API-Key": client_variables(host)["E2B_API_KEY"]}

    def described():
        return {each["sandboxID"]: each for each in raw_request(host, "/v2/sandboxes", key).json()}

    program = """
from e2b import Sandbox
made = [Sandbox.create(lifecycle={"on_timeout": action}) for action in ("kill", "pause", "kill")]
for each in made[:2]:
    each.set_timeout(3)
print(*(each.sandbox_id for each in made))
"""
    killed, paused, running = host.run(sys.executable, "-c", program).split()
    ends_at = described()[running]["endAt"]
    host.kill()
    host.start()
    eventually(lambda: killed not in described() and described()[paused]["state"] == "paused")
    assert (described()[running]["state"], described()[running]["endAt"]) == ("running", ends_at)
    assert datetime.fromisoformat(ends_at) <= datetime.now(UTC) + timedelta(seconds=300)


def test_a_reboot_keeps_the_end_that_was_set(host):
    host.use("loopback")
    key = {"X-API-Key": client_variables(host)["E2B_API_KEY"]}
    program = "from e2b import *; made = Sandbox.create(); made.pause(); made.connect(timeout=9000)"
    host.run(sys.executable, "-c", program)
    host.reboot()
    [described] = eventually(lambda: raw_request(host, "/v2/sandboxes?state=running", key).json())
    assert datetime.fromisoformat(described["endAt"]) > datetime.now(UTC) + timedelta(seconds=8000)


def test_a_timeout_suspends_a_native_sandbox_once(host):
    host.use("loopback")
    box = host.client.create()
    name = box.id.removeprefix("sbx_").replace("-", "")
    host.run(sys.executable, "-c", f"from e2b import Sandbox; Sandbox.set_timeout('{name}', 1)")
    eventually(lambda: box.state == "suspended")
    assert box.out(["echo", "awake"]) == "awake"
    assert host.sql("SELECT ends_at FROM sandboxes") == [(None,)]


def test_move_an_application_over_and_upgrade_the_server_under_it(host, tmp_path):
    host.use("loopback")
    for program in PROGRAMS:
        shutil.copy(BIN / program, tmp_path)
    upgraded = altered_copy(BIN / "space", tmp_path, lambda code: code + b"\0")

    with host.launch(sys.executable, PROJECT / "examples/e2b_application.py") as application:
        try:
            first = application.stdout.readline()
            assert first == "batch 1\n", application.stderr.read()
            host.stop()
            host.how = {"executable": upgraded, "env": ENV}
            host.start()
            *progress, summary = (first + application.stdout.read()).splitlines()
            complaints = application.stderr.read()
            assert application.wait() == 0, complaints
        finally:
            application.kill()
    assert "reconnecting" in complaints
    # What was on its way when the server stopped may come twice. Nothing is lost.
    assert list(dict.fromkeys(progress)) == [f"batch {number}" for number in range(1, 21)]
    assert summary == "20 batches, total 2870"
    assert host.client.sandbox_ids() == []


@pytest.mark.parametrize("transport", ["stdio", pytest.param("http", marks=pytest.mark.slow)])
def test_mcp_runs_python_and_returns_its_figures(host, interpreter, transport):
    with connect(host.client.url, host.client.key, transport=transport) as agent:
        cell = {"sandbox": agent.create(), "timeout_seconds": PATIENCE}
        assert agent.text("run_python", **cell, code="n = 6; print('é'); n * 7") == "é\n42\n"
        assert "ZeroDivisionError" in agent.error("run_python", **cell, code="n / 0")
        assert "All of it is in /tmp/" in agent.text(
            "run_python", **cell, code="print('x' * 99999)"
        )

        plot = "import matplotlib.pyplot as plt; plt.plot([1, n]); plt.show()"
        text, image = agent.call("run_python", **cell, code=plot).content
        assert ("[Image 1]" in text.text, image.mime_type) == (True, "image/png")
        assert base64.b64decode(image.data).startswith(b"\x89PNG")

        hurried = cell | {"timeout_seconds": 1}
        assert "interrupted" in agent.error("run_python", **hurried, code="while True: pass")
        assert agent.text("run_python", **cell, code="n") == "6\n"


def test_analyse_a_file_with_no_network(host, interpreter, tmp_path):
    host.use("loopback")
    chance = random.Random(2)
    regions = ["north", "east", "south", "west"]
    rows = [
        (chance.choice(regions), chance.randint(1, 12), chance.randrange(10**6))
        for _ in range(400_000)
    ]
    with (tmp_path / "sales.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("region", "month", "amount"), *rows])

    def best(column):
        totals = Counter[object]()
        for row in rows:
            totals[row[column]] += row[2]
        return totals.most_common(1)[0][0]

    example = PROJECT / "examples/analyse_a_file.py"
    assert host.run(
        sys.executable, example, "sales.csv", "chart.png", cwd=tmp_path
    ).splitlines() == [
        "rows: 400000",
        f"best region: {best(0)}",
        f"best month: {best(1)}",
        f"largest sale: {max(row[2] for row in rows)}",
        "network: blocked",
        "rows after a timeout: 400000",
        "rows after a pause: 400000",
        "chart: Sales by region, with 4 bars",
    ]
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")
    assert host.client.sandbox_ids() == []


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


# Each client runs all its tests one way in, and those marked "smoke" another.
@pytest.mark.parametrize(
    ("way", "name", "scope"),
    [
        ("loopback", "python_baseline", "all"),
        ("loopback", "python_newest", "smoke"),
        ("loopback", "javascript", "all"),
        slow("loopback", "python_newest", "all"),
        ("own_root", "python_baseline", "smoke"),
        ("own_root", "python_newest", "all"),
        slow("own_root", "python_baseline", "all"),
        slow("own_root", "javascript", "all"),
        ("operators", "javascript", "smoke"),
    ],
)
def test_a_client(host, interpreter, pytestconfig, way, name, scope):
    host.use(way)
    if name == "javascript":
        report = host.run_javascript_suite(*["--test-name-pattern=^smoke:"] * (scope == "smoke"))
        passed = re.findall(r"^# pass (\d+)", report, re.M)
    else:
        everything = "" if pytestconfig.getoption("--full") else "not slow"
        marks = "smoke" if scope == "smoke" else everything
        report = host.run_python_suite("-m", marks, baseline=name == "python_baseline")
        passed = re.findall(r"(\d+) passed", report)
    print(report)
    assert int(passed[-1]) >= 5
    assert host.client.sandbox_ids() == []


def test_the_api_is_not_signed_by_the_root_that_guests_trust(host):
    host.use("own_root")

    def handshake(root, name):
        context = ssl.create_default_context(cafile=root)
        with host.connect() as plain:
            context.wrap_socket(plain, server_hostname=name).close()

    handshake(host.root, f"api.{DOMAIN}")
    with pytest.raises(ssl.SSLCertVerificationError):
        handshake(host.state / "interception-root.pem", f"api.{DOMAIN}")
    with pytest.raises(ssl.SSLError):
        handshake(host.root, "elsewhere.test")
    assert "PRIVATE KEY" not in host.root.read_text()
