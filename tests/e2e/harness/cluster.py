"""API replicas and workers, each on its own host, with PostgreSQL and S3 on another."""

import http.client
import itertools
import shutil
import subprocess
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from .client import Client
from .daemons import CLEAN_ENV, Daemon, run, tail
from .hosts import Host, Switch
from .server import SPACE, Server, eventually, space
from .stores import S3, Postgres

PORT = 7878
METRICS_TOKEN = "scraper"
LEASE = 8  # Seconds. A shorter lease expires by accident on a busy host.


@dataclass
class Site:
    """The network and the stores that all test clusters share."""

    switch: Switch
    postgres: Postgres
    s3: S3


class Member(Daemon):
    def __init__(self, cluster, name, role, *arguments):
        self.host = Host(cluster.site.switch)
        self.directory = cluster.directory / name
        self.directory.mkdir(mode=0o700)
        self.url = f"http://{self.host.address}:{PORT}"
        command = [*self.host.enter, cluster.program, "serve", "--role", role]
        command += ["--data-dir", self.directory, "--config", cluster.config_file]
        command += [each.format(address=self.host.address) for each in arguments]
        super().__init__(
            cluster.directory / f"{name}.log",
            command,
            lambda: self.probe("/readyz")[0] == 200,
            env=cluster.env,
        )

    def probe(self, path, token=METRICS_TOKEN):
        """The status and the text, as a kubelet or Prometheus gets them."""
        with closing(http.client.HTTPConnection(self.host.address, PORT, timeout=10)) as connection:
            connection.request("GET", path, headers={"Authorization": f"Bearer {token}"})
            reply = connection.getresponse()
            return reply.status, reply.read().decode()

    def metric(self, name):
        lines = self.probe("/metrics")[1].splitlines()
        return next(float(line.split()[1]) for line in lines if line.startswith(f"{name} "))

    def stop(self):
        self.process.terminate()
        assert self.process.wait(400) == 0, tail(self.log)

    def use(self, program):
        """Makes this member run `program` from its next start."""
        self.command[len(self.host.enter)] = str(program)


class Replica(Member):
    def __init__(self, cluster, name):
        super().__init__(cluster, name, "api")
        self.client = Client(self.url, cluster.key)
        self.in_service = False

    def await_ready(self, timeout=120):
        super().await_ready(timeout)
        self.in_service = True
        return self

    def stop(self):
        self.in_service = False
        super().stop()

    def kill(self):
        self.in_service = False
        super().kill()


class Worker(Member):
    def __init__(self, cluster, name):
        super().__init__(cluster, name, "worker", "--advertise", "{address}")
        self.cluster = cluster
        self.state = self.directory / "state"
        if cluster.internet:
            self.host.link_to(cluster.internet)

    vms, cgroups, jails = Server.vms, Server.cgroups, Server.jails
    power_off, discard = Server.power_off, Server.discard

    def helpers(self, prefix=""):
        """The pids in this worker's jails whose names start with vm_, gw_ or dialer."""
        found = set()
        for jail in (each for parent in self.cgroups() for each in parent.glob(f"{prefix}*/")):
            with suppress(OSError):
                found.update(map(int, (jail / "cgroup.procs").read_text().split()))
        return found - {0}  # 0 stands for one outside this pid namespace.

    def launch(self):
        self.is_drained = False
        return super().launch()

    def await_ready(self, timeout=120):
        """Restarts a worker that exits because its lease was revoked, as a supervisor would."""

        def has_settled():
            with suppress(OSError):
                return not self.is_running or self.is_ready()

        eventually(has_settled, timeout)
        if self.process.poll() == 1 and "start it again" in tail(self.log):
            self.launch()
        return super().await_ready(timeout)

    def drain(self):
        self.is_drained = True
        self.cluster.cli("cluster", "drain", self.host.address, "--wait")


class Balancer(Client):
    """Sends each request to the next replica."""

    def __init__(self, cluster, key):
        self.cluster = cluster
        self.key = key
        self.turns = itertools.count()

    def pick(self):
        ready = [each for each in self.cluster.replicas if each.in_service] or self.cluster.replicas
        return ready[next(self.turns) % len(ready)].client

    url = property(lambda self: self.pick().url)
    address = property(lambda self: self.pick().address)


class Cluster:
    """A cluster. It makes its own database, bucket and secrets, unless it is given them.

    `like` is a single server's state directory. The workers then begin with its booted templates.
    `config` may have any table but [cluster] and [vm], whose further keys go in `settings`.
    With no `lease`, it has the default one. `program` is the `space` that its members start with.
    """

    def __init__(
        self, site, directory, *, config="[pool]\nsize = 0\nmemory_mib = 0", settings="",
        database=None, bucket=None, secrets=None, like=None, internet=None, replicas=2, workers=2,
        lease=LEASE, program=SPACE,
    ):  # fmt: skip
        self.site = site
        self.directory = directory
        self.internet = internet
        self.like = like
        self.program = program
        self.database = database or site.postgres.new_database()
        self.bucket = bucket or site.s3.new_bucket()
        self.secrets = Path(secrets or directory / "secrets")
        self.env = CLEAN_ENV | site.s3.variables
        if not secrets:
            self.secrets.mkdir(mode=0o700)
            if like:  # The copied snapshots trust only that server's root certificate.
                shutil.copy(like / "interception-root.pem", self.secrets)
            run(program, "cluster", "init", self.secrets)
        self.key = (self.secrets / "api-key").read_text().strip()
        (directory / "metrics-token").write_text(METRICS_TOKEN)
        self.config_file = directory / "cluster.toml"
        self.config_file.write_text(f"""
vm.runtime = "qemu"
cluster.database_url = "{self.database}"
cluster.bucket = "{self.bucket}"
cluster.secrets_dir = "{self.secrets}"
{f'cluster.lease = "{lease}s"' if lease else ""}
cluster.stop_delay = "1s"
metrics.token_file = "{directory}/metrics-token"
{settings}
{config}
{internet.config() if internet else ""}
""")
        self.client = Balancer(self, self.key)
        self.replicas = [Replica(self, f"api-{number}") for number in range(replicas)]
        self.workers = []
        for _ in range(workers):
            self.add_worker()

    @property
    def members(self):
        return [*self.workers, *self.replicas]

    def add_worker(self):
        """Adds a worker, without starting it."""
        self.workers.append(worker := Worker(self, f"worker-{len(self.workers)}"))
        if self.like:
            worker.state.mkdir(mode=0o700)
            copy = ["cp", "-r", "--sparse=always", self.like / "snapshots", worker.state]
            subprocess.run(copy, check=True)
        return worker

    def start(self):
        """Starts whatever is not running, and returns once every replica sees every worker."""
        for each in self.members:
            if not each.is_running:
                each.launch()
        for each in self.members:
            each.await_ready()
        wanted = {f"{each.host.address}:{PORT}" for each in self.workers}

        def sees_all(replica):
            listed = replica.client.get("/v1/cluster/workers").json.get("data", [])
            usable = (each for each in listed if each["state"] not in ("lost", "draining"))
            return {each["address"] for each in usable} == wanted

        eventually(lambda: all(map(sees_all, self.replicas)))
        return self

    def mend(self):
        """Undoes whatever a test has broken."""
        for store in (self.site.postgres, self.site.s3):
            if not store.is_running:
                store.start()
        for each in self.members:
            each.host.heal()
        for each in self.workers:
            if each.is_running and each.is_drained:
                each.stop()
        return self.start()

    def close(self):
        """Kills every member and removes its files. The database and the bucket stay."""
        for each in self.replicas:
            each.kill()
            shutil.rmtree(each.directory)
        for each in self.workers:
            each.discard()
        for each in self.members:
            each.host.close()

    def logs(self):
        return "\n".join(tail(each.log) for each in self.members if each.log.exists())

    def sql(self, select):
        return self.site.postgres.query(self.database, select)

    def objects(self):
        return self.site.s3.objects(self.bucket)

    def cli(self, *arguments, code=0, **options):
        """Runs `space` with the API's and the stores' variables, and returns its output."""
        api = {"SPACE_API_URL": self.client.url, "SPACE_API_TOKEN": self.key}
        result = space(*arguments, env=self.env | api, **options)
        assert result.returncode == code, result.stderr
        return (result.stderr if code else result.stdout).decode().strip()

    def owner_of(self, box):
        """The worker that the database names, if any."""
        owners = "sandboxes JOIN workers ON workers.id = sandboxes.owner"
        found = self.sql(f"SELECT address FROM {owners} WHERE sandboxes.id = '{box.id}'")
        there = (each for each in self.workers if (f"{each.host.address}:{PORT}",) in found)
        return next(there, None)

    def create_on(self, worker, **fields):
        """Keeps the sandboxes that land elsewhere, so their load steers the next to `worker`."""
        misses = []
        while self.owner_of(box := self.client.create(**fields)) is not worker:
            misses.append(box)
            assert len(misses) < 30
        for each in misses:
            each.delete()
        return box

    def other_than(self, worker):
        return next(each for each in self.workers if each is not worker)

    def vm_of(self, box):
        return self.sql(f"SELECT vm_id FROM sandboxes WHERE id = '{box.id}'")[0][0]
