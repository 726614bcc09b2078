"""The part `ports` of running.py: bulk data through a guest's port, and a keystroke beside it."""

import json
import os
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from itertools import repeat
from typing import TypeVar
from urllib.parse import urlsplit

from client import PIECE_BYTES, Connection
from product import SPACE, Product
from report import MIB, Report, Target, interleave, milliseconds, percentile

PORT, SIZE_MIB = 8000, int(os.environ.get("BENCH_PORT_MIB", "128"))
SIZE = SIZE_MIB * MIB
KEYSTROKES_A_ROUND, KEYSTROKE_GAP_SECONDS = 20, 0.05
# Longer than the agent gives way to a keystroke, in src/guest/socket_table.cc.
TYPING_PAUSE_SECONDS = 2.5
T = TypeVar("T")
U = TypeVar("U")
# In the guest. `serve` answers a GET with SIZE bytes, and reads as many from a PUT. `GET` and `PUT`
# are its client, which saves how many milliseconds it took.
PEER = f"""
import socket, sys, time
piece = bytearray({PIECE_BYTES})
def give(stream):
    for _ in range({SIZE // PIECE_BYTES}):
        stream.write(piece)
def take(stream):
    assert sum(stream.readinto(piece) for _ in range({SIZE // PIECE_BYTES})) == {SIZE}
def head(stream):
    return list(iter(stream.readline, b"\\r\\n"))[0]
def send(stream, line, body):
    stream.write(f"{{line}}\\r\\nContent-Length: {{{SIZE} * body}}\\r\\n\\r\\n".encode())
    if body:
        give(stream)
    stream.flush()
if sys.argv[1] == "serve":
    listener = socket.create_server(("127.0.0.1", {PORT}))
    open("listening", "w").close()
    while True:
        with listener.accept()[0] as peer, peer.makefile("rwb") as stream:
            if uploads := head(stream).startswith(b"PUT"):
                take(stream)
            send(stream, "HTTP/1.1 200 OK", not uploads)
start, uploads = time.perf_counter(), sys.argv[1] == "PUT"
stream = socket.create_connection(("127.0.0.1", {PORT})).makefile("rwb")
send(stream, sys.argv[1] + " / HTTP/1.1", uploads)
head(stream)
if not uploads:
    take(stream)
open("elapsed", "w").write(str((time.perf_counter() - start) * 1000))
"""


class Terminal:
    """A terminal's WebSocket, with just enough of that protocol for short frames."""

    def __init__(self, product: Product, sandbox: str) -> None:
        path = f"/v1/sandboxes/{sandbox}/terminal-sessions"
        attach = product.call("POST", path, {"command": ["cat"]})["attach"]
        self.connection = Connection(product.address)
        self.connection.request(
            f"GET {attach['url']}",
            f"Authorization: Bearer {attach['token']}\r\nConnection: Upgrade\r\n"
            "Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
            "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n",
        )

    def close(self) -> None:
        self.connection.close()

    def receive(self) -> str:
        replies = self.connection.replies
        if (length := replies.read(2)[1]) == 126:
            length = int.from_bytes(replies.read(2), "big")
        return str(json.loads(replies.read(length))["type"])

    def press_key(self) -> None:
        """Returns once its echo has arrived."""
        frame = b'{"type":"input","data_base64":"eA=="}'
        self.connection.socket.sendall(bytes([0x81, 0x80 | len(frame), 0, 0, 0, 0]) + frame)
        while self.receive() != "stdout":
            pass

    def time_keys(self, count: int) -> list[float]:
        """The first comes after a pause."""
        time.sleep(TYPING_PAUSE_SECONDS)
        return [milliseconds(self.press_key, rest=KEYSTROKE_GAP_SECONDS) for _ in range(count)]


def transfer(address: str, host: str, target: str, headers: str, method: str) -> None:
    with closing(Connection(address)) as connection:
        connection.address = host
        size = SIZE if method == "PUT" else 0
        body = repeat(bytes(PIECE_BYTES), size // PIECE_BYTES)
        got = sum(map(len, connection.request(f"{method} {target}", headers, b"", body, size)))
        if method == "GET" and got != SIZE:
            raise RuntimeError(f"{got} bytes of {SIZE} came")


@contextmanager
def forwarded(product: Product, sandbox: str) -> Iterator[str]:
    """The address that `space port-forward` listens on."""
    command = [str(SPACE), "port-forward", sandbox, f"0:{PORT}"]
    with subprocess.Popen(command, env=product.variables, stdout=subprocess.PIPE, text=True) as cli:
        try:
            assert cli.stdout
            yield cli.stdout.readline().strip()
        finally:
            cli.terminate()


def beside(load: Callable[[], T], measure: Callable[[], U]) -> tuple[list[T], U]:
    """Repeats `load` for as long as `measure` takes, and returns the results of both."""
    done = threading.Event()

    def repeat_load() -> list[T]:
        return [load() for _ in iter(done.is_set, True)]

    with ThreadPoolExecutor(1) as thread:
        loading = thread.submit(repeat_load)
        try:
            measured = measure()
        finally:
            done.set()
        return loading.result(), measured


def ports(report: Report, product: Product) -> None:
    sandbox = product.create()
    box = f"/v1/sandboxes/{sandbox}"
    product.call("POST", f"{box}/commands", {"command": ["python3", "-c", PEER, "serve"]})
    product.run(sandbox, ["sh", "-c", "until test -e listening; do sleep 0.1; done"])
    exposure = product.call("POST", f"{box}/ports/{PORT}/open", {"visibility": "public"})
    preview = urlsplit(exposure["exposure"]["url"]).netloc
    key = f"Authorization: Bearer {product.key}\r\n"
    file = partial(transfer, product.address, product.address, f"{box}/files?path=large", key)

    def speed(move: Callable[[str], None], method: str) -> float:
        return SIZE_MIB * 1000 / milliseconds(partial(move, method))

    def loopback(method: str) -> float:
        product.run(sandbox, ["python3", "-c", PEER, method])
        return SIZE_MIB * 1000 / float(product.send("GET", f"{box}/files?path=elapsed"))

    with forwarded(product, sandbox) as local, closing(Terminal(product, sandbox)) as terminal:
        routes = {
            "A forwarded port": partial(transfer, local, local, "/", ""),
            "A preview": partial(transfer, product.address, preview, "/", ""),
        }
        keys = partial(terminal.time_keys, KEYSTROKES_A_ROUND * report.rounds)
        for way, method in [("in", "PUT"), ("out", "GET")]:
            trials = [partial(speed, move, method) for move in [file, *routes.values()]]
            files, *ours, own = interleave(report.rounds, *trials, partial(loopback, method))
            floors = [("a file", files), ("the guest's loopback", own)]
            slower = min(floors, key=lambda floor: percentile(floor[1], 50))
            for name, samples in zip(routes, ours, strict=True):
                report.add(f"{name}, {way}", "MiB/s", samples, slower, Target(0.9, least=True))
            idle = keys()
            load = partial(speed, routes["A forwarded port"], method)
            speeds, busy = beside(load, keys)
            name = f"A keystroke beside a forwarded port, {way}"
            report.add(name, "ms", busy, ("idle", idle), Target(2))
            report.add(f"The first after a pause, {way}", "ms", busy[:1], ("idle", idle))
            report.add(f"That port at its slowest meanwhile, {way}", "MiB/s", [min(speeds)], slower)
            time.sleep(TYPING_PAUSE_SECONDS)
    product.delete_all()
