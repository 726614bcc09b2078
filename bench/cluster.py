"""Loads the control plane, with simulated workers, times a real cluster's create beside one
machine's, and measures what a wake reads from S3."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from client import Connection
from growth import SMALL_MIB, filling
from product import CONFIG, SPACE, Product
from report import MIB, Report, Target, interleave, milliseconds
from usage import cpu_seconds, descendants, name_of, peak_mib

PARTS = {"simulated": 60, "create": 30, "cold": 3}  # Seconds of load, creates and wakes.
SIMULATOR = SPACE.with_name("cluster_simulator")
WORKERS, SANDBOXES, REPLICAS = 1000, 100_000, 2
CREATES, RECONNECTS, E2B_CONNECTS = 200, 2000, 1000  # In a second.
WARM_UP_SECONDS, START_PATIENCE_SECONDS = 10, 600


def sql(url: str, statement: str) -> str:
    command = ["psql", "-XqAt", "-d", url, "-c", statement]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


class Cluster(ExitStack):
    """A new database and new secrets, in the stores that scripts/with-stores has started."""

    def __init__(self, config: str = "") -> None:
        super().__init__()
        self.directory = Path(self.enter_context(tempfile.TemporaryDirectory()))
        name, given = f"bench_{uuid.uuid4().hex}", os.environ["SPACE_TEST_POSTGRES_URL"]
        sql(given, f"CREATE DATABASE {name}")
        self.database = f"{given.rpartition('/')[0]}/{name}"
        self.secrets = self.directory / "secrets"
        subprocess.run([SPACE, "cluster", "init", self.secrets], check=True, capture_output=True)
        self.key = (self.secrets / "api-key").read_text().strip()
        (self.directory / "config.toml").write_text(
            f'{config}\n[cluster]\ndatabase_url = "{self.database}"\nstop_delay = "1ms"\n'
            f'bucket = "s3://{os.environ["SPACE_TEST_S3_BUCKET"]}/{name}"\n'
            f'secrets_dir = "{self.secrets}"\n'
        )

    def run(self, command: list[Any], **options: Any) -> subprocess.Popen[bytes]:
        stores = {
            "AWS_ENDPOINT_URL": os.environ["SPACE_TEST_S3_URL"],
            "AWS_ACCESS_KEY_ID": os.environ["SPACE_TEST_S3_KEY_ID"],
            "AWS_SECRET_ACCESS_KEY": os.environ["SPACE_TEST_S3_SECRET"],
            "AWS_REGION": "us-east-1",
        }
        process = subprocess.Popen(
            command, env=os.environ | stores, start_new_session=True, **options
        )
        self.callback(process.wait)
        self.callback(process.terminate)
        return process

    def serve(self, role: str) -> tuple[subprocess.Popen[bytes], str]:
        """The process and its address, once it is ready."""
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        log = self.directory / f"{address}.log"
        with log.open("w") as file:
            command = [SPACE, "serve", "--role", role, "--listen", address]
            process = self.run([*command, "--data-dir", self.directory], stdout=file, stderr=file)
        deadline = time.monotonic() + START_PATIENCE_SECONDS
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError, RuntimeError), closing(Connection(address)) as connection:
                connection.request("GET /readyz", "")
                return process, address
            time.sleep(0.1)
        raise RuntimeError(f"the {role} did not start:\n{log.read_text()}")


class ClusterProduct(Product):
    """A real worker behind a real replica."""

    def start(self) -> None:
        sizes = {"guest_mib": self.guest_mib, "pool_size": self.pool_size}
        self.cluster = Cluster(CONFIG.format(stand_in="", **sizes))
        self.process, worker = self.cluster.serve("worker")
        self.log = self.cluster.directory / f"{worker}.log"
        _, self.address = self.cluster.serve("api")
        self.key = self.cluster.key
        self.headers = f"Authorization: Bearer {self.key}\r\nContent-Type: application/json\r\n"

    def stop(self) -> None:
        self.disconnect()
        if hasattr(self, "cluster"):
            self.cluster.close()


@contextmanager
def cores_used(groups: dict[str, Callable[[], list[int]]]) -> Iterator[dict[str, float]]:
    """By each group of processes. It is filled at the end."""

    def seconds(pids: list[int]) -> dict[int, float]:
        found = {}
        for pid in pids:
            with suppress(OSError):
                found[pid] = cpu_seconds(pid)
        return found

    cores: dict[str, float] = {}
    start, before = time.monotonic(), {name: seconds(pids()) for name, pids in groups.items()}
    yield cores
    for name, pids in groups.items():
        used = sum(now - before[name].get(pid, 0) for pid, now in seconds(pids()).items())
        cores[name] = used / (time.monotonic() - start)


def postgres_processes() -> list[int]:
    return [pid for pid in descendants(os.getppid()) if name_of(pid).startswith("postgres")]


def add_load(report: Report, kind: str, result: dict[str, Any], least: int | None = None) -> None:
    name, answered = f"{kind} on simulated workers", len(result["ms"]) / result["seconds"]
    target = Target(plus=least, least=True) if least else None
    report.add(name, "a second", [answered], target=target)
    report.add(f"{name}, failed", "requests", [result["failed"]], target=Target())
    if result["failed"]:
        print(f"The last failure: {result['last_failure']}", file=sys.stderr)
    for percent in (50, 99) if result["ms"] else ():
        report.add(f"{name}, p{percent}", "ms", result["ms"], percent=percent)


def simulated(report: Report) -> None:
    with Cluster() as cluster:
        where = [cluster.database, str(cluster.secrets)]
        command = [SIMULATOR, "workers", *where, str(WORKERS), str(SANDBOXES)]
        workers = cluster.run(command, stdout=subprocess.PIPE)
        if not workers.stdout or not workers.stdout.readline():
            raise RuntimeError("the simulated workers did not start")
        sql(cluster.database, "VACUUM ANALYZE")
        replicas = [cluster.serve("api") for _ in range(REPLICAS)]

        def offer(creates: float, reconnects: float, seconds: int, dialect: str = "native") -> Any:
            load = [SIMULATOR, "load", *where, round(creates), round(reconnects), dialect, seconds]
            load += [address for _, address in replicas]
            return json.loads(subprocess.check_output([str(each) for each in load]))

        for share in (0.1, 0.25, 0.5):  # The replicas connect to the workers.
            offer(share * CREATES, share * RECONNECTS, WARM_UP_SECONDS)
        sql(cluster.database, "ANALYZE")  # As PostgreSQL would within a minute.
        # Each replica is asked for each sandbox once, and looks its owner up.
        first = offer(0, RECONNECTS, REPLICAS * SANDBOXES // RECONNECTS + 2)["reconnects"]
        groups = {
            "the replicas": lambda: [process.pid for process, _ in replicas],
            "PostgreSQL": postgres_processes,
            "the simulated workers": lambda: [workers.pid],
        }
        with cores_used(groups) as cores:
            # A little more than the target, since the time runs until the last reply.
            outcome = offer(1.02 * CREATES, 1.02 * RECONNECTS, report.rounds)
        e2b = offer(0, E2B_CONNECTS, WARM_UP_SECONDS, "e2b")["reconnects"]
        live = "SELECT id FROM workers WHERE expires_at > extract(epoch FROM now()) * 1000000"
        for name, rows, least in [
            ("Simulated workers whose lease holds", f"({live}) AS live", WORKERS),
            ("Sandboxes on simulated workers", f"sandboxes WHERE owner IN ({live})", SANDBOXES),
        ]:
            count = int(sql(cluster.database, f"SELECT COUNT(*) FROM {rows}"))
            report.add(name, "rows", [count], target=Target(plus=least, least=True))
        add_load(report, "Creates", outcome["creates"], CREATES)
        add_load(report, "Reconnects", outcome["reconnects"], RECONNECTS)
        add_load(report, "First reconnects", first)
        add_load(report, "E2B's connects", e2b)
        for name, used in cores.items():
            report.add(f"CPU of {name}", "cores", [used])
        report.add("Peak memory of a replica", "MiB", [peak_mib(each.pid) for each, _ in replicas])


def create(report: Report, local: Product) -> None:
    def trial(product: Product, run: bool) -> float:
        act = partial(product.create_and_run, ["true"]) if run else product.create
        elapsed = milliseconds(act)
        product.settle()
        return elapsed

    with ClusterProduct(pool_size=1) as clustered:
        for product in (clustered, local):
            trial(product, True)
        for name, run in [("Create in a cluster", False), ("Create in a cluster, to `true`", True)]:
            trials = partial(trial, clustered, run), partial(trial, local, run)
            ours, floor = interleave(report.rounds, *trials)
            report.add(name, "ms", ours, ("one machine", floor), Target(1, plus=10))


def cold(report: Report) -> None:
    with ClusterProduct(pool_size=0) as product:
        sandbox = product.create_and_run(filling("disk", 10 * SMALL_MIB))
        directory = product.cluster.directory

        def cached() -> list[Path]:
            return [path for path in directory.glob("**/state/cache/**/*") if path.is_file()]

        def fetched_mib() -> float:
            return sum(path.stat().st_size for path in cached()) / MIB

        first, whole = [], []
        for _ in range(report.rounds):
            product.operate(f"/v1/sandboxes/{sandbox}:suspend")
            for path in cached():
                path.unlink()
            product.run(sandbox, ["true"])
            first.append(fetched_mib())
            while any(directory.glob("**/vms/*/disk-absent")):
                time.sleep(0.1)
            whole.append(fetched_mib())
        name = "Read from S3 before a wake's first command"
        report.add(name, "MiB", first, ("in all", whole), Target(0.2))


def main() -> int:
    report = Report("cluster", __doc__, PARTS)
    with Product(pool_size=1) as local:
        local.settle()
        for part in report.parts(local.host()):
            if part == "simulated":
                simulated(report)
            elif part == "cold":
                cold(report)
            else:
                create(report, local)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
