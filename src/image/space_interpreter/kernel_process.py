"""One Jupyter kernel, from the server's side."""

import asyncio
import json
import logging
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import zmq
import zmq.asyncio
from jupyter_client.session import Session

from . import variables

START_SECONDS = 300
PORTS = {"shell_port": 1, "iopub_port": 2, "stdin_port": 3, "control_port": 4, "hb_port": 5}

Content = dict[str, Any]
Listener = Callable[[str, Content], Awaitable[None]]


class KernelEndedError(Exception):
    pass


@dataclass
class Request:
    id: str
    listener: Listener
    done: asyncio.Future[None]


class KernelProcess:
    """Takes one request at a time. While a listener waits, so does the kernel's output."""

    def __init__(self, language: str, cwd: str, run_directory: Path) -> None:
        self.ending = ""  # How it ended, once it has.
        self._request: Request | None = None
        self._settled = asyncio.Event()  # It has been heard from, or has ended.
        key = secrets.token_hex(32)
        self._session = Session(key=key.encode())

        self._directory = Path(tempfile.mkdtemp(prefix="kernel-", dir=run_directory))
        address = self._directory / "socket"
        connection = self._directory / "connection.json"
        environment = run_directory / "environment"
        program = [sys.executable, "-P", "-m", f"{__package__}.launch", language]
        try:
            connection.write_text(
                json.dumps({"transport": "ipc", "ip": str(address), "key": key, **PORTS})
            )
            self._process = subprocess.Popen(
                ["/usr/bin/setpriv", "--pdeathsig", "KILL", *program, connection, environment],
                cwd=cwd,
                env={**os.environ, **variables.read(environment), "PWD": cwd},
                stdin=subprocess.DEVNULL,
                start_new_session=True,
            )
        except OSError:
            shutil.rmtree(self._directory)
            raise
        self._pidfd = os.pidfd_open(self._process.pid)
        asyncio.get_running_loop().add_reader(self._pidfd, self._reap)

        sockets = zmq.asyncio.Context.instance()
        self._shell = sockets.socket(zmq.DEALER)
        self._shell.connect(f"ipc://{address}-{PORTS['shell_port']}")
        self._iopub = sockets.socket(zmq.SUB)
        self._iopub.setsockopt(zmq.RCVHWM, 16)
        self._iopub.subscribe(b"")
        self._iopub.connect(f"ipc://{address}-{PORTS['iopub_port']}")
        self._readers = [
            asyncio.create_task(self._read_output()),
            asyncio.create_task(self._read_replies()),
        ]

    async def wait_until_ready(self) -> None:
        try:
            async with asyncio.timeout(START_SECONDS):
                await self._settled.wait()
        except TimeoutError:
            self.kill(f"did not start within {START_SECONDS} s")
        if self.ending:
            raise KernelEndedError(self.ending)

    async def execute(self, content: Content, metadata: Content, listener: Listener) -> None:
        """Returns once the listener has had all the cell's messages."""
        await self.wait_until_ready()
        done = asyncio.get_running_loop().create_future()
        self._request = Request(self._send("execute_request", content, metadata), listener, done)
        await done

    def interrupt(self) -> None:
        if not self.ending:
            os.killpg(self._process.pid, signal.SIGINT)

    def kill(self, why: str) -> None:
        """Also ends what its cells have started, unless that has left its process group."""
        if self.ending:
            return
        self.ending = why
        self._settled.set()
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        for reader in self._readers:
            reader.cancel()
        self._shell.close(linger=0)
        self._iopub.close(linger=0)
        if request := self._request:
            self._request = None
            request.done.set_exception(KernelEndedError(why))

    def _reap(self) -> None:
        # Until it is reaped, its group's number cannot be given to another.
        end = os.waitid(os.P_PIDFD, self._pidfd, os.WEXITED | os.WNOWAIT)
        assert end is not None
        if end.si_code == os.CLD_EXITED:
            self.kill(f"exited with status {end.si_status}")
        elif end.si_status == signal.SIGKILL:
            self.kill("was killed, perhaps for lack of memory")
        else:
            self.kill(f"was ended by signal {end.si_status}")
        self._process.wait()
        asyncio.get_running_loop().remove_reader(self._pidfd)
        os.close(self._pidfd)
        shutil.rmtree(self._directory, ignore_errors=True)

    def _send(self, kind: str, content: Content, metadata: Content) -> str:
        message = self._session.msg(kind, content, metadata=metadata)
        self._shell.send_multipart(self._session.serialize(message))
        return str(message["msg_id"])

    async def _read_output(self) -> None:
        while True:
            frames = await self._iopub.recv_multipart()
            self._settled.set()
            try:
                await self._deliver(frames)
            except Exception:  # A cell can publish anything.
                logging.exception("passing over a kernel's message")
            # A socket that always has more would otherwise starve the other tasks.
            await asyncio.sleep(0)

    async def _deliver(self, frames: list[bytes]) -> None:
        message = self._session.deserialize(self._session.feed_identities(frames)[1])
        request = self._request
        kind, parent = message["msg_type"], message["parent_header"].get("msg_id")
        # A thread that an earlier cell made, such as a pool's, writes in that cell's name.
        if request is None or (parent != request.id and kind != "stream"):
            return
        if kind != "status":
            await request.listener(kind, message["content"])
        elif message["content"]["execution_state"] == "idle":
            self._request = None
            request.done.set_result(None)

    async def _read_replies(self) -> None:
        # What a kernel publishes is lost until the subscription has reached it.
        while not self._settled.is_set():
            self._send("kernel_info_request", {}, {})
            await self._shell.recv_multipart()
            await asyncio.sleep(0.05)
        while True:
            await self._shell.recv_multipart()
