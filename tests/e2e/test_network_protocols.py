"""What is allowed passes through unchanged."""

import asyncio
import hashlib
import json
import random
import socket
import time

import pytest
from harness.guest import ALLOWED, message, rule
from harness.guest_http import Http2, dial, each_protocol
from harness.internet import GREETING, GREETING_PORT, OTHER, PORT, PUBLIC_V6, SHARED
from harness.network import bearer
from harness.server import eventually, process_status
from websockets.client import ClientProtocol
from websockets.frames import Frame, Opcode
from websockets.protocol import State
from websockets.server import ServerProtocol
from websockets.uri import parse_uri
from websockets.utils import accept_key

# For curl: its option, and the origin's scheme and name.
PATHS = {
    "http": ("--http1.1", "http://allowed.test"),
    "https": ("--http1.1", "https://allowed.test"),
    "h2": ("--http2", "https://allowed.test"),
    "h2_to_http_1": ("--http2", "https://h1.test"),
}
each_path = pytest.mark.parametrize(("version", "site"), PATHS.values(), ids=PATHS)


@pytest.fixture(autouse=True)
def allowed(guest):
    names = ["allowed.test", "h1.test", "v6.test", "other.test"]
    guest.allow(*(rule(name, ports=[80, 443, PORT, GREETING_PORT]) for name in names))


@each_protocol
def test_a_request_and_its_reply_keep_their_parts(guest, internet, protocol):
    @internet.route("/")
    async def teapot(request):
        await request.read_body()
        await request.respond(bytes(range(256)), 418, {"x-reply": "a, b", "etag": '"1"'})

    target = "/a%20b//c;d?e=%2F&f"
    reply = dial(guest, protocol, "allowed.test").ask(
        target, "REPORT", {"x-ask": "c  d"}, b"\0\r\n"
    )
    assert (reply.status, reply.body) == (418, bytes(range(256)))
    assert {"x-reply": "a, b", "etag": '"1"'}.items() <= reply.headers.items()
    [got] = internet.requests
    assert (got.method, got.target, got.body) == ("REPORT", target, b"\0\r\n")
    assert (got.host, got.headers["x-ask"]) == ("allowed.test", "c  d")
    assert got.connection.sni == (None if protocol == "http" else "allowed.test")


@each_protocol
@pytest.mark.parametrize("host", ["allowed.test", "h1.test"])
def test_replies_with_no_body_keep_the_connection_in_step(guest, internet, protocol, host):
    @internet.route("/status/")
    async def empty(request):
        await request.start(int(request.path[-3:]))
        await request.end()

    connection = dial(guest, protocol, host)
    head = connection.ask(method="HEAD")
    assert (head.body, int(head.headers["content-length"])) == (b"", len(f"hello from {host}"))
    assert [connection.ask(f"/status/{each}").status for each in (204, 304)] == [204, 304]
    assert connection.ask().body.decode() == f"hello from {host}"
    assert len(internet.seen_at(SHARED)) == 1


@pytest.mark.parametrize("protocol", ["http", "https"])
def test_a_body_follows_100_continue(guest, internet, protocol):
    connection = dial(guest, protocol, "h1.test")
    connection.send_request(method="PUT", headers={"Expect": "100-continue", "Content-Length": 4})
    assert connection.incoming.readline().startswith(b"HTTP/1.1 100")
    assert connection.incoming.readline() == b"\r\n"
    assert connection.send(b"body").response().verdict == ALLOWED
    assert internet.requests[0].body == b"body"


def test_an_origin_may_answer_before_the_body(guest, internet):
    @internet.route("/")
    async def refuse(request):
        await request.respond(b"too large", 413, {"connection": "close"})

    headers = {"Expect": "100-continue", "Content-Length": 1 << 30}
    assert guest.get("h1.test", method="PUT", headers=headers).body == b"too large"


def test_a_chunked_upload(guest, internet):
    headers = {"Transfer-Encoding": "chunked"}
    connection = guest.tls("h1.test").send_request(method="POST", headers=headers)
    for piece in (b"3;note=1\r\nabc\r\n", b"A\r\n01234", b"56789\r\n0\r\n\r\n"):
        connection.send(piece)
    assert connection.response().verdict == ALLOWED
    assert internet.requests[0].body == b"abc0123456789"


@each_path
@pytest.mark.parametrize("framing", ["length", "streamed"])
def test_large_bodies_arrive_whole_both_ways(guest, internet, version, site, framing):
    data = random.Random(site).randbytes(6 << 20)

    @internet.route("/down")
    async def download(request):
        await request.start(
            headers={"content-length": str(len(data))} if framing == "length" else {}
        )
        await request.write(data)
        await request.end()

    curl = f"curl -sSf {version}"
    source = "/dev/shm/body" if framing == "length" else "- < /dev/shm/body"
    down = f"{curl} {site}/down -o /dev/shm/body -w '%{{http_version}} '"
    used = guest.box.out(f"{down} && {curl} {site}/up -T {source}")
    assert used.split()[0] == version.removeprefix("--http")
    assert hashlib.sha256(internet.requests[1].body).digest() == hashlib.sha256(data).digest()
    assert internet.requests[1].version == ("2" if (version, site) == PATHS["h2"] else "1.1")


@each_protocol
def test_a_reply_may_end_by_closing(guest, internet, protocol):
    @internet.route("/")
    async def old(request):
        request.writer.write(b"HTTP/1.0 200 OK\r\n\r\n" + b"x" * 100_000)
        request.writer.close()

    assert dial(guest, protocol, "h1.test").ask().body == b"x" * 100_000


def test_an_http_1_0_client_gets_no_chunks(guest, internet):
    @internet.route("/")
    async def streamed(request):
        await request.start()
        await request.write(b"body")
        await request.end()

    reply = guest.connect("h1.test").send(b"GET / HTTP/1.0\r\nHost: h1.test\r\n\r\n").rest()
    assert reply.endswith(b"\r\n\r\nbody")


@each_path
def test_a_reply_that_is_cut_short_does_not_look_whole(guest, internet, version, site):
    @internet.route("/")
    async def broken(request):
        await request.start()
        await request.write(b"half")
        await request.abort()

    assert guest.box.run(["curl", "-sf", version, site]).exit["exit_code"] != 0


@each_protocol
def test_an_origin_may_close_an_idle_connection(guest, internet, protocol):
    """The guest's own connection either goes on working or closes too."""
    connection = dial(guest, protocol, "h1.test")
    assert connection.ask().verdict == ALLOWED
    internet.loop.call_soon_threadsafe(internet.requests[0].writer.close)
    internet.settle()
    try:
        assert connection.ask().status in (200, None)
    except OSError:
        assert dial(guest, protocol, "h1.test").ask().verdict == ALLOWED


@pytest.mark.parametrize("host", ["allowed.test", "h1.test"])
def test_h2_streams_do_not_wait_for_each_other(guest, internet, host):
    everyone = asyncio.Barrier(20)

    @internet.route("/")
    async def together(request):
        await everyone.wait()
        await request.respond(request.path.encode())

    connection = Http2(guest, host)
    streams = {connection.open(f"/{number}"): f"/{number}" for number in range(20)}
    assert {stream: connection.until(stream).body.decode() for stream in streams} == streams


def test_a_long_h2_upload_gets_a_wider_window(guest, internet):
    @internet.route("/deaf")
    async def deaf(request):
        await asyncio.Event().wait()

    connection = Http2(guest, "h1.test")
    stream, piece, sent = connection.open("/deaf", "PUT", end=False), bytes(16384), 0
    while (window := connection.session.local_flow_control_window(stream)) <= 65535:
        assert sent < 1 << 19
        if window:
            connection.send(stream, piece[:window])
            sent += len(piece[:window])
        else:
            connection.pump()
    assert sent >= 1 << 17
    assert window <= 1 << 20


def test_h2_cookies_are_joined_for_an_http_1_origin(guest, internet):
    connection = Http2(guest, "h1.test")
    line = {":method": "GET", ":scheme": "https", ":path": "/", ":authority": "h1.test"}
    stream = connection.open_with([*line.items(), ("cookie", "a=1"), ("cookie", "b=2")], end=True)
    assert connection.until(stream).verdict == ALLOWED
    assert internet.requests[0].headers["cookie"] == "a=1; b=2"


GRPC_CLIENT = """
const session = require("http2").connect("https://allowed.test");
const call = session.request({
  ":method": "POST", ":path": "/Chat/Talk", "content-type": "application/grpc", te: "trailers",
});
const heard = [];
call.write("0");
call.on("data", data => heard.push(`${data}`) < 4 ? call.write(`${heard.length}`) : call.end());
call.on("trailers", trailers => console.log(JSON.stringify({heard, trailers})));
call.on("close", () => session.close());
"""


def test_grpc_streams_both_ways_and_ends_with_trailers(guest, internet):
    """Each side speaks only once it has heard the other."""
    trailers = {"grpc-status": "5", "grpc-message": "not found"}

    @internet.route("/Chat/Talk")
    async def talk(request):
        await request.start(headers={"content-type": "application/grpc"})
        async for chunk in request.read():
            await request.write(b"re " + chunk)
        await request.end(trailers)

    result = json.loads(guest.box.out(["node", "-e", GRPC_CLIENT]))
    assert result == {"heard": ["re 0", "re 1", "re 2", "re 3"], "trailers": trailers}
    assert (internet.requests[0].version, internet.requests[0].headers["te"]) == ("2", "trailers")


def test_a_grpc_reply_of_only_headers_stays_one_frame(guest, internet):
    @internet.route("/")
    async def unimplemented(request):
        fields = [(":status", "200"), ("grpc-status", "12")]
        request.session.send_headers(request.stream, fields, end_stream=True)
        request.flush()

    reply = Http2(guest, "allowed.test").ask(headers={"te": "trailers"})
    assert (reply.headers["grpc-status"], reply.ended_with_headers) == ("12", True)


def serve_websocket(internet):
    @internet.route("/socket")
    async def shout(request):
        key = accept_key(request.headers["sec-websocket-key"])
        headers = {"connection": "Upgrade", "upgrade": "websocket", "sec-websocket-accept": key}
        await request.start(101, headers)
        session = ServerProtocol(state=State.OPEN)
        session.send_text(b"welcome")
        while True:
            request.writer.writelines(session.data_to_send())
            if not (data := await request.reader.read(1 << 16)):
                return
            session.receive_data(data)
            for frame in session.events_received():
                if frame.opcode is Opcode.BINARY:
                    session.send_binary(bytes(frame.data).upper())


def talk_websocket(connection, url, headers):
    session = ClientProtocol(parse_uri(url))
    frames = []

    def exchange():
        connection.send(b"".join(session.data_to_send()))
        while not frames:
            session.receive_data(connection.receive() or pytest.fail("it was closed"))
            assert session.handshake_exc is None
            frames.extend(each for each in session.events_received() if isinstance(each, Frame))
        return bytes(frames.pop(0).data)

    request = session.connect()
    request.headers.update(headers)
    session.send_request(request)
    assert exchange() == b"welcome"
    for data in (b"short", b"long" * 20_000):
        session.send_binary(data)
        assert exchange() == data.upper()
    session.send_close(1000)
    assert exchange() == (1000).to_bytes(2)


@pytest.mark.parametrize(("scheme", "protocol"), [("ws", "http"), ("wss", "https")])
def test_websocket(guest, internet, scheme, protocol):
    serve_websocket(internet)
    guest.allow("allowed.test")
    talk_websocket(dial(guest, protocol, "allowed.test"), f"{scheme}://allowed.test/socket", {})


def test_a_websocket_may_open_with_a_secret(holder, internet):
    serve_websocket(internet)
    holder.allow("allowed.test")
    url = "wss://allowed.test/socket"
    talk_websocket(holder.tls("allowed.test"), url, bearer(holder.placeholder))
    assert internet.requests[0].headers["authorization"] == f"Bearer {holder.value}"


@pytest.mark.parametrize(
    "first", [b"SSH-2.0-OpenSSH_10\r\n", b"\0\0\0\x08\x04\xd2\x16/\n", b"PING\n"]
)
@pytest.mark.parametrize("layer", ["tcp", "tls"])
def test_another_protocol_on_a_named_port(guest, internet, first, layer):
    connection = guest.connect("other.test", PORT)
    if layer == "tls":
        connection.start_tls("other.test", protocols=[])
    rest = bytes(range(11, 256)) * 100 + b"\n"
    assert (connection.echo(first), connection.echo(rest)) == (first, rest)
    assert internet.seen_at(OTHER)[-1].received == first + rest


def test_a_protocol_in_which_the_server_speaks_first(guest):
    connection = guest.connect("other.test", GREETING_PORT)
    assert (connection.receive(), connection.echo()) == (GREETING, b"ping\n")


def test_a_half_closed_stream_still_gets_its_answer(guest):
    connection = guest.connect("other.test", PORT).send(b"\0last words\n")
    connection.call("shutdown", int(socket.SHUT_WR))
    assert connection.rest() == b"\0last words\n"


def test_an_exempt_name_carries_any_protocol_on_a_named_web_port(guest):
    exemptions = [{"domain": "other.test"}]
    guest.allow(rule("other.test", ports=[443]), tls_interception_exemptions=exemptions)
    assert guest.echo("other.test", 443, b"SSH-2.0-x\r\n") == b"SSH-2.0-x\r\n"


def test_with_no_name_rules_tls_is_not_terminated(guest, internet):
    guest.allow(default="allow")
    pinned = guest.tls("allowed.test", roots=internet.authority.root.read_text())
    assert pinned.ask().verdict == ALLOWED
    assert guest.echo("other.test", 443) == guest.echo(OTHER, PORT) == b"ping\n"


@each_protocol
def test_an_origin_with_only_ipv6(guest, protocol):
    assert dial(guest, protocol, "v6.test").ask().verdict == ALLOWED
    assert guest.log(host="v6.test", address=PUBLIC_V6, status=200)


def test_a_name_that_is_an_alias(guest, internet):
    internet.zone["allowed.test"] = "other.test"
    assert guest.get("allowed.test").verdict == ALLOWED
    assert [each.sni for each in internet.seen_at(OTHER)] == ["allowed.test"]


@each_protocol
@pytest.mark.parametrize(("host", "port"), [("missing.test", None), ("other.test", 7999)])
def test_an_upstream_that_is_not_there_is_a_502(guest, protocol, host, port):
    guest.allow(rule(host, ports=[80, 443, 7999], methods=["GET"]))
    reply = dial(guest, protocol, host, port).ask()
    assert reply.status == 502 and host.encode() in reply.body
    assert guest.log(host=host, status=502, action="allow")[0]["error"]


FLOOD = 256 << 20
BUFFERS = 48 << 20  # More than the kernels on the way can hold.


def private_mib(net, guest):
    return int(process_status(net.gateway_pid(guest.box))["RssAnon"].split()[0]) / 1024


def stalled(progress):
    """Its value once it stands still. A busy host can only make that smaller."""

    def still():
        before = progress()
        time.sleep(0.3)
        return before == progress() and before

    return eventually(still)


@each_protocol
def test_a_guest_that_does_not_read_stalls_the_origin(guest, internet, net, protocol):
    sent = 0

    @internet.route("/flood")
    async def flood(request):
        nonlocal sent
        await request.start()
        while sent < FLOOD:
            await request.write(bytes(1 << 16))
            sent += 1 << 16

    connection = dial(guest, protocol, "allowed.test")
    assert connection.ask().verdict == ALLOWED
    before = private_mib(net, guest)
    if protocol == "h2":
        stream = connection.open("/flood")
        # With windows this wide, only the socket holds the gateway back.
        connection.session.increment_flow_control_window(FLOOD)
        connection.session.increment_flow_control_window(FLOOD, stream)
        connection.flush()
        connection = connection.socket
    else:
        connection.send_request("/flood")
    held = stalled(lambda: sent)
    assert held < BUFFERS
    assert private_mib(net, guest) < before + 4
    guest.call("discard", connection.number, held + (1 << 20))
    assert sent > held


def test_an_h2_stream_that_is_not_read_does_not_hold_up_the_others(guest, internet):
    @internet.route("/flood")
    async def flood(request):
        await request.start()
        while True:
            await request.write(bytes(1 << 16))

    connection = Http2(guest, "allowed.test")
    connection.session.increment_flow_control_window(FLOOD)
    connection.unread.add(connection.open("/flood"))
    while len(connection.responses[1].body) < 65535:
        connection.pump()
    assert [connection.ask().verdict for _ in range(3)] == [ALLOWED] * 3


@pytest.mark.parametrize("protocol", ["http", "https"])
def test_an_origin_that_does_not_read_stalls_the_guest(guest, internet, net, protocol):
    @internet.route("/deaf")
    async def deaf(request):
        await asyncio.Event().wait()

    connection = dial(guest, protocol, "allowed.test")
    assert connection.ask().verdict == ALLOWED
    before = private_mib(net, guest)
    connection.send(message("allowed.test", "/deaf", "PUT", {"Content-Length": FLOOD}))
    assert 0 < guest.call("fill", connection.number, FLOOD) < BUFFERS
    assert private_mib(net, guest) < before + 4
