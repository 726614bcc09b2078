"""Times a wake and a parent's pause beside the bare VMM in the same run, and weighs checkpoints.

Exits with 1 if a target is missed. docs/performance.md has the method.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from aes import decryption_ms
from bare import BareVm, Template
from create import compare, milliseconds, summary
from pages import GuestMemory, copy_disk
from product import Product
from stored import Growth, Watched, busy

PARTS = ["wake", "pause", "stored", "disk"]
WAKE_TARGET, PAUSE_TARGET, STORED_TARGET = 1.5, 1.5, 1.2
MIB = 1 << 20

RANDOM = "dd if=/dev/urandom iflag=fullblock status=none conv=notrunc"
# With what running it dirties, about 15 MiB of memory. It changes the disk too.
WORK = ["sh", "-c", f"{RANDOM} of=/dev/shm/x bs=1M count=10 && {RANDOM},fsync of=x bs=64k count=1"]
# An emulated guest would take minutes to make this much that is random.
FILL_DISK = [
    "sh",
    "-ec",
    f"{RANDOM} of=/dev/shm/block bs=1M count=8; for n in $(seq 0 255); do "
    "dd if=/dev/shm/block of=large bs=8M seek=$n oflag=direct conv=notrunc status=none; done; "
    "rm /dev/shm/block; sync",
]


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def table(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    row(*columns)
    print("|---" * len(columns) + "|")


def ratio_of(ours: list[float], floor: list[float]) -> float:
    return statistics.median(ours) / statistics.median(floor)


class Bench(ExitStack):
    """A server and its template, with all their files on the file system of `inside`."""

    def __init__(self, inside: Path | None = None) -> None:
        super().__init__()
        self.scratch = Path(self.enter_context(tempfile.TemporaryDirectory(dir=inside)))
        self.log = self.scratch / "server.log"
        limits = "[limits]\nmemory_mib = 100000"
        self.product = self.enter_context(Product(0, limits, self.scratch, self.log))
        self.product.create()
        self.template = Template(self.product.jailed("qemu")[-1], self.product.snapshot())
        self.product.delete_all()
        self.missed: list[str] = []

    def judge(self, what: str, ratio: float, target: float) -> str:
        if ratio > target:
            self.missed.append(f"Missed: {what} is {ratio:.2f}x, over {target}x")
        return f"{ratio:.2f}"

    @contextmanager
    def twins(self, argv: list[str]) -> Iterator[tuple[str, BareVm]]:
        """A sandbox and a bare VM that have both run `argv`."""
        sandbox = self.product.create()
        self.product.run(sandbox, argv)
        with BareVm(self.template, inside=self.scratch) as vm:
            vm.restore()
            vm.agent.identify()
            vm.agent.run(argv)
            yield sandbox, vm
        self.product.delete_all()

    def dirty_mib(self, *vmms: int) -> str:
        sizes = [len(GuestMemory(vmm).private_pages().data) / MIB for vmm in vmms]
        return " / ".join(f"{size:.0f}" for size in sizes)

    def wake(self, rounds: int) -> None:
        disk, decryptions = self.scratch / "saved-disk", []
        with self.twins(WORK) as (_, first):
            saved = first.stop_and_copy(disk)
        sandbox = self.product.create()
        self.product.run(sandbox, WORK)

        def through_the_api(argv: list[str]) -> float:
            self.product.operate(f"/v1/sandboxes/{sandbox}:suspend")
            return milliseconds(partial(self.product.run, sandbox, argv))

        def bare(argv: list[str]) -> float:
            nonlocal saved
            decryptions.append(decryption_ms(saved.pages.data[:] + saved.devices))
            with BareVm(self.template, saved, self.scratch) as vm:
                elapsed = milliseconds(vm.restore, partial(vm.agent.run, argv))
                saved = vm.stop_and_copy(disk)
            return elapsed + decryptions[-1]

        ours, floor = compare(through_the_api, bare, ["true"], rounds)
        dirty = self.dirty_mib(self.product.jailed("qemu")[-1])
        table(
            f"From suspended until `true` has exited: milliseconds, median / p90 of {rounds}",
            *["MiB dirty, space / bare", "space", "bare restore and decryption"],
            *["decryption alone", "Ratio of medians"],
        )
        row(
            f"{dirty} / {len(saved.pages.data) / MIB:.0f}",
            *map(summary, (ours, floor, decryptions)),
            self.judge("a wake", ratio_of(ours, floor), WAKE_TARGET),
        )
        self.product.delete_all()

    def save(self, sandbox: str, verb: str) -> float:
        """The pause, as the server logs it."""
        start = self.log.stat().st_size
        result = self.product.operate(f"/v1/sandboxes/{sandbox}:{verb}")
        for child in result.get("results", []):
            self.product.call("DELETE", f"/v1/sandboxes/{child['sandbox_id']}")
        logged = self.log.read_bytes()[start:].decode()
        (paused,) = re.findall(rf"saved {sandbox}: paused ([\d.]+) ms", logged)
        return float(paused)

    def longest_wait(self, sandbox: str, verb: str) -> float:
        """The pause as a client feels it, which needs no trust in the server's log."""
        ask = partial(self.product.call, "POST", f"/v1/sandboxes/{sandbox}/files:stat")
        waits = []
        self.product.run(sandbox, WORK)
        ask({"path": "/"})
        with ThreadPoolExecutor(1) as thread:
            saving = thread.submit(self.save, sandbox, verb)
            while not saving.done():
                start = time.perf_counter()
                ask({"path": "/"})
                waits.append((time.perf_counter() - start) * 1000)
            saving.result()
        return max(waits)

    def compare_pauses(
        self, name: str, verb: str, preparation: list[str], rounds: int, target: float | None
    ) -> None:
        with self.twins(preparation) as (sandbox, vm):
            vmm = self.product.jailed("qemu")[-1]

            def through_the_api(argv: list[str]) -> float:
                self.product.run(sandbox, argv)
                time.sleep(0.2)
                return self.save(sandbox, verb)

            def bare(argv: list[str]) -> float:
                vm.agent.run(argv)
                time.sleep(0.2)
                saved = vm.stop_and_copy(vm.directory / "saved-disk")
                saved.disk.unlink()  # Before the host writes it out, in the other side's time.
                return saved.paused_ms

            ours, floor = compare(through_the_api, bare, WORK, rounds)
            dirty = self.dirty_mib(vmm, vm.pid)
            felt = [self.longest_wait(sandbox, verb) for _ in range(max(1, rounds // 3))]
        ratio = ratio_of(ours, floor)
        verdict = self.judge(f"the pause for a {verb}", ratio, target) if target else f"{ratio:.2f}"
        row(name, dirty, summary(ours), summary(floor), verdict, f"{statistics.median(felt):.1f}")

    def pause(self, rounds: int) -> None:
        pause_table("The parent's pause", rounds)
        for verb in ("checkpoint", "fork"):
            self.compare_pauses(verb, verb, WORK, rounds, PAUSE_TARGET)

    def full_disk(self, rounds: int) -> None:
        reflinks = copy_disk(self.template.disk, self.scratch / "trial")
        name = f"checkpoint, {'with' if reflinks else 'without'} reflinks"
        self.compare_pauses(name, "checkpoint", FILL_DISK, rounds, None)

    def stored(self) -> None:
        def report(name: str, count: int, growth: Growth, target: float | None) -> None:
            ratio = growth.stored / growth.changed
            verdict = (
                self.judge(f"storing {count} of {name}", ratio, target)
                if target
                else f"{ratio:.2f}"
            )
            sizes = (growth.changed, growth.stored, growth.stored / count)
            row(name, count, *(f"{size / MIB:.2f}" for size in sizes), verdict)

        table(
            "Stored bytes, with 2 MiB of random bytes to memory and 2 MiB to disk before each",
            *["Guest", "Checkpoints", "MiB changed", "MiB stored", "MiB stored for each", "Ratio"],
        )
        with Watched(self.product, 512) as idle:
            idle.checkpoint(Growth())
            minute_ends = time.monotonic() + 60
            for memory_mib, count in [(512, 5), (5120, 5), (512, 50)]:
                growth = busy(self.product, memory_mib, count)
                report(f"{memory_mib} MiB", count, growth, STORED_TARGET)
            time.sleep(max(0, minute_ends - time.monotonic()))
            seconds = time.monotonic() - minute_ends + 60
            idle.checkpoint(growth := Growth())
            report(f"512 MiB, idle for {seconds:.0f} s", 1, growth, None)


def pause_table(title: str, rounds: int) -> None:
    table(
        f"{title}: milliseconds, median / p90 of {rounds}",
        *["For a", "MiB dirty, space / bare", "space", "bare stop-and-copy", "Ratio of medians"],
        "A client's longest wait",
    )


def full_disk_on_btrfs(scratch: Path, rounds: int) -> None:
    volume, place = scratch / "volume", scratch / "btrfs"
    place.mkdir()
    volume.touch()
    os.truncate(volume, 16 << 30)
    subprocess.run(["mkfs.btrfs", "--quiet", volume], check=True, stdout=subprocess.DEVNULL)
    if subprocess.run(["mount", "-o", "loop", volume, place]).returncode != 0:
        print("\nNot measured with reflinks: this host cannot mount btrfs on a loop device.")
        return
    try:
        with Bench(place) as bench:
            bench.full_disk(rounds)
    finally:
        subprocess.run(["umount", "--lazy", place], check=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15, help="samples for each figure")
    parser.add_argument("--disk-rounds", type=int, default=2, help="the same, with 2 GiB on disk")
    parser.add_argument("--only", choices=PARTS, action="append", help="run this part; repeatable")
    options = parser.parse_args()
    if min(options.rounds, options.disk_rounds) < 2:
        parser.error("each figure needs at least 2 rounds")
    parts = options.only or PARTS

    with Bench() as bench:
        host = bench.product.call("GET", "/v1/host")
        print(f"QEMU {host['runtime_version']}, {host['accelerator']}, {os.cpu_count()} host cores")
        if "wake" in parts:
            bench.wake(options.rounds)
        if "pause" in parts:
            bench.pause(options.rounds)
        if "stored" in parts:
            bench.stored()
        if "disk" in parts:
            pause_table("The pause with 2 GiB written to disk", options.disk_rounds)
            bench.full_disk(options.disk_rounds)
            full_disk_on_btrfs(bench.scratch, options.disk_rounds)
    print("", *bench.missed or ["No target is missed."], sep="\n")
    return 1 if bench.missed else 0


if __name__ == "__main__":
    sys.exit(main())
