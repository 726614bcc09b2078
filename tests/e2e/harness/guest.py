"""Sockets in a guest, driven from here. One Python stays running there: it is slow to start."""

import ast
import base64
import http.client
import io
import itertools
import socket
import struct
from dataclasses import dataclass, field
from pathlib import Path

GUEST, GATEWAY = "169.254.0.21", "169.254.0.22"


class GuestError(OSError):
    """A call failed in the guest. One that timed out fails the test instead."""


@dataclass
class Response:
    status: int
    headers: dict
    body: bytes = b""
    trailers: dict = field(default_factory=dict)
    ended_with_headers: bool = False

    @property
    def verdict(self):
        return self.status, self.headers.get("x-space-rule")


ALLOWED = (200, None)


def policy(*allow, deny=(), default="deny", **more):
    """A destination given as text is a name, a wildcard, an address or a range."""
    egress = {"allow": list(map(rule, allow)), "deny": list(map(rule, deny))}
    return {"egress": {"default_action": default, **egress}, **more}


def rule(destination, **more):
    if isinstance(destination, dict):
        return destination
    if "/" in destination:
        return {"cidr": destination, **more}
    if ":" in destination or destination[-1].isdigit():
        return {"ip": destination, **more}
    return {"wildcard_domain" if "*" in destination else "domain": destination, **more}


def message(host, target="/", method="GET", headers=None, body=b""):
    fields = {"Host": host, **({"Content-Length": len(body)} if body else {}), **(headers or {})}
    lines = [f"{method} {target} HTTP/1.1", *(f"{name}: {each}" for name, each in fields.items())]
    return "\r\n".join([*lines, "", ""]).encode() + body


def checksum(data):
    total = sum(struct.unpack(f"!{len(data) // 2}H", data))
    return (-total % 0xFFFF).to_bytes(2)


class Incoming(io.RawIOBase):
    def __init__(self, source):
        self.source = source

    def readable(self):
        return True

    def readinto(self, buffer):
        data = self.source.call("recv", len(buffer))
        buffer[: len(data)] = data
        return len(data)


class Buffer(io.BufferedReader):
    def close(self):
        """Does nothing, because http.client closes its file after each response."""


class Socket:
    numbers = itertools.count()

    def __init__(self, guest, *kind):
        self.guest = guest
        self.number = next(self.numbers)
        self.host = None
        self.incoming = Buffer(Incoming(self), 1 << 16)
        guest.call("make", self.number, *map(int, kind))

    def call(self, method, *arguments):
        return self.guest.call(f"sockets[{self.number}].{method}", *arguments)

    def start_tls(self, name, protocols=("http/1.1",), roots=None):
        self.protocol = self.guest.call("start_tls", self.number, name, list(protocols), roots)
        return self

    def send(self, data):
        for at in range(0, len(data), 1 << 15):
            self.call("sendall", data[at : at + (1 << 15)])
        return self

    def receive(self):
        """Returns no bytes once the connection is closed or reset."""
        try:
            return self.incoming.read1()
        except GuestError:
            return b""

    def rest(self):
        return b"".join(iter(self.receive, b""))

    def echo(self, line=b"ping\n"):
        """What comes back, which is nothing if the connection has been cut."""
        try:
            return self.send(line).incoming.readline()
        except GuestError:
            return b""

    def makefile(self, _):
        return self.incoming

    def begin(self, method="GET"):
        """A response whose body is still to be read."""
        response = http.client.HTTPResponse(self, method=method)
        response.begin()
        return response

    def response(self, method="GET"):
        raw = self.begin(method)
        headers = {name.lower(): value for name, value in raw.getheaders()}
        return Response(raw.status, headers, raw.read())

    def send_request(self, target="/", method="GET", headers=None, body=b"", host=None):
        return self.send(message(host or self.host, target, method, headers, body))

    def ask(self, target="/", method="GET", headers=None, body=b"", host=None):
        return self.send_request(target, method, headers, body, host).response(method)


class Guest:
    def __init__(self, server, box):
        self.server = server
        self.box = box
        program = Path(__file__).with_name("in_guest.py").read_text()
        self.session = box.start(["python3", "-c", program], user="root", stdin=True)
        self.attachment = self.attached_to = None
        self.seq = 0
        self.log_cursor, self.log_start = {}, 0

    def call(self, function, *arguments):
        return self.evaluate(f"{function}(*{arguments!a})")

    def evaluate(self, expression):
        if self.attached_to is not self.server.process:
            self.detach()
            resume = f"?last_event_id={self.seq}" if self.seq else ""
            self.attachment = self.server.client.attach(self.session, resume)
            self.attached_to = self.server.process
        self.attachment.type(f"{expression}\n".encode())
        output = b""
        while not output.endswith(b"\n"):
            frame = self.attachment.receive()
            assert frame["type"] not in ("error", "process_exited"), self.attachment.run.stderr
            if frame["type"] == "stdout":
                output += base64.b64decode(frame["data_base64"])
                self.seq = frame["seq"]
        self.attachment.run.frames.clear()
        error, result = ast.literal_eval(output.decode())
        assert error != "TimeoutError", expression[:200]
        if error:
            raise GuestError(f"{error}: {result}")
        return result

    def detach(self):
        if self.attachment:
            self.attachment.socket.close()
        self.attachment = self.attached_to = None

    def reset(self):
        """Back to no network, no sockets and, as far as `log` shows, no history."""
        self.call("close_all")
        self.allow()
        self.log_start = max((each["id"] for each in self.log()), default=self.log_start)
        return self

    def set_policy(self, document):
        return self.server.client.request("PUT", f"{self.box.path}/network-policy", document)

    def allow(self, *destinations, **more):
        self.set_policy(policy(*destinations, **more)).ok()

    def give(self, secret, **fields):
        """Gives it a secret. Returns the variables that a new command then has for it."""
        self.server.client.request("PUT", f"{self.box.path}/secrets/{secret}", fields).ok()
        names = [each["env"] for each in self.box.get().ok()["secrets"] if each["name"] == secret]
        return dict(zip(names, self.box.out(["printenv", *names]).split(), strict=True))

    def take(self, secret):
        return self.server.client.request("DELETE", f"{self.box.path}/secrets/{secret}")

    def log(self, **wanted):
        """The entries since `reset` that have these values."""
        entries, query = [], self.log_cursor
        while True:
            page = self.box.get("/network-log", limit=50, **query).ok()
            entries += [each for each in page["data"] if each["id"] > self.log_start]
            if page["next_cursor"] is None:
                return [each for each in entries if wanted.items() <= each.items()]
            query = {"cursor": page["next_cursor"]}
            if not entries:
                self.log_cursor = query

    def resolve(self, name):
        return self.call("socket.gethostbyname", name)

    def socket(self, *kind):
        return Socket(self, *kind)

    def connect(self, host, port=80, via=None):
        """Connects to `host`, or to `via` while naming `host` in requests."""
        made = self.socket()
        made.call("connect", (via or host, port))
        made.host = host if port in (80, 443) else f"{host}:{port}"
        return made

    def tls(self, host, port=443, via=None, **options):
        return self.connect(host, port, via).start_tls(host, **options)

    def udp(self, address, port):
        made = self.socket(socket.SOCK_DGRAM)
        made.call("connect", (address, port))
        return made

    def send_frame(self, source, target, protocol, payload, ports=None):
        """Puts an IP packet on the link, past the guest's own stack. `ports` adds a UDP header."""
        if ports:
            payload = struct.pack("!4H", *ports, 8 + len(payload), 0) + payload
        start = struct.pack("!BBHIBB", 0x45, 0, 20 + len(payload), 0, 64, protocol)
        addresses = socket.inet_aton(source) + socket.inet_aton(target)
        self.call("send_frame", GATEWAY, start + checksum(start + addresses) + addresses + payload)

    def get(self, host, target="/", **options):
        return self.tls(host).ask(target, **options)

    def get_plain(self, host, port, target="/", method="GET", headers=None, body=b""):
        """Connects and sends at once. After a pause, the gateway would assume it is not HTTP."""
        made, request = self.socket(), message(f"{host}:{port}", target, method, headers, body)
        self.call("connect_and_send", made.number, (host, port), request)
        return made.response(method)

    def echo(self, host, port, line=b"ping\n"):
        """What another protocol gets back, which is nothing if it is refused."""
        try:
            return self.connect(host, port).echo(line)
        except GuestError:
            return b""

    def curl(self, *arguments):
        return self.box.out(["curl", "-sS", *arguments], user="root")
