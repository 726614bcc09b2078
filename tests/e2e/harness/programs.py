"""Things to leave in a guest, which show later whether its memory and disk carried on."""

import asyncio
import os
import re

from websockets.asyncio.client import connect

from .client import Run
from .server import eventually

ECHO = """
import socket, threading
def serve(connection):
    while data := connection.recv(1 << 20):
        connection.sendall(data)
listener = socket.create_server(("127.0.0.1", 9000))
print("ready", flush=True)
while True:
    threading.Thread(target=serve, args=listener.accept()[:1]).start()
"""
MARKS = ("/dev/shm/mark", "mark")


def set_marks(box, size=20_000):
    """Writes new bytes to memory and to the disk."""
    written = [os.urandom(size) for _ in MARKS]
    for path, data in zip(MARKS, written, strict=True):
        box.put(path, data).ok()
    return written


def marks(box):
    return [box.fetch(path).body for path in MARKS]


def lost_only_memory(box, written):
    return (box.fetch(MARKS[0]).status, box.fetch(MARKS[1]).body) == (404, written[1])


def press(box, key):
    """A SysRq key: c panics the guest, b resets it, and o powers it off. Returns once it has."""
    before = box.recovery
    box.start(f"sleep 0.5; echo {key} > /proc/sysrq-trigger", user="root")
    return eventually(lambda: (now := box.recovery) != before and now, timeout=300)


def start_and_await(box, command, **fields):
    """Returns the session once the command has printed something."""
    session = box.start(command, **fields)
    reply = box.client.events(session)
    first = next(each for each in reply.frames() if each["type"] in ("stdout", "stderr"))
    reply.close()
    assert first["type"] == "stdout", Run([first]).stderr
    return session


def serve_echo(box):
    """Returns its port."""
    start_and_await(box, ["python3", "-c", ECHO])
    return 9000


def echo(connection):
    connection.send(sent := os.urandom(8))
    return connection.recv(timeout=120) == sent


def echo_in_bulk(box, mebibytes, meanwhile=lambda: None):
    """Whether it all came back in order. `meanwhile` is called with data on its way both ways.

    The blocking client cannot receive while it waits to send, so it would hang on full buffers."""
    pieces = [os.urandom(1 << 18) for _ in range(4 * mebibytes)]
    sent, received = b"".join(pieces), bytearray()

    async def send(connection):
        for piece in pieces:
            await connection.send(piece)

    async def exchange(port):
        async with box.connect(port, connect) as connection, asyncio.TaskGroup() as tasks:
            tasks.create_task(send(connection))
            for goal in (len(sent) // 4, len(sent) // 2, len(sent)):
                while len(received) < goal:
                    received.extend(await asyncio.wait_for(connection.recv(), 120))
                if goal < len(sent):
                    await asyncio.to_thread(meanwhile)

    asyncio.run(exchange(serve_echo(box)))
    return received == sent


class Counter:
    """A shell that holds a number in its memory."""

    SCRIPT = 'while read word; do n=$((n + 1)); echo "$word $$ $n."; done'

    def __init__(self, box, session=None, pid=None):
        self.box = box
        self.session = session or box.start(["sh", "-c", self.SCRIPT], stdin=True)
        self.pid = pid

    def bump(self):
        word = os.urandom(6).hex().encode()
        with self.box.client.attach(self.session) as shell:
            shell.type(word + b"\n")
            while not (answer := re.search(word + rb" (\d+) (\d+)\.", shell.run.stdout)):
                assert shell.receive()["type"] != "closed", shell.run.frames[-3:]
        assert self.pid in (None, answer[1])
        self.pid = answer[1]
        return int(answer[2])

    def inherited_by(self, child):
        session = child.post(f"/processes/{self.session['process_id']}:attach").ok()
        return Counter(child, session, self.pid)


class Ticker:
    """A command that counts aloud, and a client that is reading it."""

    def __init__(self, box, pause=0.05):
        self.box = box
        self.stop = f"/tmp/stop-{os.urandom(4).hex()}"
        loop = f"until [ -e {self.stop} ]; do echo $((n += 1)); sleep {pause}; done; echo end"
        self.session = box.start(["sh", "-c", loop])
        self.stream = box.client.events(self.session).frames()
        self.run = Run([])
        while not self.run.stdout:
            self.run.frames.append(next(self.stream))

    def resume(self):
        """Reads to where the stream was ended, and carries on. Returns the error that ended it."""
        self.run.frames += self.stream
        *_, error, closed = self.run.frames
        assert (error["type"], closed["type"]) == ("error", "closed")
        last = self.run.of_type("stdout")[-1]["event_id"]
        self.stream = self.box.client.events(self.session, last).frames()
        return error

    def finish(self):
        """Asserts that the reader got each number once."""
        self.box.put(self.stop, b"").ok()
        self.run.frames += self.stream
        *numbers, end = self.run.stdout.split()
        assert (list(map(int, numbers)), end) == (list(range(1, len(numbers) + 1)), b"end")
        assert (self.run.exit["exit_code"], self.run.of_type("resync_required")) == (0, [])
