"""Times create until a command has exited, beside the bare VMM, gVisor and runc."""

import random
import sys
import time
from functools import partial

from bare import BareVm, Template
from containers import RUNC, RUNSC, bundle
from product import Product
from report import Report, Target, interleave, milliseconds

PARTS = {"pool": 20, "peers": 20, "empty": 20, "dry": 20, "programs": 5}
LONGEST_GAP_SECONDS = 0.6  # Shorter than a refill.
TRUE = ["true"]
PROGRAMS = [["python3", "-c", "print(1)"], ["git", "--version"]]


def through_the_api(product: Product, argv: list[str], one_request: bool = True) -> float:
    start = product.create_running if one_request else product.create_and_run
    elapsed = milliseconds(partial(start, argv))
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


def from_the_pool(report: Report, product: Product, template: Template) -> None:
    product.restart(pool_size=1)
    ours, separate, floor = interleave(
        report.rounds,
        partial(through_the_api, product, TRUE),
        partial(through_the_api, product, TRUE, one_request=False),
        partial(bare_continue, template, TRUE),
    )
    bare = "bare VM continued", floor
    report.add("Create from the pool, p50", "ms", ours, bare, Target(1.1))
    report.add("Create from the pool, p90", "ms", ours, bare, Target(2), percent=90)
    report.add("Create from the pool, in two requests", "ms", separate, bare)


def beside_peers(report: Report, product: Product, _: Template) -> None:
    product.restart(pool_size=1)
    with (
        bundle(RUNC, TRUE) as runc,
        bundle(RUNSC, TRUE) as runsc,
        bundle(RUNSC, ["sleep", "1d"]) as sleeper,
    ):
        runc.run()  # Its program is in the host's cache too.
        sleeper.save()
        ours, *peers = interleave(
            report.rounds,
            partial(through_the_api, product, TRUE),
            partial(milliseconds, runc.run),
            partial(milliseconds, runsc.run),
            sleeper.time_a_restore,
        )
    for name, peer in zip(["`runc run`", "`runsc run`", "`runsc restore`"], peers, strict=True):
        report.add(f"Create from the pool, beside {name}", "ms", ours, (name, peer), Target(0.5))


def pool_empty(report: Report, product: Product, template: Template) -> None:
    product.restart(pool_size=0)
    ours, floor = interleave(
        report.rounds,
        partial(through_the_api, product, TRUE),
        partial(bare_restore, template, TRUE),
    )
    report.add("Create with the pool empty", "ms", ours, ("bare restore", floor), Target(1.1))


def pool_dry(report: Report, product: Product, template: Template) -> None:
    product.restart(pool_size=1)
    chance = random.Random(1)

    def after_another() -> float:
        product.create_and_run(TRUE)
        time.sleep(chance.uniform(0, LONGEST_GAP_SECONDS))
        return through_the_api(product, TRUE)

    ours, floor = interleave(report.rounds, after_another, partial(bare_restore, template, TRUE))
    for percent in (50, 90):
        name = f"Create while the pool refills, p{percent}"
        report.add(name, "ms", ours, ("bare restore", floor), percent=percent)


def programs(report: Report, product: Product, template: Template) -> None:
    for start, pool_size, against, bare in [
        ("from the pool", 1, "bare VM continued", bare_continue),
        ("with the pool empty", 0, "bare restore", bare_restore),
    ]:
        product.restart(pool_size)
        for argv in PROGRAMS:
            trials = partial(through_the_api, product, argv), partial(bare, template, argv)
            ours, floor = interleave(report.rounds, *trials)
            report.add(f"Create {start}, to `{' '.join(argv)}`", "ms", ours, (against, floor))


def main() -> int:
    report = Report("create", __doc__, PARTS, optional=["programs"])
    measures = {
        "pool": from_the_pool,
        "peers": beside_peers,
        "empty": pool_empty,
        "dry": pool_dry,
        "programs": programs,
    }
    with Product(pool_size=0) as product:
        template = Template(product)
        for part in report.parts(product.host()):
            measures[part](report, product, template)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
