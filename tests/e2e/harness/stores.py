"""A real PostgreSQL and a real S3 server.

As a program, it runs a command with the variables that point the unit tests at both.
"""

import itertools
import json
import os
import secrets
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from urllib.parse import urlencode
from xml.etree import ElementTree

from .daemons import CLEAN_ENV, NOBODY, Daemon, free_ports, run, succeeds
from .pooler import Pooler
from .tools import TOOLS, require


def postgres_programs():
    found = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    newest = max(found, key=lambda each: float(each.parts[-3]), default=None)
    return require(newest, "PostgreSQL").parent


class Postgres(Daemon):
    USER = "space"

    def __init__(self, directory, address):
        self.address, [self.port] = address, free_ports(1, address)
        self.password = secrets.token_hex(16)
        self.programs = postgres_programs()
        self.names = (f"space_{number}" for number in itertools.count())
        directory.mkdir(mode=0o700)
        (directory / "password").write_text(self.password)
        account = {}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            account = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
            for path in (directory, directory / "password"):
                os.chown(path, NOBODY, NOBODY)
        # This locale does not sort by bytes, so a query that assumes byte order fails.
        run(
            self.programs / "initdb", "--pgdata=data", "--no-sync", f"--username={self.USER}",
            "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C.UTF-8",
            "--locale-provider=icu", "--icu-locale=en-US", cwd=directory, **account,
        )  # fmt: skip
        (directory / "data/pg_hba.conf").write_text("host all all all scram-sha-256\n")
        command = [self.programs / "postgres", "-D", "data", "-h", address, "-p", self.port]
        command += ["--unix_socket_directories=", "--max_connections=200"]
        probe = [self.programs / "pg_isready", "-d", self.url("postgres")]
        super().__init__(directory / "log", command, lambda: succeeds(*probe), **account)

    def url(self, database):
        return f"postgresql://{self.USER}:{self.password}@{self.address}:{self.port}/{database}"

    def kill(self):
        """Stops PostgreSQL as a crash would. The next start recovers from its log."""
        if self.is_running:
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait()

    def new_database(self):
        """Creates a database, and returns its URL."""
        name = next(self.names)
        self.execute(self.url("postgres"), f"CREATE DATABASE {name}")
        return self.url(name)

    def execute(self, url, statement):
        return run(self.programs / "psql", "-XqAt", "-d", url, "-c", statement)

    def query(self, url, select):
        """Each row as a tuple."""
        rows = self.execute(url, f"SELECT row_to_json(found) FROM ({select}) AS found")
        return [tuple(json.loads(row).values()) for row in rows.splitlines()]


class S3(Daemon):
    """SeaweedFS, with an identity, so that it checks signatures."""

    BUCKET = "space"
    REGION = "us-east-1"

    def __init__(self, directory, address):
        self.key_id, self.secret = "test", secrets.token_hex(16)
        self.prefixes = (f"cluster-{number}" for number in itertools.count())
        directory.mkdir(mode=0o700)
        keys = [{"accessKey": self.key_id, "secretKey": self.secret}]
        actions = ["Admin", "Read", "Write", "List"]
        identities = [{"name": "test", "credentials": keys, "actions": actions}]
        (directory / "s3.json").write_text(json.dumps({"identities": identities}))
        parts = ("s3", "master", "volume", "filer")
        names = [f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
        ports = dict(zip(names, free_ports(len(names), address), strict=True))
        self.url = f"http://{address}:{ports['s3.port']}"
        # SeaweedFS has no flag that moves these sockets.
        self.sockets = [
            Path(f"/tmp/seaweedfs-{part}-grpc-{ports[f'{part}.port.grpc']}.sock") for part in parts
        ]
        weed = require(TOOLS / "seaweedfs/bin/weed", "SeaweedFS")
        command = [
            weed, "-logtostderr", "server", f"-dir={directory}", f"-ip={address}", "-s3",
            *(f"-{name}={port}" for name, port in ports.items()), "-s3.port.iceberg=0",
            "-s3.config=s3.json", "-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock",
            "-master.peers=none", "-master.telemetry=false", "-master.volumeSizeLimitMB=4096",
            "-volume.max=64", "-volume.minFreeSpace=0",
        ]  # fmt: skip
        super().__init__(directory / "log", command, self.takes_writes)

    @property
    def variables(self):
        return {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_REGION": self.REGION,
            "AWS_ACCESS_KEY_ID": self.key_id,
            "AWS_SECRET_ACCESS_KEY": self.secret,
        }

    def kill(self):
        super().kill()
        for path in self.sockets:
            path.unlink(missing_ok=True)

    def curl(self, method, path):
        return [
            "curl", "--disable", "--silent", "--show-error", "--fail", "--max-time", "20",
            "--aws-sigv4", f"aws:amz:{self.REGION}:s3", "--user", f"{self.key_id}:{self.secret}",
            "--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD",
            "--request", method, f"{self.url}/{self.BUCKET}{path}",
        ]  # fmt: skip

    def takes_writes(self):
        succeeds(*self.curl("PUT", ""))  # After a restart the bucket is there already.
        # A new server takes one write at once, and holds the next until it is 15 s old.
        return all(succeeds(*self.curl("PUT", "/probe"), "--data", "x" * 4096) for _ in range(2))

    def new_bucket(self):
        """The s3:// URL of a prefix that nothing else uses."""
        return f"s3://{self.BUCKET}/{next(self.prefixes)}"

    def objects(self, bucket):
        """The size of each, by its name under that URL."""
        prefix = bucket.removeprefix(f"s3://{self.BUCKET}/") + "/"
        found, marker = {}, ""
        while True:
            query = urlencode({"marker": marker, "prefix": prefix})
            page = ElementTree.fromstring(run(*self.curl("GET", f"?{query}")))
            for each in page.iterfind("{*}Contents"):
                marker = each.findtext("{*}Key")
                found[marker.removeprefix(prefix)] = int(each.findtext("{*}Size"))
            if page.findtext("{*}IsTruncated") != "true":
                return found


@contextmanager
def running_stores(address):
    """Runs a Postgres and an S3 for the length of the block."""
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        os.chmod(name, 0o755)
        s3 = S3(Path(name, "s3"), address).launch()
        stack.callback(s3.kill)
        postgres = Postgres(Path(name, "postgres"), address)
        stack.callback(postgres.kill)
        yield postgres.start(), s3.await_ready()


def main(command):
    with running_stores("127.0.0.1") as (postgres, s3), ExitStack() as stack:
        env = {name: value for name, value in os.environ.items() if name.startswith("SPACE_")}
        env["SPACE_TEST_POSTGRES_URL"] = postgres.new_database()
        for name, tracks in (("POOLER", True), ("PLAIN_POOLER", False)):
            pooler = stack.enter_context(closing(Pooler(postgres, tracks_statements=tracks)))
            env[f"SPACE_TEST_{name}_URL"] = pooler.start().url_for(postgres.new_database())
        env["SPACE_TEST_S3_URL"], env["SPACE_TEST_S3_BUCKET"] = s3.url, s3.BUCKET
        env["SPACE_TEST_S3_KEY_ID"], env["SPACE_TEST_S3_SECRET"] = s3.key_id, s3.secret
        return subprocess.run(command, env=CLEAN_ENV | env).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
