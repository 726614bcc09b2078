"""A large disk is loaded while its guest runs, through a disk server."""

import os
import re
import shutil
import signal
import time
from contextlib import suppress
from pathlib import Path

import pytest
from harness.disk_model import PAGES, DiskModel, Sleeper
from harness.programs import Counter
from harness.server import BIN, PROGRAMS, eventually, process_status
from harness.storage import chunks, flip_a_bit, manifest_of
from harness.volumes import Volume

WRITE_SECTORS = f"""
import mmap, os
file, sector = os.open("model", os.O_RDWR | os.O_DIRECT), mmap.mmap(-1, 512)
sector[:] = b"y" * 512
for n in range({PAGES}):
    os.pwrite(file, sector, (n << 12) + 512)
"""
# Only a page that was lost has no tag.
FIND_LOST_PAGES = f"""
file = open("model", "rb")
print(*(n for n in range({PAGES}) if not any(file.read(4096))))
"""


@pytest.fixture
def sleeper(own_server):
    return Sleeper(own_server())


def test_a_guest_runs_and_is_forked_before_its_disk_is_loaded(own_server):
    sleeper = Sleeper(own_server(), for_saves=True)
    box, model = sleeper.box, sleeper.model
    with sleeper.slow_store():
        box.put("new", b"flushed").ok()
        [child] = box.fork()
        assert child.out("cat new") == "flushed"
        assert sleeper.is_loading() and sleeper.is_loading(child)
    for each in (box, child):
        DiskModel(each, model.tags).check()
        eventually(lambda each=each: not sleeper.is_loading(each))
        DiskModel(each, model.tags).check()


def test_saves_of_a_disk_that_is_never_whole_miss_nothing(own_server):
    sleeper = Sleeper(own_server(), for_saves=True)
    box, model, kept = sleeper.box, sleeper.model, {}
    with sleeper.failing_store():
        for _ in range(3):
            model.write_some(first=PAGES // 2)
            kept[box.checkpoint()] = list(model.tags)
            model.write_some(first=PAGES // 2)
            assert sleeper.is_loading()
            box.do("suspend")
    model.check()
    for name, tags in kept.items():
        box.do("rollback", snapshot_name=name)
        DiskModel(box, tags).check()


def test_a_write_to_part_of_a_page_waits_for_the_rest(sleeper):
    box = sleeper.box
    with sleeper.failing_store() as has_failed:
        session = box.start(["python3", "-c", WRITE_SECTORS])
        eventually(has_failed)
        assert box.get(f"/processes/{session['process_id']}").ok()["state"] == "running"
    assert box.follow(session).exit["exit_code"] == 0
    sleeper.model.check()
    assert box.python("print(open('model', 'rb').read().count(b'y' * 512))") == str(PAGES)


def test_loading_outlasts_the_server(sleeper):
    server, box = sleeper.server, sleeper.box
    with sleeper.slow_store():
        counter = Counter(box)
        counter.bump()
        sleeper.model.write_some()
        server.kill()
        server.start()
        assert (counter.bump(), sleeper.is_loading()) == (2, True)
    name = box.checkpoint()  # This server does not know what has changed, so it needs it all.
    assert not sleeper.is_loading()
    box.do("rollback", snapshot_name=name)
    sleeper.model.check()


def test_a_whole_disk_needs_neither_the_server_nor_the_store(sleeper):
    server, box = sleeper.server, sleeper.box
    session = box.start("dd if=model of=copy bs=1M iflag=direct oflag=direct && cmp model copy")
    eventually(lambda: not sleeper.is_loading())
    server.kill()
    for path in chunks(server):
        path.unlink()
    server.start()
    assert box.follow(session).exit["exit_code"] == 0
    box.do("suspend")
    sleeper.model.check()


def test_loading_outlasts_an_outage_and_the_snapshot_that_it_began_with(own_server):
    sleeper = Sleeper(own_server(), for_saves=True)
    server, box = sleeper.server, sleeper.box
    first = manifest_of(server, box)
    assert any(first[-20:] in path.name for path in chunks(server))
    with sleeper.failing_store() as has_failed:
        box.do("wake")
        eventually(has_failed)
        box.checkpoint()
        eventually(lambda: not any(first[-20:] in path.name for path in chunks(server)))
        read = box.start("dd if=model of=/dev/null bs=1M iflag=direct")
    assert box.follow(read).exit["exit_code"] == 0
    eventually(lambda: not sleeper.is_loading())
    sleeper.model.check()
    assert box.recovery is None


def test_a_disk_server_that_dies_costs_only_the_processes(sleeper):
    server, box = sleeper.server, sleeper.box
    with sleeper.slow_store():
        sleeper.model.write_some()
        assert sleeper.is_loading()
        os.kill(server.disk_server_pid(box), signal.SIGKILL)
        assert box.attempt("checkpoint")["state"] == "failed"
    assert "its disk server ended" in eventually(lambda: box.recovery)["message"]
    sleeper.model.check()
    assert not [jail for jail in server.jails() if jail.name.startswith("dk_")]


@pytest.mark.parametrize("then", ["wake", "suspend"])
def test_a_power_cut_while_loading_keeps_what_was_flushed(exposed_server, then):
    sleeper = Sleeper(exposed_server)
    with sleeper.slow_store():
        sleeper.model.write_some()
        assert sleeper.is_loading()
        exposed_server.kill()
    exposed_server.disk.cut_power(exposed_server)
    exposed_server.start()
    sleeper.box.do(then)
    sleeper.model.check()
    assert sleeper.box.recovery["reason"] == "host_restarted"


def test_a_damaged_chunk_is_never_served_and_can_be_repaired(sleeper):
    box, damaged = sleeper.box, sleeper.chunk
    flip_a_bit(damaged)
    with sleeper.slow_store():
        box.put("new", b"flushed").ok()
    recovery = eventually(lambda: box.recovery)
    assert (recovery["reason"], damaged.name in recovery["message"]) == ("disk_failed", True)
    assert damaged.name in box.fails("restart", "snapshot_damaged")
    flip_a_bit(damaged)
    box.do("restart")
    assert box.out("cat new") == "flushed"
    sleeper.model.check()


def test_a_restart_discards_a_damaged_chunk_only_if_it_is_asked_to(sleeper):
    server, box, damaged = sleeper.server, sleeper.box, sleeper.chunk
    flip_a_bit(damaged)
    with sleeper.slow_store():
        box.put("new", b"flushed").ok()
    eventually(lambda: box.recovery)
    refusal = box.fails("restart", "snapshot_damaged")
    assert "from a backup" in refusal and "--discard-damaged" in refusal
    with sleeper.failing_store():
        box.fails("restart", "operation_failed", discard_damaged=True)
    assert sleeper.is_loading() and not box.recovery["files_lost"]

    restart = server.cli("restart", "--discard-damaged", box.id)
    assert (restart.returncode, box.out("cat new")) == (0, "flushed")
    told = int(re.search(rb"(\d+) bytes were lost", restart.stderr)[1])
    assert "lost some data" in server.cli("ls").stdout.decode()
    assert (box.recovery["reason"], box.recovery["files_lost"]) == ("disk_failed", True)
    lost = [int(page) for page in box.python(FIND_LOST_PAGES).split()]
    assert 0 < len(lost) * 4096 == told <= 4 << 20
    for page in lost:
        sleeper.model.tags[page] = 0
    box.do("suspend")
    sleeper.model.check()


def test_a_damaged_chunk_that_the_guest_has_overwritten_costs_nothing(sleeper):
    flip_a_bit(sleeper.chunk)
    with sleeper.slow_store():
        sleeper.model.write_all()
        assert sleeper.is_loading()
    eventually(lambda: sleeper.box.recovery or not sleeper.is_loading())
    assert sleeper.box.recovery is None
    sleeper.model.check()


def test_a_rollback_to_a_damaged_disk_leaves_the_sandbox_as_it_was(sleeper):
    box = sleeper.box
    name = box.checkpoint()
    sleeper.model.write_all()
    eventually(lambda: not sleeper.is_loading())
    flip_a_bit(sleeper.chunk)
    assert sleeper.chunk.name in box.fails("rollback", "snapshot_damaged", snapshot_name=name)
    sleeper.model.check()
    assert box.recovery is None


def be_impatient(server):
    server.reconfigure(lambda config: config + '\n[limits]\nguest_timeout = "3s"')


def test_a_vmm_that_hangs_while_its_disk_loads_is_ended(sleeper):
    server, box = sleeper.server, sleeper.box
    be_impatient(server)
    with sleeper.slow_store():
        box.do("wake")
        os.kill(server.vmm_pid(box), signal.SIGSTOP)
        assert "the VMM hung" in eventually(lambda: box.recovery, timeout=40)["message"]
    sleeper.model.check()


@pytest.mark.slow
def test_a_silent_vmm_is_not_ended_while_its_guest_waits_for_the_disk(sleeper):
    server, box = sleeper.server, sleeper.box
    be_impatient(server)
    with sleeper.slow_store():
        read = box.start("dd if=model of=/dev/null bs=1M iflag=direct")
        time.sleep(5)
        os.kill(server.vmm_pid(box), signal.SIGSTOP)  # As Firecracker is while it waits.
        time.sleep(25)
        assert box.recovery is None
        os.kill(server.vmm_pid(box), signal.SIGCONT)
    assert box.follow(read).exit["exit_code"] == 0


def test_disk_servers_that_failed_as_the_server_started_are_tried_again(sleeper, tmp_path):
    server, box = sleeper.server, sleeper.box
    for program in PROGRAMS:
        shutil.copy(BIN / program, tmp_path)
    (tmp_path / "space-disk").chmod(0o644)
    server.stop()
    server.how["executable"] = tmp_path / "space"
    server.start()
    eventually(lambda: "each wake will read all of its disk first" in server.log.read_text())
    (tmp_path / "space-disk").chmod(0o755)
    eventually(lambda: "disk servers work now" in server.log.read_text())
    with sleeper.slow_store():
        box.do("wake")
        assert sleeper.is_loading()


def test_a_suspend_removes_a_large_disk_at_once_and_then_frees_it(sleeper):
    server = sleeper.server
    assert list(server.state.glob("vms/*_*")) == []

    def holds_no_disk():
        with suppress(FileNotFoundError):  # A descriptor may be closed meanwhile.
            held = Path(f"/proc/{server.process.pid}/fd").iterdir()
            return "/disk (deleted)" not in "".join(map(os.readlink, held))

    eventually(holds_no_disk)


def test_a_delete_ends_a_save_that_waits_for_the_disk(own_server):
    server = own_server()
    box = Volume(server.client, "kept").attach()  # So that the delete cannot just end the VM.
    sleeper = Sleeper(server, box)
    with sleeper.slow_store():
        box.do("wake")
        server.kill()
        server.start()
        saving = box.post(":checkpoint").ok()["operation_id"]
        box.delete()
        assert server.client.get(f"/v1/operations/{saving}").ok()["state"] == "canceled"


def test_a_delete_ends_a_guest_that_waits_for_its_disk(sleeper):
    server, box = sleeper.server, sleeper.box
    with sleeper.slow_store():
        box.start("dd if=model of=/dev/null bs=1M iflag=direct")
        pids = [server.vmm_pid(box), server.disk_server_pid(box)]
        box.delete()
        eventually(lambda: not any(Path(f"/proc/{pid}").exists() for pid in pids))
        assert [path.name for path in server.state.glob("vms/*_*")] == []


def test_a_disk_server_is_jailed_apart_from_its_vmm(sleeper):
    server, box = sleeper.server, sleeper.box
    box.do("wake")
    pid, vmm = server.disk_server_pid(box), server.vmm_pid(box)
    status = process_status(pid)
    assert len({process_status(each)["Uid"] for each in (pid, vmm, server.process.pid, 1)}) == 4
    assert (int(status["CapBnd"], 16), status["NoNewPrivs"]) == (0, "1")
    assert int(status["Seccomp_filters"]) == int(process_status("self")["Seccomp_filters"]) + 1
    for name in ("mnt", "pid", "net", "ipc", "uts"):
        assert len({os.readlink(f"/proc/{each}/ns/{name}") for each in (pid, vmm, "self")}) == 3
    assert sorted(os.listdir(f"/proc/{pid}/root")) == ["proc", "usr"]
    assert "/disk" not in "".join(map(os.readlink, Path(f"/proc/{vmm}/fd").iterdir()))
