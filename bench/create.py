"""Times create until a command has exited, beside the bare VMM doing the same in the same run.

Exits with 1 if a target is missed. docs/performance.md has the method.
"""

import argparse
import os
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial

from bare import BareVm, Template
from product import Product

COMMANDS = [["true"], ["python3", "-c", "print(1)"], ["git", "--version"]]
# For `true`: the most that the product's median may be, as a multiple of the bare VMM's.
TARGETS = {"from the pool": 2.0, "pool empty": 1.3}

Trial = Callable[[list[str]], float]


def milliseconds(*steps: Callable[[], None]) -> float:
    time.sleep(0.2)  # What came before has settled.
    start = time.perf_counter()
    for step in steps:
        step()
    return (time.perf_counter() - start) * 1000


def through_the_api(product: Product, argv: list[str]) -> float:
    elapsed = milliseconds(partial(product.create_and_run, argv))
    product.settle()
    return elapsed


def bare_continue(template: Template, argv: list[str]) -> float:
    with BareVm(template) as vm:
        vm.restore()
        vm.warm_and_pause()
        return milliseconds(partial(vm.execute, "cont"), partial(vm.agent.run, argv))


def bare_restore(template: Template, argv: list[str]) -> float:
    with BareVm(template) as vm:
        return milliseconds(vm.restore, partial(vm.agent.run, argv))


def compare(product: Trial, bare: Trial, argv: list[str], rounds: int) -> list[list[float]]:
    """Takes turns at going first, so that a noisy host treats both alike."""
    samples: list[list[float]] = [[], []]
    for number in range(rounds):
        for side in (number % 2, 1 - number % 2):
            samples[side].append((product, bare)[side](argv))
    return samples


def summary(samples: list[float]) -> str:
    p90 = statistics.quantiles(samples, n=10, method="inclusive")[-1]
    return f"{statistics.median(samples):.1f} / {p90:.1f}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=20, help="samples for each figure")
    parser.add_argument("--only-true", action="store_true", help="time only what has a target")
    options = parser.parse_args()
    if options.rounds < 2:
        parser.error("--rounds must be at least 2")

    missed = []
    with Product(pool_size=1) as pooled, Product(pool_size=0) as unpooled:
        for product in (pooled, unpooled):
            through_the_api(product, ["true"])
        template = Template(pooled.jailed("qemu")[0], pooled.snapshot())
        host = pooled.call("GET", "/v1/host")
        print(f"QEMU {host['runtime_version']}, {host['accelerator']}, {os.cpu_count()} host cores")
        print(f"Milliseconds, median / p90 of {options.rounds}\n")
        print("| Start | Command | space | bare VMM | Ratio of medians |\n|---|---|---|---|---|")
        for start, product, bare in [
            ("from the pool", pooled, bare_continue),
            ("pool empty", unpooled, bare_restore),
        ]:
            for argv in COMMANDS[:1] if options.only_true else COMMANDS:
                trials = partial(through_the_api, product), partial(bare, template)
                ours, floor = compare(*trials, argv, options.rounds)
                ratio = statistics.median(ours) / statistics.median(floor)
                cells = [
                    start,
                    f"`{' '.join(argv)}`",
                    summary(ours),
                    summary(floor),
                    f"{ratio:.2f}",
                ]
                print(f"| {' | '.join(cells)} |", flush=True)
                if argv == ["true"] and ratio > TARGETS[start]:
                    missed.append(f"Missed: {start} is {ratio:.2f}x, over {TARGETS[start]}x")
    print("", *missed or ["Both targets are met."], sep="\n")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
