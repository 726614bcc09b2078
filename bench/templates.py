"""Times an unchanged rebuild beside the first, a create from 2 GB beside one from base, and creates
of many shapes in rotation beside those of one."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import cycle
from pathlib import Path

from product import SPACE, Product
from report import Report, Target, interleave, milliseconds

PARTS = {"rebuild": 3, "create": 20, "rotation": 50}
LARGE_MIB = 2048
SHAPES = int(os.environ.get("BENCH_SHAPES", "50"))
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
    return time.perf_counter() - start


def rebuilds(report: Report, product: Product, scratch: Path) -> None:
    # The builder's own first boot is no part of any sample.
    build(product, "warm-up", make_context(scratch / "warm-up", "FROM scratch\nCOPY bin /bin\n"))
    folder = make_context(scratch / "small", SMALL)
    first, unchanged, touched = [], [], []
    for number in range(report.rounds):
        product.call("DELETE", "/v1/build-cache")
        first.append(build(product, "small", folder))
        unchanged.append(build(product, "small", folder))
        (folder / "unused").write_text(str(number))
        touched.append(build(product, "small", folder))
    whole = "first build", first
    report.add("An unchanged rebuild", "s", unchanged, whole, Target(0.1))
    report.add("A rebuild after an unused file changed", "s", touched, whole)


def create_from(product: Product, template: str) -> float:
    elapsed = milliseconds(partial(product.create_and_run, ["true"], template=template))
    product.delete_all()
    for name in ("large", "baseline"):
        product.await_pool(f"/v1/templates/{name}/tags/latest")
    return elapsed


def creates(report: Report, product: Product, scratch: Path) -> None:
    fill(folder := make_context(scratch / "large", LARGE))
    build(product, "large", folder)
    shutil.rmtree(folder)
    product.call("PUT", "/v1/templates/baseline/tags/latest", {"source": "base"})
    for start, pool_size in [("with the pool empty", 0), ("from the pool", 1)]:
        for name in ("large", "baseline"):
            product.call("PATCH", f"/v1/templates/{name}/tags/latest", {"pool_size": pool_size})
            create_from(product, name)
        trials = partial(create_from, product, "large"), partial(create_from, product, "baseline")
        large, base = interleave(report.rounds, *trials)
        report.add(
            f"Create from a 2 GiB image, {start}", "ms", large, ("`base`", base), Target(1.2)
        )


def rotation(report: Report, product: Product, _scratch: Path) -> None:
    def create(memory_mib: int) -> float:
        shape = {"memory_mib": memory_mib}
        elapsed = milliseconds(partial(product.create_and_run, ["true"], resources=shape))
        product.delete_all()
        return elapsed

    # The baseline is one of the shapes, from the middle.
    sizes = [256 + 2 * number for number in range(SHAPES)]
    for size in sizes:
        create(size)  # Its boot is no part of any sample.
    turns = cycle(sizes)
    many, one = interleave(
        report.rounds, lambda: create(next(turns)), partial(create, sizes[SHAPES // 2])
    )
    for percent in (50, 90):
        name = f"Create with {SHAPES} shapes in rotation, p{percent}"
        report.add(name, "ms", many, ("one shape", one), Target(1.5), percent)


def main() -> int:
    report = Report("templates", __doc__, PARTS)
    with tempfile.TemporaryDirectory() as scratch, Product(0, CONFIG) as product:
        for part in report.parts(product.host()):
            measure = {"rebuild": rebuilds, "create": creates, "rotation": rotation}[part]
            measure(report, product, Path(scratch))
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
