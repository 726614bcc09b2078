"""Just enough HTTP/1.1 to cost about what agent.py does. http.client would distort short times."""

import socket
import struct
import time
from collections.abc import Iterable, Iterator

PIECE_BYTES = 256 << 10
PATIENCE_SECONDS = 600


class Connection:
    def __init__(self, address: str) -> None:
        host, _, port = address.rpartition(":")
        self.address = address
        self.socket = socket.create_connection((host, int(port)))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # Python's own timeout would poll before each call.
        for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
            self.socket.setsockopt(
                socket.SOL_SOCKET, option, struct.pack("ll", PATIENCE_SECONDS, 0)
            )
        self.replies = self.socket.makefile("rb")
        self.unread: Iterator[bytes] = iter(())
        self.used = time.monotonic()

    def close(self) -> None:
        self.replies.close()
        self.socket.close()

    def request(
        self,
        line: str,
        headers: str,
        body: bytes = b"",
        more: Iterable[bytes] = (),
        more_bytes: int = 0,
    ) -> Iterator[bytes]:
        """The pieces of the reply's body, as they arrive. The next request skips what is left.
        `line` is a method and a path, each of `headers` ends in CRLF, and `more` follows `body`."""
        self.used = time.monotonic()
        for _ in self.unread:
            pass
        head = f"{line} HTTP/1.1\r\nHost: {self.address}\r\n{headers}"
        if not line.startswith("GET"):
            head += f"Content-Length: {len(body) + more_bytes}\r\n"
        self.socket.sendall(f"{head}\r\n".encode() + body)
        for piece in more:
            self.socket.sendall(piece)
        status, length = int(self.read_line()[9:12]), None
        while (field := self.read_line().lower()) != b"\r\n":
            if field.startswith(b"content-length:"):
                length = int(field[15:])
        if status == 204:
            length = 0
        self.unread = self.chunks() if length is None else self.pieces(length)
        if status >= 300:
            raise RuntimeError(f"{line}: {status} {b''.join(self.unread)!r}")
        return self.unread

    def read_line(self) -> bytes:
        if not (line := self.replies.readline()):
            raise ConnectionError("the server did not answer")
        return line

    def pieces(self, length: int) -> Iterator[bytes]:
        while length > 0:
            if not (piece := self.replies.read(min(length, PIECE_BYTES))):
                raise ConnectionError("the reply was cut short")
            length -= len(piece)
            yield piece

    def chunks(self) -> Iterator[bytes]:
        while length := int(self.read_line(), 16):
            yield from self.pieces(length)
            self.read_line()
        self.read_line()
