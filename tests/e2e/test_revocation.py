"""Access ends with its key, and an operator can delete what a disabled organisation has."""

import json
import os
import signal
import time
from contextlib import ExitStack, contextmanager
from datetime import datetime

import pytest
from harness.client import WAIT, b64
from harness.holdings import (
    TERMS,
    Holdings,
    bearer,
    begin,
    check_that_access_ends,
    has_ended,
    new_site,
    short_id,
    signed_url,
    tool_call,
)
from harness.removal import disable, furnished_org, tables_with_rows_of
from harness.server import eventually
from harness.storage import chunks, files_with
from harness.tenancy import e2b, new_key, new_org, send

TABLES = """SELECT m.name FROM sqlite_master m, pragma_table_info(m.name) c
            WHERE m.type = 'table' AND c.name = 'org_id'"""


@pytest.fixture
def team(client, cli):
    made = new_org(client)
    yield made
    disable(client, made.org)
    cli("org", "rm", made.org)


def test_streams_and_tokens_end_with_their_key_and_wake_nothing(client, team):
    check_that_access_ends(client, team, new_key)


def test_streams_and_tokens_end_when_their_key_expires(team):
    box = team.create()
    started = box.start(["sleep", "3000"])
    brief = new_key(team, "brief", expires_in="5s")
    end = datetime.fromisoformat(brief.get("/v1/whoami").ok()["key"]["expires_at"]).timestamp()
    session = brief.get(f"{box.path}/sessions/{started['id']}").ok()
    attach = session["attach"]
    with begin(brief, "GET", attach["events_url"], bearer(attach["token"])) as stream:
        assert stream.recv(4096).startswith(b"HTTP/1.1 200 ")
        assert has_ended(stream) and time.time() >= end
    assert "expired at" in brief.events(session).error(401)["message"]


def test_a_waiting_request_is_told_why_it_ended(team):
    leaver = new_key(team, "leaver", role="admin")
    pending = bearer(leaver.key) | {"Content-Length": 9, "Expect": "100-continue"}
    with begin(leaver, "POST", "/v1/volumes", pending) as waiting:
        assert waiting.recv(4096).startswith(b"HTTP/1.1 100 ")
        leaver.request("DELETE", "/v1/api-keys/leaver").ok()
        head, _, body = waiting.makefile("rb").read().partition(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 401 ") and "revoked" in json.loads(body)["message"]


@contextmanager
def stuck_in_a_suspend(server, box):
    pid = server.vmm_pid(box)
    os.kill(pid, signal.SIGSTOP)
    try:
        accepted = box.post(":suspend").ok()
        yield
    finally:
        os.kill(pid, signal.SIGCONT)
    assert box.client.finished(accepted)["state"] == "succeeded"


def revoke_while_waiting(team, name, posts):
    """Sends each (target, headers, body), and revokes the key once all have been read."""
    with ExitStack() as stack:
        waiting = []
        for target, headers, body in posts:
            data = body if isinstance(body, bytes) else json.dumps(body).encode()
            sent = {"Content-Type": "application/json"} | headers
            waiting.append(stack.enter_context(begin(team, "POST", target, sent, data)))
        for _ in range(10):  # Each takes the server's loop through some turns.
            team.get("/v1/api-keys").ok()
        team.request("DELETE", f"/v1/api-keys/{name}").ok()
        for each in waiting:
            head, _, body = each.makefile("rb").read().partition(b"\r\n\r\n")
            assert head.startswith(b"HTTP/1.1 401 "), body
            # One that came too late to be admitted is told otherwise.
            assert json.loads(body)["message"] == "the API key has been revoked"


def test_a_request_that_was_cut_while_it_waited_does_nothing(server, team):
    box = new_site(team)
    box.out("mkdir -m 777 /tmp/cut")
    held = Holdings(new_key(team, "leaver"), box)
    key = bearer(held.client.key)
    commands, retried = f"{box.path}/commands", key | {"Idempotency-Key": "k"}

    def tool(name, **arguments):
        return "/mcp", key | TERMS, tool_call(name, sandbox=box.id, **arguments)

    posts = [
        (commands, key, {"command": ["touch", "/tmp/cut/command"], "user": "root"}),
        *[(commands, retried, {"command": ["touch", "/tmp/cut/retried"]})] * 2,
        (f"{box.path}/processes/{held.session['process_id']}:kill", key, {}),
        (f"{box.path}/files:write", key, {"path": "/tmp/cut/write", "data_base64": b64(b"x")}),
        (f"{box.path}/files:mkdir", key, {"path": "/tmp/cut/mkdir"}),
        ("/filesystem.Filesystem/MakeDir", held.envd, {"path": "/tmp/cut/envd"}),
        ("/tmp/cut/port", held.traffic, b""),
        ("/tmp/cut/preview", held.preview, b""),
        tool("run_command", command="touch /tmp/cut/run_command"),
        tool("write_file", path="/tmp/cut/write_file", content="x"),
    ]
    with stuck_in_a_suspend(server, box):
        revoke_while_waiting(team, "leaver", posts)
    assert box.out("sleep 1; ls /tmp/cut") == ""
    assert box.get(f"/processes/{held.session['process_id']}").ok()["state"] == "running"

    # This one would boot it from its disk.
    connect = f"/sandboxes/{short_id(box)}/connect"
    other = {"X-API-Key": new_key(team, "other").key}
    with stuck_in_a_suspend(server, box):
        revoke_while_waiting(team, "other", [(connect, other, {"timeout": 60, "memory": False})])
    assert box.get(f"/processes/{held.session['process_id']}").ok()["state"] == "running"


def test_a_signed_url_wakes_only_the_newest_sandboxes_and_its_record_ends_with_its_key(own_server):
    server = own_server()
    client = server.client
    box = client.create()

    def url_from(holder):
        return signed_url(e2b(holder, "GET", f"/sandboxes/{short_id(box)}")["envdAccessToken"])

    def add_newer(numbers):
        """Copies of its row, each with two holders of tokens."""
        names = [name for (name,) in server.sql("SELECT name FROM pragma_table_info('sandboxes')")]
        changed = {"id": "printf('sbx_ffffffff-0000-7000-8000-%012d', value)", "name": "value"}
        columns = ", ".join(changed.get(name, f"s.{name}") for name in names)
        source = "FROM sandboxes s, json_each(?) WHERE s.id = ?"
        server.sql(f"INSERT INTO sandboxes SELECT {columns} {source}", json.dumps(numbers), box.id)
        server.sql(
            "INSERT OR IGNORE INTO token_holders SELECT s.id, printf('%016d', value), org_id "
            "FROM sandboxes s, json_each('[1, 2]') WHERE s.id > ?",
            box.id,
        )

    url = url_from(client)
    url_from(new_key(client, "leaver"))
    assert len(server.sql("SELECT 1 FROM token_holders")) == 2
    client.request("DELETE", "/v1/api-keys/leaver").ok()
    assert len(server.sql("SELECT 1 FROM token_holders")) == 1

    box.do("suspend")
    add_newer(list(range(999)))
    assert send(client, "GET", url)[0] == 200
    box.do("suspend")
    add_newer([999])
    assert send(client, "GET", url)[0] == 401
    box.do("wake")
    assert send(client, "GET", url)[0] == 200

    server.sql("DELETE FROM token_holders WHERE sandbox_id > ?", box.id)
    server.sql("DELETE FROM sandboxes WHERE id > ?", box.id)
    server.stop()
    (server.directory / "api-key").write_text(client.key[:-4] + "0000")
    server.start()
    assert server.sql("SELECT 1 FROM token_holders") == []


def test_an_operator_deletes_a_sandbox_only_of_a_disabled_organisation(client, cli, team):
    box, other = team.create(), team.create()
    admin = new_key(client, f"admin-{team.org}", role="admin")
    client.request("DELETE", box.path).error(404)
    client.get("/v1/sandboxes", org=team.org).error(403)

    disable(client, team.org)
    admin.request("DELETE", box.path).error(404)
    admin.get("/v1/sandboxes", org=team.org).error(403)
    client.post(f"{box.path}/commands", {"command": ["true"]}).error(404)
    assert box.id in cli("org", "sandboxes", team.org)
    assert cli("rm", box.id) == box.id
    assert client.finished(client.request("DELETE", other.path).ok())["state"] == "succeeded"
    assert client.sandbox_ids(org=team.org) == []
    [entry, *_] = client.get("/v1/audit-log", org=team.org, subject=box.id).ok()["data"]
    assert (entry["route"], entry["by_operator"]) == ("DELETE /v1/sandboxes/{id}", True)
    client.request("DELETE", f"/v1/api-keys/admin-{team.org}").ok()


def test_deleting_an_organisation_leaves_nothing_even_after_a_crash(own_server):
    server = own_server()
    operator = server.client
    bystander = operator.create(env={"A": "kept"})
    bystander.do("suspend")
    tenant = furnished_org(operator)
    name, org_id = tenant.things["org"], tenant.things["org_id"]
    path, key_file = f"/v1/orgs/{name}", server.state / f"keys/{org_id}.key"

    def tables():
        return tables_with_rows_of(org_id, server.sql, server.sql(TABLES))

    assert "disable it first" in operator.request("DELETE", path).error(409)["message"]
    operator.request("DELETE", "/v1/orgs/default").error(409)
    assert chunks(server, org_id) and key_file.exists() and len(tables()) > 12

    disable(operator, name)
    # The deletion waits for a backup, so the crash is sure to come in the middle of it.
    server.sql("INSERT INTO backups VALUES ('under way', ?)", 1 << 62)
    assert operator.request("DELETE", path).ok()["deleting"]
    operator.request("PATCH", path, {"disabled": False}).error(409)
    server.kill()
    server.sql("DELETE FROM backups")
    server.start()
    eventually(lambda: operator.get(path).status == 404)

    assert tables() == set()
    assert not (server.state / "chunks" / org_id).exists() and not key_file.exists()
    assert server.vms() == {} and list(server.state.glob("volumes/*")) == []
    assert [each["name"] for each in operator.get("/v1/orgs").ok()["data"]] == ["default"]
    tenant.client.get("/v1/whoami").error(401)
    assert operator.post("/v1/orgs", {"name": name}).ok()["id"] != org_id
    assert bystander.out("echo $A") == "kept"

    server.stop()
    server.sql("UPDATE orgs SET deleted_at = 1 WHERE id = ?", org_id)  # Long ago.
    server.start()
    eventually(lambda: not server.sql("SELECT 1 FROM orgs WHERE id = ?", org_id))


def test_an_organisation_that_the_config_has_a_key_for_is_not_deleted(own_server, tmp_path):
    server = own_server()
    server.client.post("/v1/orgs", {"name": "keyed"}).ok()
    server.reconfigure(lambda config: f'{config}[keys.keyed]\nfile = "{tmp_path}/key"\n')
    disable(server.client, "keyed")
    assert "keys.keyed" in server.client.request("DELETE", "/v1/orgs/keyed").error(409)["message"]


def test_env_is_nowhere_in_plaintext_and_a_revoked_key_stops_only_its_use(own_server):
    server = own_server()
    client = server.client
    body = {"template": "base", "env": {"A": "private-value", "B": "b"}}
    client.post("/v1/sandboxes", body, headers={**WAIT, "Idempotency-Key": "k"}).ok()
    client.delete_all()
    box = client.create(env=body["env"])
    box.do("save_template", name="saved")
    heirs = [
        *box.fork(),
        client.create(template="saved", env={"B": "own"}),
        client.create(snapshot=box.checkpoint(), env={"B": "own"}),
    ]
    assert [each.out("echo $A $B").split() for each in heirs] == [
        ["private-value", each] for each in ("b", "own", "own")
    ]
    for each in heirs:
        each.do("suspend")
    token = e2b(client, "GET", f"/sandboxes/{short_id(box)}")["envdAccessToken"]
    assert files_with(server, b"private-value") == []

    def envd(target):
        return send(client, "GET", target, headers={"X-Access-Token": token})

    [key] = server.state.glob("keys/*.key")
    away = key.rename(server.directory / "away")
    server.kill()
    server.start()
    assert len(client.sandbox_ids()) == 4 and box.out("echo $A") == "private-value"
    assert (envd("/files?path=/etc/passwd")[0], envd("/envs")[0]) == (200, 403)
    assert client.post("/v1/sandboxes", body).error(403)["details"]["reason"] == "key_unavailable"
    heirs.pop().delete()

    away.rename(key)
    assert json.loads(envd("/envs")[1])["A"] == heirs[0].out("echo $A") == "private-value"


def test_env_that_an_earlier_release_stored_is_encrypted_and_erased(own_server):
    server = own_server()
    box = server.client.create()
    box.do("save_template", name="saved")
    box.do("suspend")
    server.stop()
    for table in ("sandboxes", "saved_templates"):
        server.sql(f"UPDATE {table} SET env = ?", json.dumps({"A": "private-value" * 500}))
    [key] = server.state.glob("keys/*.key")
    away = key.rename(server.directory / "away")
    server.start()
    eventually(lambda: "environments of the templates" in server.log.read_text())
    assert server.client.sandbox_ids() == [box.id] and files_with(server, b"private-value")

    server.stop()
    away.rename(key)
    server.start()
    eventually(lambda: not files_with(server, b"private-value"))
    server.client.request("PUT", "/v1/templates/copy/tags/latest", {"source": "saved"}).ok()
    for each in (box, server.client.create(template="copy")):
        assert each.out("echo $A") == "private-value" * 500
    box.fork()
    assert files_with(server, b"private-value") == []


@pytest.mark.parametrize("dialect", ["e2b", "mcp"])
def test_what_a_client_gave_up_waiting_for_is_removed(own_server, dialect):
    server = own_server()
    client = server.client

    def ask(target, body, tool, **arguments):
        if dialect == "e2b":
            return begin(client, "POST", target, bearer(client.key), json.dumps(body).encode())
        return begin(
            client, "POST", "/mcp", bearer(client.key) | TERMS, tool_call(tool, **arguments)
        )

    def deletes():
        return server.sql("SELECT state FROM operations WHERE kind = 'delete_sandbox'")

    # The first create of a server with no booted template waits for the boot.
    server.stop()
    (server.state / "snapshots").rename(server.directory / "booted")
    server.start()
    create = ("/sandboxes", {"templateID": "base", "timeout": 3000}, "create_sandbox")
    with ask(*create):
        eventually(lambda: client.sandbox_ids(state="creating"))
    eventually(lambda: deletes() == [("succeeded",)], timeout=400)
    assert client.sandbox_ids() == []

    with ask(*create) as waiting:
        assert waiting.recv(4096).startswith(b"HTTP/1.1 20")
    [parent] = eventually(lambda: client.sandbox_ids(state="running"), timeout=400)
    target = f"/sandboxes/{parent.removeprefix('sbx_').replace('-', '')}/fork"
    # A checkpoint ahead of it keeps the fork waiting.
    client.post(f"/v1/sandboxes/{parent}:checkpoint").ok()
    with ask(target, {"count": 2, "timeout": 3000}, "fork_sandbox", sandbox=parent, count=2):
        eventually(lambda: server.sql("SELECT 1 FROM operations WHERE kind = 'fork_sandbox'"))
    eventually(lambda: deletes() == [("succeeded",)] * 3)
    assert client.sandbox_ids() == [parent]
