"""Times an unchanged rebuild beside the first build, and a create from 2 GB beside one from base.

Exits with 1 if a target is missed. docs/performance.md has the method.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from create import compare, milliseconds, summary
from product import SPACE, Product

REBUILD_TARGET, CREATE_TARGET = 0.1, 1.2
LARGE_MIB = 2048
CONFIG = '[builds]\ntimeout = "3h"\n'

SMALL = """\
FROM scratch AS maker
COPY bin /bin
RUN head -c 8388608 /dev/urandom > /data

FROM scratch
COPY bin /bin
COPY --from=maker /data /data
RUN sha256sum /data > /sum
"""
LARGE = "FROM scratch\nCOPY . /\n"


def make_context(folder: Path, dockerfile: str) -> Path:
    """It brings its own busybox, so that it needs no registry."""
    (folder / "bin").mkdir(parents=True)
    (folder / "Dockerfile").write_text(dockerfile)
    (busybox,) = SPACE.parents[1].glob("unpacked/**/bin/busybox")
    shutil.copy(busybox, folder / "bin")
    for name in ("sh", "head", "sha256sum"):
        (folder / "bin" / name).symlink_to("busybox")
    return folder


def fill(folder: Path) -> None:
    """Base's `true` is linked dynamically, so this image's is too."""
    listing = subprocess.check_output(["ldd", "/bin/true"], text=True)
    for path in ["/bin/true", *(word for word in listing.split() if word.startswith("/"))]:
        (folder / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder / path[1:])
    for number in range(LARGE_MIB):
        (group := folder / f"data/{number // 64}").mkdir(parents=True, exist_ok=True)
        for part in range(8):
            (group / f"{number}-{part}").write_bytes(os.urandom(1 << 17))


def build(product: Product, name: str, folder: Path) -> float:
    """Seconds."""
    command = [str(SPACE), "template", "build", "-q", "-t", name, str(folder)]
    start = time.perf_counter()
    subprocess.run(
        [*command, "--data-dir", str(product.directory)], check=True, stdout=subprocess.DEVNULL
    )
    elapsed = time.perf_counter() - start
    product.http.close()  # The server may have dropped it as idle.
    return elapsed


def rebuilds(product: Product, scratch: Path, rounds: int) -> list[str]:
    # The builder's own first boot is no part of any sample.
    build(product, "warm-up", make_context(scratch / "warm-up", "FROM scratch\nCOPY bin /bin\n"))
    folder = make_context(scratch / "small", SMALL)
    first, unchanged, touched = [], [], []
    for number in range(rounds):
        product.call("DELETE", "/v1/build-cache")
        first.append(build(product, "small", folder))
        unchanged.append(build(product, "small", folder))
        (folder / "unused").write_text(str(number))
        touched.append(build(product, "small", folder))
    print(f"| Build | Seconds, median of {rounds} | Of the first |\n|---|---|---|")
    whole = statistics.median(first)
    for what, samples in [
        ("first", first),
        ("unchanged", unchanged),
        ("an unused file changed", touched),
    ]:
        median = statistics.median(samples)
        print(f"| {what} | {median:.2f} | {median / whole:.3f} |")
    ratio = statistics.median(unchanged) / whole
    return [f"Missed: a rebuild is {ratio:.2f}x, over {REBUILD_TARGET}x"] * (ratio > REBUILD_TARGET)


def create_from(product: Product, template: str, argv: list[str]) -> float:
    elapsed = milliseconds(lambda: product.run(product.create(template=template), argv))
    product.delete_all()
    for name in ("large", "baseline"):
        path = f"/v1/templates/{name}/tags/latest"
        while (pool := product.call("GET", path)["pool"])["ready"] < pool["size"]:
            time.sleep(0.05)
    return elapsed


def creates(product: Product, scratch: Path, rounds: int) -> list[str]:
    fill(folder := make_context(scratch / "large", LARGE))
    build(product, "large", folder)
    shutil.rmtree(folder)
    product.call("PUT", "/v1/templates/baseline/tags/latest", {"source": "base"})
    size = product.call("GET", "/v1/templates/large/tags/latest")["artifact_size_bytes"]
    print(f"\nMilliseconds until `true` has exited, median / p90 of {rounds}\n")
    print(f"| Start | {size >> 20} MiB image | base | Ratio of medians |\n|---|---|---|---|")
    missed = []
    for start, pool_size in [("pool empty", 0), ("from the pool", 1)]:
        for name in ("large", "baseline"):
            product.call("PATCH", f"/v1/templates/{name}/tags/latest", {"pool_size": pool_size})
            create_from(product, name, ["true"])
        trials = partial(create_from, product, "large"), partial(create_from, product, "baseline")
        large, base = compare(*trials, ["true"], rounds)
        ratio = statistics.median(large) / statistics.median(base)
        print(f"| {start} | {summary(large)} | {summary(base)} | {ratio:.2f} |", flush=True)
        if ratio > CREATE_TARGET:
            missed.append(f"Missed: {start} is {ratio:.2f}x, over {CREATE_TARGET}x")
    return missed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=20, help="samples for each create")
    parser.add_argument("--builds", type=int, default=3, help="samples for each build")
    parser.add_argument("--only", choices=["rebuild", "create"])
    options = parser.parse_args()
    if options.rounds < 2 or options.builds < 1:
        parser.error("--rounds must be at least 2, and --builds at least 1")

    missed = []
    with tempfile.TemporaryDirectory() as scratch, Product(0, CONFIG) as product:
        host = product.call("GET", "/v1/host")
        print(
            f"QEMU {host['runtime_version']}, {host['accelerator']}, {os.cpu_count()} host cores\n"
        )
        if options.only != "create":
            missed += rebuilds(product, Path(scratch), options.builds)
        if options.only != "rebuild":
            missed += creates(product, Path(scratch), options.rounds)
    print("", *missed or ["Every target is met."], sep="\n")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
