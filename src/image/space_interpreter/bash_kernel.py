"""A kernel that keeps one bash, and has it source each cell."""

import fcntl
import os
import re
import select
import shlex
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from .kernel import SandboxKernel
from .variables import IDENTITY, SandboxVariables

NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
SEEDING = re.compile(r"\bRANDOM=")


def out_of_the_way(descriptor: int) -> int:
    """A copy with a number that scripts leave alone."""
    return fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, 230)


class Bash:
    """It is interactive, so that an interrupt or a syntax error ends the cell and not the shell.

    Its prompts go to its own stderr, which is why only cells get the real one.
    """

    def __init__(self) -> None:
        self._cells = 0
        self._statuses, inlet = os.pipe()
        self._status, self._stderr = out_of_the_way(inlet), out_of_the_way(2)
        os.close(inlet)
        options = ["--norc", "--noprofile", "--noediting", "-i", "+m", "+H", "+o", "history"]
        self._process = subprocess.Popen(
            ["/usr/bin/env", "--default-signal=INT", "/bin/bash", *options],
            bufsize=0,
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            pass_fds=(self._status, self._stderr),
        )
        self._pidfd = os.pidfd_open(self._process.pid)

    def has_exited(self) -> bool:
        return self._process.poll() is not None

    def close(self) -> None:
        for descriptor in (self._statuses, self._status, self._stderr, self._pidfd):
            os.close(descriptor)

    def source(self, script: Path) -> int:
        self._cells += 1
        ask_status = f"builtin echo {self._cells} $? >&{self._status}"
        # An interrupt makes bash forget the line that it is reading.
        signal.signal(signal.SIGINT, lambda *_: self._type(ask_status))
        try:
            self._type(
                f"builtin . {shlex.quote(str(script))} </dev/null 2>&{self._stderr} "
                f"{self._stderr}>&- {self._status}>&-\n{ask_status}"
            )
            while self._statuses in select.select([self._statuses, self._pidfd], [], [])[0]:
                for line in os.read(self._statuses, 1 << 16).splitlines():
                    cell, status = map(int, line.split())
                    if cell == self._cells:
                        return status
            return self._process.wait()
        finally:
            signal.signal(signal.SIGINT, signal.SIG_IGN)

    def _type(self, line: str) -> None:
        assert self._process.stdin is not None
        with suppress(BrokenPipeError):
            self._process.stdin.write(os.fsencode(line + "\n"))


class BashKernel(SandboxKernel):
    implementation = "space_bash"
    implementation_version = "1"
    banner = ""
    language_info = {"name": "bash", "mimetype": "text/x-sh", "file_extension": ".sh"}  # noqa: RUF012

    def attach(self, variables: SandboxVariables, directory: Path) -> None:
        super().attach(variables, directory)
        self.bash = Bash()
        self.seeded = False
        self.assignments: list[str] = []

    def before_cell(self, variables: dict[str, str]) -> None:
        if self.bash.has_exited():
            self.bash.close()
            self.bash, self.seeded = Bash(), False
            self.sandbox_variables.forget()
        changes = self.sandbox_variables.changes()
        lines = [
            f"unset {name}" if value is None else f"export {name}={shlex.quote(value)}"
            for name, value in changes.items()
            if NAME.fullmatch(name)
        ]
        if IDENTITY in changes and not self.seeded:
            lines.append("RANDOM=$SRANDOM")
        if lines:
            self.bash.source(self.write("variables", "\n".join(lines)))
        self.assignments = [
            f"{name}={shlex.quote(value)}"
            for name, value in variables.items()
            if NAME.fullmatch(name)
        ]

    async def do_execute(
        self, code: str, silent: bool, store_history: bool = True, *_: Any, **__: Any
    ) -> dict[str, Any]:
        if not store_history:
            self.execution_count -= 1
        self.seeded = self.seeded or bool(SEEDING.search(code))
        try:
            cell = shlex.quote(str(self.write("cell", code)))
            status = self.bash.source(self.write("call", " ".join([*self.assignments, ".", cell])))
        except OSError as error:
            return self.fail("OSError", str(error), "")
        if self.bash.has_exited():
            note = f"bash exited with status {status}, and its variables are lost"
            return self.fail("ShellExited", str(status), note)
        if status != 0:
            return self.fail("ExitStatus", str(status), f"the cell ended with status {status}")
        return {"status": "ok", "execution_count": self.execution_count}

    def write(self, name: str, script: str) -> Path:
        path = self.directory / name
        path.write_bytes(os.fsencode(script + "\n"))
        return path

    def fail(self, name: str, value: str, note: str) -> dict[str, Any]:
        self.after_cell()
        for stream in (sys.stdout, sys.stderr):
            stream.flush()
        error = {"ename": name, "evalue": value, "traceback": [note]}
        self.send_response(self.iopub_socket, "error", error)
        return {"status": "error", "execution_count": self.execution_count, **error}


KERNEL = BashKernel
