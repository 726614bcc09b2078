"""Times a wake, a fork and a parent's pause beside the bare VMM, and weighs checkpoints."""

import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from aes import decryption_ms
from bare import BareVm, Saved, Template, twins
from growth import GUEST_MIB, filling
from pages import copy_disk
from product import Product
from report import MIB, Report, Target, interleave, milliseconds
from stored import Growth, Watched, busy

PARTS = {"wake": 15, "fork": 15, "pause": 15, "stored": 5, "disk": 2, "dirty": 3}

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


class Bench(ExitStack):
    """A server and its template, with all their files on the file system of `inside`."""

    def __init__(self, report: Report, inside: Path | None = None, guest_mib: int = 512) -> None:
        super().__init__()
        self.report = report
        self.scratch = Path(self.enter_context(tempfile.TemporaryDirectory(dir=inside)))
        self.product = self.enter_context(Product(0, inside=self.scratch, guest_mib=guest_mib))
        self.template = Template(self.product)

    def bare_restore(self, saved: Saved) -> tuple[float, Saved]:
        """Milliseconds until `true` has exited, and the VM as it is then."""
        with BareVm(self.template, saved, self.scratch) as vm:
            elapsed = milliseconds(vm.restore, partial(vm.agent.run, ["true"]))
            return elapsed, vm.stop_and_copy(saved.disk)

    def wake(self) -> None:
        with twins(self.product, self.template, WORK) as (_, first):
            saved = first.stop_and_copy(self.scratch / "saved-disk")
        sandbox = self.product.create_and_run(WORK)

        def through_the_api() -> float:
            self.product.operate(f"/v1/sandboxes/{sandbox}:suspend")
            return milliseconds(partial(self.product.run, sandbox, ["true"]))

        def bare() -> float:
            nonlocal saved
            decryption = decryption_ms(saved.pages.data[:] + saved.devices)
            elapsed, saved = self.bare_restore(saved)
            return elapsed + decryption

        ours, floor = interleave(self.report.rounds, through_the_api, bare)
        against = "bare restore and decryption", floor
        self.report.add("Wake to first command", "ms", ours, against, Target(1.2))
        self.product.delete_all()

    def fork(self) -> None:
        children: list[str] = []
        copies: list[float] = []
        with twins(self.product, self.template, WORK) as (sandbox, parent):

            def fork_and_run() -> None:
                (child,) = self.product.operate(f"/v1/sandboxes/{sandbox}:fork")["results"]
                children.append(child["sandbox_id"])
                self.product.run(children[-1], ["true"])

            def through_the_api() -> float:
                self.product.run(sandbox, WORK)
                elapsed = milliseconds(fork_and_run)
                self.product.delete(children.pop())
                return elapsed

            def bare() -> float:
                parent.agent.run(WORK)
                saved = parent.stop_and_copy(self.scratch / "saved-disk")
                copies.append(saved.paused_ms)
                return self.bare_restore(saved)[0]

            ours, floor = interleave(self.report.rounds, through_the_api, bare)
        name = "Fork to first command"
        self.report.add(name, "ms", ours, ("bare restore", floor), Target(1.1))
        whole = [restore + copy for restore, copy in zip(floor, copies, strict=True)]
        self.report.add(f"{name}, counting the copy", "ms", ours, ("bare copy and restore", whole))

    def save(self, sandbox: str, verb: str) -> float:
        """The pause, as the server logs it."""
        start = self.product.log.stat().st_size
        result = self.product.operate(f"/v1/sandboxes/{sandbox}:{verb}")
        for child in result.get("results", []):
            self.product.delete(child["sandbox_id"])
        logged = self.product.log.read_bytes()[start:].decode()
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
        self, name: str, verb: str, preparation: list[str], target: Target | None
    ) -> None:
        rounds = self.report.rounds
        with twins(self.product, self.template, preparation) as (sandbox, vm):

            def through_the_api() -> float:
                self.product.run(sandbox, WORK)
                time.sleep(0.2)
                return self.save(sandbox, verb)

            def bare() -> float:
                vm.agent.run(WORK)
                time.sleep(0.2)
                saved = vm.stop_and_copy(vm.directory / "saved-disk")
                saved.disk.unlink()  # Before the host writes it out, in the other side's time.
                return saved.paused_ms

            ours, floor = interleave(rounds, through_the_api, bare)
            felt = [self.longest_wait(sandbox, verb) for _ in range(max(1, rounds // 3))]
        self.report.add(name, "ms", ours, ("bare stop and copy", floor), target)
        self.report.add(f"{name}: a client's longest wait", "ms", felt)

    def pause(self) -> None:
        for verb in ("checkpoint", "fork"):
            self.compare_pauses(f"The pause for a {verb}", verb, WORK, Target(1.5))

    def dirty(self) -> None:
        name = "The pause for a fork with 1 GiB dirty"
        with Bench(self.report, guest_mib=GUEST_MIB) as large:
            large.compare_pauses(name, "fork", filling("memory", 1024), Target(0.25))

    def full_disk(self) -> None:
        reflinks = copy_disk(self.template.disk, self.scratch / "trial")
        name = f"The pause with 2 GiB on disk, {'with' if reflinks else 'without'} reflinks"
        self.compare_pauses(name, "checkpoint", FILL_DISK, None)

    def disk(self) -> None:
        self.full_disk()
        full_disk_on_btrfs(self.report, self.scratch)

    def stored(self) -> None:
        def add(name: str, growth: Growth, target: Target | None) -> None:
            changed = "what changed", [growth.changed / MIB]
            self.report.add(f"Stored for {name}", "MiB", [growth.stored / MIB], changed, target)

        few = self.report.rounds
        with Watched(self.product, 512) as idle:
            idle.checkpoint(Growth())
            minute_ends = time.monotonic() + 60
            for memory_mib, count in [(512, few), (5120, few), (512, 10 * few)]:
                growth = busy(self.product, memory_mib, count)
                add(f"{count} checkpoints of {memory_mib:,} MiB", growth, Target(1.2))
            time.sleep(max(0, minute_ends - time.monotonic()))
            seconds = time.monotonic() - minute_ends + 60
            idle.checkpoint(growth := Growth())
            add(f"a checkpoint after {seconds:.0f} s idle", growth, None)


def full_disk_on_btrfs(report: Report, scratch: Path) -> None:
    volume, place = scratch / "volume", scratch / "btrfs"
    place.mkdir()
    volume.touch()
    os.truncate(volume, 16 << 30)
    subprocess.run(["mkfs.btrfs", "--quiet", volume], check=True, stdout=subprocess.DEVNULL)
    if subprocess.run(["mount", "-o", "loop", volume, place]).returncode != 0:
        print("\nNot measured with reflinks: this host cannot mount btrfs on a loop device.")
        return
    try:
        with Bench(report, place) as bench:
            bench.full_disk()
    finally:
        subprocess.run(["umount", "--lazy", place], check=True)


def main() -> int:
    report = Report("lifecycle", __doc__, PARTS, optional=["stored", "disk", "dirty"])
    with Bench(report) as bench:
        for part in report.parts(bench.product.host()):
            getattr(bench, part)()
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
