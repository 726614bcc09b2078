"""Checkpoints, rollbacks, and what they store."""

import os
import re
import shutil
import subprocess

import pytest
from harness.client import Run
from harness.disk_model import check_that_no_change_is_missed
from harness.guest import policy
from harness.network import SECRET
from harness.programs import Counter, Ticker, marks, press, set_marks, start_and_await
from harness.server import Server, eventually
from harness.storage import chunks, mounted, stored_bytes
from harness.tools import require

MIB = 1 << 20
# Each block holds the number of the pass that wrote it, and the program knows which that was. So it
# notices a disk from any other moment than its memory.
WRITER = """
import mmap, os
file = os.open("blocks", os.O_RDWR | os.O_CREAT | os.O_DIRECT)
large, page = mmap.mmap(-1, 1 << 20), mmap.mmap(-1, 4096)
large[8:] = os.urandom((1 << 20) - 8)
for block in range(48):
    os.pwrite(file, large, block << 20)
print("ready", flush=True)
number, last = 0, False
while not last:
    last = os.path.exists("stop")
    for block in range(48):
        os.preadv(file, [page], block << 20)
        assert int.from_bytes(page[:8]) == number, (block, number, page[:8])
        page[:8] = (number + 1).to_bytes(8)
        os.pwrite(file, page, block << 20)
    number += 1
print("consistent")
"""


def test_a_rollback_rewinds_memory_and_disk_in_either_direction(box):
    counter, saved = Counter(box), {}
    for name in ("first", "second"):
        saved[name] = set_marks(box), counter.bump()
        box.checkpoint(name)
    box.put("later", b"").ok()
    exposure = box.post("/ports/8000/open").ok()["exposure"]
    hostname = box.fetch("/proc/sys/kernel/hostname").body
    for epoch, name in enumerate(["first", "second", "first"], 1):
        assert box.do("rollback", snapshot_name=name)["state"] == "running"
        assert (marks(box), counter.bump() - 1) == saved[name]
        assert (box.fetch("later").status, box.get().ok()["epoch"]) == (404, epoch)
    assert box.get("/ports").ok()["exposures"] == [exposure]
    assert box.fetch("/proc/sys/kernel/hostname").body == hostname

    assert box.do("rollback", snapshot_name="second", auto_restart=False)["state"] == "suspended"
    assert marks(box) == saved["second"][0]


def test_checkpoints_are_taken_in_any_state_and_listed(box, client):
    ticker, ids = Ticker(box), [box.checkpoint("running")]
    ticker.finish()
    for verb, state in [("pause", "paused"), ("suspend", "suspended")]:
        box.do(verb)
        ids.append(box.checkpoint(state))
        assert box.state == state
    unnamed = box.do("checkpoint")
    assert unnamed["snapshot_name"].startswith("manual-")
    box.post(":checkpoint", {"name": "paused"}).error(409)

    listed = box.checkpoints(limit=3)
    assert [each["id"] for each in listed] == [unnamed["snapshot_id"], *ids[::-1]]
    assert {each["retention_tier"] for each in listed} == {"manual"}
    assert box.get("/snapshots/running").ok() == box.get(f"/snapshots/{ids[0]}").ok() == listed[-1]
    client.create().get(f"/snapshots/{ids[0]}").error(404)
    for reference in ("running", ids[2]):
        client.request("DELETE", f"{box.path}/snapshots/{reference}").ok()
        client.request("DELETE", f"{box.path}/snapshots/{reference}").error(404)
    box.do("rollback", snapshot_name=ids[1])
    assert box.follow(ticker.session).stdout == ticker.run.stdout


def test_a_stream_is_told_that_history_has_changed(box, client):
    session = start_and_await(
        box, ["sh", "-c", "echo a; until [ -e go ]; do sleep 0.1; done; cat go"]
    )
    watch = box.post("/file-watch-sessions", {"path": "/tmp"}).ok()
    box.checkpoint("before")
    box.put("go", b"b\n").ok()
    box.put("/tmp/x", b"").ok()
    last = Run(list(client.events(session).frames())).of_type("stdout")[-1]
    with client.attach(watch) as events:
        seen = events.until("file_event")["seq"]

    box.do("rollback", snapshot_name="before")
    box.put("go", b"c\n").ok()

    run = Run(list(client.events(session, last["event_id"]).frames()))
    assert [each["reason"] for each in run.of_type("resync_required")] == [
        "process_stream_reconnected"
    ]
    first = run.of_type("stdout")[0]
    assert (run.stdout, int(first["event_id"])) == (b"a\nc\n", (1 << 40) + 1)
    # A WebSocket has only `seq` to resume from.
    with client.attach(session, f"?last_event_id={first['seq']}") as resumed:
        assert resumed.finish().stdout == b"c\n"
    with client.attach(watch, f"?last_event_id={seen}") as events:
        assert events.until("resync_required")["reason"] == "file_watch_restarted"


def test_a_rollback_keeps_todays_policy_and_secrets(net, internet):
    net.renew_secret()
    allowed = policy("allowed.test", "other.test")
    box = net.client.create(network_policy=allowed, secrets=[{"name": SECRET}])
    box.checkpoint("permissive")
    net.client.request("PUT", f"{box.path}/network-policy", policy("allowed.test")).ok()
    value = net.renew_secret()
    box.do("rollback", snapshot_name="permissive")
    curl = "curl -sS -w '%{stderr}%{response_code} '"
    run = box.run(f'{curl} -H "X-API-Key: ${SECRET}" https://allowed.test http://other.test')
    assert run.stderr == b"200 403 "
    assert [each.headers["x-api-key"] for each in internet.requests] == [value]
    box.delete()


def test_a_rollback_brings_back_the_memory_of_a_stopped_sandbox(box):
    written = set_marks(box)
    box.checkpoint("good")
    set_marks(box)
    press(box, "o")
    box.do("rollback", snapshot_name="good")
    assert (marks(box), box.get().ok()["state_reason"]) == (written, "")


def test_a_new_sandbox_starts_from_a_checkpoint(client):
    source = client.create(
        env={"A": "1", "B": "1"}, metadata={"a": 1}, network_policy=policy("a.test")
    )
    counter, written = Counter(source), set_marks(source)
    counter.bump()
    checkpoint = source.checkpoint()
    set_marks(source)
    made = client.create(snapshot=checkpoint, env={"B": "2"})
    source.delete()
    client.post("/v1/sandboxes", {"snapshot": checkpoint}).error(404)
    made.do("suspend")
    assert (marks(made), counter.inherited_by(made).bump()) == (written, 2)
    assert made.out(["sh", "-c", "echo $A $B $SPACE_SANDBOX_ID"]) == f"1 2 {made.id}"
    described = made.get().ok()
    assert (described["forked_from"], described["metadata"]) == (source.id, {})
    assert made.get("/network-policy").ok()["egress"]["allow"] == []


def test_only_what_changed_is_stored_and_only_while_it_is_needed(own_server):
    server = own_server()
    box = server.client.create()

    def cost(name):
        before = stored_bytes(server)
        box.checkpoint(name)
        return stored_bytes(server) - before

    box.put("/dev/shm/kept", kept := os.urandom(16 * MIB)).ok()
    first = cost("first")
    assert 16 * MIB < first < 28 * MIB
    assert box.get("/snapshots/first").ok()["size_bytes"] == pytest.approx(first, rel=0.05)
    assert cost("idle") < MIB
    box.out(["sh", "-c", "yes | head -c 32M > /dev/shm/repetitive"])
    assert cost("repetitive") < 8 * MIB
    box.put("/dev/shm/brief", os.urandom(16 * MIB)).ok()
    assert 16 * MIB < cost("brief") < 24 * MIB

    full = stored_bytes(server)
    box.do("rollback", snapshot_name="idle")
    for name in ("first", "brief"):
        server.client.request("DELETE", f"{box.path}/snapshots/{name}").ok()
    eventually(lambda: stored_bytes(server) < full - 15 * MIB)
    box.do("rollback", snapshot_name="repetitive")
    assert box.fetch("/dev/shm/kept").body == kept

    before = stored_bytes(server)
    for child in box.fork(2):
        child.do("suspend")
    assert stored_bytes(server) - before < 12 * MIB
    server.client.delete_all()
    eventually(lambda: not chunks(server))


def test_rolling_checkpoints(own_server):
    server = own_server('[checkpoints]\nshortest_interval = "1s"\ninterval = "1h"')
    box = server.client.create()
    assert box.get().ok()["checkpoints"] == {"interval": "3600s", "retention": "604800s"}
    written = set_marks(box)
    box.checkpoint("named")
    box.do("enable_snapshots", interval="1s")
    eventually(lambda: len(box.checkpoints()) > 3)
    newest = box.checkpoints()[0]
    assert newest["retention_tier"] == "rolling" and newest["size_bytes"] < MIB
    assert re.fullmatch(r"auto-\d{8}T\d{6}Z", newest["label"])

    box.post(":set_timeout", {"timeout": "2s"}).ok()
    eventually(lambda: box.state == "suspended")  # They do not count as use.
    box.post(":set_timeout", {"timeout": "1h"}).ok()
    box.do("disable_snapshots")
    assert box.get().ok()["checkpoints"] is None
    set_marks(box)
    box.do("rollback", snapshot_name=newest["label"])
    assert marks(box) == written

    box.do("enable_snapshots", interval="1s", retention="2s")
    eventually(lambda: box.get(f"/snapshots/{newest['id']}").status == 404)
    assert box.checkpoints()[-1]["label"] == "named"


def check_a_busy_disk_is_saved_as_of_one_moment(box):
    session = start_and_await(box, ["python3", "-c", WRITER])
    box.checkpoint("busy")
    [child] = box.fork()

    def finish(sandbox):
        sandbox.put("stop", b"").ok()
        run = sandbox.follow(session)
        assert run.stdout == b"ready\nconsistent\n", run.stderr

    finish(child)
    finish(box)
    box.do("rollback", snapshot_name="busy")
    finish(box)


def test_a_large_disk_is_copied_while_the_guest_writes_on(box):
    check_a_busy_disk_is_saved_as_of_one_moment(box)


def test_disks_are_reflinked_on_btrfs(server, tmp_path):
    require(shutil.which("mkfs.btrfs"), "btrfs-progs")
    volume, place = tmp_path / "volume", tmp_path / "mounted"
    place.mkdir()
    volume.touch()
    os.truncate(volume, 8 << 30)
    subprocess.run(["mkfs.btrfs", "--quiet", volume], check=True)
    trial = subprocess.run(["mount", "-o", "loop", volume, place], capture_output=True, text=True)
    if trial.returncode != 0:
        pytest.skip(f"this host cannot mount btrfs on a loop device: {trial.stderr.strip()}")
    subprocess.run(["umount", place], check=True)
    with mounted(place, "-o", "loop", volume):
        config = '[vm]\nruntime = "qemu"\n[pool]\nsize = 0'
        own = Server(place / "data", config, server.state / "snapshots").start()
        try:
            box = own.client.create()
            disk = own.state / "vms" / own.vm_of(box) / "disk"
            assert b"shared" in subprocess.check_output(["filefrag", "-sv", disk])
            check_a_busy_disk_is_saved_as_of_one_moment(box)
            check_that_no_change_is_missed(own, own.client.create(), tracked=True)
        finally:
            own.remove()
    volume.unlink()
