"""Times the host's own work, with a stand-in VMM that runs no guest: creates beside `runc run`, and
a crowded host's restart, rolling checkpoints and drain beside those of a tenth as many."""

import os
import resource
import signal
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from containers import RUNC, bundle
from product import SPACE, Product
from report import Report, Target, interleave, milliseconds
from usage import cpu_seconds

PARTS = {"create": 5, "cores": 5, "crowd": 1}
STAND_IN = SPACE.with_name("stand_in_vmm")
CORES = sorted(os.sched_getaffinity(0))
CLIENTS = 8 * len(CORES)
BATCH = max(100, 2 * CLIENTS)
# The server holds eight descriptors for each sandbox, and a few hundred more.
FITTING = (resource.getrlimit(resource.RLIMIT_NOFILE)[1] - 400) // 800 * 100
CROWD = int(os.environ.get("BENCH_SANDBOXES", min(4000, FITTING)))
# It continues the section [limits].
CONFIG = 'sandboxes = 4000\n[checkpoints]\nshortest_interval = "1s"\n'

T = TypeVar("T")
R = TypeVar("R")


def at_once(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    with ThreadPoolExecutor(CLIENTS) as threads:
        return list(threads.map(work, items))


def rate(work: Callable[[], object]) -> float:
    """In a second. The rest before it lets the kernel finish removing earlier namespaces."""
    return BATCH * 1000 / milliseconds(partial(at_once, lambda _: work(), range(BATCH)), rest=1)


def create_rate(product: Product) -> float:
    measured = rate(product.create)
    product.delete_all()
    product.disconnect()
    return measured


def creates(report: Report, product: Product) -> None:
    with bundle(RUNC, ["true"]) as container:
        container.run()
        ours, with_deletes, containers = interleave(
            report.rounds,
            partial(create_rate, product),
            partial(rate, lambda: product.delete(product.create())),
            partial(rate, container.run),
        )
    runc = "`runc run`", containers
    report.add("Creates, with a stand-in VMM", "a second", ours, runc, Target(2, least=True))
    report.add("The same, each with its delete", "a second", with_deletes, runc)


def cores(report: Report, product: Product) -> None:
    def on(count: int) -> float:
        """The clients, the server and all that it starts inherit this thread's cores."""
        os.sched_setaffinity(0, CORES[:count])
        product.restart(pool_size=0)
        return create_rate(product)

    two, one = interleave(report.rounds, partial(on, 2), partial(on, 1))
    os.sched_setaffinity(0, CORES)
    product.restart(pool_size=0)
    name = "Creates on two cores, with a stand-in VMM"
    report.add(name, "a second", two, ("on one", one), Target(1.7, least=True))


def restart(product: Product, sandboxes: list[str]) -> float:
    """Milliseconds until each has run a command under a new server."""
    product.stop()
    run_in_each = partial(at_once, partial(product.run, argv=["true"]), sandboxes)
    return milliseconds(product.start, product.host, run_in_each)


def checkpoint_cpu(product: Product, sandboxes: list[str]) -> float:
    """The server's milliseconds of CPU for as many rolling checkpoints as there are sandboxes."""

    def turn(action: str, body: object, sandbox: str) -> None:
        product.operate(f"/v1/sandboxes/{sandbox}:{action}", body)

    def saved() -> int:
        return product.log.read_bytes().count(b" bytes stored")

    at_once(partial(turn, "enable_snapshots", {"interval": "1s"}), sandboxes)
    first, before = saved(), cpu_seconds(product.process.pid)
    while (count := saved() - first) < 2 * len(sandboxes):
        time.sleep(0.5)
    used = cpu_seconds(product.process.pid) - before
    at_once(partial(turn, "disable_snapshots", None), sandboxes)
    return used * 1000 * len(sandboxes) / count


def drain(product: Product) -> float:
    """Milliseconds until the server has suspended them all and exited, as when its host stops."""
    product.disconnect()
    stop = partial(product.process.send_signal, signal.SIGPWR)
    elapsed = milliseconds(stop, product.process.wait)
    if left := list(product.directory.glob("state/vms/vm_*")):
        raise RuntimeError(f"{len(left)} sandboxes were not suspended")
    product.start()
    return elapsed


def costs(product: Product, count: int) -> list[float]:
    """For each sandbox. A restart's leaves out what an empty host takes."""
    empty = restart(product, [])
    sandboxes = at_once(lambda _: product.create(), range(count))
    totals = restart(product, sandboxes) - empty, checkpoint_cpu(product, sandboxes), drain(product)
    product.delete_all()
    return [total / count for total in totals]


def crowd(report: Report, product: Product) -> None:
    few = CROWD // 10
    large, small = interleave(report.rounds, *(partial(costs, product, n) for n in (CROWD, few)))
    for index, what in enumerate(["A restart", "A rolling checkpoint's CPU", "A drain"]):
        report.add(
            f"{what}, for each of {CROWD:,} stand-ins",
            "ms",
            [sample[index] for sample in large],
            (f"of {few:,}", [sample[index] for sample in small]),
            Target(1.5),
        )


def main() -> int:
    report = Report("host", __doc__, PARTS)
    with Product(0, CONFIG, guest_mib=256, stand_in=STAND_IN) as product:
        product.delete(product.create())
        for part in report.parts(product.host()):
            {"create": creates, "cores": cores, "crowd": crowd}[part](report, product)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
