"""A test server's side of a connection. It is lenient, so that it sees whatever gets through."""

import asyncio
import re
from dataclasses import dataclass, field
from http import HTTPStatus

KEPT_BYTES = 1 << 20


@dataclass
class Connection:
    address: str
    port: int
    peer: str
    sni: str | None = None
    received: bytes = b""  # Its first bytes, after TLS.
    closed: bool = False


@dataclass
class Request:
    """What a handler gets. A subclass has `read`, `start`, `write` and `end` for its protocol."""

    connection: Connection
    version: str
    method: str
    target: str
    fields: list
    body: bytes = b""
    trailers: dict = field(default_factory=dict)

    @property
    def headers(self):
        joined = {}
        for name, value in self.fields:
            joined[name] = f"{joined[name]}, {value}" if name in joined else value
        return joined

    @property
    def host(self):
        return self.headers.get(":authority") or self.headers.get("host")

    @property
    def path(self):
        return self.target.partition("?")[0]

    async def read_body(self):
        self.body = b"".join([chunk async for chunk in self.read()])
        return self.body

    async def respond(self, body=b"", status=200, headers=None):
        await self.start(status, {"content-length": str(len(body)), **(headers or {})})
        await self.write(body)
        await self.end()


class Http1Request(Request):
    reader = writer = None
    chunked = False

    async def read(self):
        if self.headers.get("expect") == "100-continue":
            self.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        if "chunked" in self.headers.get("transfer-encoding", ""):
            while size := int((await self.reader.readuntil(b"\n")).split(b";")[0], 16):
                yield (await self.reader.readexactly(size + 2))[:-2]
            self.trailers = dict(await read_fields(self.reader))
            return
        left = int(self.headers.get("content-length", 0))
        while left:
            chunk = await self.reader.readexactly(min(left, 1 << 16))
            left -= len(chunk)
            yield chunk

    async def start(self, status=200, headers=None):
        headers = dict(headers or {})
        self.chunked = "content-length" not in headers and status not in (101, 204, 304)
        if self.chunked:
            headers["transfer-encoding"] = "chunked"
        lines = [f"HTTP/1.1 {status} {HTTPStatus(status).phrase}"]
        lines += [f"{name}: {value}" for name, value in headers.items()]
        self.writer.write("\r\n".join([*lines, "", ""]).encode())

    async def write(self, data):
        if data and self.method != "HEAD":
            self.writer.write(b"%x\r\n%s\r\n" % (len(data), data) if self.chunked else data)
        await self.writer.drain()

    async def end(self, trailers=None):
        if self.chunked and self.method != "HEAD":
            lines = [f"{name}: {value}" for name, value in (trailers or {}).items()]
            self.writer.write("\r\n".join(["0", *lines, "", ""]).encode())

    async def abort(self):
        self.writer.transport.abort()


async def read_fields(reader):
    fields = []
    while line := (await reader.readuntil(b"\n")).strip():
        name, _, value = line.decode("latin-1").partition(":")
        fields.append((name.strip().lower(), value.strip()))
    return fields


class Recorder(asyncio.StreamReader):
    def __init__(self, connection):
        super().__init__(limit=1 << 18)
        self.connection = connection

    def feed_data(self, data):
        if len(self.connection.received) < KEPT_BYTES:
            self.connection.received += data
        super().feed_data(data)


async def echo(reader, writer):
    while data := await reader.read(1 << 16):
        writer.write(data)
        await writer.drain()


async def converse(connection, reader, writer, handle):
    """Speaks HTTP/1.1 or HTTP/2, or else echoes, whichever the first line calls for."""
    line = await reader.readuntil(b"\n")
    if line.startswith(b"PRI * HTTP/2"):
        from . import origin_h2  # The nested VM lacks its package.

        await origin_h2.serve(connection, line, reader, writer, handle)
        return
    while match := re.fullmatch(r"(\S+) (\S+) HTTP/(1\.\d)\s*", line.decode("latin-1")):
        request = Http1Request(connection, match[3], match[1], match[2], await read_fields(reader))
        request.reader, request.writer = reader, writer
        await handle(request)
        if writer.is_closing() or request.headers.get("connection") == "close":
            return
        line = await reader.readuntil(b"\n")
    writer.write(line)
    await echo(reader, writer)
