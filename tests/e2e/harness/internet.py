"""What sandboxes can reach: servers in a second network namespace, which record all they get.

Only these addresses have a route. Every port speaks TLS, HTTP/1.1, HTTP/2 or echo, whichever the
client begins with, and every name is served at every address, as on a CDN.
"""

import asyncio
import ctypes
import json
import os
import socket
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from . import dns, origin
from .certificates import Authority

# The documentation ranges count as public.
HOST, HOST_V6 = "198.51.100.1", "2001:db8:1::1"  # The near end of the link.
SHARED = "198.51.100.10"
OTHER = "198.51.100.11"
FORBIDDEN = "203.0.113.20"
RESOLVER = "198.51.100.53"
PROXY = "198.51.100.31"
PUBLIC_V6 = "2001:db8:2::10"
REACHABLE = "10.77.1.10"  # Private, and listed in egress.reachable_private.
PRIVATE = "10.77.0.10"
MORE_PRIVATE = {
    "rfc1918_172": "172.16.0.10",
    "rfc1918_192": "192.168.77.10",
    "carrier_nat": "100.64.0.10",
    "unique_local": "fd77::10",
    "hosts_v6_network": "2001:db8:1:7::10",
    "nat64": "64:ff9b::a4d:a",
    "6to4": "2002:a4d:a::1",
}
ADDRESSES = [SHARED, OTHER, FORBIDDEN, RESOLVER, PROXY, PUBLIC_V6, REACHABLE, PRIVATE]

PORT = 7080  # No rule covers it by default. The host's own addresses listen on it too.
GREETING_PORT = 7022  # The server speaks first.
PROXY_PORT = 3128
GREETING = b"220 ready\r\n"

ZONE = {
    "allowed.test": [SHARED],
    "neighbour.test": [SHARED],
    "api.allowed.test": [SHARED],
    "a.b.allowed.test": [SHARED],
    "h1.test": [SHARED],  # Offers no HTTP/2.
    "other.test": [OTHER],
    "forbidden.test": [FORBIDDEN],
    "v6.test": [PUBLIC_V6],
    "reachable.test": [REACHABLE],
    "untrusted.test": [OTHER],
    "wrong-name.test": [OTHER],
    "expired.test": [OTHER],
    "registry.test": [SHARED],
    "private.test": [SHARED],
    "tokens.test": [SHARED],
    "auth.tokens.test": [OTHER],
}


@dataclass
class Datagram:
    address: str
    port: int
    data: bytes


def ip(*commands):
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


def add_address(address, device):
    return f"address add {address} dev {device}" + " nodad" * (":" in address)


def plain(address):
    return address[0].removeprefix("::ffff:")


async def hello(request):
    await request.read_body()
    await request.respond(f"hello from {request.host}".encode())


class Internet:
    def __init__(self, directory):
        self.directory = directory
        self.authority = Authority(directory)
        self.contexts = {}
        self.listeners = []
        self.tasks = set()
        self.forget()
        self.loop = asyncio.new_event_loop()
        self.thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self.thread.start()
        self.call(self.build())
        ip(
            add_address(HOST, "near"),
            add_address(HOST_V6, "near"),
            "link set near up",
            *(f"route add {each} dev near" for each in [*ADDRESSES, *MORE_PRIVATE.values()]),
        )
        self.loop.call_soon_threadsafe(self.listen, self.bind(PORT), self.site)

    def config(self, *, reachable=(REACHABLE,), more=""):
        return f"""
[egress]
resolvers = ["{RESOLVER}"]
extra_ca_file = "{self.authority.root}"
reachable_private = {json.dumps(reachable)}
{more}
"""

    def forget(self):
        """Returns to the state before any test."""
        self.zone = dict(ZONE)
        self.routes = {}
        self.connections = []
        self.requests = []
        self.datagrams = []
        self.queries = []
        self.tunnels = []  # The proxy's CONNECT requests.

    def route(self, path):
        """Decorates the handler of the paths that begin with `path`."""
        return lambda handler: self.routes.setdefault(path, handler)

    def call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result()

    def settle(self):
        """Returns once the servers have recorded what has reached their sockets."""

        async def turns():
            for _ in range(20):
                await asyncio.sleep(0)

        self.call(turns())

    def seen_at(self, *addresses, port=None):
        """Every connection and datagram, even an empty one."""
        self.settle()
        arrivals = [*self.connections, *self.datagrams]
        return [
            each for each in arrivals if each.address in addresses and port in (None, each.port)
        ]

    def saw(self, text):
        """Whether any server got this anywhere: in a name, a request or a stream."""
        self.settle()
        places = [*self.queries, *(each.sni for each in self.connections)]
        places += [each.fields for each in self.requests]
        raw = [each.received for each in self.connections] + [each.data for each in self.datagrams]
        return any(text in str(each) for each in places) or any(text.encode() in b for b in raw)

    def served(self):
        self.settle()
        return [f"{each.method} {each.host}{each.target}" for each in self.requests]

    @contextmanager
    def capture(self):
        """Gives a list that, afterwards, has each IPv4 packet that crossed the link."""

        async def tap():
            return socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(0x0800))

        packets = []
        with self.call(tap()) as wire:
            yield packets
            with suppress(BlockingIOError):
                while True:
                    packets.append(wire.recv(1 << 16, socket.MSG_DONTWAIT))

    def close(self):
        async def stop():
            for listener in self.listeners:
                self.loop.remove_reader(listener)
                listener.close()
            for task in self.tasks:
                task.cancel()
            await asyncio.gather(*self.tasks, return_exceptions=True)

        self.call(stop())
        ip("link delete near")
        self.loop.call_soon_threadsafe(self.loop.stop)
        self.thread.join()
        self.loop.close()

    async def build(self):
        """Moves this thread, and so the sockets and programs that it makes, to a new namespace."""
        assert ctypes.CDLL(None).unshare(0x40000000) == 0  # CLONE_NEWNET
        ip(
            f"link add name far type veth peer name near netns {os.getpid()}",
            *(add_address(each, "far") for each in [*ADDRESSES, *MORE_PRIVATE.values()]),
            "link set lo up",
            "link set far up",
            *(f"route add {each} dev far" for each in (HOST, HOST_V6)),
        )
        for port in (80, 443, PORT, GREETING_PORT):
            self.listen(self.bind(port), self.site)
        self.listen(self.bind(53), self.resolver)
        self.listen(self.bind(PROXY_PORT), self.proxy)
        for address in (SHARED, FORBIDDEN, RESOLVER, REACHABLE, PRIVATE):
            for port in (53, 443, PORT):
                listener = socket.socket(type=socket.SOCK_DGRAM)
                listener.bind((address, port))
                self.listeners.append(listener)
                self.loop.add_reader(listener, self.receive, listener)

    def bind(self, port):
        options = {"family": socket.AF_INET6, "dualstack_ipv6": True, "backlog": 1024}
        return socket.create_server(("::", port), **options)

    def listen(self, listener, serve):
        async def run(connection, client):
            with client, suppress(OSError, EOFError):
                try:
                    await serve(connection, client)
                finally:
                    connection.closed = True

        def accept():
            client, peer = listener.accept()
            client.setblocking(False)
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            local = client.getsockname()
            self.connections.append(origin.Connection(plain(local), local[1], plain(peer)))
            task = self.loop.create_task(run(self.connections[-1], client))
            self.tasks.add(task)
            task.add_done_callback(self.tasks.discard)

        self.listeners.append(listener)
        self.loop.add_reader(listener, accept)

    def receive(self, listener):
        data, peer = listener.recvfrom(1 << 16)
        self.datagrams.append(Datagram(*listener.getsockname(), data))
        listener.sendto(self.look_up(data) if self.datagrams[-1].port == 53 else data, peer)

    def look_up(self, query, limit=512):
        self.queries.append(dns.question(query)[0])
        return dns.answer(query, self.zone, limit)

    def context(self, name):
        if name not in self.contexts:
            certificate = self.authority.issue(
                "elsewhere.test" if name == "wrong-name.test" else name,
                trusted=name != "untrusted.test",
                days=0 if name == "expired.test" else 30,
            )
            context = self.contexts[name] = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, self.authority.key)
            context.set_alpn_protocols(["http/1.1"] if name == "h1.test" else ["h2", "http/1.1"])
        return self.contexts[name]

    async def streams(self, connection, client, tls=False):
        def choose(session, name, _):
            connection.sni = name
            session.context = self.context(name or connection.address)

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER) if tls else None
        if context:
            context.sni_callback = choose
        reader = origin.Recorder(connection)
        transport, protocol = await self.loop.connect_accepted_socket(
            lambda: asyncio.StreamReaderProtocol(reader), client.dup(), ssl=context
        )
        return reader, asyncio.StreamWriter(transport, protocol, reader, self.loop)

    async def begins_with_tls(self, client):
        readable = asyncio.Event()
        self.loop.add_reader(client, readable.set)
        try:
            await readable.wait()
        finally:
            self.loop.remove_reader(client)
        return client.recv(1, socket.MSG_PEEK) == b"\x16"

    async def site(self, connection, client):
        greets = connection.port == GREETING_PORT
        tls = not greets and await self.begins_with_tls(client)
        reader, writer = await self.streams(connection, client, tls)
        try:
            if greets:
                writer.write(GREETING)
            await origin.converse(connection, reader, writer, self.handle)
        finally:
            writer.close()

    async def handle(self, request):
        self.requests.append(request)
        found = (each for path, each in self.routes.items() if request.path.startswith(path))
        await next(found, hello)(request)

    async def resolver(self, connection, client):
        reader, writer = await self.streams(connection, client)
        try:
            while True:
                query = await reader.readexactly(int.from_bytes(await reader.readexactly(2)))
                writer.write(dns.framed(self.look_up(query, 65535)))
        finally:
            writer.close()

    async def proxy(self, connection, client):
        """Knows the zone's names, and one that the resolver does not."""

        async def copy(source, sink):
            try:
                await origin.echo(source, sink)
            finally:
                sink.close()

        reader, writer = await self.streams(connection, client)
        method, target, _ = (await reader.readuntil(b"\n")).decode().split()
        fields = await origin.read_fields(reader)
        self.tunnels.append(origin.Request(connection, "1.1", method, target, fields))
        host, _, port = target.rpartition(":")
        [address] = {**self.zone, "proxy-only.test": [OTHER]}.get(host, [host.strip("[]")])
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        socket.inet_pton(family, address)  # No other name is looked up.
        try:
            far_reader, far_writer = await asyncio.open_connection(address, int(port))
        except ConnectionRefusedError:
            writer.write(b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\n\r\n")
            writer.close()
            return
        writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        await asyncio.gather(
            copy(reader, far_writer), copy(far_reader, writer), return_exceptions=True
        )
