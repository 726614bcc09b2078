"""What a server keeps on the host's disk."""

import ctypes
import fcntl
import os
import shutil
import struct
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
    """Damages the file. A second call repairs it."""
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


class SmallDisk:
    """A tmpfs. It needs no program, so it works in a nested guest too."""

    REMOUNT = 32

    def __init__(self, path):
        self.path = path
        self.libc = ctypes.CDLL(None, use_errno=True)
        self.mount(0, "size=2g,mode=700")

    def mount(self, flags, options):
        done = self.libc.mount(b"small", bytes(self.path), b"tmpfs", flags, options.encode())
        assert done == 0, os.strerror(ctypes.get_errno())

    def leave_free(self, size):
        """A guest may be writing meanwhile, and a tmpfs cannot be made smaller than it is."""
        while True:
            with suppress(AssertionError):
                return self.mount(self.REMOUNT, f"size={shutil.disk_usage(self.path).used + size}")

    def close(self):
        self.libc.umount2(bytes(self.path), 2)


class HostDisk:
    """An ext4 file system that can be filled, and that loses what is unflushed in a power cut."""

    SHUT_DOWN, WITHOUT_FLUSHING = 0x8004587D, 2

    def __init__(self, directory, size=6 << 30):
        self.file, self.path = directory / "disk.ext4", directory / "mounted"
        self.path.mkdir()
        self.file.touch()
        os.truncate(self.file, size)
        subprocess.run(["mkfs.ext4", "-q", "-m0", "-E", "nodiscard", self.file], check=True)
        self.mount()

    def mount(self):
        subprocess.run(["mount", "-o", "loop,noinit_itable", self.file, self.path], check=True)

    def flush(self):
        subprocess.run(["sync", "--file-system", self.path], check=True)

    def cut_power(self, server):
        """Nothing more reaches the disk, and then all of the server's processes end."""
        root = os.open(self.path, os.O_RDONLY)
        fcntl.ioctl(root, self.SHUT_DOWN, struct.pack("I", self.WITHOUT_FLUSHING))
        os.close(root)
        server.power_off()
        while subprocess.run(["umount", "--quiet", self.path], capture_output=True).returncode:
            pass  # The launcher is still exiting.
        self.mount()

    @contextmanager
    def full(self, name="filler"):
        filler = self.path / name
        with filler.open("wb", 0) as file:
            size = 0
            for step in (1 << 30, 1 << 25, 1 << 20, 1 << 12):
                with suppress(OSError):
                    while True:
                        os.posix_fallocate(file.fileno(), size, step)
                        size += step
        try:
            yield
        finally:
            filler.unlink()
            self.flush()

    def close(self):
        subprocess.run(["umount", "--lazy", self.path], check=True)
        self.file.unlink()
