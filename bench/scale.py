"""Weighs our own memory for each sandbox, and times a crowded host beside an empty one."""

import os
import sqlite3
import sys
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial

from idle import idle
from product import Product
from report import Report, Target, interleave, milliseconds
from usage import cpu_seconds, private_mib

PARTS = {"memory": 20, "idle": 4, "crowd": 16}
GUEST_MIB = 256
RUNNING, SUSPENDED, WOKEN = 200, 10_000, 5
READS_A_ROUND, IDLE_SECONDS = 50, 10
ALLOWING = {"egress": {"default_action": "deny", "allow": [{"domain": "origin.test"}]}}


def fill(product: Product, count: int, **fields: object) -> None:
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        list(threads.map(lambda _: product.create_and_run(["true"], **fields), range(count)))
    product.disconnect()
    time.sleep(3)


def memory(report: Report, product: Product) -> None:
    """Here a round is one more sandbox."""

    def weigh() -> list[float]:
        groups = product.own_processes(), product.jailed("qemu")
        return [sum(map(private_mib, pids)) for pids in groups]

    kinds: dict[str, dict[str, object]] = {"no": {}, "a": {"network_policy": ALLOWING}}
    for kind, fields in kinds.items():
        product.restart(pool_size=0)
        fill(product, 2, **fields)  # After these, what is paid once is paid, and libraries shared.
        before = weigh()
        fill(product, report.rounds, **fields)
        ours, vmm = ((now - old) / report.rounds for old, now in zip(before, weigh(), strict=True))
        name = f"Our memory for each sandbox, with {kind} network"
        report.add(name, "MiB", [ours], ("its VMM", [vmm]), Target(plus=3))
    product.delete_all()


def new_id(milliseconds_ago: int) -> str:
    head = (time.time_ns() // 1_000_000 - milliseconds_ago) << 16 | 0x7000
    return f"sbx_{uuid.UUID(bytes=head.to_bytes(8, 'big') + bytes([0x80]) + os.urandom(7))}"


@contextmanager
def suspended_copies(product: Product) -> Iterator[None]:
    """One sandbox is really suspended, and its row is copied under new ids, so that all share its
    snapshot. A few are woken to show that they are real."""

    def edit(statement: str, ids: list[str]) -> None:
        path = product.directory / "state/space.db"
        with product.stopped(), closing(sqlite3.connect(path)) as database, database:
            names = [row[1] for row in database.execute("PRAGMA table_info(sandboxes)")]
            rest = ", ".join(f'"{name}"' for name in names if name != "id")
            database.executemany(statement.format(rest=rest), [(each,) for each in ids])

    original = product.create_and_run(["touch", "mark"])
    product.operate(f"/v1/sandboxes/{original}:suspend")
    copies = [new_id(age) for age in range(1, SUSPENDED + WOKEN)]
    source = f"FROM sandboxes WHERE id = '{original}'"
    edit(f"INSERT INTO sandboxes (id, {{rest}}) SELECT ?, {{rest}} {source}", copies)
    try:
        for sandbox in copies[:: len(copies) // WOKEN][:WOKEN]:
            product.run(sandbox, ["test", "-e", "mark"])
            product.delete(sandbox)
        yield
    finally:
        edit("DELETE FROM sandboxes WHERE id = ?", copies)


def count(product: Product, state: str) -> int:
    total, cursor = 0, ""
    while cursor is not None:
        page = product.call("GET", f"/v1/sandboxes?limit=1000&state={state}&cursor={cursor}")
        total, cursor = total + len(page["data"]), page["next_cursor"]
    return total


def sample(product: Product, rounds: int) -> list[list[float]]:
    """Milliseconds for a create, a get, a list and a list by label."""
    probe = product.create_and_run(["true"], metadata={"probe": "yes"})
    creates, made = [], []
    for _ in range(rounds):
        creates.append(milliseconds(lambda: made.append(product.create_and_run(["true"]))))
        product.delete(made.pop())
    # Pages of one, since an empty host cannot fill a longer one.
    gets = [
        partial(product.send, "GET", f"/v1/sandboxes{end}")
        for end in (f"/{probe}", "?limit=1", "?label=probe=yes")
    ]
    reads = interleave(
        rounds * READS_A_ROUND, *(partial(milliseconds, get, rest=0) for get in gets)
    )
    product.delete(probe)
    return [creates, *reads]


def idle_percents(pids: list[int]) -> list[float]:
    before = {pid: cpu_seconds(pid) for pid in pids}
    time.sleep(IDLE_SECONDS)
    return [(cpu_seconds(pid) - before[pid]) / IDLE_SECONDS * 100 for pid in pids]


def crowd(report: Report, product: Product) -> None:
    half = (report.rounds + 1) // 2
    product.restart(pool_size=0)
    first = sample(product, half)
    with suspended_copies(product):
        fill(product, RUNNING)
        counts = count(product, "running"), count(product, "suspended")
        if counts != (RUNNING, SUSPENDED):
            raise RuntimeError(f"running and suspended are {counts}")
        server, *others = idle_percents(product.own_processes())
        crowded = sample(product, report.rounds)
    product.restart(pool_size=0)
    last = sample(product, half)
    for side, what in enumerate(["create", "get", "list", "list by label"]):
        empty = "empty host", first[side] + last[side]
        report.add(f"A crowded host: {what}", "ms", crowded[side], empty, Target(1.2))
    report.add("A crowded host: the idle server", "% of a core", [server], target=Target(plus=1))
    report.add("A crowded host: its idle helpers", "% of a core", [sum(others)])


def main() -> int:
    report = Report("scale", __doc__, PARTS)
    with Product(pool_size=0, guest_mib=GUEST_MIB) as product:
        for part in report.parts(product.host()):
            {"memory": memory, "idle": idle, "crowd": crowd}[part](report, product)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
