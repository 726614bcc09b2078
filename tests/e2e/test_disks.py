"""A sandbox's files outlive its VM and its host, and its users are told what was lost.

test_vmm_contract.py has each way for a VM to end, and a full host disk, on every VMM.
"""

import os
import re
import time
from contextlib import closing

import pytest
from harness.agent import connect
from harness.client import Sandbox
from harness.guest import policy
from harness.programs import (
    Counter,
    lost_only_memory,
    marks,
    press,
    set_marks,
    start_and_await,
)
from harness.server import Server, eventually, launch, space
from harness.storage import SmallDisk, chunks, files_with, flip_a_bit
from harness.volumes import Volume

TAKE = {"X-Space-Notices": "take"}


def test_a_power_cut_keeps_the_newest_files_of_every_sandbox(exposed_server):
    server, client = exposed_server, exposed_server.client
    suspended, woken, paused = boxes = [client.create() for _ in range(3)]
    written = {box: set_marks(box) for box in boxes}
    older = written[woken]
    woken.checkpoint("older")
    for box in (suspended, woken):
        box.do("suspend")
    paused.do("pause")
    written[woken] = set_marks(woken)
    new = client.create()
    new.out("echo synced > file; sync")

    server.disk.cut_power(server)
    server.start()

    assert [box.state for box in (*boxes, new)] == ["suspended"] + ["stopped"] * 3
    assert (suspended.recovery, server.vms()) == (None, {})
    assert marks(suspended) == written[suspended]
    recovery = woken.recovery
    assert (recovery["reason"], recovery["files_lost"]) == ("host_restarted", False)
    assert lost_only_memory(woken, written[woken]) and lost_only_memory(paused, written[paused])
    woken.do("rollback", snapshot_name="older")
    assert marks(woken) == older

    listing = server.cli("ls").stdout.decode()
    assert re.search(rf"{new.id} .* stopped .*lost its processes .*host restarted", listing)
    first, second = (server.cli("exec", new.id, "--", "cat", "file") for _ in range(2))
    assert (first.stdout, second.stdout, second.stderr) == (b"synced\n", b"synced\n", b"")
    assert b"processes were lost" in first.stderr


def test_a_power_cut_brings_back_no_deleted_checkpoint(exposed_server):
    box = exposed_server.client.create()
    box.client.request("DELETE", f"{box.path}/snapshots/{box.checkpoint()}").ok()
    exposed_server.disk.cut_power(exposed_server)
    exposed_server.start()
    assert box.checkpoints() == []


def test_a_panic_is_named_to_the_command_that_it_cut_and_to_the_next_user(server, client):
    with connect(client.url, client.key, "--template", "base") as agent:
        box = Sandbox(client, agent.create())
        forge = r"printf '\033]0;title\007last words\n' > /dev/console; sleep 0.5"
        panic = f"{forge}; echo c > /proc/sysrq-trigger; sleep 100"
        cut = server.cli("exec", "-u", "root", box.id, "--", "sh", "-c", panic)
        assert (cut.returncode, b"kernel panicked" in cut.stderr) == (125, True), cut.stderr

        # A client that does not take a notice leaves it for one that shows it.
        assert "panicked" in box.files("stat", path="/").headers["X-Space-Notice"]
        told, again = (agent.call("run_command", sandbox=box.id, command="true") for _ in range(2))
        assert "kernel panicked" in told.content[0].text
        assert (len(told.content), len(again.content)) == (2, 1)
        assert "X-Space-Notice" not in box.files("stat", TAKE, path="/").headers

        console = server.cli("logs", "--console", box.id).stdout
        assert rb"\x1b]0;title\x07last words" in console and b"\x1b" not in console
        assert b"sysrq_handle_crash" in console

        press(box, "o")
        assert "restart it" in agent.error("run_command", sandbox=box.id, command="true")
        agent.call("restart_sandbox", sandbox=box.id)
        assert agent.run(box.id, "echo back") == "back\n[exit code 0]"


@pytest.mark.parametrize(
    ("command", "reason"), [(0x1234567, "guest_rebooted"), (0xCDEF0123, "guest_powered_off")]
)
def test_a_reboot_or_halt_in_the_guest_keeps_its_files(server, box, command, reason):
    """These are the system calls of `reboot -f` and `halt -f`."""
    written = set_marks(box)
    reboot = f"import ctypes; ctypes.CDLL(None).reboot(ctypes.c_int({command}))"
    cut = server.cli("exec", "-u", "root", box.id, "--", "sh", "-c", f"sync; python3 -c '{reboot}'")
    assert b"because the guest" in cut.stderr
    assert eventually(lambda: box.recovery)["reason"] == reason
    box.do("wake")
    assert lost_only_memory(box, written)


def test_a_console_is_bounded(server, box):
    box.out("yes flood | head -c 300k > /dev/console; echo end > /dev/console", user="root")
    text = eventually(lambda: (now := box.get("/console").ok()["text"]).endswith("end\n") and now)
    assert len(text) <= 8 << 10
    assert (server.state / "vms" / server.vm_of(box) / "console").stat().st_blocks * 512 <= 32 << 10


def test_a_guest_that_keeps_crashing_stays_stopped_and_can_be_saved_and_copied(server, box, cli):
    secret = os.urandom(16).hex().encode()
    box.put("file", secret).ok()
    for _ in range(3):
        press(box, "c")
    assert "crashed 3 times" in box.get().ok()["state_reason"]
    refusal = box.post("/commands", {"command": ["true"]}).error(409)
    assert refusal["details"] == {"reason": "sandbox_not_running", "state": "stopped"}

    assert box.do("suspend")["state"] == "stopped"
    assert not files_with(server, secret)
    [child] = box.fork()
    assert child.fetch("file").body == secret
    assert (box.fetch("file").body, box.state) == (secret, "stopped")
    box.put("mended", b"yes").ok()
    cli("restart", box.id)
    assert box.out("cat mended") == "yes"


def test_a_restart_keeps_even_what_was_not_synced_and_whatever_was_done_to_the_system(client):
    box = client.create(resources={"disk_mib": 128})
    box.out(
        "echo unsynced > ~user/file; mv /etc /old; touch /etc; cat /dev/zero > /big || true",
        user="root",
    )
    box.do("restart")
    assert box.fetch("/home/user/file", user="root").body == b"unsynced\n"
    assert (box.recovery, box.get().ok()["epoch"]) == (None, 1)


def test_a_disk_that_has_had_an_error_boots(box):
    written = set_marks(box)
    box.out("echo test > $(ls /sys/fs/ext4/vd*/trigger_fs_error); sleep 1", user="root")
    box.do("restart")
    assert box.out("cat /sys/fs/ext4/vd*/errors_count") == "1"
    assert lost_only_memory(box, written)
    assert box.out("echo writable > file; sync; cat file") == "writable"


def test_files_can_be_copied_out_of_a_sandbox_that_cannot_boot(own_server, tmp_path):
    server = own_server()
    box = server.client.create()
    box.put("work/file", b"days of work").ok()
    [(base,)] = server.sql("SELECT base FROM sandboxes")
    (server.state / "snapshots" / base / "initramfs").write_bytes(bytes(4096))
    assert "did not boot" in box.fails("restart", "operation_failed")
    assert (box.state, "Kernel panic" in box.get("/console").ok()["text"]) == ("stopped", True)
    copied = server.cli("cp", f"{box.id}:work", tmp_path / "out")
    assert copied.returncode == 0, copied.stderr
    assert (tmp_path / "out/file").read_bytes() == b"days of work"


def test_a_planned_shutdown_keeps_processes_of_every_organisation(own_server):
    server = own_server()
    _, other = server.new_organisation("other")
    ours, theirs, paused = server.client.create(), other.create(), server.client.create()
    counters = [Counter(box) for box in (ours, theirs, paused)]
    assert [each.bump() for each in counters] == [1] * 3
    paused.do("pause")
    press(stopped := other.create(), "o")
    assert space("shutdown", "--suspend", "--data-dir", server.directory).returncode == 0
    assert (server.process.wait(), server.vms(), server.jails()) == (0, {}, [])
    server.reboot()
    eventually(lambda: (ours.state, theirs.state) == ("running", "running"))
    described = paused.get().ok()
    assert (described["state"], described["state_reason"]) == (
        "suspended",
        "the host was shutting down",
    )
    assert ([each.bump() for each in counters], ours.recovery) == ([2] * 3, None)
    assert "restart it" in stopped.post("/commands", {"command": ["true"]}).error(409)["message"]

    assert server.cli("suspend", "--all").returncode == 0
    assert [box.state for box in (ours, paused, theirs)] == ["suspended", "suspended", "running"]
    other.delete_all()


def test_a_busy_sandbox_is_idle_only_by_a_timeout_that_its_user_chose(own_server):
    server = own_server('[limits]\nidle_timeout = "4s"')
    client, spin = server.client, "echo; until [ -e stop ]; do :; done"
    busy = client.create()
    start_and_await(busy, spin)
    chosen = client.create(idle_timeout="8s")
    start_and_await(chosen, spin)
    eventually(lambda: chosen.state == "suspended")
    assert "idle timeout of 8s" in chosen.get().ok()["state_reason"]
    assert (busy.state, busy.get().ok()["saved_at"]) == ("running", None)
    assert b"were still working" in server.cli("logs", chosen.id).stderr
    chosen.delete()
    busy.put("stop", b"").ok()
    eventually(lambda: busy.state == "suspended")
    assert server.cli("logs", busy.id).stderr == b""


def test_a_sandbox_that_only_uses_the_network_is_not_idle(own_server, internet):
    server = own_server(internet.config(more='[limits]\nidle_timeout = "4s"'))
    box = server.client.create(network_policy=policy("allowed.test"))
    ask = r"printf 'GET / HTTP/1.1\r\nHost: allowed.test\r\n\r\n' >&3"
    wait = "read -t 1 <> <(:)"
    start_and_await(box, f"exec 3<>/dev/tcp/allowed.test/80; echo; while :; do {ask}; {wait}; done")
    eventually(lambda: len(internet.requests) >= 10, timeout=60)
    assert box.get().ok()["saved_at"] is None


def test_a_full_disk_holds_volumes_too_and_the_server_starts_on_it(exposed_server, tmp_path):
    server, client = exposed_server, exposed_server.client
    volume = Volume(client, "data")
    box, doomed = volume.attach(), Volume(client, "doomed").attach()
    counter, old = Counter(box), os.urandom(1 << 20)
    box.put("file", old).ok()
    (tmp_path / "new").write_bytes(new := os.urandom(10 << 20))
    writing = "echo; until [ -e stop ]; do echo $((++n)) >> /data/log; sync; done; echo $n > last"
    writer = start_and_await(box, writing)

    with server.disk.full():
        refused = server.cli("cp", tmp_path / "new", f"{box.id}:file")
        assert (refused.returncode, b"the host's disk is full" in refused.stderr) == (1, True)
        server.kill()
        with server.disk.full("more"):
            server.start()
            eventually(lambda: box.get().ok()["state_reason"] == "the host's disk is full")
            assert server.cli("rm", doomed.id).returncode == 0
            assert server.cli("volume", "rm", "doomed").returncode == 0
            stopping = space("shutdown", "--suspend", "--data-dir", server.directory)
            assert (stopping.returncode, b"could not be suspended" in stopping.stderr) == (1, True)
            server.process.wait()
            server.start()

    eventually(lambda: not box.get().ok()["state_reason"])
    box.out("touch stop")
    assert box.follow(writer).exit["exit_code"] == 0
    box.out("sync; echo 3 > /proc/sys/vm/drop_caches", user="root")
    assert (box.fetch("file").body, counter.bump()) == (old, 1)
    assert box.out("cat /data/log").split() == [
        str(n) for n in range(1, int(box.out("cat last")) + 1)
    ]
    box.put("file", new).ok()


@pytest.fixture
def server_on_tmpfs(server, tmp_path):
    config = '[vm]\nruntime = "qemu"\nmemory_mib = 256\n[pool]\nsize = 0\n'
    with closing(SmallDisk(tmp_path)) as disk:
        own = Server(tmp_path / "data", config).start()
        own.disk = disk
        yield own
        own.remove()


def test_a_disk_on_tmpfs_may_outgrow_its_vmms_memory_and_exec_outlasts_a_full_one(server_on_tmpfs):
    server = server_on_tmpfs
    assert b"is a tmpfs" in space("doctor", "--data-dir", server.directory).stdout
    box = server.client.create()
    box.out("dd if=/dev/zero of=large bs=4M count=200 oflag=direct status=none")
    script = "echo one; until [ -e go ]; do sleep 0.2; done; echo two"
    with launch(server, "exec", box.id, "--", "sh", "-c", script) as command:
        assert command.stdout.readline() == b"one\n"
        server.disk.leave_free(6 << 20)
        eventually(lambda: box.get().ok()["state_reason"] == "the host's disk is full")
        server.kill()
        server.start()
        time.sleep(1)  # Several of its attempts to attach again.
        server.disk.leave_free(1 << 30)
        eventually(lambda: box.put("go", b"").status < 300)
        assert (command.stdout.read(), command.wait()) == (b"two\n", 0)


def test_a_wake_that_fails_costs_a_sandbox_with_a_volume_nothing(own_server):
    server = own_server()
    volume = Volume(server.client, "data")
    box = volume.attach()
    counter, written = Counter(box), set_marks(box, 1 << 20)
    box.do("suspend")
    volume.await_rest()
    stored = chunks(server)
    victim = max(stored, key=stored.get)
    flip_a_bit(victim)
    box.fails("wake", "snapshot_damaged")
    flip_a_bit(victim)
    assert (marks(box), counter.bump(), box.recovery) == (written, 1, None)


def test_a_sandbox_does_not_wake_without_its_network(own_server):
    server = own_server('[egress.profiles.gone]\nallow = ["a.test"]\n')
    box = server.client.create(network_policy=policy(profiles=["gone"]))
    counter = Counter(box)
    box.do("suspend")
    server.reconfigure(lambda config: config.replace("profiles.gone", "profiles.other"))
    assert "gone" in box.fails("wake", "operation_failed")
    assert box.state == "suspended"
    server.client.request("PUT", f"{box.path}/network-policy", policy("a.test")).ok()
    assert counter.bump() == 1


def test_a_sleeping_sandbox_knows_which_sessions_have_ended(box):
    ended, live = box.start(["true"]), box.start(["sleep", "1000"])
    box.follow(ended)
    box.do("suspend")
    states = {each["id"]: each["state"] for each in box.get("/sessions").ok()["data"]}
    assert states == {ended["id"]: "closed", live["id"]: "open"}
