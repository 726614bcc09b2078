"""A real Vault server, on loopback, that keeps its data in memory."""

import json
import os
import socket
import ssl
import subprocess
from contextlib import suppress
from http.client import HTTPSConnection
from pathlib import Path

from .server import eventually

PROGRAM = Path(__file__).parents[3] / "build/vault/bin/vault"


class Vault:
    def __init__(self, directory, authority):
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
                [PROGRAM, "server", "-config", directory / "vault.json"],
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

    def renew_token(self):
        """Revokes the one before."""
        if self.token_file.exists():
            self.post("auth/token/revoke", token=self.token_file.read_text().strip())
        token = self.post("auth/token/create", policies=["reader"])["auth"]["client_token"]
        self.token_file.with_suffix(".new").write_text(f"{token}\n")
        self.token_file.with_suffix(".new").replace(self.token_file)

    def write(self, path, **fields):
        self.post(f"kv/data/{path}", data=fields)

    def reads(self, path):
        records = [json.loads(line) for line in self.audit.read_text().splitlines()]
        asked = [each["request"] for each in records if each["type"] == "request"]
        return sum(
            (each["operation"], each["path"]) == ("read", f"kv/data/{path}") for each in asked
        )

    def unseal(self):
        self.post("sys/unseal", key=self.key)

    def stop(self):
        self.process.kill()
        self.process.wait()
