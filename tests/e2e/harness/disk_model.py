"""A guest's disk whose right content is known, to check what is saved and loaded in parts."""

import fcntl
import os
import random
import signal
import zlib
from contextlib import contextmanager
from pathlib import Path

from .storage import chunks

CAN_WATCH_MEMORY = tuple(map(int, os.uname().release.split(".")[:2])) >= (6, 7)
PAGES = 40 << 8
# Both bypass the guest's cache, which would hide a wrong disk.
WRITE = """
import mmap, os
file, buffer = os.open("model", os.O_RDWR | os.O_CREAT | os.O_DIRECT), mmap.mmap(-1, 1 << 20)
for first, count, tag in {runs}:
    for start in range(first, first + count, 256):
        numbers = range(start, min(start + 256, first + count))
        for n in numbers:
            buffer[(n - start) << 12 : ((n - start) << 12) + 8] = (tag * (n + 1)).to_bytes(8)
        os.pwrite(file, memoryview(buffer)[: len(numbers) << 12], start << 12)
os.fsync(file)
"""
READ = """
import mmap, os, zlib
file, buffer, total = os.open("model", os.O_DIRECT), mmap.mmap(-1, 1 << 20), 0
while os.readv(file, [buffer]):
    for at in range(0, 1 << 20, 4096):
        total = zlib.crc32(buffer[at : at + 8], total)
print(total)
"""


class DiskModel:
    """A file whose every page starts with a number that says which write made it."""

    def __init__(self, box, tags=(0,) * PAGES, seed=None, folder="."):
        self.box, self.tags, self.enter = box, list(tags), f"import os; os.chdir({folder!r})"
        self.random = random.Random(seed or zlib.crc32(repr(self.tags).encode()))

    def write(self, *runs):
        self.box.python(self.enter + WRITE.format(runs=runs))
        for first, count, tag in runs:
            self.tags[first : first + count] = [tag] * count

    def write_all(self):
        self.write((0, PAGES, self.random.randrange(1, 1 << 32)))

    def write_some(self, first=0):
        """Zeros too."""
        tags = [0, 0, *self.random.sample(range(1, 1 << 32), 6)]
        pick = self.random.randrange
        self.write(*[(pick(first, PAGES - 40), pick(1, 40), tag) for tag in tags])

    def check(self):
        starts = b"".join((tag * (n + 1)).to_bytes(8) for n, tag in enumerate(self.tags))
        assert int(self.box.python(self.enter + READ)) == zlib.crc32(starts)


class Sleeper:
    """A suspended sandbox with enough on its disk for a wake to load that lazily."""

    def __init__(self, server, box=None, for_saves=False):
        """`for_saves`: with so many chunks that a save reads only those that it replaces."""
        self.server, self.box = server, box or server.client.create()
        self.model = DiskModel(self.box, seed=self.box.id)
        self.model.write_all()
        for n in range(4 * for_saves):
            self.box.out(f"mv model {n}")
            self.model.write_all()
        before = chunks(server).keys()
        self.box.do("suspend")
        # A save stores the disk first, and its metadata comes before the file.
        made = sorted(chunks(server).keys() - before, key=lambda path: path.stat().st_mtime_ns)
        self.chunk = made[40]

    def is_loading(self, box=None):
        vm = self.server.vm_of(box or self.box)
        return (self.server.state / "vms" / vm / "disk-absent").exists()

    @contextmanager
    def slow_store(self):
        """A lease makes each open of one chunk wait, for at most the kernel's 45 seconds."""
        with self.chunk.open("rb") as chunk:
            fcntl.fcntl(chunk, fcntl.F_SETSIG, signal.SIGURG)  # It is ignored.
            fcntl.fcntl(chunk, fcntl.F_SETLEASE, fcntl.F_WRLCK)
            yield

    @contextmanager
    def failing_store(self):
        self.chunk.chmod(0)
        try:
            yield lambda: "still trying to load the disk" in self.server.log.read_text()
        finally:
            self.chunk.chmod(0o600)


def bytes_read(server):
    return int(Path(f"/proc/{server.process.pid}/io").read_text().split()[1])


@contextmanager
def refusing_chunks(server):
    folders = {each: each.stat().st_mode for each in server.state.glob("chunks/**/")}
    for folder in folders:
        folder.chmod(0o500)
    try:
        yield
    finally:
        for folder, mode in folders.items():
            folder.chmod(mode)


def check_that_no_change_is_missed(server, box, tracked, folder="."):
    """`tracked`: the server can tell which parts of `folder` have changed. It may be in memory."""
    model, kept = DiskModel(box, folder=folder), {}

    def checkpoint():
        before = bytes_read(server)
        kept[box.checkpoint()] = list(model.tags)
        return bytes_read(server) - before

    model.write_all()
    whole = checkpoint()
    model.write_some()
    assert (checkpoint() < whole - (20 << 20)) == tracked

    model.write_all()  # More than the server would copy in the pause.
    [child] = box.fork()
    forked = DiskModel(child, model.tags, folder=folder)
    forked.write_some()
    child.do("suspend")
    forked.write_some()
    child.do("suspend")
    forked.check()
    child.delete()

    model.write_some()
    with refusing_chunks(server):
        assert box.attempt("checkpoint")["state"] == "failed"
    model.write_some()
    checkpoint()

    model.write_some()
    server.kill()
    server.start()
    for _ in range(2):
        model.write_some()
        checkpoint()
    for name, tags in kept.items():
        box.do("rollback", snapshot_name=name)
        DiskModel(box, tags, folder=folder).check()
