import os
import time
from collections.abc import Callable, Iterator
from importlib.metadata import version
from typing import Any, TypeVar

import httpx
import pytest
from e2b import Sandbox

T = TypeVar("T")
Create = Callable[..., Sandbox]

BASELINE = version("e2b") == "2.21.1"
LOOPBACK = os.environ.get("E2B_SANDBOX_URL")
newer_client = pytest.mark.skipif(BASELINE, reason="e2b 2.21.1 has no such call")

PORT = 8000
# Answers each request with its head.
MIRROR = f"""
import itertools, socket
listener = socket.create_server(("127.0.0.1", {PORT}))
print("ready", flush=True)
while True:
    with listener.accept()[0] as peer, peer.makefile("rb") as lines:
        head = b"".join(itertools.takewhile(bytes.strip, lines))
        peer.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\n" + head)
"""


def eventually(check: Callable[[], T]) -> T:
    """Returns the first true result. The timeout is only so that a failure ends."""
    deadline = time.monotonic() + 120
    while not (result := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return result


def read_until(events: Iterator[Any], text: str) -> str:
    """Takes a command's or a terminal's output until it has `text`."""
    seen = ""
    while text not in seen:
        stdout, stderr, terminal = next(events)
        seen += stdout or stderr or terminal.decode(errors="replace")
    return seen


def serve_mirror(sandbox: Sandbox) -> int:
    """Returns its pid."""
    command = sandbox.commands.run(
        'exec python3 -Sc "$CODE"', envs={"CODE": MIRROR}, background=True, timeout=0
    )
    events = iter(command)
    read_until(events, "ready\n")
    command.disconnect()
    return int(command.pid)


def visit(sandbox: Sandbox, port: int = PORT, token: str | None = None) -> httpx.Response:
    host = sandbox.get_host(port)
    headers = {"Host": host} | ({"e2b-traffic-access-token": token} if token else {})
    return httpx.get(LOOPBACK or f"https://{host}", headers=headers, timeout=120)


def state(sandbox: Sandbox) -> str:
    return str(sandbox.get_info().state.value)
