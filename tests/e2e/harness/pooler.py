"""A real PgBouncer, and running other programs on Debian 13's libraries."""

import os
import socket
import tempfile
from pathlib import Path

from .certificates import Authority
from .daemons import NOBODY, Daemon, free_ports
from .tools import TOOLS, require

DEBIAN_13 = TOOLS / "debian-13"
LIBRARIES = DEBIAN_13 / "usr/lib/x86_64-linux-gnu"
LOADER = LIBRARIES / "ld-linux-x86-64.so.2"


def on_debian_13(program, loader=LOADER):
    """The command that runs `program` on Debian 13's libraries. The host supplies any others."""
    require(LOADER, "The copy of Debian 13's PgBouncer, libcurl and libpq")
    return [str(loader), "--library-path", str(LIBRARIES), str(program)]


class Pooler(Daemon):
    """In transaction mode, with few sessions, so that its clients share them. It offers TLS."""

    def __init__(self, postgres, *, tracks_statements=True):
        self.postgres = postgres
        self.scratch = tempfile.TemporaryDirectory()
        directory = Path(self.scratch.name)
        self.authority = Authority(directory)
        [self.port] = free_ports(1, postgres.address)
        (directory / "users").write_text(f'"{postgres.USER}" "{postgres.password}"\n')
        (directory / "pgbouncer.ini").write_text(f"""
[databases]
* = host={postgres.address} port={postgres.port}
[pgbouncer]
listen_addr = {postgres.address}
listen_port = {self.port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users
pool_mode = transaction
default_pool_size = 3
max_prepared_statements = {200 if tracks_statements else 0}
client_tls_sslmode = allow
client_tls_cert_file = {self.authority.issue(postgres.address)}
client_tls_key_file = {self.authority.key}
""")
        command = [*on_debian_13(DEBIAN_13 / "usr/sbin/pgbouncer"), "pgbouncer.ini"]
        if os.geteuid() == 0:  # PgBouncer refuses to run as root.
            command.append("--user=nobody")
            for path in (directory, *directory.iterdir()):
                os.chown(path, NOBODY, NOBODY)
        super().__init__(directory / "log", command, self.is_listening)

    def is_listening(self):
        with socket.create_connection((self.postgres.address, self.port)):
            return True

    def url_for(self, direct):
        return direct.replace(f":{self.postgres.port}/", f":{self.port}/")

    def close(self):
        self.kill()
        self.scratch.cleanup()
