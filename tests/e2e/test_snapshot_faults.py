"""Saved sandboxes meet reboots, crashes, full disks, damage and upgrades."""

import hashlib
import os
import re
import shutil
import signal
import subprocess
import time

import pytest
from harness.client import WAIT
from harness.programs import Counter, lost_only_memory, marks, set_marks
from harness.server import BIN, ENV, PROGRAMS, Server, altered_copy, eventually, image_directory
from harness.storage import chunks, flip_a_bit, manifest_of, mounted


def test_sleeping_sandboxes_outlast_their_server(own_server):
    server = own_server()
    paused, suspended = boxes = [server.client.create() for _ in range(2)]
    written = [set_marks(box) for box in boxes]
    paused.do("pause")
    suspended.do("suspend")
    vms = server.vms()
    server.kill()
    server.start()
    assert (paused.state, suspended.state, server.vms()) == ("paused", "suspended", vms)
    assert [marks(box) for box in boxes] == written


@pytest.mark.parametrize("crash", ["server", "host"])
def test_a_crash_at_each_step_of_a_suspend_leaves_a_whole_sandbox(own_server, crash):
    server = own_server()
    box = server.client.create()
    for step in ("accepted", "storing", "recorded"):
        earlier = set_marks(box)
        checkpoint = box.checkpoint()
        later = set_marks(box, 4 << 20)
        old_chunks, old_manifest = set(chunks(server)), manifest_of(server, box)
        accepted = box.post(":suspend").ok()
        deadline = time.monotonic() + 120
        while (step == "storing" and set(chunks(server)) <= old_chunks) or (
            step == "recorded" and manifest_of(server, box) == old_manifest
        ):
            assert time.monotonic() < deadline, step
        if crash == "host":
            server.reboot()
        else:
            server.kill()
            server.start()

        operation = server.client.finished(accepted)
        if crash == "server" or step == "recorded":
            assert (operation["state"], box.state) == ("succeeded", "suspended"), step
            assert marks(box) == later, step
        elif marks(box) != later:
            assert lost_only_memory(box, later) and box.recovery, step
        box.do("rollback", snapshot_name=checkpoint)
        assert marks(box) == earlier, step
    box.delete()
    eventually(lambda: not chunks(server) and not server.jails())


def test_a_full_disk_fails_a_save_and_harms_nothing(server, tmp_path):
    def leave_free(size):
        total = shutil.disk_usage(tmp_path).used + size
        subprocess.run(["mount", "-o", f"remount,size={total}", tmp_path], check=True)

    with mounted(tmp_path, "-t", "tmpfs", "-o", "size=4g,mode=700", "small"):
        config = '[vm]\nruntime = "qemu"\n[pool]\nsize = 0'
        own = Server(tmp_path / "data", config, server.state / "snapshots").start()
        try:
            box = own.client.create()
            counter, earlier = Counter(box), set_marks(box)
            box.checkpoint("earlier")
            later = set_marks(box)
            box.put("/dev/shm/large", os.urandom(32 << 20)).ok()
            box.out(["sync"])
            leave_free((64 + 12) << 20)
            for verb in ("suspend", "checkpoint"):
                box.fails(verb, "no_space")
                assert (box.state, marks(box)) == ("running", later)
                assert shutil.disk_usage(tmp_path).free > 60 << 20
            assert [each["label"] for each in box.checkpoints()] == ["earlier"]
            leave_free(1 << 30)
            box.do("suspend")
            assert (marks(box), counter.bump()) == (later, 1)
            box.do("rollback", snapshot_name="earlier")
            assert marks(box) == earlier

            box.out(["sh", "-c", "yes | head -c 200M > large; sync"])
            box.do("suspend")
            leave_free(262 << 20)
            box.fails("wake", "no_space")
        finally:
            own.remove()


def test_a_damaged_chunk_is_named(own_server):
    server = own_server()
    box = server.client.create()
    written = set_marks(box, 1 << 20)
    checkpoint = box.checkpoint()
    stored = chunks(server)
    victim, other = sorted(stored, key=stored.get, reverse=True)[:2]
    whole = victim.read_bytes()

    later = set_marks(box)
    for damage in (
        lambda: flip_a_bit(victim),
        lambda: victim.write_bytes(whole[:10]),
        lambda: victim.write_bytes(other.read_bytes()),
    ):
        damage()
        assert victim.name in box.fails("rollback", "snapshot_damaged", snapshot_name=checkpoint)
        assert (box.state, marks(box)) == ("running", later)
    refusal = server.client.create_and_run(["true"], template=None, snapshot=checkpoint).error(409)
    assert refusal["details"]["reason"] == "snapshot_damaged"
    victim.write_bytes(whole)

    box.do("rollback", snapshot_name=checkpoint, auto_restart=False)
    away = victim.rename(server.directory / "away")
    assert victim.name in box.fails("wake", "snapshot_damaged")
    refusal = box.fetch("mark").error(409)
    assert refusal["details"]["reason"] == "snapshot_damaged" and victim.name in refusal["message"]
    assert (box.state, server.vms()) == ("suspended", {})
    away.rename(victim)
    assert marks(box) == written


@pytest.mark.parametrize("verb", ["suspend", "checkpoint"])
def test_a_running_sandbox_is_saved_whatever_became_of_its_last_snapshot(own_server, verb):
    server = own_server()
    parent = server.client.create()
    written = set_marks(parent, 1 << 20)
    box, _ = parent.fork(2)  # These save only what changed since the fork.
    for path in chunks(server):
        path.unlink()
    result = box.do(verb)
    if verb == "checkpoint":
        set_marks(box)
        box.do("rollback", snapshot_name=result["snapshot_id"])
    assert marks(box) == written


def test_a_reboot_fails_the_saves_that_it_cut_short(own_server):
    server = own_server()
    box = server.client.create()
    box.checkpoint("old")
    os.kill(server.vmm_pid(box), signal.SIGSTOP)
    accepted = [box.post(f":{verb}").ok() for verb in ("checkpoint", "fork")]
    server.reboot()
    assert [server.client.finished(each)["state"] for each in accepted] == ["failed"] * 2
    assert (len(box.checkpoints()), server.client.sandbox_ids()) == (1, [box.id])


def test_twenty_suspended_and_one_damaged_are_deleted_without_booting(own_server):
    server = own_server("[limits]\nmemory_mib = 100000")
    client = server.client
    first = client.create()
    boxes = [first, *first.fork(19)]
    for accepted in [box.post(":suspend").ok() for box in boxes]:
        assert client.finished(accepted)["state"] == "succeeded"
    name = manifest_of(server, boxes[7])
    flip_a_bit(next(path for path in chunks(server) if path.name == name))
    untouched = (server.state / "vms").stat().st_mtime_ns
    for _ in range(2):
        for box in boxes:
            accepted = client.request(
                "DELETE", box.path, headers={"Idempotency-Key": box.id, **WAIT}
            )
            assert accepted.ok()["operation"]["state"] == "succeeded"
        assert client.sandbox_ids() == []
    client.request("DELETE", first.path).error(404)
    assert (server.state / "vms").stat().st_mtime_ns == untouched
    eventually(lambda: not chunks(server))


def test_memory_that_cannot_be_loaded_is_refused_and_the_disk_still_boots(own_server, tmp_path):
    server = own_server()
    box = server.client.create(env={"A": "1"})
    _, on_disk = set_marks(box)
    box.out(["sync"])
    checkpoint = box.checkpoint()
    box.do("suspend")

    def to_a_later_version(code):
        return re.sub(rb"(QEMU emulator version \d+\.)\d", rb"\g<1>9", code)

    qemu = altered_copy(shutil.which("qemu-system-x86_64"), tmp_path, to_a_later_version)
    server.reconfigure(lambda config: config.replace("[vm]", f'[vm]\nqemu = "{qemu}"'))

    assert "boot_from_disk" in box.fails("wake", "memory_incompatible")
    box.fails("rollback", "memory_incompatible", snapshot_name=checkpoint)
    assert box.fetch("mark").error(409)["details"]["reason"] == "memory_incompatible"
    assert b"--boot-from-disk" in server.cli("wake", box.id).stderr
    assert server.cli("wake", "--boot-from-disk", box.id).returncode == 0
    assert (box.fetch("mark").body, box.fetch("/dev/shm/mark").status) == (on_disk, 404)
    assert (box.out(["sh", "-c", "echo $A"]), box.get().ok()["epoch"]) == ("1", 1)


@pytest.mark.slow
def test_a_checkpoints_disk_boots_in_place_or_as_a_new_sandbox(box, client):
    _, on_disk = set_marks(box)
    box.out(["sync"])
    checkpoint = box.checkpoint()
    set_marks(box)
    box.do("rollback", snapshot_name=checkpoint, boot_from_disk=True)
    for booted in (box, client.create(snapshot=checkpoint, boot_from_disk=True)):
        assert (booted.fetch("mark").body, booted.fetch("/dev/shm/mark").status) == (on_disk, 404)


def test_snapshots_keep_their_agent_and_image_through_an_upgrade(own_server, server, tmp_path):
    def build_of(box):
        sizes = "stat -Lc %s /proc/1/exe; sort -n /sys/block/vd*/size | head -1"
        return list(map(int, box.out(["sh", "-c", sizes], user="root").split()))

    accelerator = server.client.get("/v1/host").ok()["accelerator"]
    own = own_server(f'[vm]\naccelerator = "{accelerator}"')
    suspended, running = boxes = [own.client.create() for _ in range(2)]
    written, old = [set_marks(box) for box in boxes], build_of(running)
    suspended.do("suspend")
    own.stop()

    for program in PROGRAMS:
        shutil.copy(BIN / program, tmp_path)
    altered_copy(BIN / "space-guest", tmp_path, lambda code: code + b"\0")
    image = tmp_path / "cache/space" / image_directory().name
    image.parent.mkdir(parents=True)
    subprocess.run(["cp", "-r", "--sparse=always", image_directory(), image], check=True)
    with (image / "root.erofs").open("ab") as root:
        root.write(bytes(4096))
    digest = (image / "digest").read_text()
    new_digest = hashlib.sha256(digest.encode()).hexdigest()
    (image / "digest").write_text(re.sub("[0-9a-f]{64}", new_digest, digest))
    env = {**ENV, "XDG_CACHE_HOME": str(tmp_path / "cache")}
    own.how = {"executable": tmp_path / "space", "env": env}
    own.start()

    new = own.client.create()
    assert build_of(new) == [old[0] + 1, old[1] + 8]
    running.do("suspend")
    for box, expected in zip(boxes, written, strict=True):
        assert (marks(box), build_of(box)) == (expected, old)
        assert box.get().ok()["template_digest"] != new.get().ok()["template_digest"]
    [child] = suspended.fork()
    assert (marks(child), build_of(child)) == (written[0], old)
