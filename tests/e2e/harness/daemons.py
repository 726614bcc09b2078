"""Runs third-party servers as child processes of the tests."""

import socket
import subprocess
from contextlib import ExitStack, suppress

from .server import ENV, eventually

NOBODY = 65534
# Without the variables that could point a test at the user's own store, cluster or proxy.
CLEAN_ENV = {
    name: value
    for name, value in ENV.items()
    if not name.startswith(("PG", "AWS_", "KUBE", "HELM_", "WEED_"))
    and not name.lower().endswith("_proxy")
}


def free_ports(count, address="127.0.0.1"):
    with ExitStack() as held:
        listeners = [held.enter_context(socket.create_server((address, 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in listeners]


def run(*command, **options):
    """Runs a command that must succeed, and returns its output."""
    options = {"env": CLEAN_ENV, "text": True, **options}
    result = subprocess.run([*map(str, command)], capture_output=True, **options)
    # One string, because pytest cuts the middle out of any other message.
    assert result.returncode == 0, f"{result.args}\n{result.stdout[-4000:]}{result.stderr[-4000:]}"
    return result.stdout


def succeeds(*command, **options):
    options = {"env": CLEAN_ENV, **options}
    return subprocess.run([*map(str, command)], capture_output=True, **options).returncode == 0


def tail(log, size=4000):
    return f"{log}:\n{log.read_text(errors='replace')[-size:]}"


class Daemon:
    def __init__(self, log, command, is_ready=lambda: True, **options):
        self.log = log
        self.command = [*map(str, command)]
        self.is_ready = is_ready
        self.options = {"env": CLEAN_ENV, "cwd": log.parent, **options}
        self.process = None

    @property
    def is_running(self):
        return self.process is not None and self.process.poll() is None

    def launch(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **self.options
            )
        return self

    def await_ready(self, timeout=120):
        def check():
            assert self.is_running
            with suppress(OSError):
                return self.is_ready()

        try:
            eventually(check, timeout)
        except AssertionError:
            raise AssertionError(f"it did not come up. {tail(self.log)}") from None
        return self

    def start(self):
        return self.launch().await_ready()

    def kill(self):
        if self.is_running:
            self.process.kill()
            self.process.wait()
