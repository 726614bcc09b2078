"""Organisations, API keys, quotas, rate limits and the audit log."""

import json
import select
import socket
from contextlib import ExitStack
from datetime import datetime

import pytest
from harness import tenancy
from harness.client import WAIT
from harness.e2b_clients import e2b_key
from harness.holdings import TERMS, bearer, begin, new_site, tool_call
from harness.server import ENV, eventually, in_parallel, space
from harness.tenancy import new_key, new_org, send


@pytest.fixture
def team(client):
    made = new_org(client)
    yield made
    set_quotas(client, made, requests_per_minute="unlimited")
    tenancy.empty(made)


def set_quotas(operator, team, **quotas):
    return operator.request("PATCH", f"/v1/orgs/{team.org}", {"quotas": quotas}).ok()


def e2b_status(client, method="GET", target="/v2/sandboxes", body=None):
    return send(client, method, target, body, {"X-API-Key": e2b_key(client.key)})[0]


def audit(client, **query):
    """Oldest first."""
    return [each for page in client.pages("/v1/audit-log", **query) for each in page][::-1]


def test_no_route_of_any_dialect_crosses_organisations_or_roles(client):
    tenancy.walk(client)


def test_a_key_ends_when_it_is_revoked_or_expires(team):
    revoked, brief = new_key(team, "revoked"), new_key(team, "brief", expires_in="1ms")
    lasting = new_key(team, "lasting", expires_in="30d")
    assert e2b_status(revoked) == 200
    team.request("DELETE", "/v1/api-keys/revoked").ok()
    revoked.get("/v1/whoami").error(401, "unauthorized")
    assert "expired at" in brief.get("/v1/whoami").error(401, "unauthorized")["message"]
    assert [e2b_status(each) for each in (revoked, brief, lasting)] == [401, 401, 200]

    key = lasting.get("/v1/whoami").ok()["key"]
    span = datetime.fromisoformat(key["expires_at"]) - datetime.fromisoformat(key["created_at"])
    assert (key["role"], span.days) == ("member", 30)
    listed = [each["name"] for page in team.pages("/v1/api-keys", limit=2) for each in page]
    assert listed == ["admin", "brief", "lasting"]


def test_a_key_makes_none_that_is_stronger_or_lasts_longer(client, team):
    team.post("/v1/api-keys", {"name": "up", "role": "operator"}).error(403)
    body = {"name": "up", "role": "operator"}
    client.post("/v1/api-keys", body, query={"org": team.org}).error(403)
    temporary = new_key(team, "temporary", role="admin", expires_in="1h")
    temporary.post("/v1/api-keys", {"name": "longer", "expires_in": "2h"}).error(403)
    heir = temporary.post("/v1/api-keys", {"name": "heir"}).ok()
    assert heir["expires_at"] == temporary.get("/v1/whoami").ok()["key"]["expires_at"]

    admin = new_key(client, "an-admin", role="admin")
    second = new_key(client, "an-operator", role="operator")
    admin.get("/v1/orgs").error(403)
    admin.request("DELETE", "/v1/api-keys/an-operator").error(403)
    second.request("DELETE", "/v1/api-keys/local").error(409)
    for name in ("an-admin", "an-operator"):
        second.request("DELETE", f"/v1/api-keys/{name}").ok()


def test_bad_input_about_teams_changes_nothing(client, team):
    for name in ("", "Upper", "a b", "a/b", "-a", "é", "a" * 64):
        for path in ("/v1/orgs", "/v1/api-keys"):
            assert client.post(path, {"name": name}).error(422)["details"]["field"] == "name"
    client.post("/v1/orgs", {"name": team.org}).error(409)
    team.post("/v1/api-keys", {"name": "admin"}).error(409)
    for fields in ({"role": "root"}, {"expires_in": "soon"}, {"expires_in": "0s"}, {"rol": "x"}):
        team.post("/v1/api-keys", {"name": "new", **fields}).error(422)
    for quotas in ({"running": -1}, {"running": "many"}, {"running": 1.5}, {"runing": 1}):
        body = {"quotas": {"vcpu": 1, **quotas}}
        client.request("PATCH", f"/v1/orgs/{team.org}", body).error(422)
    client.request("PATCH", "/v1/orgs/default", {"disabled": True}).error(422)
    client.get("/v1/orgs/nobody").error(404)
    client.get("/v1/api-keys", org="nobody").error(404)
    team.get("/v1/audit-log", since="yesterday").error(400)
    assert set(team.get("/v1/whoami").ok()["org"]["quotas"].values()) == {"unlimited"}
    assert len(team.get("/v1/api-keys").ok()["data"]) == 1


def test_a_disabled_organisations_keys_are_refused(client, team):
    client.request("PATCH", f"/v1/orgs/{team.org}", {"disabled": True}).ok()
    assert "disabled" in team.get("/v1/sandboxes").error(403)["message"]
    assert e2b_status(team) == 403
    client.request("PATCH", f"/v1/orgs/{team.org}", {"disabled": False}).ok()
    assert e2b_status(team) == 200


def test_a_quota_holds_against_creates_forks_and_wakes(client, team):
    set_quotas(client, team, running=1, sandboxes=2)
    replies = in_parallel(
        4, lambda _: team.post("/v1/sandboxes", {"template": "base"}, headers=WAIT)
    )
    assert sorted(each.status for each in replies) == [202, 429, 429, 429]
    error = next(each for each in replies if each.status == 429).error(429, "quota_exceeded")
    assert "running 1 of 1" in error["message"] and not error["retryable"]
    assert e2b_status(team, "POST", "/sandboxes", {"templateID": "base"}) == 429
    team.delete_all()

    first = team.create()
    first.put("/tmp/f", b"kept").ok()
    first.fails("fork", "quota_exceeded")
    first.do("suspend")
    second = team.create()
    first.fails("wake", "quota_exceeded")
    first.fetch("/tmp/f").error(429, "quota_exceeded")
    assert first.state == "suspended"
    usage = team.get("/v1/whoami").ok()["org"]["usage"]
    assert (usage["sandboxes"], usage["running"], usage["vcpu"]) == (2, 1, 1)
    second.delete()
    assert first.fetch("/tmp/f").body == b"kept"

    set_quotas(client, team, running=0)
    assert first.out("echo still") == "still"


def test_a_quota_limits_volumes(client, team):
    set_quotas(client, team, volume_mib=200)
    team.post("/v1/volumes", {"name": "one", "size_mib": 128}).ok()
    team.post("/v1/volumes", {"name": "two", "size_mib": 128}).error(429, "quota_exceeded")
    team.request("DELETE", "/v1/volumes/one").ok()
    team.post("/v1/volumes", {"name": "two", "size_mib": 128}).ok()


def test_a_rate_limit_holds_for_one_organisation_in_both_dialects(client, team):
    set_quotas(client, team, requests_per_minute=3)
    statuses = [team.get("/v1/secrets").status, *(e2b_status(team) for _ in range(9))]
    assert statuses[:3] == [200] * 3
    assert statuses.count(429) >= 4  # A new minute may begin.
    set_quotas(client, team, requests_per_minute=0)
    reply = team.get("/v1/secrets")
    assert reply.error(429, "rate_limited")["retryable"]
    assert 1 <= int(reply.headers["Retry-After"]) <= 60
    client.get("/v1/secrets").ok()


@pytest.mark.parametrize("target", ["/v1/sandboxes", "/sandboxes", "/mcp"])
def test_one_organisations_slow_bodies_hold_up_no_other(client, team, target):
    def begin(key):
        connection = stack.enter_context(socket.create_connection(client.address))
        connection.sendall(
            f"POST {target} HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {key}\r\n"
            "Content-Type: application/json\r\nContent-Length: 20000\r\n"
            "Expect: 100-continue\r\n\r\n".encode()
        )
        return connection

    def is_admitted(connection):
        return connection.recv(4096).startswith(b"HTTP/1.1 100 ")

    with ExitStack() as stack:
        holders = [begin(team.key) for _ in range(32)]
        assert all(map(is_admitted, holders))
        # A viewer is refused, but E2B's dialect reads its body first.
        for key in (team.key, new_key(team, "watcher", role="viewer").key):
            for _ in range(32):
                begin(key)
        team.get("/v1/secrets").ok()
        assert is_admitted(begin(client.key))
        assert select.select(holders, [], [], 0)[0] == [], "it had to wait for these to time out"


def test_all_dialects_share_one_budget_and_hold_it_while_a_call_lasts(team):
    box = new_site(team)
    padding = b" " * 20000
    call = tool_call("run_command", sandbox=box.id, command="sleep 3000", wait_seconds=600)
    pending = bearer(team.key) | {"Content-Length": len(padding), "Expect": "100-continue"}
    with ExitStack() as stack:
        for target in ["/v1/sandboxes", "/sandboxes"] * 15 + ["/sandboxes"]:
            holder = stack.enter_context(begin(team, "POST", target, pending))
            assert holder.recv(4096).startswith(b"HTTP/1.1 100 ")
        with begin(team, "POST", "/mcp", bearer(team.key) | TERMS, call + padding):
            eventually(lambda: len(box.get("/processes").ok()["data"]) == 2)
            late = stack.enter_context(begin(team, "POST", "/sandboxes", pending))
            assert select.select([late], [], [], 0.5)[0] == []
        assert late.recv(4096).startswith(b"HTTP/1.1 100 ")


def test_the_audit_log_says_who_did_what_and_holds_no_secret(client, team, server):
    member, viewer = new_key(team, "ci"), new_key(team, "watcher", role="viewer")
    box = member.create(env={"A": "private-env"})
    box.run(["echo", "private-argument"])
    secret = {"value": "private-value", "hosts": ["a.test"]}
    member.request("PUT", "/v1/secrets/s", secret, headers={"X-Request-Id": "mine-7"}).ok()
    viewer.get(box.path).ok()
    viewer.request("DELETE", box.path).error(403)
    short = box.id.removeprefix("sbx_").replace("-", "")
    token = tenancy.e2b(member, "GET", f"/sandboxes/{short}")["envdAccessToken"]
    assert send(team, "GET", "/files?path=/etc/passwd", headers={"X-Access-Token": token})[0] == 200

    entries = audit(team, subject=box.id, limit=2)
    assert [(each["key"], each["route"], each["status"]) for each in entries] == [
        ("ci", "POST /v1/sandboxes", 202),
        ("ci", "POST /v1/sandboxes/{id}/commands", 201),
        ("watcher", "DELETE /v1/sandboxes/{id}", 403),
        ("ci", "GET /sandboxes/{id*}", 200),
        (None, "envd GET /files", 200),
    ]
    [put] = audit(team, key="ci", subject="s")
    assert (put["request_id"], put["client"]) == ("mine-7", "127.0.0.1")
    assert audit(team, key="ci", since=put["time"])[0] == put
    by_operator = [each["route"] for each in audit(team) if each["by_operator"]]
    assert by_operator == ["POST /v1/orgs", "POST /v1/api-keys"]
    assert audit(client, subject=team.org)[0]["route"] == "POST /v1/orgs"

    stored = json.dumps(server.sql("SELECT * FROM audit_log")) + server.log.read_text()
    private = ("private-env", "private-argument", "private-value", token, member.key)
    assert not [each for each in private if each in stored]
    for path in server.state.glob("space.db*"):
        assert member.key.encode() not in path.read_bytes()


def test_the_audit_log_outlives_a_stop_and_keeps_to_its_retention(own_server):
    server = own_server()
    server.client.post("/v1/orgs", {"name": "last"}).ok()
    server.stop()
    assert server.sql("SELECT subject FROM audit_log") == [("last",)] * 2  # In both logs.
    server.start()
    server.reconfigure(lambda config: 'audit.retention = "1ms"\n' + config)
    eventually(lambda: not server.sql("SELECT 1 FROM audit_log WHERE subject = 'last'"))


def test_teams_from_the_command_line(cli, server):
    def as_key(key, *arguments):
        return space(*arguments, env={**ENV, **server.variables, "SPACE_API_TOKEN": key})

    assert "Organisation shell" in cli("org", "create", "shell", "--quota", "running=5")
    changes = ["--quota", "running=unlimited", "--quota", "vcpu=8"]
    quotas = json.loads(cli("org", "update", "shell", *changes, "--json"))["quotas"]
    assert (quotas["running"], quotas["vcpu"]) == ("unlimited", 8)
    key = cli("api-key", "create", "ci", "--org", "shell", "--role", "viewer", "--expires-in", "1d")
    assert as_key(key, "whoami").stdout.startswith(b"Key ci, role viewer, expires 2")
    assert b"needs the role operator" in as_key(key, "org", "ls").stderr
    listed = cli("api-key", "ls", "--org", "shell")
    assert listed.splitlines()[1].split()[:2] == ["ci", "viewer"] and key not in listed
    assert "403" in cli("audit", "--org", "shell", "--key", "ci", "--since", "1h").split()
    assert len(json.loads(cli("audit", "-n", "2", "--json"))) == 2

    cli("org", "update", "shell", "--disable")
    assert ["shell", "disabled"] in [line.split()[:2] for line in cli("org", "ls").splitlines()]
    assert "disabled" in cli("org", "inspect", "shell")
    assert cli("api-key", "rm", "ci", "--org", "shell") == "ci"
    assert b"not valid" in as_key(key, "whoami").stderr
    no_url = {**ENV, "SPACE_DATA_DIR": str(server.directory), "SPACE_API_TOKEN": key}
    assert b"not valid" in space("whoami", env=no_url).stderr
    assert "NAME=NUMBER" in cli("org", "update", "shell", "--quota", "vcpu", code=1)
    assert "not a name" in cli("api-key", "rm", "../orgs", code=1)
