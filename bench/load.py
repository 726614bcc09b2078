"""Times many creates at once beside the bare VMM, and steady arrivals beside an idle host."""

import os
import random
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import chain

from bare import BareVm, Template
from create import TRUE, through_the_api
from product import Product
from report import Report, Target, interleave, milliseconds

PARTS = {"burst": 2, "steady": 60}
AT_ONCE = 100
POOL_SIZE = 4  # The default.
MOST_CALLERS = 32


def all_at_once(jobs: Sequence[Callable[[], object]]) -> tuple[float, list[BaseException]]:
    """Seconds until the last has ended, and what went wrong. Each has a thread that waits ready."""
    gate = threading.Barrier(len(jobs) + 1)

    def wait_and_do(job: Callable[[], object]) -> None:
        gate.wait(60)
        job()

    with ThreadPoolExecutor(len(jobs)) as threads:
        futures = [threads.submit(wait_and_do, job) for job in jobs]
        time.sleep(1)
        start = time.perf_counter()
        gate.wait(60)
        errors = [error for future in futures if (error := future.exception())]
        return time.perf_counter() - start, errors


def burst(report: Report, product: Product) -> None:
    template = Template(product)
    failures: list[BaseException] = []

    def ours() -> float:
        seconds, errors = all_at_once([partial(product.create_and_run, TRUE)] * AT_ONCE)
        failures.extend(errors)
        product.disconnect()
        product.delete_all()
        return seconds

    def restore_and_run(vm: BareVm, turns: threading.Semaphore) -> None:
        with turns:
            vm.restore()
            vm.agent.run(TRUE)

    def bare(at_a_time: int) -> float:
        turns = threading.Semaphore(at_a_time)
        with ExitStack() as stack:
            vms = [stack.enter_context(BareVm(template)) for _ in range(AT_ONCE)]
            seconds, errors = all_at_once([partial(restore_and_run, vm, turns) for vm in vms])
        if errors:
            raise errors[0]
        return seconds

    times, *floors = interleave(
        report.rounds, ours, partial(bare, AT_ONCE), partial(bare, len(os.sched_getaffinity(0)))
    )
    floor = min(
        zip(("bare, all at once", "bare, one for each core"), floors, strict=True),
        key=lambda each: sum(each[1]),
    )
    name = f"{AT_ONCE} creates at once"
    report.add(name, "s", times, floor, Target(1.25))
    report.add(f"{name}, failures", "creates", [len(failures)], target=Target())
    if failures:
        print(f"The first failure: {failures[0]}", file=sys.stderr)


def refill_rate(product: Product) -> float:
    """Members a second, from emptying the pool until it is full."""

    def empty() -> None:
        for _ in range(POOL_SIZE):
            product.create()

    rate = POOL_SIZE * 1000 / milliseconds(empty, product.await_pool)
    product.settle()
    return rate


def steady(report: Report, product: Product) -> None:
    product.restart(POOL_SIZE)
    refill = refill_rate(product)
    block = (report.rounds + 1) // 2
    chance = random.Random(1)

    def idle() -> list[float]:
        return [through_the_api(product, TRUE) for _ in range(block)]

    def call(due: float) -> float:
        sandbox = product.create_and_run(TRUE)
        elapsed = (time.perf_counter() - due) * 1000
        product.delete(sandbox)
        return elapsed

    def arrivals() -> list[float]:
        # Even gaps would let each refill end before the next caller came, so these are random.
        # They are scaled so that even a few have exactly the mean.
        gaps = [chance.expovariate(1) for _ in range(block)]
        scale = block / sum(gaps) / (refill / 2)
        with ThreadPoolExecutor(MOST_CALLERS) as threads:
            due, calls = time.perf_counter(), []
            for gap in gaps:
                due += gap * scale
                time.sleep(max(0, due - time.perf_counter()))
                calls.append(threads.submit(call, due))
        product.settle()
        return [each.result() for each in calls]

    quiet, busy = (list(chain(*blocks)) for blocks in interleave(2, idle, arrivals))
    report.add("The pool's refill rate", "a second", [refill])
    report.add("Steady arrivals, p90", "ms", busy, ("idle host", quiet), Target(2), percent=90)


def main() -> int:
    report = Report("load", __doc__, PARTS)
    with Product(pool_size=0) as product:
        for part in report.parts(product.host()):
            {"burst": burst, "steady": steady}[part](report, product)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
