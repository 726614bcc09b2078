"""Times commands and file transfers beside the bare guest channel, ports, and reconnects."""

import json
import os
import random
import shutil
import subprocess
import sys
import uuid
from collections.abc import Callable
from functools import partial
from itertools import repeat

import wrk
from agent import CHUNK_BYTES
from bare import Template, twins
from ports import ports
from product import SPACE, Product
from report import MIB, Report, Target, interleave, milliseconds
from usage import peak_mib, reset_peak

PARTS = {"command": 300, "reconnect": 3, "files": 2, "copy": 5, "ports": 5}
# Emulated VMs differ among themselves, so commands are spread over several pairs.
PAIRS, UNCOUNTED = 3, 20
REQUESTS_A_ROUND, CONNECTIONS = 1000, 32
FILE_MIB = int(os.environ.get("BENCH_FILE_MIB", "1024"))
FLAT_MIB = 16
FOLDERS, FILES_A_FOLDER, LARGEST_SMALL_FILE = 40, 50, 4096


def command(report: Report, product: Product) -> None:
    template = Template(product)
    ours: list[float] = []
    floor: list[float] = []
    for _ in range(PAIRS):
        with twins(product, template, ["true"]) as (sandbox, vm):
            samples = interleave(
                UNCOUNTED + max(1, report.rounds // PAIRS),
                partial(milliseconds, partial(product.run, sandbox, ["true"]), rest=0.01),
                partial(milliseconds, partial(vm.agent.run, ["true"]), rest=0.01),
            )
        ours += samples[0][UNCOUNTED:]
        floor += samples[1][UNCOUNTED:]
    report.add("A command", "ms", ours, ("bare channel", floor), Target(1, plus=1))


def reconnect(report: Report, product: Product) -> None:
    e2b = f"X-API-Key: {product.e2b_key}\r\nContent-Type: application/json\r\n"

    def ask(line: str, headers: str, body: str) -> bytes:
        return b"".join(product.http.request(line, headers, body.encode()))

    def rate(line: str, headers: str, body: str) -> float:
        method, path = line.split()
        script = product.directory / "request.lua"
        script.write_text(f"wrk.method = '{method}'\n" + f"wrk.body = '{body}'\n" * bool(body))
        options = [f"--header={field}" for field in headers.splitlines()]
        url = f"http://{product.address}{path}"
        return wrk.load(url, CONNECTIONS, [*options, f"--script={script}"])[1]

    # Made in E2B's way, it has an end, which each connect must put off.
    name = json.loads(ask("POST /sandboxes", e2b, '{"templateID":"base","timeout":300}'))[
        "sandboxID"
    ]
    requests = {
        "Reconnect": (f"GET /v1/sandboxes/sbx_{uuid.UUID(name)}", product.headers, ""),
        "E2B's connect": (f"POST /sandboxes/{name}/connect", e2b, '{"timeout":300}'),
        "health": ("GET /health", "", ""),
    }
    once = [partial(milliseconds, partial(ask, *each), rest=0) for each in requests.values()]
    times = interleave(report.rounds * REQUESTS_A_ROUND, *once)
    rates = interleave(report.rounds, *(partial(rate, *each) for each in requests.values()))
    for side, what in enumerate(list(requests)[:-1]):
        report.add(f"{what}, p50", "ms", times[side], ("`/health`", times[-1]), Target(plus=1))
        many = Target(plus=5000, least=True)
        report.add(f"{what}, rate", "a second", rates[side], ("`/health`", rates[-1]), many)
    product.delete_all()


def files(report: Report, product: Product) -> None:
    chunk, size = os.urandom(CHUNK_BYTES), FILE_MIB * MIB
    count = size // CHUNK_BYTES

    def speed(transfer: Callable[[], int]) -> float:
        moved = []
        elapsed = milliseconds(lambda: moved.append(transfer()))
        if moved != [size]:
            raise RuntimeError(f"{moved[0]} bytes of {size} were moved")
        return FILE_MIB * 1000 / elapsed

    def upload(run: Callable[[list[str]], None], transfer: Callable[[], int]) -> float:
        run(["rm", "-f", "large"])
        result = speed(transfer)
        run(["sync"])  # Not in the other side's time.
        return result

    with twins(product, Template(product), ["true"]) as (sandbox, vm):
        path = f"/v1/sandboxes/{sandbox}/files?path=large"
        key = f"Authorization: Bearer {product.key}\r\n"

        def put() -> int:
            reply = product.http.request(f"PUT {path}", key, b"", repeat(chunk, count), size)
            return int(json.loads(b"".join(reply))["bytes_written"])

        def get() -> int:
            return sum(map(len, product.http.request(f"GET {path}", key)))

        reset_peak(product.process.pid)
        before = peak_mib(product.process.pid)
        inward = interleave(
            report.rounds,
            partial(upload, partial(product.run, sandbox), put),
            partial(upload, vm.agent.run, partial(vm.agent.write_file, "large", chunk, count)),
        )
        outward = interleave(
            report.rounds, partial(speed, get), partial(speed, partial(vm.agent.read_file, "large"))
        )
        growth = peak_mib(product.process.pid) - before
    for way, (ours, floor) in [("in", inward), ("out", outward)]:
        name = f"A file of {FILE_MIB:,} MiB, {way}"
        report.add(name, "MiB/s", ours, ("bare channel", floor), Target(0.8, least=True))
    report.add("The server's growth during both", "MiB", [growth], target=Target(plus=FLAT_MIB))


def copy(report: Report, product: Product) -> None:
    generator = random.Random(1)
    for number in range(count := FOLDERS * FILES_A_FOLDER):
        path = product.directory / f"tree/{number % FOLDERS}/{number}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(generator.randbytes(generator.randrange(LARGEST_SMALL_FILE)))
    sandbox, back = product.create(), product.directory / "back"
    variables = product.variables | {"PATH": f"{SPACE.parent}:{os.environ['PATH']}", "BOX": sandbox}

    def timed(script: str) -> float:
        shell = ["bash", "-o", "pipefail", "-c", script]
        return milliseconds(
            partial(subprocess.run, shell, cwd=product.directory, env=variables, check=True)
        )

    def inward(script: str) -> float:
        product.run(sandbox, ["sh", "-c", "rm -rf tree && sync"])
        return timed(script)

    def outward(script: str) -> float:
        shutil.rmtree(back, ignore_errors=True)
        back.mkdir()
        elapsed = timed(script)
        subprocess.run(["diff", "-r", "tree", "back/tree"], cwd=product.directory, check=True)
        return elapsed

    for way, trial, scripts in [
        ("in", inward, ["space cp tree $BOX:", "tar -c tree | space exec -i $BOX -- tar -x"]),
        (
            "out",
            outward,
            ["space cp $BOX:tree back", "space exec $BOX -- tar -c tree | tar -xC back"],
        ),
    ]:
        ours, tar = interleave(1 + report.rounds, *(partial(trial, each) for each in scripts))
        name = f"`space cp` of {count:,} small files, {way}"
        report.add(name, "ms", ours[1:], ("tar through `exec`", tar[1:]), Target(1.3))
    product.delete_all()


def main() -> int:
    report = Report("running", __doc__, PARTS)
    measures = {each.__name__: each for each in (command, reconnect, files, copy, ports)}
    with Product(pool_size=0) as product:
        for part in report.parts(product.host()):
            measures[part](report, product)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
