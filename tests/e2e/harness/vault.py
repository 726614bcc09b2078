"""A real Vault server, on loopback, that keeps its data in memory."""

import json
import os
import socket
import ssl
import subprocess
import threading
from contextlib import suppress
from http.client import HTTPSConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .server import eventually
from .tools import TOOLS, require


class Standby(ThreadingHTTPServer):
    """On loopback. It redirects all requests to `active`, and notes the namespace of each."""

    class Redirect(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.server.namespaces.append(self.headers["X-Vault-Namespace"])
            self.send_response(307)
            self.send_header("Location", self.server.active + self.path)
            self.send_header("Content-Length", "0")
            self.end_headers()

        do_POST = do_GET

    def __init__(self, active, authority=None):
        super().__init__(("127.0.0.1", 0), self.Redirect)
        self.active, self.namespaces = active, []
        self.url = f"{'https' if authority else 'http'}://127.0.0.1:{self.server_port}"
        if authority:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(authority.issue("127.0.0.1"), authority.key)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Vault:
    def __init__(self, directory, authority):
        program = require(TOOLS / "vault/bin/vault", "Vault")
        self.directory = directory
        self.audit = directory / "audit.log"
        self.token_file = directory / "token"
        self.root_token = ""
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.url = f"https://127.0.0.1:{self.port}"
        self.trust = ssl.create_default_context(cafile=authority.root)
        listener = {
            "address": f"127.0.0.1:{self.port}",
            "tls_cert_file": str(authority.issue("127.0.0.1")),
            "tls_key_file": str(authority.key),
        }
        config = {
            "storage": {"inmem": {}},
            "listener": {"tcp": listener},
            "disable_mlock": True,
            "disable_clustering": True,
            "api_addr": self.url,
        }
        (directory / "vault.json").write_text(json.dumps(config))
        with (directory / "vault.log").open("w") as log:
            self.process = subprocess.Popen(
                [program, "server", "-config", directory / "vault.json"],
                env={"HOME": directory, "PATH": os.environ["PATH"]},
                stdout=log,
                stderr=log,
            )

    def set_up(self):
        def initialise():
            assert self.process.poll() is None, (self.directory / "vault.log").read_text()
            with suppress(ConnectionRefusedError):
                return self.post("sys/init", secret_shares=1, secret_threshold=1)

        made = eventually(initialise)
        [self.key], self.root_token = made["keys"], made["root_token"]
        self.unseal()
        self.post("sys/mounts/kv", type="kv-v2")
        self.post("sys/audit/file", type="file", options={"file_path": str(self.audit)})
        self.post("sys/policy/reader", policy='path "kv/data/ci/*" { capabilities = ["read"] }')
        self.renew_token()

    def post(self, path, **body):
        connection = HTTPSConnection("127.0.0.1", self.port, context=self.trust)
        try:
            headers = {"X-Vault-Token": self.root_token}
            connection.request("POST", f"/v1/{path}", json.dumps(body), headers)
            reply = connection.getresponse()
            text = reply.read()
        finally:
            connection.close()
        if reply.status == 400 and b"Upgrading from non-versioned" in text:  # Just mounted.
            return self.post(path, **body)
        assert reply.status < 300, text
        return json.loads(text or "{}")

    def renew_token(self, **options):
        """Issues a new token, and revokes the previous one."""
        if self.token_file.exists():
            self.post("auth/token/revoke", token=self.token_file.read_text().strip())
        token = self.post("auth/token/create", policies=["reader"], **options)["auth"][
            "client_token"
        ]
        self.token_file.with_suffix(".new").write_text(f"{token}\n")
        self.token_file.with_suffix(".new").replace(self.token_file)

    def write(self, path, **fields):
        self.post(f"kv/data/{path}", data=fields)

    def requests(self, operation, path):
        records = [json.loads(line) for line in self.audit.read_text().split("\n")[:-1]]
        asked = [each["request"] for each in records if each["type"] == "request"]
        return sum((each["operation"], each["path"]) == (operation, path) for each in asked)

    def reads(self, path):
        return self.requests("read", f"kv/data/{path}")

    def unseal(self):
        self.post("sys/unseal", key=self.key)

    def stop(self):
        self.process.kill()
        self.process.wait()
