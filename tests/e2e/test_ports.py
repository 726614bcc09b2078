"""The way in to a sandbox's ports: previews and `space port-forward`."""

import hashlib
import http.client
import json
import random
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from urllib.parse import urlsplit

import pytest
from harness.programs import echo_in_bulk, start_and_await
from harness.server import ENV, SPACE, eventually
from harness.tenancy import new_key
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

WEB, WEB_V6, WEB_OWN, DIGEST, GREETER, DEAF = 8000, 8006, 8021, 9000, 9001, 9002
APP = r"""
import base64, hashlib, http.server, json, socket, socketserver, subprocess, threading, time

class Web(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def head(self, status, *headers):
        self.send_response(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()

    def body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def websocket(self):
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        accept = base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
        self.head(101, ("Upgrade", "websocket"), ("Connection", "Upgrade"),
                  ("Sec-WebSocket-Accept", accept), ("Sec-WebSocket-Protocol", "vite-hmr"))
        self.close_connection = True
        while start := self.rfile.read(6):
            masked = self.rfile.read(start[1] & 127)
            data = bytes(byte ^ start[2 + i % 4] for i, byte in enumerate(masked))
            self.wfile.write(bytes([start[0], len(data)]) + data)
            if start[0] == 0x88:
                return

    def do_GET(self):
        if "Upgrade" in self.headers:
            return self.websocket()
        body = self.body()
        if self.path == "/events":
            self.head(200, ("Content-Type", "text/event-stream"))
            self.wfile.write(b"data: first\n\n")
            self.rfile.read()
        elif self.path == "/echo":
            self.head(200)
            self.wfile.write(body)
        elif self.path == "/cached":
            self.head(304)
        else:
            seen = json.dumps({"path": self.path, "headers": dict(self.headers)}).encode()
            self.head(200, ("Content-Length", len(seen)), ("Set-Cookie", "space_preview=mine"),
                      ("Set-Cookie", "app=1; Domain=localhost; Path=/"))
            self.wfile.write(seen)  # Even for HEAD.

    do_HEAD = do_POST = do_GET

    def log_message(self, *_):
        pass

class Digest(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(hashlib.sha256(self.rfile.read()).digest())

class Greeter(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"hello")
        self.connection.shutdown(socket.SHUT_WR)
        with open("/tmp/heard", "wb") as file:
            file.write(self.rfile.read())

class Server(socketserver.ThreadingTCPServer):
    request_queue_size = 128

class Server6(Server):
    address_family = socket.AF_INET6

own = json.loads(subprocess.check_output("ip -j -4 a s eth0".split()))[0]["addr_info"][0]["local"]
for server in (Server(("127.0.0.1", 8000), Web), Server6(("::1", 8006), Web),
               Server((own, 8021), Web), Server(("127.0.0.1", 9000), Digest),
               Server(("127.0.0.1", 9001), Greeter)):
    threading.Thread(target=server.serve_forever, args=(60,)).start()
deaf = socket.create_server(("127.0.0.1", 9002), backlog=512)
open("/tmp/ready", "w").close()
time.sleep(3600)
"""


def serve(box):
    box.start(["python3", "-c", APP])
    eventually(lambda: box.files("stat", path="/tmp/ready").status == 200)
    return box


@pytest.fixture
def app(box):
    return serve(box)


def connections(box):
    """How many the agent has to the guest's ports."""
    return int(box.out("ss -Htnp | grep -c pid=1, || true", user="root"))


class Preview:
    def __init__(self, box, port=WEB, **options):
        self.exposure = box.post(f"/ports/{port}/open", options).ok()["exposure"]
        self.address = box.client.address
        self.host = urlsplit(self.exposure["url"]).netloc
        self.token = self.exposure["token"]
        self.proof = {"X-Space-Preview-Token": self.token} if self.token else {}
        self.cookie = {"Cookie": f"space_preview={self.token}"}

    def request(self, path="/", headers=None, method="GET", body=None):
        connection = http.client.HTTPConnection(*self.address, timeout=120)
        headers = self.proof if headers is None else headers
        connection.request(method, path, body, {"Host": self.host, **headers})
        return connection.getresponse()

    def websocket(self, headers, path="/"):
        return connect(
            f"ws://{self.host}{path}",
            sock=socket.create_connection(self.address),
            additional_headers=headers,
            subprotocols=["vite-hmr"],
            open_timeout=120,
        )


@contextmanager
def forwarding(server, box, ports, **variables):
    with subprocess.Popen(
        [SPACE, "port-forward", box.id, ports],
        env={**ENV, **server.variables, **variables},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            host, port = process.stdout.readline().split(":")
            assert host == "127.0.0.1"
            yield process, lambda: socket.create_connection((host, int(port)), timeout=120)
        finally:
            process.terminate()


def tunnel(box, port):
    return connect(
        f"{box.client.url.replace('http', 'ws', 1)}{box.path}/ports/{port}/connect",
        additional_headers={"Authorization": f"Bearer {box.client.key}"},
        proxy=None,
        ping_interval=None,
        open_timeout=120,
    )


def test_a_preview_reaches_each_of_the_guests_addresses(app):
    for port in (WEB, WEB_V6, WEB_OWN):
        preview = Preview(app, port)
        assert preview.host == f"{port}-{app.id[4:]}.localhost:{app.client.address[1]}"
        seen = json.load(preview.request("/a?b=[c]"))
        assert (seen["path"], seen["headers"]["Host"]) == ("/a?b=[c]", preview.host)
    listed = app.get("/ports").ok()["exposures"]
    assert [each["port"] for each in listed] == [WEB, WEB_V6, WEB_OWN]

    silent = Preview(app, 8999).request()
    assert silent.status == 502
    assert silent.read() == b"space: nothing listens on port 8999 in the sandbox\n"
    not_http = Preview(app, GREETER).request()
    assert not_http.status == 502 and b"no usable HTTP response" in not_http.read()


def test_a_private_preview_takes_only_its_token_and_shows_the_guest_no_credential(app):
    preview, other = Preview(app), Preview(app, WEB_V6)
    key = {"Authorization": f"Bearer {app.client.key}"}
    for headers in ({}, key, other.proof, other.cookie):
        assert preview.request(headers=headers).status == 401
    assert preview.request(f"/?space_preview_token={other.token}", {}).status == 401

    cookies = {"Cookie": f"a=1; space_preview={preview.token}"}
    reply = preview.request("/v1/sandboxes", {**preview.proof, **key, **cookies})
    assert reply.headers.get_all("Set-Cookie") == ["app=1; Path=/"]
    assert (reply.headers["Cache-Control"], reply.headers["Vary"]) == ("private", "Sec-Fetch-Site")
    seen = json.load(reply)
    assert seen["path"] == "/v1/sandboxes"
    assert seen["headers"] == {
        "Accept-Encoding": "identity",
        "Host": preview.host,
        "Cookie": "a=1",
        "Connection": "close",
    }

    app.post(f"/ports/{WEB}/close").ok()
    for path in ("/v1/sandboxes", "/health"):
        reply = preview.request(path, key)
        assert reply.status == 404 and b"is not open" in reply.read()


def test_a_browser_swaps_the_token_for_a_cookie_that_other_pages_cannot_use(app):
    preview, neighbour = Preview(app), Preview(app, WEB_V6)
    link = f"//elsewhere.test/?a=1&space_preview_token={preview.token}"
    reply = preview.request(link, {"Sec-Fetch-Site": "none"})
    assert (reply.status, reply.headers["Location"]) == (302, "/elsewhere.test/?a=1")
    cookie = preview.cookie["Cookie"]
    assert reply.headers["Set-Cookie"] == f"{cookie}; Path=/; HttpOnly; SameSite=Lax"
    clicked = preview.request(link, {"Sec-Fetch-Site": "cross-site"})
    assert clicked.headers["Refresh"] == "0; url=/elsewhere.test/?a=1"

    ours, theirs = {"Origin": f"http://{preview.host}"}, {"Origin": f"http://{neighbour.host}"}
    for source, status in [
        ({"Sec-Fetch-Site": "same-origin"}, 200),
        (ours, 200),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        (theirs, 403),
    ]:
        assert preview.request(headers={**preview.cookie, **source}).status == status, source
    with preview.websocket({**preview.cookie, **ours}) as chat:
        chat.send("update")
        assert (chat.subprotocol, chat.recv()) == ("vite-hmr", "update")
    with pytest.raises(InvalidStatus, match="403"), preview.websocket({**preview.cookie, **theirs}):
        pass


def test_bodies_stream_both_ways_on_a_connection_that_stays_usable(app):
    preview = Preview(app, visibility="public")
    assert preview.token is None
    data = random.Random(1).randbytes(5_000_000)
    connection = http.client.HTTPConnection(*preview.address, timeout=120)
    connection.connect()
    first = connection.sock
    for method, path, body, status, expected in [
        ("POST", "/echo", data, 200, data),
        ("HEAD", "/", None, 200, b""),
        ("GET", "/cached", None, 304, b""),
        ("POST", "/echo", iter([b"in ", b"chunks"]), 200, b"in chunks"),
    ]:
        connection.request(method, path, body, {"Host": preview.host, "Expect": "100-continue"})
        reply = connection.getresponse()
        assert (reply.status, reply.read() == expected) == (status, True), path
    assert connection.sock is first


def test_a_client_that_leaves_a_quiet_stream_frees_its_connection(app):
    events = Preview(app).request("/events")
    assert events.readline() == b"data: first\n"
    assert connections(app) == 1
    events.close()
    eventually(lambda: connections(app) == 0)


def test_closing_a_port_cuts_its_connections_and_voids_its_token(app):
    preview, other = Preview(app), Preview(app, WEB_V6)
    assert Preview(app).exposure == preview.exposure
    events = preview.request("/events")
    with (
        preview.websocket({}, f"/?space_preview_token={preview.token}") as chat,
        other.websocket(other.proof) as spared,
    ):
        closed = app.post(f"/ports/{WEB}/close").ok()["exposure"]
        assert (closed["desired_state"], closed["url"]) == ("closed", None)
        with pytest.raises(ConnectionClosed):
            chat.recv(timeout=120)
        with pytest.raises(http.client.IncompleteRead):
            events.read()
        spared.send("still here")
        assert spared.recv() == "still here"
    app.post(f"/ports/{WEB}/close").error(404)
    assert Preview(app).request().status == 200
    assert preview.request().status == 401

    with Preview(app, visibility="public").websocket({}) as stranger:
        Preview(app)
        with pytest.raises(ConnectionClosed):
            stranger.recv(timeout=120)


def test_a_preview_outlasts_the_server_and_ends_with_its_sandbox(own_server):
    server = own_server('[preview]\ndomain = "Preview.Test"')
    app = serve(server.client.create())
    preview = Preview(app)
    assert ".preview.test:" in preview.host
    events = preview.request("/events")
    assert events.status == 200
    server.kill()
    server.start()
    assert preview.request().status == 200
    eventually(lambda: connections(app) == 0)
    stored = b"".join(path.read_bytes() for path in [*server.state.glob("space.db*"), server.log])
    assert preview.token.encode() not in stored
    app.delete()
    assert preview.request().status == 404


def test_an_open_connection_keeps_its_sandbox_from_idling(client):
    app = serve(client.create(idle_timeout="1h", idle_action="delete"))
    with tunnel(app, DEAF):
        app.post(":set_timeout", {"timeout": "1s"}).ok()
        time.sleep(3)
        assert app.get().ok()["state"] == "running"
    eventually(lambda: app.get().status == 404)


def test_idle_connections_are_limited_and_leave_room_for_commands(app):
    with ExitStack() as stack:
        for _ in range(256):
            stack.enter_context(tunnel(app, DEAF))
        assert Preview(app).request().status == 429
        assert connections(app) == 256
    eventually(lambda: connections(app) == 0)
    assert Preview(app).request().status == 200


def test_port_forward_carries_several_connections_and_their_half_closes(app, server):
    def digest(seed):
        data = random.Random(seed).randbytes(seed * 300_000)
        with dial() as local:
            local.sendall(data)
            local.shutdown(socket.SHUT_WR)
            return local.makefile("rb").read() == hashlib.sha256(data).digest()

    with forwarding(server, app, f"0:{DIGEST}") as (_, dial), ThreadPoolExecutor(6) as pool:
        assert list(pool.map(digest, range(6))) == [True] * 6
    with forwarding(server, app, str(GREETER)) as (_, dial):
        with dial() as local:
            assert local.getpeername()[1] == GREETER
            assert local.makefile("rb").read() == b"hello"
            local.sendall(b"after your end")
        eventually(lambda: app.fetch("/tmp/heard").body == b"after your end")
        eventually(lambda: connections(app) == 0)


def test_bulk_data_keeps_its_order_through_checkpoints(box):
    assert echo_in_bulk(box, 48, meanwhile=box.checkpoint)


LATE_READER = """
import hashlib, os, socket, time
listener = socket.create_server(("127.0.0.1", 9000))
print("ready", flush=True)
peer = listener.accept()[0]
peer.shutdown(socket.SHUT_WR)
while not os.path.exists("go"):
    time.sleep(0.1)
print(hashlib.sha256(peer.makefile("rb").read()).hexdigest())
"""


def test_what_the_agent_holds_for_a_late_reader_outlasts_the_connection(box):
    def queued():
        """In the kernel, between the agent and the program."""
        rows = box.out("ss -Htn src :9000 or dst :9000").splitlines()
        return sum(int(count) for row in rows for count in row.split()[1:3])

    reader, sent = start_and_await(box, ["python3", "-c", LATE_READER]), b""
    with box.connect(9000) as connection:
        assert connection.recv(timeout=120) == b""
        while queued() >= len(sent) - 1000:  # Until the kernel takes no more.
            connection.send(piece := random.Random(len(sent)).randbytes(300_000))
            sent += piece
            time.sleep(0.2)
        connection.send(b"")
    eventually(lambda: connections(box) == 0)
    box.put("go", b"").ok()
    assert box.follow(reader).stdout.split()[-1].decode() == hashlib.sha256(sent).hexdigest()


FLOOD = """
import socket
listener = socket.create_server(("127.0.0.1", 9000))
print("ready", flush=True)
peer = listener.accept()[0]
for _ in range(64):
    peer.sendall(bytes(1 << 20))
"""


def test_a_client_that_does_not_read_slows_the_program(box, server):
    process = start_and_await(box, ["python3", "-c", FLOOD])["process_id"]
    before = server.reset_peak_memory()
    with forwarding(server, box, ":9000") as (_, dial), dial() as local:
        assert local.recv(1) == b"\0"
        time.sleep(3)
        assert box.get(f"/processes/{process}").ok()["state"] == "running"
        assert server.peak_memory_mib() - before < 16


def test_a_program_that_does_not_read_slows_the_sender(app, server):
    before, sent = server.reset_peak_memory(), 0
    with forwarding(server, app, f":{DEAF}") as (_, dial), dial() as local:
        local.settimeout(3)
        with suppress(TimeoutError):
            while sent < 256 << 20:
                sent += local.send(bytes(1 << 20))
        assert 0 < sent < 128 << 20
        assert app.out("echo alive") == "alive"
    assert server.peak_memory_mib() - before < 16


def test_port_forward_says_why_a_connection_failed(box, server):
    with forwarding(server, box, ":8999") as (process, dial):
        with dial() as local:
            assert local.recv(1) == b""
        assert process.stderr.readline() == "space: nothing listens on port 8999 in the sandbox\n"
        box.delete()
        dial().close()
        assert process.wait(120) == 1
        assert "no sandbox" in process.stderr.read()


def test_port_forward_ends_with_its_key(box, client, server):
    key = new_key(client, "forwarder").key
    with forwarding(server, box, ":8999", SPACE_API_TOKEN=key) as (process, dial):
        client.request("DELETE", "/v1/api-keys/forwarder").ok()
        dial().close()
        assert (process.wait(120), "is not valid" in process.stderr.read()) == (1, True)


def test_the_preview_command_prints_a_url_that_curl_can_follow(app, server):
    def curl(url):
        command = ["curl", "-sSL", "--noproxy", "*", "--cookie", "", url]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    private = server.cli("preview", app.id, WEB).stdout.decode().strip()
    assert json.loads(curl(private))["path"] == "/"
    public = server.cli("preview", app.id, WEB, "--public").stdout.decode().strip()
    assert public == private.partition("?")[0]
    assert json.loads(curl(public + "x"))["path"] == "/x"
    assert server.cli("preview", app.id, WEB, "--close").returncode == 0
    assert "is not open" in curl(public)


def test_bad_ports_and_options_are_named(box, server):
    for port in ("0", "65536", "080", "http"):
        assert box.post(f"/ports/{port}/open").error(400)["details"] == {"field": "port"}
    for field in ("visibility", "protocol", "unknown"):
        assert box.post("/ports/80/open", {field: "udp"}).error(422)["details"] == {"field": field}
    box.get("/ports/80/connect").error(400)
    for port in range(1, 65):
        box.post(f"/ports/{port}/open").ok()
    box.post("/ports/65/open").error(429)

    with socket.create_server(("127.0.0.1", 0)) as taken:
        for ports, cause in [
            ("80:0", "not a port"),
            ("0.0.0.0:80:80", "only on 127.0.0.1"),
            (f"{taken.getsockname()[1]}:80", "already in use"),
        ]:
            result = server.cli("port-forward", box.id, ports)
            assert result.returncode == 1 and cause in result.stderr.decode(), result.stderr
