"""Runs the VMM contract suite inside a sandbox, for the lanes that this host cannot run itself.

An emulated guest has working KVM, cgroup v2 and its own device modes, whatever the host has. It is
also where the service can run under systemd.
"""

import base64
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness.client import Run
from harness.docs import run_by
from harness.lanes import FIRECRACKER, LANES, SECCOMP_FILTER, obstacle, skip_without_firecracker
from harness.server import BIN, PROGRAMS, Server, eventually, image_directory
from harness.tools import require

pytestmark = pytest.mark.timeout(3600)

ROOT = Path(__file__).parents[2]
SYSTEMD = Path("/usr/lib/systemd/systemd")
MOUNT_PROGRAMS = [Path("/usr/bin/mount"), Path("/usr/bin/umount")]
LOAD_MODULES = """
import ctypes, os
for name in sorted(os.listdir()):
    assert ctypes.CDLL(None).syscall(313, os.open(name, os.O_RDONLY), b"", 0) == 0, name
"""


def libraries(*programs):
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    return {Path("/usr/lib/x86_64-linux-gnu", name) for name in re.findall(r"(\S+) => /", listing)}


def send(box, directory, names, target):
    """Files that the guest has already, such as its C library, stay its own."""
    command = ["tar", "--create", "--sparse", "--dereference", "-C", directory, *names]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as archive:
        box.put("/dev/shm/files.tar", iter(lambda: archive.stdout.read(1 << 20), b"")).ok()
    assert archive.returncode in (0, 1)  # 1 if another server linked to the image meanwhile.
    unpack = f"tar -xf /dev/shm/files.tar --skip-old-files --no-same-owner -C {target}"
    box.out(f"mkdir -p {target} && {unpack} && rm /dev/shm/files.tar", user="root")


def lend(box, *files):
    """Those that this host has, each at its own path."""
    send(box, "/", [path.relative_to("/") for path in files if path.exists()], "/")


def send_tests(box):
    project = ["build/nested-python", "tests/e2e"]
    send(box, ROOT, [*project, "src/api/native/openapi.json", "pyproject.toml"], "/opt/space")


def test_a_guest_has_all_that_the_contract_suite_imports(box):
    send_tests(box)
    env = {"PYTHONPATH": "build/nested-python:tests/e2e"}
    code = "import conftest, test_vmm_contract as suite; print(suite.__file__)"
    assert box.python(code, user="root", cwd="/opt/space", env=env).startswith("/opt/space/")


@pytest.fixture(scope="module")
def outer(tmp_path_factory):
    config = '[vm]\naccelerator = "tcg"\nmemory_mib = 4096\ndisk_mib = 8192\n[pool]\nsize = 0\n'
    config += '[limits]\nguest_timeout = "120s"\nmemory_mib = 4096\n'
    server = Server(tmp_path_factory.mktemp("outer"), config).start()
    box = server.client.create()

    qemu = Path(shutil.which("qemu-system-x86_64")).resolve()
    modules = list(Path("/usr/lib/x86_64-linux-gnu/qemu").glob("accel-tcg-x86_64.so"))
    firmware = [
        *Path("/usr/share/qemu").glob("*.bin"),
        *Path("/usr/share/seabios").glob("bios*.bin"),
    ]
    linked = libraries(qemu, BIN / "space", BIN / "space-net", FIRECRACKER or qemu)
    lend(box, qemu, *modules, *firmware, *linked)
    send(box, BIN, PROGRAMS, "/opt/space/build/bin")
    send_tests(box)
    image = image_directory()
    send(box, image.parent, [image.name], "/root/.cache/space")

    box.python(LOAD_MODULES, user="root", cwd=f"/root/.cache/space/{image.name}/optional")
    box.out("chmod 666 /dev/kvm /dev/net/tun", user="root")
    yield box
    server.remove()


@pytest.mark.slow
@pytest.mark.parametrize("lane", [each for each in LANES if each.accelerator == "kvm"], ids=str)
def test_the_contract_holds_in_a_vm(lane, request, tmp_path):
    skip_without_firecracker(lane)
    if not obstacle(lane, tmp_path):
        pytest.skip("this host runs the lane itself")
    box = request.getfixturevalue("outer")
    env = {"SPACE_TEST_NESTED": "1", "PYTHONPATH": "build/nested-python"}
    for name, path, target in [
        ("SPACE_TEST_FIRECRACKER", FIRECRACKER, "/opt/firecracker"),
        ("SPACE_TEST_FIRECRACKER_SECCOMP", SECCOMP_FILTER, "/opt/seccomp.bpf"),
    ]:
        if path:
            box.put(target, Path(path).read_bytes(), user="root", mode="755").ok()
            env[name] = target
    pytest_run = ["python3", "-m", "pytest", "-v", "--tb=short", "tests/e2e/test_vmm_contract.py"]
    session = box.start([*pytest_run, "-k", str(lane)], user="root", cwd="/opt/space", env=env)
    run = Run([])
    for frame in box.client.events(session).frames():
        run.frames.append(frame)
        text = base64.b64decode(frame.get("data_base64", "")).decode(errors="replace")
        print(text, end="", flush=True)
    assert run.exit["exit_code"] == 0, run.exit
    report = run.stdout.decode()
    for_other_vmms = 1 if lane.runtime == "firecracker" else 2
    assert re.search(rf"= \d+ passed, {for_other_vmms} skipped, \d+ deselected in", report)


@pytest.mark.slow
def test_a_containers_own_cgroup_tree_is_refused_by_name(outer):
    lend(outer, *MOUNT_PROGRAMS, *libraries(*MOUNT_PROGRAMS))
    script = """cd /sys/fs/cgroup; echo +cpu +memory +pids > cgroup.subtree_control
        mkdir container; echo 0 > container/cgroup.procs; cd
        unshare --cgroup --mount sh -ec 'umount /sys/fs/cgroup
            mount -t cgroup2 none /sys/fs/cgroup
            exec /opt/space/build/bin/space serve --data-dir /root/contained'"""
    run = outer.run(script, user="root")
    assert run.exit["exit_code"] == 1
    assert b"in a container, use the host's cgroup namespace" in run.stderr


def boot_systemd(box):
    """This host's. Returns a function that runs a script as root under it."""
    programs = [SYSTEMD, *SYSTEMD.parent.glob("systemd-executor"), Path("/usr/bin/systemctl")]
    programs += MOUNT_PROGRAMS
    lend(box, *programs, *libraries(*programs), Path("/usr/lib/x86_64-linux-gnu/systemd"))
    box.start(["bash", "-c", (ROOT / "tests/e2e/harness/systemd.sh").read_text()], user="root")
    enter = 'exec nsenter -t "$(pgrep -x systemd)" --mount --pid bash -ec "$0"'
    eventually(lambda: box.run(["sh", "-c", enter, "systemctl show"], user="root").stdout)
    as_typed = 'sudo() { "$@"; }\n'
    return lambda script: box.out(["sh", "-c", enter, as_typed + script], user="root")


@pytest.mark.slow
def test_the_service_restarts_around_its_sandboxes(request, tmp_path):
    require(SYSTEMD, "systemd", "scripts/test --full")
    box = request.getfixturevalue("outer")
    install = ["cmake", "--install", BIN.parent, "--component", "Unspecified"]
    subprocess.run([*install, "--prefix", tmp_path], check=True)
    send(box, tmp_path, ["libexec", "lib"], "/usr/local")
    run = boot_systemd(box)
    config = 'pool.size = 0\nlimits.guest_timeout = "120s"\n'
    config += 'vm = {runtime = "qemu", accelerator = "kvm", memory_mib = 256}\n'
    run("ln -s ../libexec/space/space /usr/local/bin; mkdir -pm700 ~/.local/share/space")
    box.put("/root/.local/share/space/config.toml", config.encode(), user="root").ok()

    # The service takes over from the server that this starts.
    run("space create --name box; space exec box -- sh -c 'echo kept > /dev/shm/note'")
    vmm = run("pgrep qemu")
    [enable] = run_by("test_the_service_restarts_around_its_sandboxes")
    main = "$(systemctl show --property MainPID --value space)"
    serves = f'[ "$(cut -d" " -f1 ~/.local/share/space/server.lock)" = {main} ] && echo yes || true'
    for change in [
        "systemctl daemon-reload; " + enable,
        "systemctl daemon-reload; systemctl restart space",
        "systemctl stop space; systemctl start space",
        f"old={main}; kill -9 $old; while [ {main} = $old ]; do sleep 1; done",
    ]:
        run(change)
        eventually(lambda: run(serves))
        assert run("space exec box -- cat /dev/shm/note; pgrep qemu").split() == ["kept", vmm]

    # One that the service itself started outlives it too, and keeps its limits.
    run("space create --name second; systemctl stop space; systemctl daemon-reload")
    limits = run("cat /sys/fs/cgroup/space-*/vm_*/{cpu,memory}.max")
    assert (len(limits.splitlines()), "max" in limits, run("pgrep -c qemu")) == (4, False, "2")

    # A shutdown of the machine suspends them.
    run("systemctl start space; space ls")
    run("systemctl start --no-block shutdown.target")
    eventually(lambda: run("pgrep 'qemu|space-launcher' || true") == "", timeout=600)
    assert run("space exec box -- cat /dev/shm/note") == "kept"
    run("/usr/local/libexec/space/stop-servers")
    eventually(lambda: run("pgrep 'space|qemu' || true") == "")
