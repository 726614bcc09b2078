"""POST /v1/sandboxes:run, which creates a sandbox and starts its first command."""

import http.client
import json

from harness.client import Run, Sandbox
from harness.server import eventually, in_parallel
from harness.tenancy import send

COUNT = ["sh", "-c", "echo ran >> runs; cat runs"]
# No pool has this shape, so the create takes a while.
SLOW = {"resources": {"memory_mib": 320}}


def test_one_request_creates_a_sandbox_and_streams_its_command(client):
    process = {
        "command": ["sh", "-c", "echo $A $B $USER; exit 3"],
        "env": {"B": "2"},
        "user": "root",
    }
    reply = client.create_and_run([], name="both", env={"A": "1"}, process=process)
    assert reply.status == 201
    run = Run(list(reply.frames()))
    assert (run.stdout, run.exit["exit_code"]) == (b"1 2 root\n", 3)
    box = Sandbox(client, run.frames[0]["command"]["sandbox_id"])
    assert box.get().ok()["name"] == "both"
    assert box.out("echo $A-$B") == "1-"


def test_without_a_stream_the_reply_is_a_session_to_attach_to(client):
    process = {"command": ["cat"], "stdin": True}
    session = client.create_and_run([], {"Accept": "application/json"}, process=process).ok()
    assert client.sandbox_ids() == [session["sandbox_id"]]
    with client.attach(session) as cat:
        cat.type(b"typed")
        cat.expect(b"typed")


def test_retries_share_one_sandbox_and_one_run_even_across_a_restart(own_server):
    server = own_server()

    def attempt(_=None):
        run = Run(list(server.client.create_and_run(COUNT, {"Idempotency-Key": "once"}).frames()))
        return run.frames[0]["command"]["sandbox_id"], run.stdout

    seen = set(in_parallel(3, attempt))
    server.kill()
    server.start()
    [sandbox] = server.client.sandbox_ids()
    assert seen | {attempt()} == {(sandbox, b"ran\n")}
    server.client.create_and_run(["true"], {"Idempotency-Key": "once"}).error(409)


def test_a_refused_request_leaves_no_sandbox_and_frees_its_key(client):
    key = {"Idempotency-Key": "refused"}
    for process, status, field in [
        (None, 422, "process"),
        ({"command": []}, 422, "process.command"),
        ({"command": ["true"], "odd": 1}, 422, "process.odd"),
        ({"command": ["sh"], "pty": {"cols": 80, "rows": 24}}, 400, "pty"),
    ]:
        refusal = client.create_and_run([], key, process=process).error(status)
        assert (refusal["details"], client.sandbox_ids()) == ({"field": field}, [])
    client.create_and_run(["true"], key, template="nonesuch").error(404)
    client.create_and_run([], key, process={"command": ["true"], "user": "nonesuch"}).error(400)
    eventually(lambda: client.sandbox_ids() == [])
    assert Run(list(client.create_and_run(COUNT, key).frames())).stdout == b"ran\n"


def test_no_sandbox_stays_if_the_outcome_of_its_create_cannot_be_read(own_server):
    server = own_server()
    server.stop()
    # The server reads an operation back only if it could not store the sandbox's new state.
    server.sql(
        "CREATE TRIGGER refuse BEFORE UPDATE ON sandboxes WHEN NEW.state IN ('running', 'failed') "
        "BEGIN SELECT RAISE(ABORT, 'refused'); END"
    )
    server.sql(
        "CREATE TRIGGER spoil AFTER UPDATE OF state ON operations WHEN NEW.state = 'failed' "
        "BEGIN UPDATE operations SET details = 'spoilt' WHERE id = NEW.id; END"
    )
    server.start()
    assert b"column details" in server.client.create_and_run(["true"]).body
    key = {"X-API-Key": server.variables["E2B_API_KEY"]}
    _, text = send(server.client, "POST", "/sandboxes", {"templateID": "base"}, key)
    assert "column details" in text
    eventually(lambda: server.client.sandbox_ids() == [])


def test_a_client_that_hangs_up_keeps_its_sandbox_only_if_it_can_retry(own_server):
    client = own_server().client

    def hang_up(headers):
        connection = http.client.HTTPConnection(*client.address)
        body = json.dumps({"template": "base", "process": {"command": COUNT}, **SLOW})
        sent = {"Authorization": f"Bearer {client.key}", "Content-Type": "application/json"}
        connection.request("POST", "/v1/sandboxes:run", body, sent | headers)
        eventually(client.sandbox_ids)
        [sandbox] = client.sandbox_ids(state="creating")
        connection.close()
        return sandbox

    hang_up({})
    eventually(lambda: client.sandbox_ids() == [])
    sandbox = hang_up(key := {"Idempotency-Key": "hung up"})
    eventually(lambda: client.sandbox_ids(state="running") == [sandbox])
    run = Run(list(client.create_and_run(COUNT, key, **SLOW).frames()))
    assert (run.frames[0]["command"]["sandbox_id"], run.stdout) == (sandbox, b"ran\n")
