"""A kernel's output, from Python and from the programs that it starts. None of it is dropped."""

import _thread
import codecs
import os
import select
import sys
import threading
from contextlib import suppress

from ipykernel.iostream import OutStream

PIECE = 1 << 16


class Stream(OutStream):
    """sys.stdout or sys.stderr. A slow client slows the writer, rather than filling memory."""

    flush_timeout = 3600
    unflushed = 0

    def write(self, string: str) -> int:
        super().write(string)
        self.unflushed += len(string)
        if self.unflushed >= PIECE:
            self.unflushed = 0
            self.flush()
        return len(string)

    def fileno(self) -> int:
        return 1 if self.name == "stdout" else 2


class Relay:
    """Passes what is written to a Stream's descriptor on to that Stream.

    ipykernel can do this too, but cannot be asked to finish, so a cell could end before its output.
    """

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._lock = threading.Lock()
        self._pipe, inlet = os.pipe()
        os.set_blocking(self._pipe, False)
        os.dup2(inlet, stream.fileno())  # `inlet` stays open, so that the pipe never ends.
        # ipykernel would credit all that a threading.Thread writes to the cell that made it.
        _thread.start_new_thread(self._run, ())

    def drain(self) -> None:
        with self._lock, suppress(BlockingIOError):
            self._stream.write(self._decoder.decode(os.read(self._pipe, PIECE)))

    def _run(self) -> None:
        while select.select([self._pipe], [], []):
            self.drain()


def relay_standard_streams() -> list[Relay]:
    return [Relay(stream) for stream in (sys.stdout, sys.stderr) if isinstance(stream, Stream)]
