"""Just enough of the guest agent's protocol (src/wire) for commands and files, with no server."""

import os
import socket
import struct
import time
from collections.abc import Iterable, Iterator

IDENTIFY, SPAWN, READ_OUTPUT = 2, 10, 11
OPEN_TO_READ, READ_CHUNK, OPEN_TO_WRITE, WRITE_CHUNK, CLOSE_FILE = 36, 37, 38, 39, 40
REPLY_OK = 0x80
# As in src/guest_io/file_transfer.cc: the size of a file's chunks, and how many are in flight.
CHUNK_BYTES, WINDOW = 256 << 10, 3


def text(value: str | bytes) -> bytes:
    data = value.encode() if isinstance(value, str) else value
    return struct.pack("<I", len(data)) + data


class Agent:
    def __init__(self, channel: socket.socket) -> None:
        self.channel = channel
        self.replies = channel.makefile("rb")
        self.calls = 0

    def close(self) -> None:
        self.replies.close()
        self.channel.close()

    def send(self, op: int, payload: bytes) -> None:
        self.calls += 1
        head = struct.pack("<BBII", 0xF5, op, self.calls, len(payload))
        self.channel.sendall(b"".join((head, payload, b"\xfa")))

    def receive(self) -> bytes:
        _, kind, _, length = struct.unpack("<BBII", self.replies.read(10))
        reply = self.replies.read(length)
        self.replies.read(1)
        if kind != REPLY_OK:
            raise RuntimeError(f"the agent refused: {reply!r}")
        return reply

    def call(self, op: int, payload: bytes) -> bytes:
        self.send(op, payload)
        return self.receive()

    def pipeline(self, op: int, payloads: Iterable[bytes]) -> Iterator[bytes]:
        """The replies, in the order that they come."""
        in_flight = 0
        for payload in payloads:
            self.send(op, payload)
            in_flight += 1
            if in_flight == WINDOW:
                in_flight -= 1
                yield self.receive()
        for _ in range(in_flight):
            yield self.receive()

    def write_file(self, path: str, chunk: bytes, count: int) -> int:
        """It holds `chunk` so many times. Returns its size."""
        handle, data = self.call(OPEN_TO_WRITE, text("") + text(path))[:8], text(chunk)
        chunks = (handle + struct.pack("<Q", at * len(chunk)) + data for at in range(count))
        size = sum(len(chunk) for _ in self.pipeline(WRITE_CHUNK, chunks))
        self.call(CLOSE_FILE, handle + b"\1")
        return size

    def read_file(self, path: str) -> int:
        """Returns how many bytes came."""
        handle, size = struct.unpack_from("<QQ", self.call(OPEN_TO_READ, text("") + text(path)))
        parts = (struct.pack("<QQI", handle, at, CHUNK_BYTES) for at in range(0, size, CHUNK_BYTES))
        got = sum(int.from_bytes(reply[:4], "little") for reply in self.pipeline(READ_CHUNK, parts))
        self.call(CLOSE_FILE, struct.pack("<Q?", handle, False))
        return got

    def identify(self) -> None:
        now = struct.pack("<q", time.time_ns() // 1000)
        self.call(IDENTIFY, text(os.urandom(64)) + now + text("sbx-000000000000") + text("0" * 32))

    def run(self, argv: list[str]) -> None:
        name = text(os.urandom(8).hex())
        self.call(SPAWN, name + struct.pack("<I", len(argv)) + b"".join(map(text, argv)))
        after = 0
        while True:
            reply = self.call(READ_OUTPUT, name + struct.pack("<QQI", 1, after, 5000))
            _, _, chunks = struct.unpack_from("<iQI", reply)
            at = 16
            for _ in range(chunks):
                at += 5 + struct.unpack_from("<BI", reply, at)[1]
            after += chunks
            if reply[at]:
                if code := struct.unpack_from("<Bi", reply, at + 1)[1]:
                    raise RuntimeError(f"{argv} exited with {code}")
                return
