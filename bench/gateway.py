"""Loads a gateway, nginx and mitmproxy in turn, each terminating and re-encrypting TLS."""

import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import wrk
from proxies import HOST, Proxy, Rig
from report import MIB, Report, Target, interleave
from usage import cpu_seconds, private_mib

PARTS = {"small": 5, "large": 5}
# Each part's file: its size, and how many connections fetch it.
LOADS = {"small": (1 << 10, 32), "large": (8 * MIB, 4)}


def load(proxy: Proxy, file: str) -> tuple[float, float]:
    """Requests for each second, and for each second of the proxy's own CPU time."""
    url = f"https://{HOST}:{proxy.port}/{file}"
    before = cpu_seconds(proxy.pid)
    count, rate = wrk.load(url, LOADS[file][1], inside=proxy.client_namespace)
    return rate, count / (cpu_seconds(proxy.pid) - before)


def compare(report: Report, proxies: list[Proxy], file: str) -> None:
    what, unit, scale = ("requests", "a second", 1.0)
    if file == "large":
        what, unit, scale = ("bytes", "MiB/s", LOADS[file][0] / MIB)
    samples = interleave(report.rounds, *(partial(load, proxy, file) for proxy in proxies))
    ours, secret, nginx, mitmproxy = ([each[0] * scale for each in side] for side in samples)
    ours_by_cpu, _, nginx_by_cpu, _ = ([each[1] * scale for each in side] for side in samples)
    name = f"Gateway {what}"
    report.add(name, unit, ours, ("nginx", nginx), Target(1, least=True))
    beside = "mitmproxy", mitmproxy
    target = Target(10, least=True) if file == "small" else None  # Encryption bounds the bytes.
    report.add(f"{name}, beside mitmproxy", unit, ours, beside, target)
    report.add(f"{name}, adding a secret", unit, secret, ("nginx", nginx))
    report.add(f"{name}, by CPU time", unit, ours_by_cpu, ("nginx", nginx_by_cpu))
    time.sleep(3)
    idle = [private_mib(proxies[0].pid)]
    report.add(f"Gateway memory after the {what}", "MiB", idle, target=Target(plus=3))


def main() -> int:
    report = Report("gateway", __doc__, PARTS)
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        sys.exit("It needs two cores.")
    with (
        tempfile.TemporaryDirectory() as home,
        Rig(Path(home), {name: size for name, (size, _) in LOADS.items()}) as rig,
    ):
        product = rig.product()
        gateways = [rig.gateway(product, with_secret) for with_secret in (False, True)]
        proxies = [*gateways, rig.nginx(), rig.mitmproxy()]
        for proxy in proxies:
            os.sched_setaffinity(proxy.pid, cores[:1])
        for pid in (0, rig.origin):
            os.sched_setaffinity(pid, cores[1:])
        for part in report.parts(product.host()):
            compare(report, proxies, part)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
