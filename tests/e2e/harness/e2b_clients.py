"""E2B's published clients, each run with nothing but what `space env` says of a server."""

import os
import re
import socket
import socketserver
import subprocess
import sys
import threading
from pathlib import Path

import httpx

from . import dns
from .certificates import Authority
from .server import Server
from .tools import TOOLS, require

PROJECT = Path(__file__).parents[3]
SUITE = PROJECT / "tests/e2b"
DOMAIN = "e2b.test"
NAME_SERVER = "127.0.0.153"
CONFIG = '[vm]\nruntime = "qemu"\n[limits]\nmemory_mib = 100000\n[pool]\nsize = 0\n'


def e2b_key(native_key):
    return native_key.replace("spk_", "e2b_", 1)


def client_variables(server):
    found = {name: value for name, value in server.variables.items() if name.startswith("E2B_")}
    # Without E2B_DOMAIN, a client would call E2B's own hosts.
    assert found["E2B_DOMAIN"].partition(":")[0] in ("localhost", DOMAIN)
    return found


def raw_request(server, target, headers):
    return httpx.get(server.client.url + target, headers=headers, trust_env=False, timeout=120)


def pinned_version(requirements):
    return re.search(r"^e2b==(.*)", (PROJECT / "tests" / requirements).read_text(), re.M)[1]


def node():
    return require(TOOLS / "node/bin/node", "Node")


class Wildcard:
    """A zone with `*.DOMAIN` and no other name."""

    def get(self, name):
        return ["127.0.0.1"] if name.endswith("." + DOMAIN) else None


class Answerer(socketserver.BaseRequestHandler):
    def handle(self):
        query, listener = self.request
        listener.sendto(dns.answer(query, Wildcard()), self.client_address)


class E2bServer(Server):
    """Its `way` is "loopback", or TLS under DOMAIN with its "own_root" or an "operators" one."""

    def __init__(self, directory, snapshots=None, more_config=""):
        self.config = CONFIG + more_config
        super().__init__(directory / "data", self.config, snapshots)
        self.home = directory
        self.way = "loopback"
        self.root = None
        self.name_server = socketserver.UDPServer((NAME_SERVER, 53), Answerer)
        threading.Thread(target=self.name_server.serve_forever, daemon=True).start()
        (directory / "resolv.conf").write_text(f"nameserver {NAME_SERVER}\n")
        (directory / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files dns\n")

    def remove(self):
        self.name_server.shutdown()
        self.name_server.server_close()
        super().remove()

    def use(self, way):
        if way == self.way:
            return
        self.way, self.root, config = way, None, self.config
        if way != "loopback":
            config += f'[e2b]\ndomain = "{DOMAIN}"\n'
            self.root = self.directory / "tls-root.pem"
        if way == "operators":
            authority = Authority(self.home)
            certificate = authority.issue("*." + DOMAIN)
            config += f'[tls]\ncertificate = "{certificate}"\nkey = "{authority.key}"\n'
            self.root = authority.root
        self.reconfigure(lambda _: config)

    def connect(self):
        return socket.create_connection(self.client.address)

    def launch(self, *command, env=None, **options):
        variables = client_variables(self)
        if self.root:  # As docs/reference/e2b.md says: the key, the domain, and a root to trust.
            variables = {name: variables[name] for name in ("E2B_API_KEY", "E2B_DOMAIN")}
            variables |= dict.fromkeys(("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"), str(self.root))
            # Only this client sees the files, in a mount namespace of its own.
            script = (
                'for f in resolv nsswitch; do mount --bind ~/$f.conf /etc/$f.conf; done; exec "$@"'
            )
            command = ("unshare", "--mount", "sh", "-ec", script, "sh", *command)
        env = {"PATH": os.environ["PATH"], "HOME": str(self.home), **variables, **(env or {})}
        options = {"stdin": subprocess.DEVNULL, "cwd": self.home, **options}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, env=env, **{**pipes, **options})

    def run(self, *command, code=0, input="", **options):
        """Returns its output."""
        with self.launch(*command, stdin=subprocess.PIPE, **options) as client:
            try:
                stdout, stderr = client.communicate(input)
            finally:
                client.kill()
        assert client.returncode == code, stdout + stderr
        return stdout

    def run_python_suite(self, *arguments, baseline, **variables):
        requirements = "requirements-e2b-baseline.txt" if baseline else "requirements.txt"
        env = {"EXPECTED_E2B_VERSION": pinned_version(requirements), **variables}
        if baseline:
            env["PYTHONPATH"] = str(PROJECT / "build/e2b-baseline")
        command = [sys.executable, "-B", "-m", "pytest", "--tb=short", "--timeout=180", SUITE]
        return self.run(*command, *arguments, env=env)

    def run_javascript_suite(self, *arguments, folder=SUITE, **variables):
        options = ["--test", "--test-concurrency=1", "--test-reporter=tap"]
        options.append(f"--test-timeout={180_000 if folder == SUITE else 900_000}")
        files = sorted(folder.glob("*.test.js"))
        return self.run(node(), *options, *arguments, *files, env=variables)

    def run_cli(self, *arguments, **options):
        return self.run(node(), SUITE / "node_modules/.bin/e2b", *arguments, **options)
