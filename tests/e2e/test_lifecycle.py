"""Pausing, suspending and waking."""

import hashlib
import http.client
import random
import time
from contextlib import closing
from functools import partial
from urllib.parse import urlsplit

import pytest
from harness.client import WAIT, Run
from harness.guest import policy
from harness.programs import Counter, Ticker, echo, marks, serve_echo, set_marks
from harness.server import eventually, in_parallel
from harness.storage import chunks
from websockets.exceptions import ConnectionClosed

ASLEEP = {"pause": "paused", "suspend": "suspended"}


def test_ten_cycles_keep_unsynced_files_and_memory(box):
    generator, files, counter = random.Random(1), {}, Counter(box)
    for cycle in range(10):
        names = [f"d/{cycle}a", f"d/{cycle}b"]
        if files:
            doomed, overwritten = generator.sample(sorted(files), 2)
            box.files("remove", path=doomed).ok()
            del files[doomed]
            names.append(overwritten)
        for name in names:
            files[name] = generator.randbytes(generator.randrange(200_000))
            box.put(name, files[name]).ok()
        assert counter.bump() == 2 * cycle + 1
        assert box.do("suspend")["state"] == "suspended"
        assert box.do("wake")["state"] == "running"
        sums = dict(line.split()[::-1] for line in box.out(["sh", "-c", "md5sum d/*"]).splitlines())
        assert sums == {name: hashlib.md5(data).hexdigest() for name, data in files.items()}
        assert counter.bump() == 2 * cycle + 2


def test_a_pause_keeps_the_vm_and_a_suspend_releases_it(own_server):
    server = own_server('[limits]\nsandboxes = 1\nqueue_wait = "50ms"')
    client = server.client
    box = client.create(network_policy=policy("allowed.test"))
    written, vms, session = set_marks(box), server.vms(), box.start(["sleep", "1000"])
    box.do("pause")
    assert (server.vms(), client.sandbox_ids(state="paused")) == (vms, [box.id])
    assert (box.get().ok()["saved_at"], chunks(server)) == (None, {})

    box.do("suspend")
    assert (server.jails(), list(server.state.glob("vms/vm_*"))) == ([], [])
    assert client.get("/v1/host").ok()["used"] == {"sandboxes": 0, "memory_mib": 0}
    assert box.get().ok()["saved_at"]

    other = client.create()
    box.post(":wake").error(503, "capacity_unavailable")
    box.fetch("mark").error(503, "capacity_unavailable")
    other.post(":fork").error(503, "capacity_unavailable")
    end_session = partial(client.request, "DELETE", f"{box.path}/sessions/{session['session_id']}")
    end_session().error(503, "capacity_unavailable")
    other.delete()
    end_session().ok()
    eventually(lambda: box.get("/processes").ok()["data"] == [])
    assert marks(box) == written


def test_terminals_watches_and_unread_output_carry_on(box, client):
    terminal = box.post("/terminal-sessions").ok()
    with client.attach(terminal) as shell:
        shell.type(b"kept=$((6 * 7)); echo set-$kept\n")
        shell.expect(b"set-42")
    watch = box.post("/file-watch-sessions", {"path": "/tmp"}).ok()
    unread = box.start(["sh", "-c", "seq 1000; exit 7"])
    eventually(lambda: box.get(f"/processes/{unread['process_id']}").ok()["state"] == "exited")
    processes = box.get("/processes", all="true").ok()

    box.do("suspend")

    assert box.get("/processes", all="true").ok() == processes
    run = Run(list(client.events(unread).frames()))
    assert (list(map(int, run.stdout.split())), run.exit["exit_code"]) == (list(range(1, 1001)), 7)
    with client.attach(terminal) as shell:
        shell.type(b"echo still-$kept > /tmp/after; cat /tmp/after\n")
        shell.expect(b"still-42")
    with client.attach(watch) as events:
        assert events.until("file_event")["path"].endswith("after")


@pytest.mark.parametrize("verb", ASLEEP)
def test_streams_and_connections_end_and_a_stream_resumes_with_no_gap(box, verb):
    with box.connect(serve_echo(box)) as connection:
        assert echo(connection)
        ticker = Ticker(box)
        box.do(verb)
        with pytest.raises(ConnectionClosed):
            while True:
                assert connection.recv(timeout=120) == b""
    error = ticker.resume()
    assert {"key": "reason", "value": "sandbox_not_running"} in error["details"]
    assert box.state == "running"
    ticker.finish()


def test_use_wakes_a_sandbox_and_looking_does_not(box, client):
    port, written = serve_echo(box), set_marks(box)
    url = box.post(f"/ports/{port}/open", {"visibility": "public"}).ok()["exposure"]["url"]

    def by_port():
        with box.connect(port) as connection:
            return echo(connection)

    def by_preview():
        """An echo is no HTTP response, so only the waking counts."""
        with closing(http.client.HTTPConnection(*client.address)) as connection:
            connection.request("GET", "/", headers={"Host": urlsplit(url).netloc})
            return connection.getresponse().status == 502

    uses = [lambda: box.out(["echo", "a"]) == "a", lambda: marks(box) == written]
    for verb, state in ASLEEP.items():
        box.do(verb)
        assert box.get("/stats").error(409)["details"]["reason"] == "sandbox_not_running"
        assert box.get("/sessions").ok()["data"][0]["state"] == "open"
        for suffix in ("/ports", "/network-log", "/network-policy", "/snapshots"):
            box.get(suffix).ok()
        client.request("PUT", f"{box.path}/network-policy", policy(f"{verb}.test")).ok()
        box.post(":set_timeout", {"timeout": "1h"}).ok()
        assert box.state == state
        for use in (*uses, by_port, by_preview):
            assert box.do(verb)["state"] == state
            assert (use(), box.state) == (True, "running")


def test_an_idle_sandbox_suspends_by_itself(box):
    described = box.get().ok()
    assert (described["idle_timeout"], described["idle_action"]) == ("21600s", "suspend")
    counter = Counter(box)
    for count, first in enumerate(["wake", "pause"], 1):
        assert counter.bump() == count
        box.do(first)
        box.post(":set_timeout", {"timeout": "1s"}).ok()
        eventually(lambda: box.state == "suspended")
        box.post(":set_timeout", {"timeout": "1h"}).ok()
    assert counter.bump() == 3


def test_the_clocks_and_tls_are_right_after_a_suspend(net, internet):
    box = net.client.create(network_policy=policy("allowed.test"))
    uptime = float(box.fetch("/proc/uptime").body.split()[0])
    box.do("suspend")
    time.sleep(3)  # So that a clock which was not set is wrong.
    script = "date +%s.%N; cut -d' ' -f1 /proc/uptime; curl -sS https://allowed.test"
    before = time.time()
    session = box.start(["sh", "-c", script])
    date, later_uptime, page = box.follow(session).stdout.decode().split("\n", 2)
    assert before - 1 < float(date) < time.time() + 1
    assert float(later_uptime) >= uptime
    assert page.startswith("hello from allowed.test")
    box.delete()


def test_an_outbound_connection_lasts_until_a_suspend(new_guest):
    guest = new_guest(network_policy=policy("allowed.test"))
    connection = guest.tls("allowed.test")
    for verb in ("wake", "pause", "checkpoint", "fork"):
        guest.detach()
        guest.box.do(verb, **({"metadata": {"spare": True}} if verb == "fork" else {}))
        assert connection.ask().status == 200, verb
    assert guest.server.cli("rm", "--label", "spare").returncode == 0
    guest.detach()
    guest.box.do("suspend")
    assert connection.echo() == b""
    assert guest.get("allowed.test").status == 200


def test_a_repeated_request_takes_effect_once(box):
    key = {"Idempotency-Key": "once", **WAIT}
    replies = in_parallel(5, lambda _: box.post(":suspend", headers=key).ok())
    assert in_parallel(5, lambda _: box.out(["echo", "up"])) == ["up"] * 5
    replies.append(box.post(":suspend", headers=key).ok())
    assert (len({each["operation_id"] for each in replies}), box.state) == (1, "running")
    assert (box.do("resume")["state"], box.do("restore")["state"]) == ("running", "running")


def test_concurrent_transitions_all_succeed(box):
    written, counter = set_marks(box), Counter(box)
    verbs = ["pause", "suspend", "wake", "checkpoint"] * 3
    random.Random(2).shuffle(verbs)
    in_parallel(len(verbs), lambda number: box.do(verbs[number]))
    assert (marks(box), counter.bump(), len(box.checkpoints())) == (written, 1, 3)


def test_bad_requests_are_named(box, client):
    unknown = "snap_01890000-0000-7000-8000-000000000000"
    for verb, body, field in [
        ("pause", {"force": True}, "force"),
        ("wake", {"boot_from_disk": "yes"}, "boot_from_disk"),
        ("wake", {"discard_damaged": True}, "discard_damaged"),
        ("restart", {"discard_damaged": "yes"}, "discard_damaged"),
        ("fork", {"count": 0}, "count"),
        ("fork", {"count": 101}, "count"),
        ("rollback", {}, "snapshot_name"),
        ("enable_snapshots", {"interval": "59s"}, "interval"),
        ("enable_snapshots", {"retention": "long"}, "retention"),
        *[
            ("checkpoint", {"name": name}, "name")
            for name in ("a/b", "auto-1", "snap_1", "x" * 129)
        ],
    ]:
        assert field in box.post(f":{verb}", body).error(422)["message"], body
    for body in (
        {"template": "base", "snapshot": unknown},
        {"template": "base", "boot_from_disk": True},
        {"snapshot": unknown, "resources": {"vcpu": 2}},
    ):
        client.post("/v1/sandboxes", body).error(422)
    client.post("/v1/sandboxes", {"snapshot": unknown}).error(404)
    box.post(":rollback", {"snapshot_name": "nonesuch"}).error(404)
    box.get(f"/snapshots/{unknown}").error(404)
    box.post(f"/processes/{unknown.replace('snap', 'proc')}:attach").error(404)
    client.get("/v1/sandboxes", state="suspending").error(400)
    assert (client.sandbox_ids(state="running"), box.checkpoints()) == ([box.id], [])
