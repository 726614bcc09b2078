"""The part `idle` of scale.py: the host's memory for each sandbox whose web server is idle."""

import re
import time
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from client import Connection
from product import Product
from report import MIB, Report, Target, milliseconds
from usage import mib, private_mib

PORT, REQUESTS, IDLE_SECONDS, START_SECONDS = 8000, 10, 15, 120
MOST_MIB = 24
SERVER = ["python3", "-m", "http.server", str(PORT)]


class WebServer:
    """In a new sandbox. It has answered a few requests through a preview."""

    def __init__(self, product: Product) -> None:
        self.address = product.address
        box = f"/v1/sandboxes/{product.create()}"
        product.call("POST", f"{box}/commands", {"command": SERVER})
        opened = product.call("POST", f"{box}/ports/{PORT}/open", {"visibility": "public"})
        self.host = urlsplit(opened["exposure"]["url"]).netloc
        deadline = time.monotonic() + START_SECONDS
        while time.monotonic() < deadline:
            time.sleep(1)
            with suppress(RuntimeError):
                self.get()
                break
        for _ in range(REQUESTS):
            self.get()

    def get(self) -> None:
        with closing(Connection(self.address)) as connection:
            connection.address = self.host
            b"".join(connection.request("GET /", ""))


def weigh_vmm(pid: int) -> tuple[float, float, float]:
    """MiB of the guest's RAM, of translated code, and of the rest, that no other process maps."""
    guest = translated = rest = 0.0
    for mapping in re.split(r"\n(?=[0-9a-f]+-)", Path(f"/proc/{pid}/smaps").read_text()):
        own = sum(map(int, re.findall(r"Private_(?:Clean|Dirty): +(\d+)", mapping))) / 1024
        if "/memfd:template" in mapping:
            guest += own
        elif mapping.split()[1] == "rwxp":
            translated += own
        else:
            rest += own
    return guest, translated, rest + mib(pid, "status", "VmPTE")


def idle(report: Report, product: Product) -> None:
    """Here a round is one more sandbox."""
    product.restart(pool_size=0)
    product.delete_all()
    for _ in range(2):  # After these, what is paid once is paid, and libraries are shared.
        WebServer(product)
    ours_before = sum(map(private_mib, product.own_processes()))
    servers = [WebServer(product) for _ in range(report.rounds)]
    time.sleep(IDLE_SECONDS)

    vmms = product.jailed("qemu")[-report.rounds :]
    guest, translated, vmm = zip(*map(weigh_vmm, vmms), strict=True)
    ours = (sum(map(private_mib, product.own_processes())) - ours_before) / report.rounds
    total = [sum(each) + ours for each in zip(guest, vmm, strict=True)]
    template = Path(f"/proc/{vmms[0]}/fd/6").stat().st_blocks * 512 / MIB
    report.add("An idle web server: host memory", "MiB", total, target=Target(plus=MOST_MIB))
    report.add("An idle web server: its guest's RAM", "MiB", guest)
    report.add("An idle web server: its VMM", "MiB", vmm)
    report.add("An idle web server: our processes", "MiB", [ours])
    report.add("Not counted: its translated code", "MiB", translated)
    report.add("Not counted: the template that all share", "MiB", [template])

    timed = partial(milliseconds, rest=0.2)
    first, second = zip(*((timed(each.get), timed(each.get)) for each in servers), strict=True)
    report.add(
        "An idle web server: its next request", "ms", first, ("the one after", second), Target(1.5)
    )
    product.delete_all()
