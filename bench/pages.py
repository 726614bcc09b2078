"""A VMM's memory and disk, as the host sees them."""

import ctypes
import fcntl
import mmap
import os
import re
from array import array
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

PAGE = 4096
FICLONE = 0x40049409
MOST_VECTORS = 1024
LIBC = ctypes.CDLL(None, use_errno=True)
# By the top byte of a pagemap entry: present and not the file's own page, or swapped out.
IS_PRIVATE = bytes(top & 0xA0 == 0x80 or top & 0x40 != 0 for top in range(256))

# For each system call: our buffer's address and length, and the VMM's, as arrays of iovec.
Vectors = list[tuple["array[int]", "array[int]"]]


def open_file(pid: int, ending: str) -> Path:
    return next(fd for fd in Path(f"/proc/{pid}/fd").iterdir() if os.readlink(fd).endswith(ending))


class Pages:
    """Room for the pages that a VMM has written to. None of it has been touched yet."""

    def __init__(self, page_map: bytes) -> None:
        found = re.finditer(b"\x01+", page_map[7::8].translate(IS_PRIVATE))
        self.runs = [(run.start() * PAGE, len(run[0]) * PAGE) for run in found]
        self.data = mmap.mmap(-1, sum(size for _, size in self.runs), flags=mmap.MAP_PRIVATE)

    def __iter__(self) -> Iterator[tuple[int, bytes]]:
        offsets = (at for start, size in self.runs for at in range(start, start + size, PAGE))
        for number, offset in enumerate(offsets):
            yield offset, self.data[number * PAGE : (number + 1) * PAGE]


class GuestMemory:
    """A VMM's private mapping of its template's memory."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        maps = Path(f"/proc/{pid}/maps").read_text()
        ranges = re.findall(r"^(\w+)-(\w+) .*memfd:(?:template|snapshot)", maps, re.MULTILINE)
        self.start, self.end = int(ranges[0][0], 16), int(ranges[-1][1], 16)

    def page_map(self) -> bytes:
        with open(f"/proc/{self.pid}/pagemap", "rb", buffering=0) as file:
            size = (self.end - self.start) // PAGE * 8
            return os.pread(file.fileno(), size, self.start // PAGE * 8)

    def vectors(self, pages: Pages) -> Vectors:
        vectors, ours = [], ctypes.addressof(ctypes.c_char.from_buffer(pages.data))
        for first in range(0, len(pages.runs), MOST_VECTORS):
            runs = pages.runs[first : first + MOST_VECTORS]
            theirs = array("Q", [word for at, size in runs for word in (self.start + at, size)])
            total = sum(theirs[1::2])
            vectors.append((array("Q", [ours, total]), theirs))
            ours += total
        return vectors

    def transfer(self, function: Any, vectors: Vectors) -> None:
        function.argtypes = [ctypes.c_int, *[ctypes.c_size_t] * 5]
        function.restype = ctypes.c_ssize_t
        for ours, theirs in vectors:
            addresses = ours.buffer_info()[0], theirs.buffer_info()[0]
            if function(self.pid, addresses[0], 1, addresses[1], len(theirs) // 2, 0) != ours[1]:
                raise OSError(ctypes.get_errno(), "copying a VMM's memory")

    def read(self, vectors: Vectors) -> None:
        self.transfer(LIBC.process_vm_readv, vectors)

    def write(self, pages: Pages) -> None:
        self.transfer(LIBC.process_vm_writev, self.vectors(pages))

    def private_pages(self) -> Pages:
        pages = Pages(self.page_map())
        self.read(self.vectors(pages))
        return pages


def extents(file: int) -> Iterator[tuple[int, int]]:
    """The start and end of each part of a sparse file that is not a hole."""
    end = 0
    while True:
        try:
            start = os.lseek(file, end, os.SEEK_DATA)
        except OSError:
            return
        end = os.lseek(file, start, os.SEEK_HOLE)
        yield start, end


def disk_pages(path: Path) -> Iterator[tuple[int, bytes]]:
    with path.open("rb", buffering=0) as file:
        for start, end in extents(file.fileno()):
            for offset in range(start, end, PAGE):
                yield offset, os.pread(file.fileno(), PAGE, offset)


def copy_disk(source: Path, target: Path) -> bool:
    """Returns whether the file system could make a reflink."""
    with source.open("rb", buffering=0) as old, target.open("wb", buffering=0) as new:
        with suppress(OSError):
            fcntl.ioctl(new, FICLONE, old.fileno())
            return True
        new.truncate(source.stat().st_size)
        for start, end in extents(old.fileno()):
            while start < end:
                start += os.copy_file_range(old.fileno(), new.fileno(), end - start, start, start)
    return False
