"""Every described route needs its key. test_teams.py shows what a key can reach."""

import hashlib
import re
import stat

from harness import contract
from harness.tenancy import new_org

BODIES = {
    "command": ["true"], "path": "/tmp/f", "length": 1, "data_base64": "", "entries": [],
    "old_path": "a", "new_path": "b", "target": "t", "signal": 1, "timeout": "1h", "name": "mine",
    "network_policy": {"mode": "inherit_template_default"}, "egress": {"default_action": "deny"},
}  # fmt: skip


def every_call(server, box):
    """A well-formed call of each route that needs an API key, on things that exist."""
    session = box.start(["sleep", "300"])["session_id"]
    [(operation,)] = server.sql("SELECT id FROM operations WHERE sandbox_id = ?", box.id)
    values = {
        "id": box.id,
        "process_id": session,
        "session_id": session,
        "operation_id": operation,
        "name": "base",
        "snapshot": "base",
        "org": "default",
        "port": "8000",
        "tag": "latest",
        "volume": "mine",
        "question_id": "0",
    }
    for method, template, described in contract.operations():
        if "security" in described:
            continue
        body = (
            contract.resolve(described.get("requestBody", {}))
            .get("content", {})
            .get("application/json")
        )
        required = contract.resolve(body["schema"]).get("required", []) if body else []
        if template.endswith("/network-policy"):
            required = ["egress"]
        yield (
            template,
            {
                "method": method,
                "path": re.sub(r"\{(\w+)\}", lambda match: values[match[1]], template),
                "body": {name: BODIES.get(name, "base") for name in required} if body else None,
                "query": {"path": "/tmp/f"} if template.endswith(("/files", "/archive")) else None,
            },
        )


def test_the_served_document_is_the_one_that_the_tests_check_against(client):
    assert client.request("GET", "/openapi.json", token="").ok() == contract.DOCUMENT
    assert client.request("GET", "/health", token="").ok() == {"status": "ok"}


def test_every_route_needs_a_key(box, client, server):
    calls = list(every_call(server, box))
    assert len(calls) > 30
    for _, call in calls:
        for token in ("", client.key[:-1], "spk_" + "0" * 64):
            client.request(**call, token=token).error(401, "unauthorized")


def test_organisations_share_no_idempotency_key(client):
    other = new_org(client)
    same = {"headers": {"Idempotency-Key": "shared"}, "body": {"template": "base"}}
    assert (
        client.post("/v1/sandboxes", **same).ok()["sandbox_id"]
        != other.post("/v1/sandboxes", **same).ok()["sandbox_id"]
    )
    other.delete_all()


def test_the_key_is_private_and_stored_only_as_a_hash(box, client, server):
    token = box.start(["true"])["attach"]["token"]
    assert stat.S_IMODE((server.directory / "api-key").stat().st_mode) == 0o600
    stored = b"".join(path.read_bytes() for path in [*server.state.glob("space.db*"), server.log])
    assert hashlib.sha256(client.key.encode()).hexdigest().encode() in stored
    assert client.key.encode() not in stored
    assert token.encode() not in stored


def test_removing_the_key_file_replaces_the_key(own_server):
    server = own_server()
    old = server.client
    box = old.create()
    server.stop()
    (server.directory / "api-key").unlink()
    server.start()
    old.get("/v1/sandboxes").error(401)
    assert server.client.sandbox_ids() == [box.id]


def test_replies_carry_a_request_id(client):
    reply = client.request("GET", "/v1/nothing", headers={"X-Request-Id": "mine-1"})
    assert reply.headers["X-Request-Id"] == reply.json["request_id"] == "mine-1"
    assert client.get("/health").headers["X-Request-Id"]
