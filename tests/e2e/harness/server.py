"""A real `space serve`, and what the host can see of it."""

import hashlib
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import time
import tomllib
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import cache
from pathlib import Path

from .client import Client

BIN = Path(os.environ.get("SPACE_TEST_BIN") or Path(__file__).parents[3] / "build/bin")
PROGRAMS = ("space", "space-guest", "space-net", "space-disk", "space-preload.so")
SPACE = str(BIN / "space")
ENV = {name: value for name, value in os.environ.items() if not name.startswith("SPACE_")}


def eventually(check, timeout=120):
    """Returns the first true result. The timeout only keeps a failing test from hanging."""
    deadline, pause = time.monotonic() + timeout, 0.02
    while not (result := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(pause)
        pause = min(pause * 1.5, 1)
    return result


def in_parallel(count, work):
    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(work, range(count)))


def altered_copy(program, directory, alter):
    copy = directory / Path(program).name
    copy.write_bytes(alter(Path(program).read_bytes()))
    copy.chmod(0o755)
    return copy


def process_status(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def open_file(pid, name):
    """The /proc path of the descriptor for a file that has `name` in its own."""
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        if name in os.readlink(descriptor):
            return descriptor
    raise FileNotFoundError(name)


def memory_has(pid, *texts):
    """Returns those of `texts` that are anywhere in a process's memory."""
    found = set()
    with open(f"/proc/{pid}/mem", "rb", 0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            start, end = (int(each, 16) for each in line.split()[0].split("-"))
            for at in range(start, end, 1 << 24) if line.split()[1].startswith("rw") else ():
                with suppress(OSError):
                    data = os.pread(memory.fileno(), min(end - at, (1 << 24) + 256), at)
                    found.update(text for text in texts if text.encode() in data)
    return found


def space(*arguments, **options):
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    options.setdefault("env", ENV)
    return subprocess.run([SPACE, *map(str, arguments)], capture_output=True, **options)


def launch(server, *arguments, **options):
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, **options}
    return subprocess.Popen([SPACE, *arguments], env={**ENV, **server.variables}, **options)


@cache
def image_directory():
    return Path(space("setup", "base").stdout.decode().strip().partition(" is ready in ")[2])


class Server:
    def __init__(self, directory, config="", snapshots=None):
        self.directory = directory
        self.state = directory / "state"
        self.log = directory / "test.log"
        self.process = None
        self.listen = "127.0.0.1:0"
        self.how = {"env": ENV}  # How to run the program: as whom, and from where.
        directory.mkdir(mode=0o700, exist_ok=True)
        self.configure(config)
        if snapshots:  # Saves booting the template again.
            self.state.mkdir(mode=0o700)
            # A snapshot trusts one root certificate, so the server needs the same one.
            root = snapshots.parent.glob("interception-root.pem")
            copy = ["cp", "-r", "--sparse=always", snapshots, *root, self.state]
            subprocess.run(copy, check=True)

    def configure(self, config):
        """Many tests count VMs, so pools keep to their floors unless the config has a budget."""
        pool = tomllib.loads(config).get("pool")
        if pool is None:
            config = "pool.memory_mib = 0\n" + config
        elif "memory_mib" not in pool:
            config = config.replace("[pool]", "[pool]\nmemory_mib = 0")
        (self.directory / "config.toml").write_text(config)

    def start(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [SPACE, "serve", "--data-dir", self.directory, "--listen", self.listen],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                **self.how,
            )

        def variables():
            assert self.process.poll() is None, self.log.read_text()
            return space("env", "--json", "--data-dir", self.directory, **self.how).stdout

        self.variables = json.loads(eventually(variables))
        self.client = Client(self.variables["SPACE_API_URL"], self.variables["SPACE_API_TOKEN"])
        self.listen = "{}:{}".format(*self.client.address)
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        assert self.process.wait() == 0, self.log.read_text()

    def power_off(self):
        """Kills the server and every jailed process, as a power cut would."""
        self.kill()

        def is_empty():
            left = set()
            for jail in (each for parent in self.cgroups() for each in parent.glob("*/")):
                with suppress(OSError):
                    left.update(map(int, (jail / "cgroup.procs").read_text().split()))
            left.discard(0)  # 0 stands for one outside this pid namespace.
            for pid in left:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            return not left

        eventually(is_empty)

    def reboot(self):
        self.power_off()
        self.start()

    def reconfigure(self, edit):
        self.stop()
        self.configure(edit((self.directory / "config.toml").read_text()))
        self.start()

    def new_organisation(self, name):
        """Returns the new organisation's id, and a client that has its key."""
        org, key = f"org_{uuid.uuid4()}", f"spk_{os.urandom(32).hex()}"
        self.sql("INSERT INTO orgs (id, name, created_at) VALUES (?, ?, 0)", org, name)
        digest = hashlib.sha256(key.encode()).hexdigest()
        columns = "org_id, name, sha256, created_at"
        self.sql(f"INSERT INTO api_keys ({columns}) VALUES (?, 'test', ?, 0)", org, digest)
        return org, Client(self.client.url, key)

    def remove(self):
        if self.process is None or self.process.poll() is not None:
            self.start()
        self.client.delete_all()
        self.stop()
        assert self.vms() == {}
        shutil.rmtree(self.directory)

    def discard(self):
        """Like `remove`, for a server that may not start, or that has several organisations."""
        self.power_off()
        for parent in self.cgroups():
            for cgroup in [*parent.glob("*/"), parent]:
                with suppress(OSError):
                    cgroup.rmdir()
        shutil.rmtree(self.directory)

    def cli(self, *arguments, **options):
        return space(*arguments, env={**ENV, **self.variables}, **options)

    def await_full_pool(self):
        def is_full():
            assert "filling a pool" not in self.log.read_text(), self.log.read_text()
            pool = self.client.get("/v1/host").ok()["pool"]
            return pool["ready"] >= pool["size"]

        eventually(is_full, timeout=400)

    def sql(self, statement, *parameters):
        with closing(sqlite3.connect(self.state / "space.db")) as database, database:
            return database.execute(statement, parameters).fetchall()

    def vms(self):
        """The pid of each VMM whose log is in this data directory, by the VM's id."""
        logs = {}
        for log in self.state.glob("vms/vm_*/log"):
            with suppress(OSError):
                logs[log.stat()[1:3]] = log.parent.name
        found = {}
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError, KeyError):
                if (process / "comm").read_text().startswith(("qemu", "firecracker")):
                    found[logs[(process / "fd/2").stat()[1:3]]] = int(process.name)
        return found

    def vm_of(self, sandbox):
        return self.sql("SELECT vm_id FROM sandboxes WHERE id = ?", sandbox.id)[0][0]

    def vmm_pid(self, sandbox):
        return self.vms()[self.vm_of(sandbox)]

    def disk_server_pid(self, sandbox):
        group = self.vm_of(sandbox).replace("vm_", "dk_")
        return int((self.cgroups()[0] / group / "cgroup.procs").read_text())

    def cgroups(self):
        """The server's parent cgroup in each hierarchy."""
        name = "space-" + hashlib.sha256(bytes(self.directory)).hexdigest()[:12]
        root = Path("/sys/fs/cgroup")
        return [place / name for place in [root, *root.iterdir()] if (place / name).exists()]

    def jails(self):
        """The cgroups of VMMs, and of their gateways and disk servers."""
        found = [jail for parent in self.cgroups() for jail in parent.glob("*/")]
        return [jail for jail in found if jail.name.startswith(("vm_", "gw_", "dk_"))]

    def reset_peak_memory(self):
        Path(f"/proc/{self.process.pid}/clear_refs").write_text("5")
        return self.peak_memory_mib()

    def peak_memory_mib(self):
        return int(process_status(self.process.pid)["VmHWM"].split()[0]) / 1024
