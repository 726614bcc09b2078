"""Load on one thread: HTTP/1.1 from wrk, and HTTP/2 from h2load."""

import re
import subprocess
from collections.abc import Sequence

SECONDS = 2


def output_of(command: list[str], inside: int | None) -> str:
    prefix = ["nsenter", f"--net=/proc/{inside}/ns/net"] if inside else []
    return subprocess.check_output([*prefix, *command], text=True)


def load(
    url: str, connections: int, options: Sequence[str] = (), inside: int | None = None
) -> tuple[int, float]:
    """How many requests were answered, and how many a second. `inside` is a process whose network
    namespace it runs in."""
    command = ["wrk", "--timeout=60s", "-t1", f"-c{connections}", f"-d{SECONDS}s", *options, url]
    output = output_of(command, inside)
    count = re.search(r"(\d+) requests in.*Requests/sec: *([\d.]+)", output, re.DOTALL)
    if not count or "Non-2xx" in output or "errors" in output:
        raise RuntimeError(f"requests to {url} failed:\n{output}")
    return int(count[1]), float(count[2])


def load_http2(
    url: str, connections: int, options: Sequence[str] = (), inside: int | None = None
) -> tuple[int, float]:
    """The same as `load`, over HTTP/2."""
    output = output_of(["h2load", f"-c{connections}", f"-D{SECONDS}", *options, url], inside)
    count = re.search(r"protocol: h2\n.* ([\d.]+) req/s.* (\d+) succeeded, 0 failed", output, re.S)
    if not count:
        raise RuntimeError(f"requests to {url} failed:\n{output}")
    return int(count[2]), float(count[1])
