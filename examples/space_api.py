"""As much of the API as the examples need. Run `eval "$(space env)"` before any of them."""

import base64
import http.client
import json
import os
from contextlib import closing
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode, urlsplit

Json = dict[str, Any]


class PlatformError(Exception):
    """The server or a sandbox failed. A command that merely fails is not one of these."""


def send(method: str, path: str, body: bytes = b"", accept: str = "*/*") -> bytes:
    headers = {
        "Authorization": f"Bearer {os.environ['SPACE_API_TOKEN']}",
        "Content-Type": "application/json",
        "Accept": accept,
        "Prefer": "wait=60",
    }
    address = urlsplit(os.environ["SPACE_API_URL"]).netloc
    try:
        with closing(http.client.HTTPConnection(address)) as connection:
            connection.request(method, f"/v1{path}", body, headers)
            reply = connection.getresponse()
            content = reply.read()
    except (OSError, http.client.HTTPException) as error:
        raise PlatformError(f"{method} {path}: {error}") from error
    if reply.status >= 300:
        raise PlatformError(f"{method} {path}: {json.loads(content)['message']}")
    return content


def call(method: str, path: str, **body: object) -> Json:
    reply: Json = json.loads(send(method, path, json.dumps(body).encode() if body else b""))
    return reply


def operate(method: str, path: str, **body: object) -> Json:
    """Waits for an operation to succeed, and returns its result."""
    accepted = call(method, path, **body)
    operation = accepted.get("operation")
    while not operation or operation["state"] == "running":
        operation = call("GET", f"/operations/{accepted['operation_id']}")
    if operation["state"] != "succeeded":
        raise PlatformError(f"{operation['kind']}: {operation['terminal_error']}")
    result: Json = operation["result"]
    return result


@dataclass
class Exit:
    code: int
    timed_out: bool
    stdout: str


@dataclass
class Sandbox:
    id: str

    @classmethod
    def create(cls, **fields: object) -> "Sandbox":
        return cls(operate("POST", "/sandboxes", **fields)["sandbox_id"])

    @property
    def path(self) -> str:
        return f"/sandboxes/{self.id}"

    def write(self, path: str, text: str) -> None:
        send("PUT", f"{self.path}/files?{urlencode({'path': path})}", text.encode())

    def start(self, *command: str) -> None:
        call("POST", f"{self.path}/commands", command=command)

    def run(self, *command: str, timeout: str = "5m") -> Exit:
        body = json.dumps({"command": command, "timeout": timeout}).encode()
        stdout = b""
        for line in send("POST", f"{self.path}/commands", body, "text/event-stream").splitlines():
            match json.loads(line[6:]) if line.startswith(b"data: ") else None:
                case {"type": "stdout", "data_base64": data}:
                    stdout += base64.b64decode(data)
                case {"type": "process_exited", "exit_code": code, "status": status}:
                    return Exit(code, status == "timed_out", stdout.decode(errors="replace"))
                case {"type": "error", "message": message}:
                    raise PlatformError(message)
        raise PlatformError("the stream ended before the command did")

    def checkpoint(self, name: str) -> str:
        return str(operate("POST", f"{self.path}:checkpoint", name=name)["snapshot_id"])

    def fork(self, count: int) -> list["Sandbox"]:
        results = operate("POST", f"{self.path}:fork", count=count)["results"]
        return [Sandbox(each["sandbox_id"]) for each in results]


def build(name: str, context: bytes) -> None:
    """Makes a template from a tar that has a Dockerfile."""
    upload = json.loads(send("POST", "/build-uploads", context))
    state = call("POST", "/builds", name=name, context=upload["id"])
    while not state["completed_at"]:
        state = call("GET", f"/builds/{state['id']}")
    if state["state"] != "succeeded":
        raise PlatformError(f"the build ended as {state['state']}: {state['error']}")


def delete_labelled(label: str) -> None:
    while found := call("GET", f"/sandboxes?{urlencode({'label': label})}")["data"]:
        for sandbox in found:
            operate("DELETE", f"/sandboxes/{sandbox['id']}")
