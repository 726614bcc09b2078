"""The server that the network tests share, and what the host can see of its gateways."""

import os
import secrets
import signal
from contextlib import contextmanager, suppress
from pathlib import Path

from .guest import Guest
from .server import Server, eventually

SECRET = "TOKEN"
SECRET_HOSTS = ["allowed.test", "h1.test", "untrusted.test", "wrong-name.test", "expired.test"]


def dummy_value():
    """A secret's value, with characters that each encoding changes."""
    return f'dummy/{secrets.token_hex(12)}+"='


def stem(value):
    """The part of a dummy value that percent-encoding and JSON leave alone."""
    return value[6:-3]


def bearer(token):
    return {"authorization": f"Bearer {token}"}


def header_rule(host="allowed.test", secret=SECRET, header="Authorization", **more):
    destination = {"exact_host": host, **more.pop("destination", {})}
    binding = {"header_name": header, "credential_reference_id": secret, **more.pop("binding", {})}
    described = {"destination": destination, "credential_header_bindings": [binding], **more}
    return {"rule_id": secrets.token_hex(4), **described}


class NetworkServer(Server):
    def __init__(self, directory, internet, snapshots):
        self.internet = internet
        self.folder = internet.directory / "secrets"
        self.folder.mkdir(mode=0o755)
        super().__init__(directory, self.config(), snapshots)

    def config(self, tables="", limits="", **egress):
        return f"""{self.internet.config(**egress)}
[egress.profiles.sites]
allow = ["*.allowed.test", "other.test:7080", "198.51.100.10/32"]
deny = ["a.b.allowed.test"]
[secret_sources.files]
org = "default"
hosts = ["allowed.test", "*.allowed.test"]
folder = "{self.folder}"
refresh = "1s"
[secret_sources.theirs]
org = "another"
hosts = ["allowed.test"]
folder = "{self.folder}"
[vm]
runtime = "qemu"
[limits]
memory_mib = 100000
{limits}
[pool]
size = 0
{tables}
"""

    def restart(self, **settings):
        self.kill()
        self.configure(self.config(**settings))
        self.start()

    @contextmanager
    def configured(self, **settings):
        """Restarts the server with other settings for the block. Its sandboxes keep running."""
        try:
            self.restart(**settings)
            yield
        finally:
            self.restart()

    def put_secret(self, name=SECRET, **fields):
        return self.client.request("PUT", f"/v1/secrets/{name}", fields)

    def delete_secret(self, name=SECRET):
        return self.client.request("DELETE", f"/v1/secrets/{name}")

    def renew_secret(self):
        value = dummy_value()
        headers = ["Authorization", "X-API-Key"]
        self.put_secret(value=value, hosts=SECRET_HOSTS, headers=headers).ok()
        return value

    def guest(self, **fields):
        return Guest(self, self.client.create(**fields))

    def helper_pid(self, cgroup, program):
        for parent in self.cgroups():
            with suppress(OSError):
                for pid in (parent / cgroup / "cgroup.procs").read_text().split():
                    if Path(f"/proc/{pid}/comm").read_text().strip() == program:
                        return int(pid)
        return None

    def gateway_pid(self, box):
        return self.helper_pid(self.vm_of(box).replace("vm_", "gw_"), "space-gateway")

    def dialer_pid(self):
        return self.helper_pid("dialer", "space-dialer")


def kill(pid):
    """Kills the process, and returns once its sockets are closed."""

    def is_gone():
        with suppress(OSError):
            return not os.listdir(f"/proc/{pid}/fd")
        return True

    os.kill(pid, signal.SIGKILL)
    eventually(is_gone)
