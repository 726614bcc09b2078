"""A test server's side of HTTP/2, with flow control in both directions."""

import asyncio
from contextlib import suppress

from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.exceptions import ProtocolError

from .origin import Request


class Http2Request(Request):
    def bind(self, session, stream, writer):
        self.session, self.stream, self.writer = session, stream, writer
        self.chunks = asyncio.Queue()
        self.window_opened = asyncio.Event()

    def flush(self):
        self.writer.write(self.session.data_to_send())

    async def read(self):
        if self.headers.get("expect") == "100-continue":
            await self.start(100)
        while event := await self.chunks.get():
            self.session.acknowledge_received_data(event.flow_controlled_length, self.stream)
            self.flush()
            if event.data:
                yield event.data

    async def start(self, status=200, headers=None):
        self.session.send_headers(self.stream, [(":status", str(status)), *(headers or {}).items()])
        self.flush()

    async def write(self, data):
        left = memoryview(b"" if self.method == "HEAD" else data)
        while left:
            size = min(self.session.local_flow_control_window(self.stream), 1 << 14)
            if size > 0:
                self.session.send_data(self.stream, bytes(left[:size]))
                left = left[size:]
                self.flush()
                await self.writer.drain()
            else:
                self.window_opened.clear()
                await self.window_opened.wait()

    async def end(self, trailers=None):
        if trailers:
            self.session.send_headers(self.stream, list(trailers.items()), end_stream=True)
        else:
            self.session.end_stream(self.stream)
        self.flush()

    async def abort(self):
        self.session.reset_stream(self.stream, 2)
        self.flush()


async def serve(connection, data, reader, writer, handle):
    options = {"header_encoding": "latin-1", "validate_inbound_headers": False}
    session = H2Connection(H2Configuration(client_side=False, **options))
    session.initiate_connection()
    requests, tasks = {}, {}

    async def run(request):
        with suppress(ProtocolError, OSError):
            await handle(request)

    def dispatch(event):
        stream = getattr(event, "stream_id", None)
        match event:
            case events.RequestReceived(headers=fields):
                line = dict(fields)[":method"], dict(fields).get(":path", "")
                requests[stream] = Http2Request(connection, "2", *line, list(fields))
                requests[stream].bind(session, stream, writer)
                tasks[stream] = asyncio.create_task(run(requests[stream]))
            case events.DataReceived():
                requests[stream].chunks.put_nowait(event)
            case events.TrailersReceived():
                requests[stream].trailers = dict(event.headers)
            case events.StreamEnded():
                requests[stream].chunks.put_nowait(None)
            case events.StreamReset() if stream in tasks:
                tasks[stream].cancel()
            case events.WindowUpdated() | events.RemoteSettingsChanged():
                for request in requests.values():
                    request.window_opened.set()

    try:
        while data:
            for event in session.receive_data(data):
                dispatch(event)
            writer.write(session.data_to_send())
            data = await reader.read(1 << 16)
    finally:
        for task in tasks.values():
            task.cancel()
