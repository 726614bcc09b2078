"""A real `space serve`, used through its HTTP API."""

import http.client
import json
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

SPACE = Path(__file__).resolve().parents[1] / "build/bin/space"


def children(pid: int) -> list[int]:
    return list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))


class Product(ExitStack):
    def __init__(self, pool_size: int, more_config: str = "") -> None:
        super().__init__()
        self.directory = Path(self.enter_context(tempfile.TemporaryDirectory()))
        config = f'[vm]\nruntime = "qemu"\n[pool]\nsize = {pool_size}\n{more_config}'
        (self.directory / "config.toml").write_text(config)
        where = ["--data-dir", str(self.directory)]
        self.process = self.enter_context(subprocess.Popen([SPACE, "serve", *where]))
        self.callback(self.process.terminate)
        variables = json.loads(subprocess.check_output([SPACE, "env", "--json", *where]))
        self.key = variables["SPACE_API_TOKEN"]
        self.http = http.client.HTTPConnection(variables["SPACE_API_URL"].removeprefix("http://"))
        self.callback(self.delete_all)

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

    def create_and_run(self, argv: list[str]) -> None:
        sandbox = self.call("POST", "/v1/sandboxes", {"template": "base"})["sandbox_id"]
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

    def snapshot(self) -> Path:
        return next((self.directory / "state/snapshots").iterdir())
