"""What a VMM, a gateway or the dialer can reach, should a guest take it over."""

import hashlib
import json
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from harness.client import WAIT
from harness.server import BIN, PROGRAMS, open_file, process_status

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


def assert_no_visitor(listener):
    listener.setblocking(False)
    with pytest.raises(BlockingIOError):
        listener.accept() if listener.type == socket.SOCK_STREAM else listener.recv(1)


def compare_jailed(server, other, probe, place, *more_targets, **fields):
    """Puts the probe in the place of a program that the server starts for each sandbox. Yields its
    report from there, and then from outside any jail."""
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
            server.state / "vms" / server.vm_of(other) / "disk",
            open_file(server.vmm_pid(other), "/disk"), server.state / "space.db", *more_targets,
        ]  # fmt: skip
        place.unlink()
        place.write_bytes((BIN / probe).read_bytes() + f"\n{'|'.join(map(str, targets))}".encode())
        place.chmod(0o755)

        # The server reports what it said.
        accepted = server.client.post("/v1/sandboxes", {"template": "base", **fields}, headers=WAIT)
        operation = accepted.ok()["operation"]
        assert operation["state"] == "failed"
        assert not (public / "canary.new").exists()
        assert_no_visitor(tcp)
        assert_no_visitor(abstract)
        yield parse(operation["terminal_error"])
        yield parse(run_unjailed(place, place.parent))


def test_a_program_in_the_vmms_jail_reaches_nothing(own_server, tmp_path):
    vmm = tmp_path / "qemu-system-x86_64"
    shutil.copy(shutil.which("qemu-system-x86_64"), vmm)
    server = own_server(f'[vm]\nqemu = "{vmm}"')
    other = server.client.create()
    shared = [open_file(server.vmm_pid(other), name) for name in ("memfd:template", "root.erofs")]
    hashes = [sha256(path) for path in shared]

    jailed, control = compare_jailed(server, other, "jail_probe", vmm)

    assert len(control) == 17
    assert control == dict.fromkeys(control, "reached")
    assert jailed == {**dict.fromkeys(control, "blocked"), "own_files": "reached"}
    assert [sha256(path) for path in shared] == hashes
    assert other.out("echo unharmed") == "unharmed"


def test_a_program_in_the_gateways_jail_reaches_only_what_the_policy_allows(own_server, tmp_path):
    for program in PROGRAMS:
        shutil.copy(BIN / program, tmp_path)
    server = own_server('[egress]\nreachable_private = ["127.0.0.2", "127.0.0.3"]')
    server.stop()
    server.how["executable"] = tmp_path / "space"
    server.start()
    allow = [{"ip": "127.0.0.2"}, {"ip": "127.0.0.4"}]
    policy = {"egress": {"default_action": "deny", "allow": allow}}
    other = server.client.create(network_policy=policy)  # It has the real dialer started.

    with ExitStack() as stack:
        allowed = stack.enter_context(socket.create_server(("127.0.0.2", 0)))
        port = allowed.getsockname()[1]
        forbidden = [
            stack.enter_context(socket.create_server((f"127.0.0.{n}", port))) for n in (3, 4)
        ]
        datagrams = [stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)) for _ in range(2)]
        for last, each in zip((2, 3), datagrams, strict=True):
            each.bind((f"127.0.0.{last}", port))
        reports = compare_jailed(
            server, other, "gateway_probe", tmp_path / "space-net", port, network_policy=policy
        )
        jailed = next(reports)
        assert datagrams[0].recv(1) == b"x"
        for listener in (*forbidden, datagrams[1]):
            assert_no_visitor(listener)
        (control,) = reports

    assert len(control) == 18
    assert control == dict.fromkeys(control, "reached")
    assert jailed == {**dict.fromkeys(control, "blocked"), "own_sockets": "reached"}


def test_gateways_and_the_dialer_have_their_own_identity_and_namespaces(client, server):
    boxes = [client.create(network_policy={"egress": {"default_action": "allow"}}) for _ in "ab"]

    def pid_in(group):
        return int((server.cgroups()[0] / group / "cgroup.procs").read_text())

    gateways = [pid_in(server.vm_of(box).replace("vm_", "gw_")) for box in boxes]
    dialer = pid_in("dialer")
    everyone = [*gateways, dialer, server.vmm_pid(boxes[0]), "self"]
    assert len({process_status(pid)["Uid"] for pid in [*everyone, server.process.pid]}) == 6
    for name in NAMESPACES:
        shared = name == "net"  # By the dialer and the host.
        assert len({os.readlink(f"/proc/{pid}/ns/{name}") for pid in everyone}) == 5 - shared
    # A gateway's second filter takes away every call that names a file.
    for pid, filters, files in [(gateways[0], 2, set()), (dialer, 1, {"dev", "etc"})]:
        status = process_status(pid)
        assert [int(status[f"Cap{kind}"], 16) for kind in ("Eff", "Prm", "Bnd", "Amb")] == [0] * 4
        inherited = int(process_status("self")["Seccomp_filters"])
        assert int(status["Seccomp_filters"]) == inherited + filters
        assert set(os.listdir(f"/proc/{pid}/root")) == {"lib", "lib64", "proc", "usr"} | files
        assert Path(f"/proc/{pid}/environ").read_bytes() == b""
    assert Path(f"/proc/{gateways[0]}/net/route").read_text().splitlines()[1:] == []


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
    assert (
        Path(f"/proc/{pids[0]}/environ").read_bytes() == b"LD_PRELOAD=/usr/lib/space-preload.so\0"
    )


def test_the_server_is_not_root_and_sees_only_its_state(server):
    status = process_status(server.process.pid)
    assert "0" not in status["Uid"].split()
    assert (int(status["CapPrm"], 16), status["NoNewPrivs"]) == (0, "1")
    assert sorted(os.listdir(f"/proc/{server.process.pid}/root")) == ["proc", "state"]


def test_the_guests_namespace_has_no_uplink(box, server):
    inside = ["nsenter", f"--net=/proc/{server.vmm_pid(box)}/ns/net", "ip", "--json"]
    links = json.loads(subprocess.check_output([*inside, "link", "show", "up"]))
    assert {link["ifname"] for link in links} == {"lo", "tap0"}
    routes = json.loads(subprocess.check_output([*inside, "route"]))
    assert {(route["dst"], route["dev"]) for route in routes} == {
        ("default", "lo"),
        ("169.254.0.20/30", "tap0"),
    }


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
