"""The WebSocket: stdin, terminals and signals."""

import hashlib
import random

import pytest
from harness.server import eventually
from websockets.exceptions import ConnectionClosed, InvalidStatus


def test_stdin_reaches_the_command(box, client):
    data = random.Random(1).randbytes(3 << 20)
    with client.attach(box.start(["sha256sum"], stdin=True)) as attached:
        for number, start in enumerate(range(0, len(data), 1 << 18), 1):
            attached.type(data[start : start + (1 << 18)], seq=number)
        attached.send("close_stdin", seq=99)
        run = attached.finish()
    assert run.stdout.split()[0].decode() == hashlib.sha256(data).hexdigest()
    assert [frame["seq"] for frame in run.of_type("input_accepted")] == list(range(1, 13))


def test_a_terminal_has_a_size_and_job_control(box, client):
    body = {"command": ["bash", "--norc"], "size": {"cols": 100, "rows": 30}}
    session = box.post("/terminal-sessions", body).ok()
    assert session["id"].startswith("term_")
    assert client.events(session).error(400)["details"] == {"field": "pty"}
    with client.attach(session) as terminal:
        terminal.type(b"stty size; tty\n")
        terminal.expect(b"30 100\r\n/dev/pts/")
        terminal.send("resize", cols=132, rows=43)
        # Not one long wait: Python misses a signal that comes just before it blocks.
        waits = b"import time; print(6 * 7); [time.sleep(0.1) for _ in range(9999)]"
        terminal.type(b"stty size; python3 -c '%s'\n" % waits)
        terminal.expect(b"43 132\r\n42")
        terminal.type(b"\x03")
        terminal.expect(b"KeyboardInterrupt")
        terminal.type(b"exit 6\n")
        assert terminal.finish().exit["exit_code"] == 6


def test_a_signal_passes_input_that_is_not_read(box, client):
    with client.attach(box.start(["sleep", "300"], stdin=True)) as attached:
        attached.type(b"x" * 500_000)
        attached.send("signal", seq=2, signal=15)
        assert attached.finish().exit["signal"] == 15


def test_a_client_can_leave_and_resume(box, client):
    session = box.post("/process-sessions", {"command": ["cat"]}).ok()
    with client.attach(session) as first:
        first.type(b"one\n")
        last = first.until("stdout")["seq"]
        first.send("heartbeat", seq=7)
        assert first.until("control_accepted")["seq"] == 7
        first.send("close")
        assert first.until("closed")["reason"] == "client_closed"
    with client.attach(session, f"?last_event_id={last}") as second:
        second.type(b"two\n")
        second.send("close_stdin", seq=2)
        assert second.finish().stdout == b"two\n"


def test_the_token_travels_three_ways(box, client):
    session = box.start(["echo", "hi"])
    token = session["attach"]["token"]
    with client.attach(session) as by_header:
        assert by_header.finish().stdout == b"hi\n"
    with client.attach(session, subprotocols=[token, "space.v1"]) as by_protocol:
        assert by_protocol.socket.subprotocol == "space.v1"
        assert by_protocol.finish().stdout == b"hi\n"
    with client.attach(session, additional_headers={}) as by_frame:
        by_frame.send("attach", token=token)
        assert by_frame.finish().stdout == b"hi\n"


def test_a_wrong_token_gets_nothing(box, client):
    session, other = box.start(["echo", "secret"]), box.start(["true"])
    for token in (client.key, other["attach"]["token"]):
        with pytest.raises(InvalidStatus, match="401"):
            client.attach(session, additional_headers={"Authorization": f"Bearer {token}"})
        with client.attach(session, additional_headers={}) as attached:
            attached.send("attach", token=token)
            assert [frame["type"] for frame in attached.finish().frames] == ["error", "closed"]
        client.request("GET", session["attach"]["events_url"], token=token).error(401)
    token = session["attach"]["token"]
    client.request("GET", "/v1/sandboxes", token=token).error(401)
    client.request("GET", session["attach"]["events_url"], query={"token": token}, token="").error(
        400
    )


@pytest.mark.parametrize(
    "text", ["{", '{"type": "dance"}', '{"type": "input", "data_base64": "!"}']
)
def test_a_senseless_frame_ends_the_stream_but_not_the_command(box, client, text):
    session = box.start(["sleep", "300"], stdin=True)
    with client.attach(session) as attached:
        attached.socket.send(text)
        assert attached.until("error")["code"] == "invalid_request"
        assert attached.until("closed")["reason"] == "error"
    assert box.get(f"/processes/{session['process_id']}").ok()["state"] == "running"


def test_an_oversized_frame_is_refused(box, client):
    with client.attach(box.start(["cat"], stdin=True)) as attached, pytest.raises(ConnectionClosed):
        attached.type(b"x" * (2 << 20))
        attached.finish()
    assert box.out(["echo", "ok"]) == "ok"


def test_input_to_a_closed_stdin_is_an_error_frame(box, client):
    with client.attach(box.start(["sleep", "300"])) as attached:
        attached.type(b"hello", seq=3)
        error = attached.until("error")
        assert (error["code"], error["details"]) == ("conflict", [{"key": "seq", "value": "3"}])


def test_deleting_the_sandbox_ends_its_streams(box, client):
    session = box.start(["sleep", "300"])
    frames = client.events(session).frames()
    with client.attach(session) as attached:
        attached.until("process_started")
        box.delete()
        assert "deleted" in attached.until("error")["message"]
    assert [frame["type"] for frame in frames][-2:] == ["error", "closed"]
    eventually(lambda: client.events(session).status == 404)
