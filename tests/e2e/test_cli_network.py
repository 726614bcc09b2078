"""The command line's network and secret commands, as far as they need no upstream server."""

import json
import os
import pty
import signal
import subprocess
import termios

import pytest
from harness.server import ENV, SPACE

VALUE = b"correct-horse-battery"
CURL = ("curl", "-fsS", "--max-time", "60")


@pytest.fixture
def cli(client, server):
    def run(*arguments, code=0, **options):
        result = server.cli(*arguments, **options)
        assert result.returncode == code, result.stderr
        assert VALUE not in result.stdout + result.stderr
        return result.stderr.decode() if code else result.stdout.decode().strip()

    yield run
    for secret in client.get("/v1/secrets").ok()["data"]:
        client.request("DELETE", f"/v1/secrets/{secret['name']}").ok()


def launch(server, *arguments, **options):
    return subprocess.Popen([SPACE, *arguments], env={**ENV, **server.variables}, **options)


def test_a_secret_is_set_rotated_narrowed_listed_and_removed(cli):
    def stored():
        [secret] = json.loads(cli("secret", "ls", "--json"))
        return secret

    hosts = ("--host", "API.example.test.", "--host", "https://git.example.test/")
    cli("secret", "set", "TOKEN", *hosts, "--header", "X-Key", input=VALUE + b"\r\n")
    first = stored()
    assert first["hosts"] == ["api.example.test", "git.example.test"]
    assert first["headers"] == ["X-Key"]

    cli("secret", "set", "TOKEN", input=VALUE + b"2\n")
    assert stored()["version"] > first["version"] and stored()["hosts"] == first["hosts"]

    cli("secret", "set", "TOKEN", "--keep-value", "--host", "api.example.test")
    wider = cli("secret", "set", "TOKEN", "--keep-value", "--host", "other.example.test", code=1)
    assert "other.example.test" in wider
    assert cli("secret", "ls").splitlines()[1].split()[:3] == ["TOKEN", "api.example.test", "X-Key"]

    assert "absent" in cli("secret", "rm", "absent", "TOKEN", code=1)
    assert cli("secret", "ls", "--json") == "[]"


@pytest.mark.parametrize(("keys", "code"), [(b"\n", 0), (b"\x03", -signal.SIGINT)])
def test_a_terminal_hides_the_value_and_gets_its_echo_back(cli, server, keys, code):
    ours, theirs = pty.openpty()
    command = ("secret", "set", "TYPED", "--host", "a.test")
    with launch(server, *command, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        shown = b""
        while b"not shown" not in shown:
            shown += os.read(ours, 4096)
        os.write(ours, VALUE + keys)
        assert process.wait(120) == code
    assert VALUE not in os.read(ours, 4096)
    assert termios.tcgetattr(theirs)[3] & termios.ECHO
    assert ("TYPED" in cli("secret", "ls")) == (code == 0)
    os.close(ours)
    os.close(theirs)


def test_a_sandbox_gets_a_placeholder_for_a_secret(cli):
    cli("secret", "set", "gh.ci", "--host", "*.example.test", input=VALUE)
    box = cli("create", "--secret", "TOKEN=gh.ci@api.example.test")
    [use] = json.loads(cli("inspect", box))["secrets"]
    assert (use["name"], use["env"], use["hosts"]) == ("gh.ci", "TOKEN", ["api.example.test"])
    assert cli("exec", box, "--", "printenv", "TOKEN").startswith("space_secret_")


def test_a_policy_is_printed_and_replaced(cli, tmp_path):
    def egress(*options, **how):
        return json.loads(cli("net", "policy", "web", *options, **how))["egress"]

    cli("create", "--name", "web", "--allow", "PyPI.test.", "--allow", "*.db.test:5432")
    first = cli("net", "policy", "web")
    assert json.loads(first)["egress"]["allow"] == [
        {"domain": "pypi.test"},
        {"wildcard_domain": "*.db.test", "ports": [5432]},
    ]
    public = {"default_action": "allow", "allow": [], "deny": [{"domain": "ads.test"}]}
    assert egress("--net", "public", "--deny", "ads.test") == public == egress()

    saved = tmp_path / "policy.json"
    saved.write_text(first, encoding="utf-8-sig", newline="\r\n")
    assert cli("net", "policy", "web", "--policy", saved) == first
    assert egress("--net", "none") == {"default_action": "deny", "allow": [], "deny": []}
    assert "nonesuch" in cli("net", "policy", "web", "--net", "nonesuch", code=1)


def test_a_failed_run_says_what_was_blocked_and_its_log_outlasts_it(cli, client):
    hint = cli("run", "--allow", "other.test", "--", *CURL, "http://blocked.test/a?q=1", code=22)
    assert hint.splitlines()[-1] == (
        "space: the network policy blocked blocked.test; add --allow blocked.test"
    )
    assert client.sandbox_ids() == []

    log = cli("net", "log")
    assert "deny  http  blocked.test:80 GET /a " in log
    gone = client.get("/v1/network-logs").ok()["data"][0]["sandbox_id"]
    assert cli("net", "log", gone) == cli("net", "log", gone[-8:]) == cli("net", "log", "-f") == log
    entries = [json.loads(line) for line in cli("net", "log", "--json").splitlines()]
    assert entries == client.get(f"/v1/sandboxes/{gone}/network-log").ok()["data"]

    assert json.loads(cli("net", "suggest", "--allowed-only"))["egress"]["allow"] == []
    suggested = cli("net", "suggest")
    assert [rule["domain"] for rule in json.loads(suggested)["egress"]["allow"]] == ["blocked.test"]
    box = cli("create", "--policy", "/dev/stdin", input=suggested.encode())
    assert cli("net", "policy", box) == suggested
    assert cli("net", "log") == ""


def test_a_run_that_succeeds_or_was_not_blocked_gets_no_hint(client, server):
    for script, code in [("curl -s http://blocked.test/; true", 0), ("exit 3", 3)]:
        result = server.cli("run", "--", "sh", "-c", script)
        assert (result.returncode, result.stderr) == (code, b"")


def test_following_a_log_ends_with_the_sandbox(box, server):
    with launch(server, "net", "log", "-f", stdout=subprocess.PIPE, text=True) as follower:
        box.run([*CURL, "http://late.test/"])
        assert "deny  dns   late.test" in follower.stdout.readline()
        box.delete()
        assert follower.wait(120) == 0


def test_mistakes_are_named_and_make_nothing(cli, client, tmp_path):
    broken = tmp_path / "broken.json"
    broken.write_text('{"egress": {"default_action": "deny", "allow": [{"host": "a.test"}]}}')
    for options, cause in [
        (("--allow", "https://pypi.test/simple/"), "Write pypi.test for the whole site"),
        (("--allow", "a.test:99999"), "port"),
        (("--deny", "a.test"), "--deny alone"),
        (("--net", "none", "--allow", "a.test"), "--net none"),
        (("--policy", tmp_path / "absent.json"), "No such file"),
        (("--policy", broken), "egress.allow[0]"),
        (("--secret", "absent"), "absent"),
    ]:
        assert cause in cli("run", *options, "--", "true", code=125), options
    assert client.sandbox_ids() == []

    for arguments, value, cause in [
        (("A", VALUE.decode(), "--host", "a.test"), b"", "only from stdin"),
        (("A", "--host", "a.test", f"--value={VALUE.decode()}"), b"", "only from stdin"),
        (("A", "--host", "a.test"), b"", "no value"),
        (("A", "--host", "a.test"), VALUE + b"\nsecond line\n", "line break"),
        (("A",), VALUE, "needs --host"),
        (("../A", "--host", "a.test"), VALUE, "is not a name"),
    ]:
        assert cause in cli("secret", "set", *arguments, input=value, code=1), arguments
    assert cli("secret", "ls", "--json") == "[]"
    assert "for a new sandbox" in cli("shell", "web", "--allow", "a.test", code=1)
    assert "no sandbox" in cli("net", "log", "nonesuch", code=1)
