"""Load from wrk, on one thread and kept-alive connections."""

import re
import subprocess
from collections.abc import Sequence

SECONDS = 2


def load(
    url: str, connections: int, options: Sequence[str] = (), inside: int | None = None
) -> tuple[int, float]:
    """How many requests were answered, and how many a second. `inside` is a process whose network
    namespace it runs in."""
    command = ["nsenter", f"--net=/proc/{inside}/ns/net"] if inside else []
    command += ["wrk", "--timeout=60s", "-t1", f"-c{connections}", f"-d{SECONDS}s", *options, url]
    output = subprocess.check_output(command, text=True)
    count = re.search(r"(\d+) requests in.*Requests/sec: *([\d.]+)", output, re.DOTALL)
    if not count or "Non-2xx" in output or "errors" in output:
        raise RuntimeError(f"requests to {url} failed:\n{output}")
    return int(count[1]), float(count[2])
