"""HTTP clients on a guest's sockets. They send whatever they are told to."""

from contextlib import suppress

import pytest
from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection

from .guest import GuestError, Response

each_protocol = pytest.mark.parametrize("protocol", ["http", "https", "h2"])
each_tls_protocol = pytest.mark.parametrize("protocol", ["https", "h2"])


def dial(guest, protocol, host, port=None, via=None):
    """A connection that has `ask`."""
    if protocol == "http":
        return guest.connect(host, port or 80, via)
    return (Http2 if protocol == "h2" else type(guest).tls)(guest, host, port or 443, via)


class Http2:
    def __init__(self, guest, host, port=443, via=None):
        self.socket = guest.tls(host, port, via, protocols=["h2"])
        assert self.socket.protocol == "h2"
        lenient = {"validate_outbound_headers": False, "normalize_outbound_headers": False}
        self.session = H2Connection(H2Configuration(header_encoding="latin-1", **lenient))
        self.session.initiate_connection()
        self.responses = {}
        self.ended = {}  # For each stream that has ended, whether it was complete.
        self.unread = set()  # Streams that get no more flow-control credit.

    def flush(self):
        self.socket.send(self.session.data_to_send())

    def open(self, target="/", method="GET", headers=None, host=None, end=True):
        line = {":method": method, ":scheme": "https", ":path": target}
        fields = {**line, ":authority": host or self.socket.host, **(headers or {})}
        return self.open_with([each for each in fields.items() if each[1]], end)

    def open_with(self, fields, end):
        stream = self.session.get_next_available_stream_id()
        self.session.send_headers(stream, fields, end)
        self.responses[stream] = Response(None, {})
        self.flush()
        return stream

    def send(self, stream, data, end=False):
        self.session.send_data(stream, data, end)
        self.flush()

    def pump(self):
        with suppress(GuestError):
            self.flush()
        data = self.socket.receive()
        if not data:
            self.ended = {**dict.fromkeys(self.responses, False), **self.ended}
        for event in self.session.receive_data(data):
            response = self.responses.get(stream := getattr(event, "stream_id", None))
            match event:
                case events.ResponseReceived():
                    response.headers = dict(event.headers)
                    response.status = int(response.headers[":status"])
                    response.ended_with_headers = bool(event.stream_ended)
                case events.DataReceived():
                    response.body += event.data
                    if stream not in self.unread:
                        self.session.acknowledge_received_data(event.flow_controlled_length, stream)
                case events.TrailersReceived():
                    response.trailers = dict(event.headers)
                case events.StreamEnded() | events.StreamReset():
                    self.ended.setdefault(stream, isinstance(event, events.StreamEnded))

    def until(self, stream, text=None):
        """The response once its body has `text`, or once it has ended. A reset has no status."""
        while stream not in self.ended and not (text and text in self.responses[stream].body):
            self.pump()
        return self.responses[stream]

    def ask(self, target="/", method="GET", headers=None, body=b"", host=None):
        stream = self.open(target, method, headers, host, end=not body)
        if body:
            self.send(stream, body, end=True)
        return self.until(stream)
