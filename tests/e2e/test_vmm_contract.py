"""What every VMM must do, with root and without.

A lane that this host cannot run is skipped here, and test_nested.py runs it in a VM instead.
SPACE_TEST_FIRECRACKER names a Firecracker binary, and SPACE_TEST_FIRECRACKER_SECCOMP a compiled
filter for a build that has none.
"""

import hashlib
import http.client
import json
import os
import random
import re
import shutil
import signal
import stat
import subprocess
import time
from contextlib import closing, nullcontext
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from harness.client import Run
from harness.disk_model import CAN_WATCH_MEMORY, Sleeper, check_that_no_change_is_missed
from harness.guest import policy
from harness.internet import FORBIDDEN
from harness.lanes import LANES, skip_unless_possible
from harness.network import dummy_value
from harness.programs import (
    Counter,
    Ticker,
    echo,
    lost_only_memory,
    marks,
    press,
    serve_echo,
    set_marks,
    start_and_await,
)
from harness.server import eventually, open_file, process_status, space
from harness.storage import chunks
from harness.volumes import Volume


@pytest.fixture(scope="module", params=LANES, ids=str)
def lane(request, tmp_path_factory):
    skip_unless_possible(request.param, tmp_path_factory.mktemp("doctor"))
    return request.param


@pytest.fixture(scope="module")
def server(lane, running_internet):
    with lane.server(running_internet.config()) as running:
        yield running


@pytest.fixture(scope="module")
def box(server):
    """From the pool, so it has been paused and resumed."""
    server.await_full_pool()
    members = server.vms()
    made = server.client.create()
    assert server.vm_of(made) in members
    return made


def has_balloon(box):
    return "0x0005" in box.out("cat /sys/bus/virtio/devices/*/device").split()


def test_the_runtime_is_the_one_asked_for(lane, server, box):
    described = box.get().ok()
    assert (described["runtime"], described["accelerator"]) == (lane.runtime, lane.accelerator)
    facts = box.out("dmesg | grep -c 'Hypervisor detected: KVM'; cat /proc/cmdline", user="root")
    on_kvm = lane.accelerator == "kvm"
    assert facts.startswith("1") == on_kvm
    for weakening in ("norandmaps", "mitigations=off", "init_on_alloc=0"):
        assert (weakening in facts) != on_kvm
    assert on_kvm != bool({"vmx", "svm"} & set(box.fetch("/proc/cpuinfo").body.decode().split()))
    version = server.client.get("/v1/host").ok()["runtime_version"]
    [record] = server.state.glob("snapshots/*/made-by")
    assert record.read_text().startswith(f"{lane.runtime} {version}\n")


def test_commands_and_files(box):
    run = box.run("echo out; echo err >&2; exit 3")
    assert (run.stdout, run.stderr, run.exit["exit_code"]) == (b"out\n", b"err\n", 3)
    data = random.Random(9).randbytes(3 << 20)
    box.put("data", data).ok()
    assert box.fetch("data").body == data
    assert box.run(["cat", "data"]).stdout == data
    assert box.run(["sleep", "300"], timeout="1s").exit["status"] == "timed_out"


def test_the_devices(lane, box):
    assert box.out("cat /sys/class/misc/hw_random/rng_current").startswith("virtio_rng")
    assert box.out("cat /sys/block/vd*/queue/write_cache").splitlines() == ["write back"] * 2
    assert has_balloon(box) != lane.balloon_is_unsafe()
    # A VMM would do both with fallocate, which its jail fakes or refuses.
    assert box.out("cat /sys/block/vd*/queue/{discard,write_zeroes}_max_bytes | uniq") == "0"
    assert box.out("cat /sys/class/net/eth0/address") == "02:00:00:00:00:02"


def test_clones_differ_and_share_no_writes(server, box):
    box.out("echo mine > /dev/shm/mark; echo mine > mark; sync")
    other = server.client.create()
    sample = "head -c 16 /dev/urandom | base64; hostname; cat /proc/sys/kernel/random/boot_id"
    assert not set(box.out(sample).split()) & set(other.out(sample).split())
    assert other.out("ls -A /dev/shm; ls") == ""
    before = time.time()
    assert before - 5 < int(other.out(["date", "+%s"])) < time.time() + 1
    pid, vm = server.vmm_pid(other), server.vm_of(other)
    other.delete()
    assert not Path(f"/proc/{pid}").exists()
    assert not (server.state / "vms" / vm).exists()


def test_the_network_goes_through_the_gateway(server, internet):
    value = dummy_value()
    secret = {"value": value, "hosts": ["allowed.test"]}
    server.client.request("PUT", "/v1/secrets/TOKEN", secret).ok()
    box = server.client.create(network_policy=policy("allowed.test"), secrets=[{"name": "TOKEN"}])
    urls = f"https://allowed.test http://forbidden.test http://{FORBIDDEN}"
    curl = "curl -sS --http1.1 -w '%{stderr}%{response_code} '"
    run = box.run(f'{curl} -H "X-API-Key: $TOKEN" {urls}')
    assert run.stderr == b"200 403 403 " and run.stdout.startswith(b"hello from allowed.test")
    assert [each.headers["x-api-key"] for each in internet.requests] == [value]
    assert not internet.seen_at(FORBIDDEN)
    box.delete()


def test_a_preview_reaches_the_guests_loopback(box):
    page = os.urandom(300_000)
    box.put("page", page).ok()
    box.start(["python3", "-m", "http.server", "--bind", "127.0.0.1", "8000"])
    url = box.post("/ports/8000/open", {"visibility": "public"}).ok()["exposure"]["url"]

    def fetch():
        with closing(http.client.HTTPConnection(*box.client.address)) as connection:
            connection.request("GET", "/page", headers={"Host": urlsplit(url).netloc})
            return connection.getresponse().read()

    eventually(lambda: fetch() == page)


def test_the_disk_is_rate_limited(box):
    """The lane allows 4 MiB a second, with a second's worth at once. Only too fast fails."""
    start = time.monotonic()
    box.out("dd if=/dev/zero of=burst bs=1M count=24 oflag=direct status=none")
    assert time.monotonic() - start > 4


def test_a_restored_firecracker_keeps_its_rate_limits(lane, server, box):
    if lane.runtime != "firecracker":
        pytest.skip("only Firecracker has an API that reports them")
    socket = f"/proc/{server.vmm_pid(box)}/root/run/api.sock"
    ask = ["curl", "-s", "--unix-socket", socket, "http://localhost/vm/config"]
    config = json.loads(subprocess.check_output(ask))
    assert [drive["rate_limiter"]["bandwidth"]["size"] for drive in config["drives"]] == [
        4 << 20
    ] * 2
    [network] = config["network-interfaces"]
    for direction in ("rx_rate_limiter", "tx_rate_limiter"):
        assert network[direction]["bandwidth"]["size"] == 125 << 20


def check_that_freed_memory_goes_back(server, box):
    def private_mib():
        return int(process_status(server.vmm_pid(box))["RssAnon"].split()[0]) >> 10

    box.out(
        "fallocate -l 80M /dev/shm/x; dd if=/dev/zero of=/dev/shm/x bs=1M count=80 conv=notrunc"
    )
    full = private_mib()
    box.out("rm /dev/shm/x")
    eventually(lambda: private_mib() < full - 30)


def test_freed_memory_goes_back_to_the_host(lane, server, box):
    if lane.balloon_is_unsafe():
        pytest.skip("this Firecracker's guests have no balloon")
    check_that_freed_memory_goes_back(server, box)


def test_memory_with_an_unsafe_balloon_runs_only_where_that_is_allowed(lane):
    if not lane.balloon_is_unsafe():
        pytest.skip("only Firecracker 1.16.1 has such a balloon")
    with lane.server("allow_unsafe_balloon = true\n") as own:
        running, paused = boxes = [own.client.create() for _ in range(2)]
        check_that_freed_memory_goes_back(own, running)
        written = {each: set_marks(each) for each in boxes}
        paused.do("pause")
        own.stop()
        # As it was named before formats and kernels were recorded.
        [(name,)] = own.sql("SELECT DISTINCT machine FROM sandboxes")
        assert re.match(r"firecracker 1\.16\.1 .*, snapshot format 10\.0\.0, Linux \d", name)
        name = "firecracker 1.16 (kvm, device set 1) on " + name.partition(" on ")[2]
        own.sql("UPDATE sandboxes SET machine = ? WHERE id = ?", name, running.id)

        config = lane.config().replace("size = 1", "size = 0")
        own.configure(config)
        own.start()
        eventually(lambda: len(own.client.sandbox_ids(state="suspended")) == 2, timeout=400)
        for each in boxes:
            assert "CVE-2026-122192" in each.fails("wake", "memory_incompatible")
        paused.do("wake", boot_from_disk=True)
        assert (paused.fetch("mark").body, has_balloon(paused)) == (written[paused][1], False)

        own.reconfigure(lambda _: config + "allow_unsafe_balloon = true\n")
        assert (marks(running), has_balloon(running)) == (written[running], True)


class TestLifecycle:
    @pytest.fixture(scope="class")
    @staticmethod
    def counter(server):
        """In a sandbox that these tests share."""
        made = Counter(server.client.create())
        yield made
        made.box.delete()

    def test_pause_and_wake(self, server, counter):
        box, before = counter.box, counter.bump()
        pid = server.vmm_pid(box)
        assert box.do("pause")["state"] == "paused"
        assert box.do("wake")["state"] == "running"
        assert (counter.bump(), server.vmm_pid(box)) == (before + 1, pid)

    def test_two_suspends(self, server, counter):
        box, before = counter.box, counter.bump()
        for cycle in (1, 2):
            written = set_marks(box)
            pid = server.vmm_pid(box)
            box.do("suspend")
            eventually(lambda pid=pid: not Path(f"/proc/{pid}").exists())
            assert (marks(box), counter.bump()) == (written, before + cycle)
            assert open_file(server.vmm_pid(box), "memfd:template")  # Shared, and not copied.

    def test_a_fork_cuts_no_stream_or_connection(self, counter):
        box, before = counter.box, counter.bump()
        written, port = set_marks(box), serve_echo(box)
        with box.connect(port) as connection:
            assert echo(connection)
            ticker = Ticker(box, pause=0.5)
            children = box.fork(2)
            assert echo(connection)
        ticker.finish()
        for child in children:
            assert (marks(child), counter.inherited_by(child).bump()) == (written, before + 1)
            set_marks(child)
            child.delete()
        assert (marks(box), counter.bump()) == (written, before + 1)

    @pytest.mark.parametrize("restart", [False, True], ids=["one_server", "two_servers"])
    def test_each_of_two_checkpoints_can_be_returned_to(self, server, counter, restart):
        box = counter.box
        first = set_marks(box), counter.bump(), box.checkpoint()
        if restart:  # What changed before the kill and after it must both be noticed.
            box.put("/dev/shm/between", between := os.urandom(100_000)).ok()
            server.kill()
            server.start()
        second = set_marks(box), counter.bump(), box.checkpoint()
        for written, count, checkpoint in (first, second):
            box.do("rollback", snapshot_name=checkpoint)
            assert (marks(box), counter.bump()) == (written, count + 1)
        assert not restart or box.fetch("/dev/shm/between").body == between

    def test_a_lost_snapshot_is_made_again_from_the_vm(self, server, counter):
        box, before = counter.box, counter.bump()
        written = set_marks(box)
        box.checkpoint()
        for path in chunks(server):
            path.unlink()
        box.do("suspend")
        assert (marks(box), counter.bump()) == (written, before + 1)

    def test_no_change_to_a_disk_is_missed(self, lane, server):
        box = server.client.create()
        check_that_no_change_is_missed(server, box, tracked=lane.runtime == "qemu" or not lane.uid)
        box.delete()

    def test_no_change_to_memory_is_missed(self, lane, server):
        box = server.client.create()
        box.out("yes | head -c 16M > /dev/shm/more")  # Only large memory is watched.
        tracked = lane.runtime == "firecracker" or CAN_WATCH_MEMORY
        check_that_no_change_is_missed(server, box, tracked, "/dev/shm")
        box.delete()

    def test_a_crash_while_the_disk_is_loading_keeps_what_was_flushed(self, lane, server):
        sleeper = Sleeper(server)
        with sleeper.slow_store() if lane.uid is None else nullcontext():
            sleeper.model.write_some()
            assert sleeper.is_loading() == (lane.uid is None)
            os.kill(server.vmm_pid(sleeper.box), signal.SIGKILL)
        assert eventually(lambda: sleeper.box.recovery, timeout=300)["reason"] == "vmm_crashed"
        sleeper.model.check()
        sleeper.box.delete()

    def test_a_boot_from_disk(self, server):
        box = server.client.create()
        _, on_disk = set_marks(box)
        box.out(["sync"])
        box.do("suspend")
        box.do("wake", boot_from_disk=True)
        box.fetch("/dev/shm/mark").error(404)
        assert box.fetch("mark").body == on_disk
        written = set_marks(box)
        box.do("suspend")
        assert marks(box) == written
        box.delete()


def test_the_vmm_is_confined(lane, server, box):
    pid = server.vmm_pid(box)
    ours = int(process_status("self")["Seccomp_filters"])
    threads = [process_status(f"{pid}/task/{tid}") for tid in os.listdir(f"/proc/{pid}/task")]
    # KVM's own helper threads run no code of the VMM's.
    for status in (each for each in threads if not each["Name"].startswith("kvm-")):
        assert int(status["Seccomp_filters"]) == ours + 2, status["Name"]
        assert (int(status["CapPrm"], 16), status["NoNewPrivs"]) == (0, "1")
    uid = int(threads[0]["Uid"].split()[0])
    assert uid == lane.uid if lane.uid else uid not in (0, os.stat(server.state).st_uid)
    for name in ("mnt", "pid", "net", "ipc", "uts"):
        assert os.readlink(f"/proc/{pid}/ns/{name}") != os.readlink(f"/proc/self/ns/{name}")
    assert set(os.listdir(f"/proc/{pid}/root")) <= {"dev", "lib", "lib64", "proc", "run", "usr"}
    assert sorted(os.listdir(f"/proc/{server.process.pid}/root")) == ["proc", "state"]
    assert int(process_status(server.process.pid)["CapPrm"], 16) == 0
    assert not re.search(r"^VmFlags:.* mg\b", Path(f"/proc/{pid}/smaps").read_text(), re.M)  # KSM.
    assert not open_file(pid, "root.erofs").stat().st_mode & (stat.S_IWUSR | stat.S_IWOTH)
    with pytest.raises(PermissionError), open_file(pid, "memfd:template").open("r+b", 0) as memory:
        memory.write(b"x")
    assert (server.vm_of(box) in Path(f"/proc/{pid}/cgroup").read_text()) == (lane.uid is None)
    assert box.get("/stats").ok()["cpu_usage_usec"] > 0


def test_it_is_the_default_when_nothing_better_works(lane, server):
    """Firecracker comes first, and then KVM. Without KVM, the config must name emulation."""
    config = server.directory / "auto.toml"
    settings = re.sub(r"(runtime|accelerator) = .(firecracker|qemu|kvm).\n", "", lane.config())
    if lane.runtime == "qemu":
        settings = re.sub(r"firecracker = .*\n", "", settings) + 'firecracker = "/missing"\n'
    config.write_text(settings + 'boot_test_timeout = "3m"\n')
    report = json.loads(space("doctor", "--json", "--config", config, **server.how).stdout)
    assert report["ok"], report
    assert (report["runtime"], report["accelerator"]) == (lane.runtime, lane.accelerator)
    [privileges] = [check for check in report["checks"] if check["name"] == "privileges"]
    assert ("weaker" in privileges["detail"]) == (lane.uid is not None)
    [vmm] = [check for check in report["checks"] if check["name"] == "vmm"]
    unsafe = lane.balloon_is_unsafe()
    assert (vmm["status"] == "warning", "CVE-2026-122192" in vmm["detail"]) == (unsafe, unsafe)


def test_a_new_server_reconnects_whatever_its_own_runtime(lane, server, box):
    session = box.start("echo one; until [ -e go ]; do sleep 1; done; echo two; exit 7")
    first = next(
        each for each in server.client.events(session).frames() if each["type"] == "stdout"
    )
    pid = server.vmm_pid(box)
    server.kill()
    config = server.directory / "config.toml"
    original = config.read_text()
    config.write_text(replace(lane, runtime="qemu", accelerator="tcg").config())
    server.start()
    box.put("go", b"").ok()
    run = Run([first, *server.client.events(session, first["event_id"]).frames()])
    assert (run.stdout, run.exit["exit_code"], server.vmm_pid(box)) == (b"one\ntwo\n", 7, pid)
    assert box.get().ok()["runtime"] == lane.runtime
    server.kill()
    config.write_text(original)
    server.start()


class TestADiskOutlivesItsVm:
    @pytest.fixture(scope="class")
    @staticmethod
    def victim(server):
        made = server.client.create()
        yield made
        made.delete()

    @pytest.mark.parametrize(
        ("signal_number", "words"),
        [(signal.SIGKILL, "killed by signal 9"), (signal.SIGSTOP, "hung")],
    )
    def test_after_its_vmm_ends_or_hangs(self, server, victim, signal_number, words):
        written = set_marks(victim)
        pid, vm, before = server.vmm_pid(victim), server.vm_of(victim), victim.recovery
        os.kill(pid, signal_number)
        if signal_number == signal.SIGSTOP:
            victim.post("/commands", {"command": ["true"]}).error(502)
        recovery = eventually(lambda: (now := victim.recovery) != before and now, timeout=300)
        assert (recovery["reason"], words in recovery["message"]) == ("vmm_crashed", True), recovery
        assert lost_only_memory(victim, written)
        assert not Path(f"/proc/{pid}").exists()
        assert not (server.state / "vms" / vm).exists()
        assert not any((parent / vm).exists() for parent in server.cgroups())

    def test_what_has_booted_is_saved_whole_by_another_server(self, server, victim):
        counter, written = Counter(victim), set_marks(victim)
        counter.bump()
        server.kill()
        server.start()
        first = victim.checkpoint()
        later = set_marks(victim)
        victim.do("suspend")
        assert (marks(victim), counter.bump()) == (later, 2)
        victim.do("rollback", snapshot_name=first)
        assert (marks(victim), counter.bump()) == (written, 2)

    @pytest.mark.parametrize(("key", "reason"), [("c", "guest_panicked"), ("b", "guest_rebooted")])
    def test_after_its_guest_panics_or_reboots(self, victim, key, reason):
        written = set_marks(victim)
        assert press(victim, key)["reason"] == reason
        assert lost_only_memory(victim, written)
        console = victim.get("/console").ok()["text"]
        assert ("Kernel panic - not syncing: sysrq triggered crash" in console) == (key == "c")

    def test_after_its_guest_powers_off(self, server, victim):
        written = set_marks(victim)
        power_off = "import ctypes, time; time.sleep(0.5); ctypes.CDLL(None).reboot(0x4321FEDC)"
        victim.start(["python3", "-c", power_off], user="root")
        eventually(lambda: victim.state == "stopped", timeout=300)
        assert victim.recovery["reason"] == "guest_powered_off"
        assert server.vm_of(victim) not in server.vms()
        victim.do("restart")
        assert lost_only_memory(victim, written)


def test_a_full_host_disk_loses_nothing(lane):
    def start_writing(name):
        command = f"echo; yes {name} | dd of={name} bs=1M count=24 iflag=fullblock oflag=direct"
        return start_and_await(box, f"{command} conv=fsync")

    def is_whole(name):
        read = f"yes {name} | head -c 24M | cmp - <(dd if={name} iflag=direct bs=1M status=none)"
        return box.run(read).exit["exit_code"] == 0

    def is_held():
        return box.get().ok()["state_reason"] == "the host's disk is full"

    with lane.server(small_disk=True) as server:
        server.await_full_pool()
        box = server.client.create()
        counter = Counter(box)
        counter.bump()
        server.await_full_pool()

        # The guest fills it, and is held before that can go wrong.
        server.disk.leave_free(56 << 20)
        stream = server.client.events(start_writing("one"))
        eventually(is_held)
        assert shutil.disk_usage(server.disk.path).free > 0
        assert box.put("file", b"new").error(507)["details"]["reason"] == "host_disk_full"
        server.disk.leave_free(1 << 30)
        assert Run(list(stream.frames())).exit["exit_code"] == 0
        assert is_whole("one") and counter.bump() == 2

        # Something else fills it at once, while no server is there to see it.
        session = start_writing("two")
        server.kill()
        server.disk.leave_free(0)
        time.sleep(3)
        server.start()
        eventually(lambda: is_held() or box.recovery)
        server.disk.leave_free(1 << 30)
        eventually(lambda: not is_held())
        if lane.runtime == "firecracker":  # It has no way to try a write again.
            assert eventually(lambda: box.recovery)["reason"] == "disk_failed"
        else:
            assert box.follow(session).exit["exit_code"] == 0
            assert is_whole("two") and counter.bump() == 3
        assert is_whole("one")


def test_a_delete_on_a_full_disk_frees_it_and_keeps_unflushed_writes(lane):
    def delete_on_a_full_disk(volume, crash):
        box = volume.attach()
        box.out("echo 0 > /proc/sys/vm/dirty_writeback_centisecs", user="root")
        box.out("yes | head -c 24M > big; sync; head -c 3M /dev/urandom > /data/unflushed")
        digest = box.out("sha256sum < /data/unflushed")
        # If this ran on once the disk is freed, it would copy zeros.
        copying = "while :; do dd if=big iflag=direct bs=4k count=1 status=none; done"
        start_and_await(box, f"echo; {copying} > /data/copied")

        # Too little for the guest to run on, and for it to be released by freeing its disk.
        server.disk.leave_free(6 << 20)
        eventually(lambda: box.get().ok()["state_reason"] == "the host's disk is full")
        if crash:
            server.client.request("DELETE", box.path).ok()
            server.kill()
            server.start()
        else:
            assert server.cli("rm", box.id).returncode == 0
        eventually(lambda: shutil.disk_usage(server.disk.path).free > 50 << 20)
        assert box.state == "deleting"
        assert "the host's disk is full" in volume.fetch("/unflushed").body.decode()

        server.disk.leave_free(1 << 30)
        eventually(lambda: box.get().status == 404)
        assert hashlib.sha256(volume.fetch("/unflushed").body).hexdigest() in digest
        assert set(volume.fetch("/copied").body) <= set(b"y\n")
        # Its helper VM would free enough space to release the next guest.
        server.client.request("DELETE", volume.path).ok()

    with lane.server(small_disk=True) as server:
        server.await_full_pool()
        for crash in (False, True):
            delete_on_a_full_disk(Volume(server.client, f"crash-{int(crash)}"), crash)
        assert "freezing" not in server.log.read_text()

        # Root stops the agent by tracing it, so this guest cannot freeze its commands.
        volume = Volume(server.client, "hung")
        box = volume.attach()
        box.out("yes | head -c 24M > big; sync; echo flushed > /data/kept; sync /data/kept")
        hang = "import ctypes, time; ctypes.CDLL(None).ptrace(16, 1, 0, 0); time.sleep(3600)"
        box.start(f"sleep 1; python3 -c '{hang}'", user="root")
        eventually(lambda: box.get("/stats").status == 502)
        vmm = server.vmm_pid(box)
        server.disk.leave_free(6 << 20)
        eventually(lambda: box.get().ok()["state_reason"] == "the host's disk is full")
        server.client.request("DELETE", box.path).ok()
        eventually(lambda: not Path(f"/proc/{vmm}").exists() and box.get().status == 404, 100)
        server.disk.leave_free(1 << 30)
        assert eventually(lambda: volume.fetch("/kept").body == b"flushed\n")
