"""Times a checkpoint, a suspend, a wake and a fork beside those of a sandbox with a tenth of the
disk or memory in use, and a fork and a wake behind other sandboxes' rolling checkpoints, and
what a disk server costs a guest."""

import sys
import time
from collections.abc import Callable
from functools import partial

from product import Product
from report import MIB, Report, Target, interleave, milliseconds
from usage import bytes_read, cpu_seconds

PARTS = {"disk": 7, "memory": 5, "behind": 7, "served": 5}
SMALL_MIB, GUEST_MIB, BACKGROUND_SANDBOXES = 100, 2560, 4
# Each page is unique and cannot be compressed. An emulated guest makes random bytes too slowly.
FILL = """
import mmap, os, sys
path, mib = sys.argv[1], int(sys.argv[2])
file = os.open(path, os.O_RDWR | os.O_CREAT | (0 if "shm" in path else os.O_DIRECT))
buffer = mmap.mmap(-1, 1 << 20)
buffer[:] = os.urandom(1 << 20)
for block in range(mib):
    for at in range(0, 1 << 20, 4096):
        buffer[at : at + 4] = block.to_bytes(4)
    os.write(file, buffer)
os.fsync(file)
"""
PLACES = {"disk": "large", "memory": "/dev/shm/large"}
READ_ALL = "if=large of=/dev/null bs=1M iflag=direct"
SMALL_WRITE = ["dd", "if=/dev/urandom", "of=small", "bs=64k", "count=1", "conv=fsync"]


def filling(place: str, mib: int) -> list[str]:
    return ["python3", "-c", FILL, PLACES[place], str(mib)]


class Filled:
    """A sandbox whose data has been saved once. Each measure returns the elapsed milliseconds, the
    MiB that the server read, and its milliseconds of CPU."""

    def __init__(self, product: Product, place: str, mib: int) -> None:
        self.product = product
        self.id = product.create_and_run(filling(place, mib))
        self.do("checkpoint")

    def do(self, verb: str, body: object = None) -> None:
        self.product.operate(f"/v1/sandboxes/{self.id}:{verb}", body)

    def await_disks(self) -> None:
        """Until each is whole: loading takes CPU, and a whole disk takes longer to free."""
        while any(self.product.directory.glob("state/vms/*/disk-absent")):
            time.sleep(0.05)

    def cost(self, step: Callable[[], object]) -> tuple[float, ...]:
        self.await_disks()
        server = self.product.process.pid
        read, cpu = bytes_read(server), cpu_seconds(server)
        elapsed = milliseconds(step)
        return elapsed, (bytes_read(server) - read) / MIB, (cpu_seconds(server) - cpu) * 1000

    def save(self, verb: str) -> tuple[float, ...]:
        self.product.run(self.id, SMALL_WRITE)
        return self.cost(partial(self.do, verb))

    def idle(self) -> tuple[float, ...]:
        self.do("checkpoint")
        return self.cost(partial(self.do, "checkpoint"))

    def wake(self) -> tuple[float, ...]:
        self.product.run(self.id, SMALL_WRITE)
        self.do("suspend")
        return self.cost(partial(self.product.run, self.id, ["true"]))

    def fork(self) -> tuple[float, ...]:
        children: list[str] = []

        def fork_and_run() -> None:
            (child,) = self.product.operate(f"/v1/sandboxes/{self.id}:fork")["results"]
            children.append(child["sandbox_id"])
            self.product.run(children[0], ["true"])

        self.product.run(self.id, SMALL_WRITE)
        cost = self.cost(fork_and_run)
        self.product.delete(children[0])
        return cost


def tenfold(report: Report, product: Product, place: str) -> None:
    boxes = [Filled(product, place, mib) for mib in (10 * SMALL_MIB, SMALL_MIB)]
    # Each with the indexes of the costs that it reports.
    measures: dict[str, tuple[Callable[[Filled], tuple[float, ...]], list[int]]] = {
        "A checkpoint": (partial(Filled.save, verb="checkpoint"), [0, 1]),
        "An idle checkpoint": (Filled.idle, [2]),
        "A fork": (Filled.fork, [0]),
        "A suspend": (partial(Filled.save, verb="suspend"), [0, 1]),
        "A wake": (Filled.wake, [0]),
    }
    for name, (measure, indexes) in measures.items():
        large, small = interleave(report.rounds, *(partial(measure, box) for box in boxes))
        for index in indexes:
            what, unit = [("", "ms"), (": read", "MiB"), (": CPU", "ms")][index]
            report.add(
                f"{name} with {10 * SMALL_MIB:,} MiB of {place}{what}",
                unit,
                [cost[index] for cost in large],
                (f"with {SMALL_MIB}", [cost[index] for cost in small]),
                Target(1.5),
            )
    product.delete_all()


def behind(report: Report, product: Product) -> None:
    box = Filled(product, "disk", 1)
    others = [Filled(product, "memory", SMALL_MIB) for _ in range(BACKGROUND_SANDBOXES)]

    def times() -> list[list[float]]:
        return interleave(report.rounds, lambda: box.fork()[0], lambda: box.wake()[0])

    idle = times()
    for each in others:
        each.do("enable_snapshots", {"interval": "1s"})
    for name, busy, alone in zip(["A fork", "A wake"], times(), idle, strict=True):
        report.add(f"{name} behind rolling checkpoints", "ms", busy, ("idle", alone), Target(1.5))
    product.delete_all()


def served(report: Report, product: Product) -> None:
    """Only a sandbox that has been woken has a disk server."""
    woken, direct = boxes = [Filled(product, "disk", 10 * SMALL_MIB) for _ in range(2)]

    def dd(box: Filled, arguments: str) -> float:
        return milliseconds(partial(product.run, box.id, ["dd", *arguments.split()]), rest=0)

    def read_at_once() -> float:
        woken.do("suspend")
        woken.do("wake")
        return dd(woken, READ_ALL)

    ours, floor = interleave(report.rounds, read_at_once, partial(dd, direct, READ_ALL))
    report.add("Reading 1,000 MiB just after a wake", "ms", ours, ("with no disk server", floor))
    woken.await_disks()
    for name, arguments in [
        ("Reading 1,000 MiB", READ_ALL),
        ("Writing 256 MiB", "if=/dev/zero of=new bs=1M count=256 oflag=direct conv=notrunc,fsync"),
        ("10,000 reads of 4 KiB", "if=large of=/dev/null bs=4k count=10000 iflag=direct"),
    ]:
        ours, floor = interleave(report.rounds, *(partial(dd, box, arguments) for box in boxes))
        report.add(f"{name} through a disk server", "ms", ours, ("with none", floor), Target(1.5))
    product.delete_all()


def main() -> int:
    report = Report("growth", __doc__, PARTS)
    with Product(0, '[checkpoints]\nshortest_interval = "1s"\n', guest_mib=GUEST_MIB) as product:
        product.delete(product.create())
        for part in report.parts(product.host()):
            if part == "behind":
                behind(report, product)
            elif part == "served":
                served(report, product)
            else:
                tenfold(report, product, part)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
