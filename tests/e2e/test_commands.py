"""Commands, their output and their ends."""

import base64
import hashlib
import random
import time

import pytest
from harness.client import Run
from harness.server import eventually

MIB = 1 << 20
PRINT_RANDOM = """
import random, sys
generator = random.Random(7)
for _ in range({}):
    sys.stdout.buffer.write(generator.randbytes(1 << 20))
"""


def random_mebibytes(count):
    generator = random.Random(7)
    return b"".join(generator.randbytes(MIB) for _ in range(count))


def process(box, session):
    return box.get(f"/processes/{session['process_id']}").ok()


def await_exit(box, session):
    eventually(lambda: process(box, session)["state"] == "exited")


def test_frames_come_in_order(box):
    run = box.run(["echo", "hi"])
    assert [frame["type"] for frame in run.frames] == [
        "attached", "process_started", "stdout", "process_exited", "closed",
    ]  # fmt: skip
    assert (run.stdout, run.frames[2]["seq"]) == (b"hi\n", 1)
    assert (run.exit["status"], run.exit["output_truncated"]) == ("exited", False)
    assert run.frames[-1]["reason"] == "backend_closed"


def test_a_background_child_does_not_hold_up_the_end(box):
    assert box.out("sleep 300 & echo hi") == "hi"
    assert box.out("pgrep -cx sleep") == "1"


def test_a_background_child_that_keeps_printing_never_blocks(box):
    printer = "while echo tick; do head -c 1000000 /dev/zero || exit; echo >> /tmp/rounds; done"
    run = box.run(f"touch /tmp/rounds; ({printer}) >&2 & echo hi")
    assert (run.stdout, run.exit["exit_code"]) == (b"hi\n", 0)
    eventually(lambda: int(box.out("wc -l < /tmp/rounds")) > 40)  # More than is ever kept.


def test_a_timeout_ends_every_descendant(box):
    box.python("import http.server")  # Warm, so that it listens well within the time.
    script = """python3 -c 'import socket, time
server = socket.create_server(("127.0.0.1", 8123))
print("listening", flush=True); time.sleep(300)' &
setsid sleep 301 & wait"""
    run = box.run(script, timeout="5s")
    assert (run.exit["status"], run.stdout) == ("timed_out", b"listening\n")
    assert box.run("pgrep -x 'sleep|python3'").exit["exit_code"] == 1
    box.python("import socket; socket.socket().bind(('127.0.0.1', 8123))")


def test_kill_ends_every_descendant(box, client):
    session = box.start("setsid sleep 300 & (sleep 301 &); echo ready; wait")
    frames = client.events(session).frames()
    next(frame for frame in frames if frame["type"] == "stdout")
    assert box.post(f"/processes/{session['process_id']}:kill").ok() == {"ok": True}
    ending = Run(list(frames)).exit
    assert (ending["status"], ending["signal"], ending["exit_code"]) == ("signaled", 9, 137)
    assert box.run("pgrep -x sleep").exit["exit_code"] == 1
    assert box.out("echo still works") == "still works"


def test_a_signal_can_be_handled(box, client):
    # No $(...) or <(...) in the loop: bash 5.2 loses a trap that falls due while it parses one.
    script = "trap 'echo caught; exit 5' USR1; echo ready; while :; do :; done"
    session = box.start(script, timeout="60s")
    frames = client.events(session).frames()
    next(frame for frame in frames if frame["type"] == "stdout")
    box.post(f"/processes/{session['process_id']}:signal", {"signal": 10}).ok()
    run = Run(list(frames))
    assert (run.stdout, run.stderr, run.exit["exit_code"]) == (b"caught\n", b"", 5)
    box.post(f"/processes/{session['process_id']}:signal", {"signal": 10}).error(409)
    box.post(f"/processes/{session['process_id']}:signal", {"signal": 65}).error(422)


def test_reattaching_gives_each_line_once(box, client):
    gate = "until [ -e /tmp/$i ]; do sleep 0.05; done"
    session = box.start(
        f"for i in $(seq 200); do echo $i; case $i in 50|120) {gate};; esac; done; exit 7"
    )
    seen = Run([])
    for last in (b"50", b"120"):
        reply = client.events(session, seen.frames[-1]["event_id"] if seen.frames else None)
        for frame in reply.frames():
            seen.frames.append(frame)
            if seen.stdout.endswith(b"\n" + last + b"\n"):
                break
        reply.close()
        box.put(f"/tmp/{last.decode()}", b"").ok()
    await_exit(box, session)
    seen.frames += client.events(session, seen.frames[-1]["event_id"]).frames()

    expected = "".join(f"{number}\n" for number in range(1, 201)).encode()
    assert (seen.stdout, seen.exit["exit_code"]) == (expected, 7)
    numbers = [frame["seq"] for frame in seen.of_type("stdout")]
    assert numbers == list(range(1, len(numbers) + 1))
    again = Run(list(client.events(session).frames()))
    assert (again.stdout, again.exit["exit_code"]) == (expected, 7)
    assert process(box, session)["exit_code"] == 7
    client.events(session, "999999").error(400)
    client.events(session, "abc").error(400)


def test_a_slow_reader_slows_the_command_and_loses_nothing(box, client, server):
    before = server.reset_peak_memory()
    session = box.start(["python3", "-c", PRINT_RANDOM.format(64)])
    frames = client.events(session).frames()
    next(frames)
    time.sleep(6)  # Past the time for which output is held for a reader that is not attached.
    assert process(box, session)["state"] == "running"
    run = Run(list(frames))
    assert hashlib.sha256(run.stdout).digest() == hashlib.sha256(random_mebibytes(64)).digest()
    assert not run.exit["output_truncated"]
    assert server.peak_memory_mib() - before < 8


def test_with_no_reader_the_last_output_is_kept_and_the_gap_reported(box, client):
    session = box.start(["python3", "-c", PRINT_RANDOM.format(24)])
    await_exit(box, session)
    run = Run(list(client.events(session).frames()))
    assert [frame["reason"] for frame in run.of_type("resync_required")] == ["cursor_out_of_window"]
    assert run.exit["output_truncated"]
    assert 16 * MIB <= len(run.stdout) < 17 * MIB
    assert random_mebibytes(24).endswith(run.stdout)


def test_kept_output_is_bounded_for_the_whole_sandbox(box, client):
    sessions = []
    for _ in range(8):
        sessions.append(box.start("head -c 15000000 /dev/zero"))
        await_exit(box, sessions[-1])
    agent_kib = int(box.out("awk '/RssAnon/ {print $2}' /proc/1/status"))
    assert agent_kib < 80 * 1024
    oldest, newest = (Run(list(client.events(sessions[i]).frames())) for i in (0, -1))
    assert (oldest.exit["exit_code"], oldest.exit["output_truncated"]) == (0, True)
    assert len(newest.stdout) == 15_000_000


def test_bytes_are_unchanged(box):
    euro = """import os, time
os.write(1, b"a" * 8191)
for byte in "€".encode():
    os.write(1, bytes([byte])); time.sleep(0.05)"""
    assert box.python(euro) == "a" * 8191 + "€"
    run = box.run(["python3", "-c", "import os; os.write(1, bytes(range(256)))"])
    assert run.stdout == bytes(range(256))


def test_an_unknown_command_exits_127(box):
    run = box.run(["no-such-program", "x"])
    assert (run.exit["exit_code"], run.stderr) == (127, b"no-such-program: command not found\n")
    run = box.run(["/etc/passwd"])
    assert (run.exit["exit_code"], run.stderr) == (126, b"/etc/passwd: Permission denied\n")


def test_the_streams_stay_apart(box):
    run = box.run("echo out > /dev/stdout; echo err > /dev/stderr; exit 3")
    assert (run.stdout, run.stderr, run.exit["exit_code"]) == (b"out\n", b"err\n", 3)


def test_arguments_stay_text(box):
    words = ["$(id)", "; reboot", "a b", "", "'\"\\", "é\n"]
    assert box.run(["printf", "[%s]", *words]).stdout.decode() == "".join(f"[{w}]" for w in words)


def test_environment_directory_and_user(client):
    box = client.create(env={"A": "sandbox", "B": "sandbox"})
    assert box.out("echo $A $B $HOME $PWD $SPACE_SANDBOX_ID", env={"B": "command"}) == (
        f"sandbox command /home/user /home/user {box.id}"
    )
    assert box.out("id -u; pwd", user="root", cwd="/tmp") == "0\n/tmp"
    assert box.out(["ls", "/proc/self/fd"]).split() == ["0", "1", "2", "3"]
    assert box.out("grep -E 'Sig(Blk|Ign)' /proc/self/status | cut -f2 | sort -u") == "0" * 16
    assert (
        "nobody-here"
        in box.post("/commands", {"command": ["true"], "user": "nobody-here"}).error(400)["message"]
    )
    assert (
        "/missing"
        in box.post("/commands", {"command": ["true"], "cwd": "/missing"}).error(400)["message"]
    )


def test_a_command_starts_with_nobody_attached(box):
    box.start("echo ran > /tmp/mark")
    eventually(lambda: box.fetch("/tmp/mark").body == b"ran\n")


def test_the_create_call_can_stream(box):
    accept = {"Accept": "text/event-stream"}
    reply = box.post("/commands", {"command": ["cat"], "stdin": True}, headers=accept)
    assert reply.status == 201
    run = Run(list(reply.frames()))
    assert run.frames[0]["command"]["process_id"] == run.exit["process_id"]
    terminal = box.post(
        "/commands", {"command": ["sh"], "pty": {"cols": 80, "rows": 24}}, headers=accept
    )
    assert terminal.error(400)["details"] == {"field": "pty"}


def test_a_streamed_start_can_be_retried_and_rejoined(box, client):
    headers = {"Accept": "text/event-stream", "Idempotency-Key": "streamed"}
    body = {"command": ["sh", "-c", "echo $$ | tee -a /tmp/streamed"]}
    first, again = (
        Run(list(box.post("/commands", body, headers=headers).frames())) for _ in range(2)
    )
    rejoined = Run(list(client.events(first.frames[0]["command"]).frames()))
    printed = box.fetch("/tmp/streamed").body
    for run in (first, again, rejoined):
        assert run.stdout == printed
        assert [frame["pid"] for frame in run.of_type("process_started")] == [int(printed)]


def test_stdin_is_at_its_end_over_sse(box):
    assert box.out(["wc", "-c"], stdin=True) == "0"


def test_processes_are_listed_and_paged(box, client):
    ended = box.start(["true"], tag="first")
    await_exit(box, ended)
    running = [box.start(["sleep", str(300 + i)])["process_id"] for i in range(3)]
    pages = list(client.pages(f"{box.path}/processes", limit=2))
    assert [[each["process_id"] for each in page] for page in pages] == [running[:2], running[2:]]
    assert (pages[0][0]["command"], pages[0][0]["user"]) == (["sleep", "300"], "user")
    everything = box.get("/processes", all="true").ok()["data"]
    assert (len(everything), everything[0]["tag"], everything[0]["exit_status"]) == (
        4,
        "first",
        "exited",
    )
    box.get("/processes/proc_unknown").error(404)


def test_output_can_be_read_with_the_api_key(box):
    session = box.start("echo so far; sleep 300")
    path = f"/processes/{session['process_id']}/output"
    run = eventually(lambda: (run := Run(list(box.get(path).frames()))).stdout and run)
    assert base64.b64decode(run.of_type("stdout")[0]["data_base64"]) == b"so far\n"
    assert not run.of_type("process_exited")
    endless = box.start(["yes"])
    assert (
        list(box.get(f"/processes/{endless['process_id']}/output").frames())[-1]["type"] == "closed"
    )


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_output_is_still_there_after_fifteen_minutes(box, client):
    session = box.start("echo kept; exit 4")
    await_exit(box, session)
    time.sleep(15 * 60)
    box.out(["true"])  # Old records are dropped when a command starts.
    run = Run(list(client.events(session).frames()))
    assert (run.stdout, run.exit["exit_code"]) == (b"kept\n", 4)


def test_sessions(box, client):
    session = box.start(["sleep", "300"])
    path = f"{box.path}/sessions/{session['session_id']}"
    assert [each["state"] for each in box.get("/sessions").ok()["data"]] == ["open"]
    frames = client.events(client.get(path).ok()).frames()
    next(frames)
    assert client.request("DELETE", path).ok()["state"] == "revoked"
    assert Run(list(frames)).exit["signal"] == 9
    assert client.events(session).error(403)["details"] == {"reason": "session_ended"}
    other = client.create()
    other.get(f"/sessions/{session['session_id']}").error(404)
