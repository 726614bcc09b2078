"""A real `space serve`, used through its HTTP API."""

import json
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from client import Connection
from usage import descendants, name_of

SPACE = Path(__file__).resolve().parents[1] / "build/bin/space"
# Its pool has a fixed size. An idle guest uses far less memory than it has, and no baseline has a
# limit on its network.
CONFIG = """\
[vm]
runtime = "qemu"
{stand_in}memory_mib = {guest_mib}
[pool]
size = {pool_size}
memory_mib = 0
[limits]
memory_mib = 1000000
network_mib_per_s = 1000000
"""
REFILL_PATIENCE_SECONDS, REUSE_SECONDS = 600, 300


class Product(ExitStack):
    def __init__(
        self,
        pool_size: int,
        more_config: str = "",
        inside: Path | None = None,
        guest_mib: int = 512,
        stand_in: Path | None = None,
    ) -> None:
        super().__init__()
        self.directory = Path(self.enter_context(tempfile.TemporaryDirectory(dir=inside)))
        self.log = self.directory / "bench.log"
        self.pool_size, self.more_config, self.guest_mib = pool_size, more_config, guest_mib
        self.stand_in = f'qemu = "{stand_in}"\naccelerator = "tcg"\n' if stand_in else ""
        self.connections: dict[int, Connection] = {}
        self.callback(self.stop)
        self.start()
        self.callback(self.delete_all)

    def __exit__(self, *failure: Any) -> bool:
        if failure[0]:
            print(*self.log.read_text().splitlines()[-20:], sep="\n")
            self.disconnect()  # One may be in the middle of a request.
        return bool(super().__exit__(*failure))

    def start(self) -> None:
        config = CONFIG.format(
            guest_mib=self.guest_mib, pool_size=self.pool_size, stand_in=self.stand_in
        )
        (self.directory / "config.toml").write_text(config + self.more_config)
        where = ["--data-dir", str(self.directory)]
        with self.log.open("a") as log:
            # Out of the reach of Ctrl-C, so that it is still there to delete its sandboxes.
            self.process = subprocess.Popen(
                [SPACE, "serve", *where], stdout=log, stderr=log, start_new_session=True
            )
        ask = [str(SPACE), "env", "--json", *where]
        while not (answer := subprocess.run(ask, capture_output=True).stdout):
            if self.process.poll() is not None:
                raise RuntimeError(f"the server did not start:\n{self.log.read_text()}")
        variables = json.loads(answer)
        self.key, self.e2b_key = variables["SPACE_API_TOKEN"], variables["E2B_API_KEY"]
        self.address = variables["SPACE_API_URL"].removeprefix("http://")
        self.variables = {name: variables[name] for name in ("SPACE_API_URL", "SPACE_API_TOKEN")}
        self.e2b_variables = {name: variables[name] for name in variables if name[:4] == "E2B_"}
        self.headers = f"Authorization: Bearer {self.key}\r\nContent-Type: application/json\r\n"

    def stop(self) -> None:
        self.disconnect()
        self.process.terminate()
        self.process.wait()

    @contextmanager
    def stopped(self) -> Iterator[None]:
        self.stop()
        try:
            yield
        finally:
            self.start()

    def restart(self, pool_size: int) -> None:
        """As a fresh process with no sandbox and a full pool. It keeps its template."""
        self.delete_all()
        with self.stopped():
            self.pool_size = pool_size
        self.create_and_run(["true"])
        self.settle()

    @property
    def http(self) -> Connection:
        """This thread's. It is replaced well before the server would drop it as idle."""
        connection = self.connections.get(thread := threading.get_ident())
        if connection and time.monotonic() - connection.used < REUSE_SECONDS:
            return connection
        if connection:
            connection.close()
        connection = self.connections[thread] = Connection(self.address)
        return connection

    def disconnect(self) -> None:
        while self.connections:
            self.connections.popitem()[1].close()

    def send(self, method: str, path: str, body: object = None) -> bytes:
        data = json.dumps(body).encode() if body else b""
        headers = f"{self.headers}Prefer: wait=300\r\n"
        return b"".join(self.http.request(f"{method} {path}", headers, data))

    def call(self, method: str, path: str, body: object = None) -> dict[str, Any]:
        reply: dict[str, Any] = json.loads(self.send(method, path, body))
        return reply

    def host(self) -> dict[str, Any]:
        return self.call("GET", "/v1/host")

    def operate(self, path: str, body: object = None, method: str = "POST") -> dict[str, Any]:
        operation = self.call(method, path, body).get("operation", {})
        if operation.get("state") != "succeeded":
            raise RuntimeError(f"{path}: {operation}")
        result: dict[str, Any] = operation["result"]
        return result

    def create(self, **fields: object) -> str:
        return str(self.operate("/v1/sandboxes", {"template": "base", **fields})["sandbox_id"])

    def create_and_run(self, argv: list[str], **fields: object) -> str:
        self.run(sandbox := self.create(**fields), argv)
        return sandbox

    def create_running(self, argv: list[str]) -> None:
        """The same in one request."""
        self.await_exit("/v1/sandboxes:run", {"template": "base", "process": {"command": argv}})

    def run(self, sandbox: str, argv: list[str]) -> None:
        self.await_exit(f"/v1/sandboxes/{sandbox}/commands", {"command": argv})

    def await_exit(self, path: str, body: object) -> None:
        """Starts a command, and returns as soon as its exit has arrived."""
        events, headers = b"", f"{self.headers}Accept: text/event-stream\r\n"
        for piece in self.http.request(f"POST {path}", headers, json.dumps(body).encode()):
            events += piece
            if b'"exit_code":0,' in events:
                return
        raise RuntimeError(f"{body} failed: {events!r}")

    def delete(self, sandbox: str) -> None:
        self.operate(f"/v1/sandboxes/{sandbox}", method="DELETE")

    def delete_all(self) -> None:
        while page := self.call("GET", "/v1/sandboxes")["data"]:
            with ThreadPoolExecutor(4) as threads:
                list(threads.map(self.delete, [sandbox["id"] for sandbox in page]))

    def await_pool(self, path: str = "/v1/host") -> None:
        deadline = time.monotonic() + REFILL_PATIENCE_SECONDS
        while (pool := self.call("GET", path)["pool"])["ready"] < pool["size"]:
            if time.monotonic() > deadline:
                raise RuntimeError(f"the pool does not fill: {pool}")
            time.sleep(0.02)

    def settle(self) -> None:
        self.delete_all()
        self.await_pool()

    def jailed(self, name: str) -> list[int]:
        """What this run of the server has started under a name that starts so, oldest first."""
        return [pid for pid in descendants(self.process.pid) if name_of(pid).startswith(name)]

    def own_processes(self) -> list[int]:
        """The server, the launcher, the dialer and the gateways."""
        return [self.process.pid, *self.jailed("space")]

    def snapshot(self, memory_mib: int = 512) -> Path:
        """The template of that size."""
        memories = self.directory.glob("state/snapshots/*/memory")
        return next(each.parent for each in memories if each.stat().st_size == memory_mib << 20)
