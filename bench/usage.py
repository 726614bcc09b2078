"""What a process costs the host."""

import re
import time
from contextlib import suppress
from pathlib import Path


def descendants(pid: int) -> list[int]:
    """Each one's children come after it, oldest first."""
    children: list[int] = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            children += map(int, listing.read_text().split())
    return [each for child in children for each in (child, *descendants(child))]


def name_of(pid: int) -> str:
    with suppress(OSError):
        return Path(f"/proc/{pid}/comm").read_text()
    return ""


def cpu_seconds(pid: int) -> float:
    """Of all its threads. The number is the clock that clock_getcpuclockid would give."""
    return time.clock_gettime(~pid << 3 | 2)


def bytes_read(pid: int) -> int:
    """From files, sockets and other processes' memory."""
    return int(Path(f"/proc/{pid}/io").read_text().split()[1])


def mib(pid: int, file: str, field: str) -> float:
    text = Path(f"/proc/{pid}/{file}").read_text()
    return sum(map(int, re.findall(rf"^{field}:\s+(\d+) kB", text, re.MULTILINE))) / 1024


def private_mib(pid: int) -> float:
    """The pages that no other process maps."""
    return mib(pid, "smaps_rollup", "Private_(?:Clean|Dirty)")


def reset_peak(pid: int) -> None:
    Path(f"/proc/{pid}/clear_refs").write_text("5")


def peak_mib(pid: int) -> float:
    return mib(pid, "status", "VmHWM")
