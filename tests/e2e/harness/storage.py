"""What a server keeps on the host's disk."""

import os
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path


def chunks(server, org="*"):
    """The size of each blob in the snapshot store, by its path."""
    found = {}
    for directory in server.state.glob(f"chunks/{org}"):
        for folder, _, names in os.walk(directory):
            for path in (Path(folder, name) for name in names):
                with suppress(FileNotFoundError):
                    found[path] = path.stat().st_size
    return found


def stored_bytes(server, org="*"):
    return sum(chunks(server, org).values())


def manifest_of(server, box):
    return server.sql("SELECT manifest FROM sandboxes WHERE id = ?", box.id)[0][0]


def flip_a_bit(path):
    """Doing it twice repairs the file."""
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def data_of(sparse):
    hole = 0
    with suppress(OSError):
        while True:
            start = os.lseek(sparse, hole, os.SEEK_DATA)
            hole = os.lseek(sparse, start, os.SEEK_HOLE)
            yield os.pread(sparse, hole - start, start)


def files_with(server, *needles):
    """Searches the data directory, and files with no name that the server holds open there."""
    paths = list(server.directory.rglob("*"))
    for descriptor in Path(f"/proc/{server.process.pid}/fd").iterdir():
        with suppress(OSError):
            status = descriptor.stat()
            if (status.st_nlink, status.st_dev) == (0, server.state.stat().st_dev):
                paths.append(descriptor)
    found = []
    for path in filter(Path.is_file, paths):
        with suppress(FileNotFoundError), path.open("rb") as file:
            if any(needle in data for data in data_of(file.fileno()) for needle in needles):
                found.append(path)
    return found


@contextmanager
def mounted(path, *arguments):
    subprocess.run(["mount", *arguments, path], check=True)
    try:
        yield path
    finally:
        subprocess.run(["umount", path], check=True)
