"""The guest's interpreter service, run on the host, where it is many times faster than emulated."""

import http.client
import json
import os
import socket
import subprocess
import sys
import time
import uuid
from contextlib import closing
from pathlib import Path

from e2b_code_interpreter.models import Execution, parse_output

SOURCE = Path(__file__).parents[2] / "src/image"


class Service:
    def __init__(self, directory):
        self.directory = directory
        self.home = directory / "home"
        self.home.mkdir()
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.identify()
        options = ["--port", str(self.port), "--cwd", self.home, "--run-directory", directory]
        env = {
            "PATH": os.defpath,
            "HOME": str(self.home),
            "LANG": "C.UTF-8",
            "PYTHONPATH": str(SOURCE),
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        self.process = subprocess.Popen(
            [sys.executable, "-m", "space_interpreter", *options], env=env
        )
        while self.process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return
            time.sleep(0.1)
        raise AssertionError("the service did not start")

    def identify(self, **variables):
        """What the agent does when a clone becomes a sandbox."""
        variables["SPACE_SANDBOX_ID"] = str(uuid.uuid4())
        text = "".join(f"{name}={value}\0" for name, value in variables.items())
        (self.directory / "environment").write_text(text)

    def send(self, method, path, body=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        if not isinstance(body, bytes | None):
            body = json.dumps(body).encode()
        connection.request(method, path, body, {"Connection": "close"})
        return connection

    def call(self, method, path, body=None):
        with closing(self.send(method, path, body)) as connection:
            response = connection.getresponse()
            return response.status, json.loads(response.read() or "null")

    def begin(self, code, **fields):
        return self.send("POST", "/execute", {"code": code, **fields})

    def run(self, code, **fields):
        with closing(self.begin(code, **fields)) as connection:
            return finish(connection.getresponse())

    def out(self, code, **fields):
        execution = self.run(code, **fields)
        assert execution.error is None
        return "".join(execution.logs.stdout)


def finish(response):
    assert response.status == 200
    lines = response.read().decode("ascii").splitlines()
    assert json.loads(lines[-1]) == {"type": "end_of_execution"}
    execution = Execution()
    for line in lines:
        parse_output(execution, line)
    return execution


def read_until(response, text):
    while text not in (line := response.readline().decode()):
        assert line
