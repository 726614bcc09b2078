"""Servers and VMMs that die."""

import fcntl
import os
import shutil
import signal
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.client import HTTPException
from pathlib import Path

import pytest
from harness.client import WAIT, Run, Sandbox
from harness.programs import lost_only_memory, set_marks
from harness.server import ENV, SPACE, eventually, space
from harness.storage import data_of


def test_a_new_server_adopts_running_sandboxes(own_server):
    server = own_server("[pool]\nsize = 1")
    server.await_full_pool()
    box = server.client.create(name="survivor", env={"A": "1"})
    box.put("/dev/shm/memory", b"in RAM").ok()
    session = box.start("seq 5; until [ -e go ]; do sleep 0.1; done; seq 6 10; exit 7")
    reply = server.client.events(session)
    first = next(frame for frame in reply.frames() if frame["type"] == "stdout")
    server.await_full_pool()
    pid, before = server.vmm_pid(box), server.vms()

    server.kill()
    server.start()

    assert (box.get().ok()["state"], server.vmm_pid(box)) == ("running", pid)
    assert box.out("cat /dev/shm/memory; echo $A; touch go") == "in RAM1"
    run = Run([first, *server.client.events(session, first["event_id"]).frames()])
    assert (run.stdout.split(), run.exit["exit_code"]) == ([b"%d" % n for n in range(1, 11)], 7)
    assert set(before) & set(server.vms()) == {server.vm_of(box)}  # The old pool is gone.
    box.delete()
    eventually(lambda: not Path(f"/proc/{pid}").exists())


def test_a_kill_in_the_middle_of_transfers_cuts_the_channel_harmlessly(own_server):
    server = own_server()
    box = server.client.create()
    box.put("dir/file", b"old").ok()
    for _ in range(3):
        flowing = threading.Event()

        def endless(flowing=flowing):
            for count in range(4000):
                if count == 20:
                    flowing.set()
                yield b"\xf5" * (1 << 20)

        def upload(endless=endless):
            with suppress(OSError, HTTPException):
                box.put("dir/file", endless())

        session = box.start(["yes"])
        reader = subprocess.Popen(
            [SPACE, "logs", "--follow", box.id, session["process_id"]],
            stdout=subprocess.DEVNULL,
            env={**ENV, **server.variables},
        )
        uploader = threading.Thread(target=upload)
        uploader.start()
        assert flowing.wait(120)
        server.kill()
        uploader.join()
        reader.kill()  # It would wait for the next server.
        reader.wait()
        server.start()
        box.post(f"/processes/{session['process_id']}:kill").ok()
        assert box.out("ls -A dir; cat dir/file") == "file\nold"


def test_a_command_does_not_wait_for_a_reader_that_died_with_the_server(own_server):
    server = own_server()
    box = server.client.create()
    session = box.start("sleep 2; head -c 30M /dev/zero; echo proof-$((6 * 7)) > done; sync")
    next(server.client.events(session).frames())
    disk = server.state / "vms" / server.vm_of(box) / "disk"
    server.kill()

    def finished():
        with disk.open("rb") as file:
            return b"proof-42" in b"".join(data_of(file.fileno()))

    eventually(finished)


@pytest.mark.parametrize("damage", ["missing", "cut short"])
def test_a_damaged_snapshot_is_made_again(own_server, damage):
    server = own_server()
    server.stop()
    for devices in server.state.glob("snapshots/*/devices"):
        devices.unlink() if damage == "missing" else os.truncate(devices, 1000)
    server.start()
    first = server.client.post("/v1/sandboxes", {"template": "base"}, headers=WAIT).ok()
    assert first["operation"]["state"] == ("succeeded" if damage == "missing" else "failed")
    assert server.client.create().out("echo ok") == "ok"


def test_what_was_acknowledged_is_finished_by_the_next_server(own_server):
    server = own_server()
    client = server.client
    doomed = client.create()
    key = {"Idempotency-Key": "slow"}
    body = {"template": "base", "resources": {"memory_mib": 300}}  # This shape must boot first.
    creation = client.post("/v1/sandboxes", body, headers=key).ok()
    deletion = client.request("DELETE", doomed.path).ok()
    server.kill()
    server.start()

    for accepted in (creation, deletion):
        path = f"/v1/operations/{accepted['operation_id']}"
        assert client.request("GET", path, headers=WAIT).ok()["state"] == "succeeded"
    assert (
        client.post("/v1/sandboxes", body, headers=key).ok()["sandbox_id"] == creation["sandbox_id"]
    )
    assert client.sandbox_ids() == [creation["sandbox_id"]]
    assert Sandbox(client, creation["sandbox_id"]).out("echo ok") == "ok"
    assert len(server.vms()) == 1


def test_a_clean_stop_leaves_sandboxes_and_nothing_else(own_server):
    server = own_server("[pool]\nsize = 1")
    box = server.client.create()
    server.await_full_pool()
    second = space("serve", "--data-dir", server.directory)
    assert (second.returncode, b"another server is using" in second.stderr) == (1, True)
    assert space("shutdown", "--data-dir", server.directory).returncode == 0
    assert server.process.wait() == 0
    assert list(server.vms()) == [server.vm_of(box)]
    server.start()
    assert box.out("echo ok") == "ok"


def test_a_vmm_that_died_with_no_server_leaves_a_sandbox_that_boots_when_used(own_server):
    server = own_server()
    box, neighbour = server.client.create(), server.client.create()
    written, pid = set_marks(box), server.vmm_pid(box)
    server.kill()
    os.kill(pid, signal.SIGKILL)
    server.start()
    assert (box.state, box.recovery["reason"]) == ("stopped", "vmm_crashed")
    vm = server.vm_of(neighbour)
    kept = {vm, vm.replace("vm_", "gw_"), server.vm_of(box)}
    assert set(os.listdir(server.state / "vms")) == kept
    assert server.client.get("/v1/host").ok()["used"]["sandboxes"] == 1
    assert neighbour.out("echo ok") == "ok"
    server.kill()
    server.start()
    assert lost_only_memory(box, written)


def test_a_vmm_that_hangs_is_noticed_with_nobody_asking(own_server):
    server = own_server('[limits]\nguest_timeout = "2s"')
    box = server.client.create()
    os.kill(server.vmm_pid(box), signal.SIGSTOP)
    assert "the VMM hung" in eventually(lambda: box.recovery)["message"]


def kill_launcher(server):
    pid = server.process.pid
    os.kill(int(Path(f"/proc/{pid}/task/{pid}/children").read_text()), signal.SIGKILL)
    assert server.process.wait() == 1


def test_the_server_exits_if_its_launcher_does(own_server):
    server = own_server()
    kill_launcher(server)
    assert "the launcher has exited" in server.log.read_text()


@contextmanager
def stuck_create(server, vmm):
    """Yields a create's operation while its jail cannot execute `vmm`, which has a lease on it."""
    vmm.unlink()
    shutil.copy(shutil.which(vmm.name), vmm)
    with vmm.open("rb") as file:
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # The usual SIGIO would end the tests.
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        accepted = server.client.post("/v1/sandboxes", {"template": "base"}).ok()
        eventually(lambda: fcntl.fcntl(file, fcntl.F_GETLEASE) != fcntl.F_WRLCK)
        yield f"/v1/operations/{accepted['operation_id']}"


def test_a_stuck_start_holds_up_only_the_next_server(own_server, tmp_path):
    vmm = Path(shutil.copy(shutil.which("qemu-system-x86_64"), tmp_path))
    server = own_server(f'[vm]\nqemu = "{vmm}"')
    client = server.client
    other = client.create()
    with stuck_create(server, vmm) as operation:
        other.get("/stats").ok()
        other.delete()
        vmm.unlink()
        shutil.copy(shutil.which(vmm.name), vmm)
        assert client.create().out("echo overtook") == "overtook"
        assert client.get(operation).ok()["state"] != "succeeded"
    assert client.request("GET", operation, headers=WAIT).ok()["state"] == "succeeded"

    with stuck_create(server, vmm) as operation:
        kill_launcher(server)
        with (server.directory / "server.lock").open("r+") as lock, pytest.raises(BlockingIOError):
            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    server.start()
    assert server.client.request("GET", operation, headers=WAIT).ok()["state"] == "succeeded"
    owned = {vm for (vm,) in server.sql("SELECT vm_id FROM sandboxes WHERE vm_id IS NOT NULL")}
    assert len(owned) == 3  # Two were stuck, and one overtook.
    assert set(server.vms()) == owned


def footprint(server):
    # The server may take a moment to notice that its last client has gone.
    port = f":{server.client.address[1]:04X}"

    def open_sockets():
        rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
        return [row for row in rows if row[1].endswith(port) and row[9] != "0"]

    eventually(lambda: len(open_sockets()) == 1)
    pids = list(Path("/proc").glob("[0-9]*"))
    assert server.cgroups()
    namespaces = set()
    for link in (link for pid in pids for link in pid.glob("ns/*")):
        with suppress(OSError):
            namespaces.add(os.readlink(link))
    return {
        "processes": len(pids),
        "descriptors": len(os.listdir(f"/proc/{server.process.pid}/fd")),
        "namespaces": len(namespaces),
        "mounts": Path("/proc/self/mountinfo").read_text(),
        "cgroups": [jail for parent in server.cgroups() for jail in parent.glob("*/")],
        "files": sorted(server.state.rglob("*")),
        "rows": server.sql(
            "SELECT (SELECT COUNT(*) FROM sandboxes), (SELECT COUNT(*) FROM sessions)"
        ),
    }


@pytest.mark.parametrize(
    "cycles", [20, pytest.param(1000, marks=[pytest.mark.slow, pytest.mark.timeout(3600)])]
)
def test_cycles_with_a_crash_leak_nothing(server, own_server, cycles):
    server.await_full_pool()
    own = own_server()
    client = own.client
    policies = [{"egress": {"default_action": action}} for action in ("allow", "deny")]
    client.create(network_policy=policies[0]).delete()
    start = footprint(own)
    for cycle in range(cycles):
        box = client.create(network_policy=policies[cycle % 2])
        box.out(["true"])
        if cycle == cycles // 2:
            client.post("/v1/sandboxes", {"template": "base"}).ok()
            own.kill()
            own.start()
            client.delete_all()
        else:
            box.delete()
    assert footprint(own) == start
