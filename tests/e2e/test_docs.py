"""The manual's examples run as they are written. docs/development.md has the rules."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from harness.docs import BLOCK, BLOCKS, PAGES, PROJECT, anchors_of, blocks_of, links_of, run_by
from harness.internet import SHARED
from harness.oauth import CLIENT_ID, Provider
from harness.packages import serve_greeting
from harness.server import BIN, ENV, space

TOKEN = "dummy-token-of-the-manual"
# What the examples take their reader to have.
FILES = {
    "token.txt": TOKEN,
    "new-token.txt": f"new-{TOKEN}",
    "aws-key.json": json.dumps({"access_key_id": "AKIAOFTHEMANUAL", "secret_access_key": TOKEN}),
    "project/main.js": "console.log('from', 'node')",
    "train.py": "import time; time.sleep(3600)",
    "run.sh": "true",
    "input/data.csv": "",
    "your_application.py": "import e2b; print(e2b.Sandbox.create().commands.run('id').stdout)",
}
HOSTS = ["pypi.org", "files.pythonhosted.org", "api.github.com", "example.com"]
HOSTS += ["api.example.com", "auth.example.com", "s3.amazonaws.com"]
# What a page's script prints, beyond succeeding.
PRINTS = {
    "README.md": ["installed requests", "hello from api.github.com", "from node", "cloud-amd64"],
    "api.md": ['"data_base64":"NDIK"', '"data_base64":"Ygo="', '"aGkK"', "PRETTY_NAME"],
    "aws.md": ["hello from s3.amazonaws.com"],
    "configuration.md": ["cloud-amd64"],
    "copying.md": ["project/main.js"],
    "e2b.md": ["uid=1000(user)"],
    "first-sandbox.md": [
        "north 165\nsouth 80\nno network",
        "installed requests",
        "space_preview_token=",
        "python3 -m http.server",
    ],
    "fork-and-rewind.md": [
        "total 999",
        "total 100\ntally.py\ntotal 101\ntotal 102\ntotal 103\ntotal 100\n",
    ],
    "install.md": ["Freed "],
    "keep-a-key-out.md": ["space_secret_", "hello from api.github.com", "POST: 403"],
    "lifecycle.md": ["python3 train.py"],
    "log-in.md": ["space_secret_", "me ****"],
    "network.md": ["hello from example.com", '"domain": "api.github.com"'],
    "oauth.md": ["owner ****"],
    "ports.md": ["space_preview_token=", "Directory listing"],
    "recovery.md": ["days of work"],
    "team-server.md": ["hello from CI", "POST /v1/sandboxes", "the key is refused"],
    "teams.md": ["research"],
    "templates.md": ["sha256:", "The builder template is ready"],
    "volumes.md": ["data.csv"],
}


def script_of(page):
    as_shell = {"sh": str, "python": lambda text: f"python -c {shlex.quote(text)}\n"}
    blocks = [each for each in blocks_of(page) if not each.mark and each.language in as_shell]
    return "".join(as_shell[each.language](each.text) for each in blocks)


def run_script(script, server, directory, **more):
    path = f"{BIN}:{Path(sys.executable).parent}:{ENV['PATH']}"
    result = subprocess.run(
        ["bash", "-exo", "pipefail", "-c", 'sudo() { "$@"; }\n' + script],
        cwd=directory,
        env={**ENV, "PATH": path, "SPACE_DATA_DIR": server.directory, **more},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_each_example_is_run_or_says_why_not():
    sources = "".join(path.read_text() for path in Path(__file__).parent.glob("test_*.py"))
    for block in BLOCKS:
        if test := re.fullmatch(r"run by (test_\w+)", block.mark):
            assert f"def {test[1]}(" in sources, block.place
            assert re.search(rf'run_by\(\s*"{test[1]}"', sources), block.place
        elif not re.fullmatch(r"not run: \S.{8,}", block.mark):
            assert not block.mark, block.place
            assert block.language in ("sh", "python", "toml", "text"), block.place
    for page in PAGES:
        prose = BLOCK.sub("", page.read_text())
        assert not re.search(r"\n\n {4}|^ *```", prose, re.M), f"{page.name} has an odd block"
    assert {page.name for page in PAGES if script_of(page)} == set(PRINTS)


def test_links_lead_somewhere():
    broken = [
        f"{page.relative_to(PROJECT)}: {target.name}#{anchor}"
        for page in [*PAGES, PROJECT / "CHANGELOG.md"]
        for target, anchor in links_of(page)
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]
    assert broken == []


@pytest.mark.parametrize("index", ["README.md", "docs/README.md"])
def test_an_index_links_to_every_page(index):
    linked = {target for target, _ in links_of(PROJECT / index)}
    assert set(PAGES) - linked - {PROJECT / index} == set()


def test_the_first_example(server, client):
    [example] = run_by("test_the_first_example")
    lines = (PROJECT / "LICENSE").read_text().count("\n")
    assert run_script(example, server, PROJECT) == f"{lines}\n"
    assert client.sandbox_ids() == []


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[] if name == "api.md" else pytest.mark.slow) for name in PRINTS],
)
def test_a_page(name, own_server, internet, tmp_path):
    for path, text in FILES.items():
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text(text)
    internet.zone.update(dict.fromkeys(HOSTS, (SHARED,)))
    serve_greeting(internet, "requests")
    oauth = {"token_url": "https://auth.example.com/oauth/token", "client_id": CLIENT_ID}
    oauth["refresh_token"] = Provider(internet).refresh_token
    (tmp_path / "oauth.json").write_text(json.dumps(oauth))
    server = own_server(internet.config() + "[limits]\nmemory_mib = 100000\n")
    [page] = [each for each in PAGES if each.name == name and script_of(each)]
    # `space prune` must not reach this machine's cache.
    cache = {"XDG_CACHE_HOME": tmp_path} if name == "install.md" else {}
    output = run_script(script_of(page), server, tmp_path, **cache)
    assert [each for each in PRINTS[name] if each not in output] == [], output
    assert '"retryable"' not in output, output  # curl succeeds even if its reply is an error.
    assert TOKEN not in output
    assert internet.saw(TOKEN) == ("token.txt" in script_of(page))


def test_the_settings_load(internet, tmp_path):
    (tmp_path / "company-ca.pem").write_bytes(internet.authority.root.read_bytes())
    config = tmp_path / "config.toml"
    for block in [each for each in BLOCKS if each.language == "toml" and not each.mark]:
        config.write_text(block.text.replace("/etc/space", str(tmp_path)))
        # The address is read right after the config, and stops it there.
        result = space("serve", "--data-dir", tmp_path, "--config", config, "--listen", "nowhere")
        assert result.stderr.startswith(b"space: 'nowhere' is not"), (block.place, result.stderr)


def test_the_policies_are_accepted(own_server, tmp_path):
    whole, rule, headers = map(json.loads, run_by("test_the_policies_are_accepted"))
    server = own_server("[egress.profiles.python]\nallow = []\n")
    hosts = ["--host", "api.github.com", "--host", "*.example.com"]
    assert server.cli("secret", "set", "GH_TOKEN", *hosts, input=TOKEN.encode()).returncode == 0
    policy = {**whole, "network_credential_rules": [rule], **headers}
    # As an editor on Windows saves it.
    saved = json.dumps(policy, indent=2).replace("admin.example.com", "Admin.Example.com.")
    (file := tmp_path / "policy.json").write_text(saved, encoding="utf-8-sig", newline="\r\n")
    created = server.cli("create", "--policy", file)
    assert created.returncode == 0, created.stderr
    assert json.loads(server.cli("net", "policy", created.stdout.decode().strip()).stdout) == policy


def test_the_mcp_configuration_starts_a_server(server):
    [text] = run_by("test_the_mcp_configuration_starts_a_server")
    [entry] = json.loads(text)["mcpServers"].values()
    client = {"name": "test", "version": "1"}
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
    request = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}
    with subprocess.Popen(
        [entry["command"], *entry["args"]],
        env={"PATH": str(BIN), "SPACE_DATA_DIR": server.directory},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as program:
        print(json.dumps(request), file=program.stdin, flush=True)
        assert "tools" in json.loads(program.stdout.readline())["result"]["capabilities"]
