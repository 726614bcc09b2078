"""A real `space serve`, used through its HTTP API."""

import json
import subprocess
import tempfile
import threading
import time
from contextlib import ExitStack
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

SPACE = Path(__file__).resolve().parents[1] / "build/bin/space"


def children(pid: int) -> list[int]:
    return list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))


class Product(ExitStack):
    def __init__(
        self,
        pool_size: int,
        more_config: str = "",
        inside: Path | None = None,
        log: Path | None = None,
    ) -> None:
        super().__init__()
        self.directory = Path(self.enter_context(tempfile.TemporaryDirectory(dir=inside)))
        config = f'[vm]\nruntime = "qemu"\n[pool]\nsize = {pool_size}\n{more_config}'
        (self.directory / "config.toml").write_text(config)
        where = ["--data-dir", str(self.directory)]
        output = self.enter_context(log.open("w")) if log else None
        self.process = self.enter_context(
            subprocess.Popen([SPACE, "serve", *where], stdout=output, stderr=output)
        )
        self.callback(self.process.terminate)
        variables = json.loads(subprocess.check_output([SPACE, "env", "--json", *where]))
        self.key = variables["SPACE_API_TOKEN"]
        self.address = variables["SPACE_API_URL"].removeprefix("http://")
        self.per_thread = threading.local()
        self.callback(self.delete_all)

    @property
    def http(self) -> HTTPConnection:
        if not hasattr(self.per_thread, "http"):
            self.per_thread.http = HTTPConnection(self.address)
        connection: HTTPConnection = self.per_thread.http
        return connection

    def send(self, method: str, path: str, body: object = None, token: str = "") -> bytes:
        headers = {
            "Authorization": f"Bearer {token or self.key}",
            "Content-Type": "application/json",
            "Prefer": "wait=120",
        }
        self.http.request(method, path, json.dumps(body).encode() if body else None, headers)
        reply = self.http.getresponse()
        if reply.status >= 300:
            raise RuntimeError(f"{method} {path}: {reply.read()!r}")
        return reply.read()

    def call(self, method: str, path: str, body: object = None) -> dict[str, Any]:
        reply: dict[str, Any] = json.loads(self.send(method, path, body))
        return reply

    def operate(self, path: str, body: object = None) -> dict[str, Any]:
        operation = self.call("POST", path, body).get("operation", {})
        if operation.get("state") != "succeeded":
            raise RuntimeError(f"{path}: {operation}")
        result: dict[str, Any] = operation["result"]
        return result

    def create(self, **fields: object) -> str:
        return str(self.operate("/v1/sandboxes", {"template": "base", **fields})["sandbox_id"])

    def create_and_run(self, argv: list[str]) -> None:
        self.run(self.create(), argv)

    def run(self, sandbox: str, argv: list[str]) -> None:
        attach = self.call("POST", f"/v1/sandboxes/{sandbox}/commands", {"command": argv})["attach"]
        events = self.send("GET", attach["events_url"], token=attach["token"])
        if b'"exit_code":0,' not in events:
            raise RuntimeError(f"{argv} failed: {events!r}")

    def delete_all(self) -> None:
        for sandbox in self.call("GET", "/v1/sandboxes")["data"]:
            self.call("DELETE", f"/v1/sandboxes/{sandbox['id']}")

    def settle(self) -> None:
        self.delete_all()
        while (pool := self.call("GET", "/v1/host")["pool"])["ready"] < pool["size"]:
            time.sleep(0.05)

    def jailed(self, name: str) -> list[int]:
        """The launcher's children whose name starts so, oldest first."""
        (launcher,) = children(self.process.pid)
        pids = children(launcher)
        return [pid for pid in pids if Path(f"/proc/{pid}/comm").read_text().startswith(name)]

    def snapshot(self, memory_mib: int = 512) -> Path:
        """The template of that size."""
        memories = self.directory.glob("state/snapshots/*/memory")
        return next(each.parent for each in memories if each.stat().st_size == memory_mib << 20)
