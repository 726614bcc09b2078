"""Every kind of token that one API key can get for a sandbox, and every kind of stream."""

import base64
import hashlib
import json
import socket
import time
from contextlib import ExitStack, suppress
from urllib.parse import urlencode, urlsplit

from .client import Sandbox
from .server import eventually
from .tenancy import UPGRADE, e2b, send

PORT = 8000
# An archive spells out the holes of a file with such a name, so its stream lasts for hours.
UNPACKABLE = "/tmp/" + "é" * 60
# It answers a GET of /, and never finishes its answer to any other. A POST makes that file.
SITE = f"""
import http.server, time
class Site(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        open(self.path, "w").close()
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        time.sleep(0 if self.path == "/" else 3000)
server = http.server.ThreadingHTTPServer(("127.0.0.1", {PORT}), Site)
open({UNPACKABLE.encode()}, "w").truncate(1 << 39)
open("/tmp/huge", "w").truncate(1 << 39)
server.serve_forever()
"""
TERMS = {"Space-Sandbox": '{"template": "base"}', "Content-Type": "application/json"}


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def short_id(box):
    return box.id.removeprefix("sbx_").replace("-", "")


def signed_url(token, path="/etc/passwd"):
    """It does not name its sandbox."""
    digest = hashlib.sha256(f"{path}:read::{token}".encode()).digest()
    signature = "v1_" + base64.b64encode(digest).decode().rstrip("=")
    return "/files?" + urlencode({"path": path, "signature": signature})


def tool_call(name, **arguments):
    params = {"name": name, "arguments": arguments}
    return json.dumps(
        {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    ).encode()


def begin(client, method, target, headers, body=b""):
    """A connection on which the request has been sent."""
    headers = {"Host": "127.0.0.1", "Content-Length": len(body), **headers}
    lines = [f"{method} {target} HTTP/1.1", *(f"{name}: {text}" for name, text in headers.items())]
    connection = socket.create_connection(client.address, timeout=120)
    connection.sendall("\r\n".join([*lines, "", ""]).encode() + body)
    return connection


def has_ended(connection, timeout=20):
    """It reads whatever comes meanwhile. Its timeout is less than any of the server's."""
    deadline = time.monotonic() + timeout
    connection.settimeout(timeout)
    try:
        with suppress(ConnectionResetError):
            # In a cluster, a refusal leaves the connection to the replica open.
            while (data := connection.recv(1 << 20)) and not data.startswith(b"HTTP/1.1 40"):
                if time.monotonic() > deadline:
                    return False
    except TimeoutError:
        return False
    return True


def new_site(client):
    """A sandbox that all dialects can use, with a web server in it."""
    headers = bearer(client.key) | TERMS
    _, text = send(client, "POST", "/mcp", tool_call("create_sandbox"), headers)
    box = Sandbox(client, json.loads(text)["result"]["structuredContent"]["sandbox"])
    eventually(lambda: box.state == "running")
    box.start(["python3", "-c", SITE])
    eventually(lambda: box.files("stat", path="/tmp/huge").status == 200)
    client.post("/v1/volumes", {"name": "volume", "size_mib": 128}).ok()
    return box


class Holdings(ExitStack):
    def __init__(self, client, sandbox):
        super().__init__()
        self.client = client
        self.box = box = Sandbox(client, sandbox.id)
        self.session = box.start(["sleep", "3000"])
        exposure = box.post(f"/ports/{PORT}/open").ok()["exposure"]
        access = e2b(client, "POST", f"/sandboxes/{short_id(box)}/connect", {"timeout": 3000})
        volume = e2b(client, "GET", "/volumes/volume")
        upload = urlsplit(e2b(client, "GET", f"/templates/x/files/{'a' * 64}")["url"])

        preview, token = {"Host": urlsplit(exposure["url"]).netloc}, exposure["token"]
        named = {"E2b-Sandbox-Id": short_id(box)}
        self.preview = preview | {"Cookie": f"space_preview={token}"}
        self.envd = named | {"X-Access-Token": access["envdAccessToken"]}
        self.traffic = named | {
            "E2b-Sandbox-Port": str(PORT),
            "E2b-Traffic-Access-Token": access["trafficAccessToken"],
        }
        signed = signed_url(access["envdAccessToken"])
        attach = self.session["attach"]
        # The depth is refused after the token is checked, which spares the volume a VM.
        listing = f"/volumecontent/{volume['volumeID']}/dir?path=/&depth=0"
        # With the status that each gets while it works.
        self.uses = {
            "session": (200, "GET", attach["events_url"], bearer(attach["token"])),
            "preview header": (200, "GET", "/", preview | {"X-Space-Preview-Token": token}),
            "preview URL": (302, "GET", f"/?space_preview_token={token}", preview),
            "preview cookie": (200, "GET", "/", self.preview),
            "envd": (200, "GET", "/files?path=/etc/passwd", self.envd),
            "traffic": (200, "GET", "/", self.traffic),
            "signed URL": (200, "GET", signed, {}),
            "signed URL of a named sandbox": (200, "GET", signed, named),
            "volume": (400, "GET", listing, bearer(volume["token"])),
            "upload URL": (200, "PUT", f"{upload.path}?{upload.query}", {}),
        }

    def statuses(self):
        def status(method, target, headers):
            body = b"x" if method == "PUT" else None
            return send(self.client, method, target, body, headers, read=False)[0]

        return {name: status(*use[1:]) for name, use in self.uses.items()}

    def assert_tokens_work(self):
        assert self.statuses() == {name: use[0] for name, use in self.uses.items()}

    def assert_tokens_get(self, status):
        assert self.statuses() == dict.fromkeys(self.uses, status)

    def open_streams(self):
        """None of them would end by itself."""
        box, key = self.box, bearer(self.client.key)
        attach = self.session["attach"]
        terminal = box.post("/terminal-sessions").ok()["attach"]
        start = json.dumps({"process": {"cmd": "sleep", "args": ["3000"]}}).encode()
        frame = b"\0" + len(start).to_bytes(4, "big") + start
        rpc = self.envd | {"Content-Type": "application/connect+json"}
        output = f"{box.path}/processes/{self.session['process_id']}/output?follow=true"
        pending = key | {"Content-Length": 1 << 20, "Expect": "100-continue"}

        mark = f"/tmp/called-{self.session['id']}"
        command = f"touch {mark}; sleep 3000"
        call = tool_call("run_command", sandbox=box.id, command=command, wait_seconds=600)
        calling = self.enter_context(begin(self.client, "POST", "/mcp", key | TERMS, call))
        eventually(lambda: box.files("stat", path=mark).status == 200)
        self.streams = {"MCP call": calling}
        for name, (status, *request) in {
            "events": (200, "GET", attach["events_url"], bearer(attach["token"])),
            "terminal": (101, "GET", terminal["url"], UPGRADE | bearer(terminal["token"])),
            "output": (200, "GET", output, key),
            "tunnel": (101, "GET", f"{box.path}/ports/{PORT}/connect", UPGRADE | key),
            "envd": (200, "POST", "/process.Process/Start", rpc, frame),
            "preview": (200, "GET", "/endless", self.preview),
            "port": (200, "GET", "/endless", self.traffic),
            "download": (200, "GET", f"{box.path}/files?path=/tmp/huge", key),
            "archive": (200, "GET", f"{box.path}/archive?{urlencode({'path': UNPACKABLE})}", key),
            "upload": (100, "PUT", f"{box.path}/files?path=/tmp/upload", pending),
        }.items():
            self.streams[name] = self.enter_context(begin(self.client, *request))
            assert self.streams[name].recv(4096).startswith(b"HTTP/1.1 %d " % status), name

    def still_open(self, timeout=20):
        return {name for name, each in self.streams.items() if not has_ended(each, timeout)}


def check_that_access_ends(operator, team, new_key):
    """By revoking a key, and by disabling the organisation."""

    def set_disabled(disabled):
        operator.request("PATCH", f"/v1/orgs/{team.org}", {"disabled": disabled}).ok()

    box = new_site(team)
    with Holdings(new_key(team, "leaver"), box) as leaver, Holdings(team, box) as stayer:
        leaver.assert_tokens_work()
        stayer.open_streams()
        leaver.open_streams()
        team.request("DELETE", "/v1/api-keys/leaver").ok()
        assert leaver.still_open() == set()
        assert stayer.still_open(0.05) == set(stayer.streams)
        new_key(team, "leaver")  # Its name does not bring it back.
        leaver.assert_tokens_get(401)
        stayer.assert_tokens_work()
        # What the key started runs on, and another key can attach to it.
        session = box.get(f"/sessions/{leaver.session['id']}").ok()
        with team.attach(session) as attached:
            assert (session["state"], attached.receive()["type"]) == ("open", "attached")

        set_disabled(True)
        assert stayer.still_open() == set()
        set_disabled(False)
        eventually(lambda: {team.get("/v1/whoami").status for _ in range(8)} == {200})
        eventually(lambda: box.get().status == 200)
        box.do("suspend")
        leaver.assert_tokens_get(401)
        set_disabled(True)
        stayer.assert_tokens_get(403)
        [listed] = operator.get("/v1/sandboxes", org=team.org).ok()["data"]
        assert listed["state"] == "suspended"
