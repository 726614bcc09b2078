"""Just enough of the guest agent's protocol (src/wire) to run a command with no server."""

import os
import socket
import struct
import time

IDENTIFY, SPAWN, READ_OUTPUT = 2, 10, 11
REPLY_OK = 0x80


def text(value: str | bytes) -> bytes:
    data = value.encode() if isinstance(value, str) else value
    return struct.pack("<I", len(data)) + data


class Agent:
    def __init__(self, channel: socket.socket) -> None:
        self.channel = channel
        self.replies = channel.makefile("rb")

    def close(self) -> None:
        self.replies.close()
        self.channel.close()

    def call(self, op: int, payload: bytes) -> bytes:
        self.channel.sendall(struct.pack("<BBII", 0xF5, op, 1, len(payload)) + payload + b"\xfa")
        _, kind, _, length = struct.unpack("<BBII", self.replies.read(10))
        reply = self.replies.read(length + 1)[:-1]
        if kind != REPLY_OK:
            raise RuntimeError(f"the agent refused: {reply!r}")
        return reply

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
