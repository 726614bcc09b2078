"""A small client of the native API."""

import base64
import http.client
import json
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import urlencode, urlsplit

from websockets.sync.client import connect

from . import contract

WAIT = {"Prefer": "wait=300"}


def b64(data):
    return base64.b64encode(data).decode()


class Reply:
    def __init__(self, connection):
        self.connection = connection
        self.raw = connection.getresponse()
        self.status = self.raw.status
        self.headers = self.raw.headers

    @cached_property
    def body(self):
        try:
            return self.raw.read()
        finally:
            self.close()

    @cached_property
    def json(self):
        return json.loads(self.body)

    def ok(self):
        assert self.status < 300, self.body
        return self.json

    def error(self, status, code=None):
        """Asserts the kind of error, and returns it with its details as a dict."""
        assert self.status == status, self.body
        error = self.json.get("error", self.json)
        assert code in (None, error["code"]), error
        return {**error, "details": {each["key"]: each["value"] for each in error["details"]}}

    def frames(self):
        """The events of a stream. Each gets its SSE id as "event_id"."""
        assert self.headers["Content-Type"] == "text/event-stream", self.body
        fields = {}
        for line in self.raw:
            if line != b"\n":
                name, _, value = line.decode().removesuffix("\n").partition(": ")
                fields[name] = value
                continue
            if "data" in fields:
                frame = json.loads(fields["data"])
                assert frame["type"] == fields["event"]
                contract.check_frame(frame)
                yield {**frame, "event_id": fields.get("id")}
            fields = {}
        assert not fields, "the stream ended inside an event"
        self.close()

    def close(self):
        self.raw.close()
        self.connection.close()


@dataclass
class Run:
    frames: list

    def of_type(self, kind):
        return [frame for frame in self.frames if frame["type"] == kind]

    def output(self, stream):
        return b"".join(base64.b64decode(frame["data_base64"]) for frame in self.of_type(stream))

    @property
    def stdout(self):
        return self.output("stdout")

    @property
    def stderr(self):
        return self.output("stderr")

    @property
    def exit(self):
        assert self.of_type("process_exited"), self.frames[-3:]
        return self.of_type("process_exited")[0]


class Attachment:
    def __init__(self, socket):
        self.socket = socket
        self.run = Run([])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def send(self, kind, **fields):
        self.socket.send(json.dumps({"type": kind, **fields}))

    def type(self, text, seq=1):
        self.send("input", seq=seq, data_base64=b64(text))

    def receive(self):
        frame = json.loads(self.socket.recv(timeout=120))
        contract.check_frame(frame)
        self.run.frames.append(frame)
        return frame

    def until(self, kind):
        while (frame := self.receive())["type"] != kind:
            pass
        return frame

    def expect(self, text):
        while text not in self.run.stdout:
            self.receive()

    def finish(self):
        self.until("closed")
        return self.run


class Client:
    def __init__(self, url, key):
        self.url = url
        self.key = key
        self.address = (urlsplit(url).hostname, urlsplit(url).port)

    def request(self, method, path, body=None, *, data=None, query=None, headers=None, token=None):
        token = self.key if token is None else token
        sent = {"Authorization": f"Bearer {token}"} if token else {}
        if body is not None:
            data = json.dumps(body).encode()
            sent["Content-Type"] = "application/json"
        connection = http.client.HTTPConnection(*self.address, timeout=400)
        target = f"{path}?{urlencode(query, doseq=True)}" if query else path
        connection.request(method, target, data, {**sent, **(headers or {})})
        reply = Reply(connection)
        contract.check_exchange(method, path, body, reply)
        return reply

    def get(self, path, /, **query):
        return self.request("GET", path, query=query)

    def post(self, path, body=None, **options):
        return self.request("POST", path, body, **options)

    def create(self, **fields):
        body = fields if "snapshot" in fields else {"template": "base", **fields}
        accepted = self.post("/v1/sandboxes", body, headers=WAIT).ok()
        assert accepted["operation"]["state"] == "succeeded", str(accepted)
        return Sandbox(self, accepted["sandbox_id"])

    def create_and_run(self, command, headers=None, **fields):
        """The reply, which is a stream unless `headers` say otherwise."""
        body = {"template": "base", "process": {"command": command}, **fields}
        headers = {"Accept": "text/event-stream", **(headers or {})}
        return self.post("/v1/sandboxes:run", body, headers=headers)

    def finished(self, accepted):
        """The operation of a 202 reply, once it has ended."""
        path = f"/v1/operations/{accepted['operation_id']}"
        return self.request("GET", path, headers=WAIT).ok()

    def pages(self, path, **query):
        while True:
            page = self.get(path, **query).ok()
            yield page["data"]
            if page["next_cursor"] is None:
                return
            query["cursor"] = page["next_cursor"]

    def sandbox_ids(self, **query):
        return [each["id"] for page in self.pages("/v1/sandboxes", **query) for each in page]

    def delete_all(self):
        for sandbox_id in self.sandbox_ids():
            self.request("DELETE", f"/v1/sandboxes/{sandbox_id}", headers=WAIT).close()

    def events(self, session, after=None):
        attach = session["attach"]
        headers = {"Last-Event-ID": after} if after else {}
        return self.request("GET", attach["events_url"], token=attach["token"], headers=headers)

    def attach(self, session, query="", **options):
        attach = session["attach"]
        if not options:
            options = {"additional_headers": {"Authorization": f"Bearer {attach['token']}"}}
        url = self.url.replace("http", "ws", 1) + attach["url"] + query
        return Attachment(connect(url, proxy=None, ping_interval=None, **options).__enter__())


class Sandbox:
    def __init__(self, client, sandbox_id):
        self.client = client
        self.id = sandbox_id
        self.path = f"/v1/sandboxes/{sandbox_id}"

    def get(self, suffix="", **query):
        return self.client.get(self.path + suffix, **query)

    def post(self, suffix, body=None, **options):
        return self.client.post(self.path + suffix, body, **options)

    def start(self, command, **fields):
        """A command given as a string goes to bash."""
        argv = ["bash", "-c", command] if isinstance(command, str) else command
        return self.post("/commands", {"command": argv, **fields}).ok()

    def run(self, command, **fields):
        return Run(list(self.client.events(self.start(command, **fields)).frames()))

    def out(self, command, **fields):
        run = self.run(command, **fields)
        assert run.exit["exit_code"] == 0, (run.exit, run.stderr)
        return run.stdout.decode().strip()

    def python(self, code, **fields):
        return self.out(["python3", "-c", code], **fields)

    def files(self, verb, headers=None, **body):
        return self.post(f"/files:{verb}", body, headers=headers)

    def put(self, path, data, headers=None, **query):
        query = {"path": path, **query}
        return self.client.request(
            "PUT", f"{self.path}/files", data=data, query=query, headers=headers
        )

    def fetch(self, path, headers=None, **query):
        query = {"path": path, **query}
        return self.client.request("GET", f"{self.path}/files", query=query, headers=headers)

    def follow(self, session):
        """All of a process's output, in this sandbox or in one that inherited it."""
        reply = self.get(f"/processes/{session['process_id']}/output", follow="true")
        return Run(list(reply.frames()))

    def connect(self, port, dial=connect):
        url = f"{self.client.url.replace('http', 'ws', 1)}{self.path}/ports/{port}/connect"
        headers = {"Authorization": f"Bearer {self.client.key}"}
        return dial(url, proxy=None, ping_interval=None, additional_headers=headers)

    @property
    def state(self):
        return self.get().ok()["state"]

    @property
    def recovery(self):
        return self.get().ok()["recovery"]

    def attempt(self, verb, **body):
        """A lifecycle operation, once it has ended."""
        return self.post(f":{verb}", body, headers=WAIT).ok()["operation"]

    def do(self, verb, **body):
        operation = self.attempt(verb, **body)
        assert operation["state"] == "succeeded", str(operation)
        return operation["result"]

    def fails(self, verb, code, **body):
        """Asserts how the operation fails, and returns its message."""
        operation = self.attempt(verb, **body)
        assert (operation["state"], operation["terminal_error_code"]) == ("failed", code), operation
        return operation["terminal_error"]

    def checkpoint(self, name=None):
        return self.do("checkpoint", name=name)["snapshot_id"]

    def checkpoints(self, **query):
        pages = self.client.pages(f"{self.path}/snapshots", **query)
        return [each for page in pages for each in page]

    def fork(self, count=1, **fields):
        results = self.do("fork", count=count, **fields)["results"]
        assert [each["state"] for each in results] == ["running"] * count
        return [Sandbox(self.client, each["sandbox_id"]) for each in results]

    def delete(self):
        accepted = self.client.request("DELETE", self.path, headers=WAIT).ok()
        assert accepted["operation"]["state"] == "succeeded", str(accepted)
