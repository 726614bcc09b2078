"""The floor: QEMU driven directly, with no server, jail, database or new identity."""

import fcntl
import json
import os
import socket
import struct
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agent import Agent
from pages import GuestMemory, Pages, copy_disk, open_file
from product import Product

TUNSETIFF, TAP_FLAGS = 0x400454CA, 0x0002 | 0x1000 | 0x4000
# What src/host/templates/guest_setup.cc runs in a member of the pool.
WARM_UP = [["python3", "-c", "pass"], ["bash", "-l", "-c", "echo"], ["sh", "-c", "echo"], ["true"]]


class Template:
    """The command line, memory and image of one of the product's own running VMMs."""

    def __init__(self, product: Product) -> None:
        """The product must have no pool."""
        sandbox = product.create()
        vmm_pid, snapshot = product.jailed("qemu")[-1], product.snapshot(product.guest_mib)
        process = Path(f"/proc/{vmm_pid}")
        self.argv = (process / "cmdline").read_text().split("\0")[:-1]
        self.memory = os.open(process / "fd/6", os.O_RDONLY)
        self.image = os.open(open_file(vmm_pid, "root.erofs"), os.O_RDONLY)
        self.devices = (snapshot / "devices").read_bytes()
        self.disk = snapshot / "disk"
        product.delete(sandbox)


@dataclass
class Saved:
    """What a VM has that its template has not."""

    pages: Pages
    devices: bytes
    disk: Path
    paused_ms: float


class BareVm(ExitStack):
    """Its tap, sockets and disk are made first, so that they cost the floor no time."""

    def __init__(
        self, template: Template, saved: Saved | None = None, inside: Path | None = None
    ) -> None:
        super().__init__()
        self.template = template
        self.saved = saved
        self.directory = Path(self.enter_context(tempfile.TemporaryDirectory(dir=inside)))
        tap = os.open("/dev/net/tun", os.O_RDWR)
        self.callback(os.close, tap)
        fcntl.ioctl(tap, TUNSETIFF, struct.pack("16sH", b"", TAP_FLAGS))
        control_listener, self.control = self.connected_listener("control")
        agent_listener, channel = self.connected_listener("agent")
        self.messages = self.enter_context(self.control.makefile("rb"))
        self.agent = Agent(channel)
        self.callback(self.agent.close)
        source = (saved or template).disk
        subprocess.run(["cp", "--sparse=always", source, self.directory / "disk"], check=True)
        disk = self.enter_context((self.directory / "disk").open("r+b", buffering=0))
        sources = [tap, control_listener, agent_listener, template.memory, template.image]
        # Above the numbers that they are about to take.
        self.descriptors = [
            fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 100) for fd in [*sources, disk.fileno()]
        ]
        for fd in self.descriptors:
            self.callback(os.close, fd)

    def connected_listener(self, name: str) -> tuple[int, socket.socket]:
        path = str(self.directory / name)
        listener = self.enter_context(socket.create_server(path, family=socket.AF_UNIX))
        client = self.enter_context(socket.socket(socket.AF_UNIX))
        client.connect(path)
        return listener.fileno(), client

    def receive(self) -> dict[str, Any]:
        message: dict[str, Any] = json.loads(self.messages.readline())
        if "error" in message:
            raise RuntimeError(f"QEMU: {message}")
        return message

    def execute(self, command: str, fds: tuple[int, ...] = (), **arguments: object) -> None:
        line = json.dumps({"execute": command, "arguments": arguments}).encode()
        socket.send_fds(self.control, [line], fds)
        while "return" not in self.receive():
            pass

    def restore(self) -> None:
        actions = [(os.POSIX_SPAWN_DUP2, fd, at) for at, fd in enumerate(self.descriptors, 3)]
        quiet = (os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0)
        self.pid = pid = os.posix_spawn(
            self.template.argv[0], self.template.argv, {}, file_actions=[*actions, quiet]
        )
        self.callback(os.waitpid, pid, 0)
        self.callback(os.kill, pid, 9)
        self.execute("qmp_capabilities")
        if self.saved:
            GuestMemory(pid).write(self.saved.pages)
        wanted = [{"capability": "events", "state": True}]
        self.execute("migrate-set-capabilities", capabilities=wanted)
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self.execute("getfd", (theirs.fileno(),), fdname="devices")
            self.execute("migrate-incoming", uri="fd:devices")
            ours.sendall((self.saved or self.template).devices)
            ours.shutdown(socket.SHUT_WR)
            while self.receive().get("data", {}).get("status") != "completed":
                pass
        self.execute("cont")

    def stop_and_copy(self, disk: Path) -> Saved:
        """The time that Python takes to turn the page map into a list is left out of the pause."""
        memory, devices = GuestMemory(self.pid), self.directory / "devices"
        for old in (disk, devices):
            old.unlink(missing_ok=True)
        start = time.perf_counter()
        self.execute("stop")
        page_map = memory.page_map()
        listing = time.perf_counter()
        pages = Pages(page_map)
        vectors = memory.vectors(pages)
        listed = time.perf_counter()
        self.execute("xen-save-devices-state", filename=str(devices), live=False)
        memory.read(vectors)
        copy_disk(self.directory / "disk", disk)
        self.execute("cont")
        paused = time.perf_counter() - start - (listed - listing)
        return Saved(pages, devices.read_bytes(), disk, paused * 1000)

    def warm_and_pause(self) -> None:
        self.agent.identify()
        for argv in WARM_UP:
            self.agent.run(argv)
        self.execute("stop")


@contextmanager
def twins(product: Product, template: Template, argv: list[str]) -> Iterator[tuple[str, BareVm]]:
    """A sandbox and a bare VM, on one file system, that have both run `argv`."""
    sandbox = product.create_and_run(argv)
    with BareVm(template, inside=product.directory.parent) as vm:
        vm.restore()
        vm.agent.identify()
        vm.agent.run(argv)
        yield sandbox, vm
    product.delete_all()
