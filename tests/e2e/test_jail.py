"""What a VMM can reach, should a guest take it over."""

import hashlib
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from harness.client import WAIT
from harness.server import BIN, open_file, process_status

NAMESPACES = ("mnt", "pid", "net", "ipc", "uts", "cgroup")


def parse(report):
    return dict(word.split("=") for word in report.split() if "=" in word)


def sha256(path):
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def run_unjailed(probe, directory):
    """With a scratch file for each of the descriptors that a VMM gets."""
    for number in "678":
        (directory / number).write_bytes(b"x" * 16384)
    script = 'exec "$0" 6<6 7<7 8<>8'
    return subprocess.run(
        ["sh", "-c", script, probe], cwd=directory, capture_output=True, text=True
    ).stdout


def test_a_program_in_the_vmms_jail_reaches_nothing(own_server, tmp_path):
    vmm = tmp_path / "qemu-system-x86_64"
    shutil.copy(shutil.which("qemu-system-x86_64"), vmm)
    server = own_server(f'[vm]\nqemu = "{vmm}"')
    other = server.client.create()
    other_pid = server.vmm_pid(other)
    shared = [open_file(other_pid, name) for name in ("memfd:template", "root.erofs")]
    hashes = [sha256(path) for path in shared]

    with ExitStack() as stack:
        # Open to everyone, so that only the jail is in the way.
        public = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        public.chmod(0o777)
        (public / "canary").write_text("tweet")
        (public / "canary").chmod(0o666)
        process = stack.enter_context(subprocess.Popen(["cat"], stdin=subprocess.PIPE))
        tcp = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        abstract = stack.enter_context(
            socket.create_server("\0space-canary", family=socket.AF_UNIX)
        )
        targets = [
            public / "canary", process.pid, tcp.getsockname()[1], "space-canary",
            server.state / "vms" / server.vm_of(other) / "disk", open_file(other_pid, "/disk"),
            server.state / "space.db",
        ]  # fmt: skip
        vmm.unlink()
        vmm.write_bytes(
            (BIN / "jail_probe").read_bytes() + f"\n{'|'.join(map(str, targets))}".encode()
        )
        vmm.chmod(0o755)

        # The server starts it as it would QEMU, and reports what it said.
        operation = server.client.post("/v1/sandboxes", {"template": "base"}, headers=WAIT).ok()[
            "operation"
        ]
        assert operation["state"] == "failed"
        jailed = parse(operation["terminal_error"])
        assert not (public / "canary.new").exists()
        for listener in (tcp, abstract):
            listener.setblocking(False)
            with pytest.raises(BlockingIOError):
                listener.accept()
        control = parse(run_unjailed(vmm, tmp_path))

    assert len(control) == 17
    assert control == dict.fromkeys(control, "reached")
    assert jailed == {**dict.fromkeys(control, "blocked"), "own_files": "reached"}
    assert [sha256(path) for path in shared] == hashes
    assert other.out("echo unharmed") == "unharmed"


def test_each_vmm_has_its_own_identity_and_namespaces(client, server):
    pids = [server.vmm_pid(client.create()) for _ in range(2)]
    statuses = [process_status(pid) for pid in pids]
    uids = {
        status["Uid"]
        for status in [*statuses, process_status(server.process.pid), process_status("self")]
    }
    assert len(uids) == 4
    for status in statuses:
        assert [int(status[f"Cap{kind}"], 16) for kind in ("Eff", "Prm", "Bnd", "Amb")] == [0] * 4
        assert (status["NoNewPrivs"], status["Groups"], status["NSpid"].split()[-1]) == (
            "1",
            "",
            "1",
        )
        assert int(status["Seccomp_filters"]) >= int(process_status("self")["Seccomp_filters"]) + 2
    for name in NAMESPACES:
        assert len({os.readlink(f"/proc/{pid}/ns/{name}") for pid in [*pids, "self"]}) == 3
    root = Path(f"/proc/{pids[0]}/root")
    assert {path.name for path in root.iterdir()} - {"dev"} == {"lib", "lib64", "proc", "usr"}
    assert [path.name for path in (root / "usr/bin").iterdir()] == ["qemu-system-x86_64"]
    mounts = Path(f"/proc/{pids[0]}/mounts").read_text().splitlines()
    assert {line.split()[3][:2] for line in mounts} == {"ro"}
    assert Path(f"/proc/{pids[0]}/environ").read_bytes() == b""


def test_the_server_is_not_root_and_sees_only_its_state(server):
    status = process_status(server.process.pid)
    assert "0" not in status["Uid"].split()
    assert (int(status["CapPrm"], 16), status["NoNewPrivs"]) == (0, "1")
    assert sorted(os.listdir(f"/proc/{server.process.pid}/root")) == ["proc", "state"]


def test_the_guests_tap_leads_nowhere(box, server):
    network = Path(f"/proc/{server.vmm_pid(box)}/net")

    def received_on_tap():
        rows = [line.split() for line in (network / "dev").read_text().splitlines()[2:]]
        return next(int(row[2]) for row in rows if row[0] == "tap0:")

    assert (network / "route").read_text().splitlines()[1:] == []
    with socket.create_server(("0.0.0.0", 0)) as listener:
        port = listener.getsockname()[1]
        subprocess.run(["ip", "address", "add", "192.0.2.1/32", "dev", "lo"], check=True)
        try:
            socket.create_connection(("192.0.2.1", port)).close()
            listener.accept()[0].close()
            dial = f"import socket; socket.create_connection(('192.0.2.1', {port}), 2)"
            assert b"Network is unreachable" in box.run(["python3", "-c", dial]).stderr
            before = received_on_tap()
            box.out("ip route add default dev eth0", user="root")
            assert box.run(["python3", "-c", dial]).exit["exit_code"] == 1
            assert received_on_tap() > before
        finally:
            subprocess.run(["ip", "address", "del", "192.0.2.1/32", "dev", "lo"], check=True)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_a_vmm_is_in_cgroups_with_limits(box, server):
    def setting(*names):
        places = [
            parent / server.vm_of(box) / name for parent in server.cgroups() for name in names
        ]
        found = [path for path in places if path.exists()]
        assert str(server.vmm_pid(box)) in (found[0].parent / "cgroup.procs").read_text().split()
        return int(found[0].read_text().split()[0])

    assert setting("cpu.max", "cpu.cfs_quota_us") == 150_000
    assert setting("memory.max", "memory.limit_in_bytes") == 1280 << 20
    assert setting("pids.max") == 97


@pytest.mark.parametrize("place", ["host", "guest"])
def test_cgroup_limits_hold(client, place):
    """The guest's kernel has cgroup v2, whichever the host has."""
    if place == "host":
        report = subprocess.run(
            [BIN / "cgroup_trial"], capture_output=True, text=True, check=True
        ).stdout
    else:
        box = client.create()
        box.put("trial", (BIN / "cgroup_trial").read_bytes(), mode="755").ok()
        report = box.out(["/home/user/trial"], user="root")
    found = {name: int(value) for name, value in parse(report).items()}
    assert found.pop("version") in ((2,) if place == "guest" else (1, 2))
    assert 0 < found.pop("cpu_ms_in_2s") < 500
    assert found == {
        "listed": 1, "forks": 4, "out_of_memory_before": 0, "hoarder_signal": 9,
        "out_of_memory_after": 1, "left": 0,
    }  # fmt: skip
