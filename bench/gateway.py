"""Loads a gateway, nginx and mitmproxy in turn, each terminating and re-encrypting TLS."""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import wrk
from proxies import HOST, Proxy, Rig
from report import MIB, Report, Target, interleave
from usage import private_mib

PARTS = {"small": 5, "large": 5, "handshakes": 5, "http2": 5, "uploads": 5}
FILES = {"small": 1 << 10, "large": 8 * MIB}
UPLOAD_SCRIPT = 'wrk.method = "PUT"; wrk.body = io.open("{file}"):read("*a")'


@dataclass(frozen=True)
class Load:
    name: str
    path: str
    connections: int
    options: Sequence[str] = ()
    client: Callable[[str, int, Sequence[str], int], tuple[int, float]] = wrk.load
    mib: float = 0  # What each request moves, if the figure is in bytes.
    target: float = 1

    def apply(self, proxy: Proxy) -> tuple[float, float]:
        """The work done in a second, and in a second of the proxy's own CPU time."""
        url = f"https://{HOST}:{proxy.port}/{self.path}"
        before = proxy.cpu_seconds()
        count, rate = self.client(url, self.connections, self.options, proxy.client_namespace)
        scale = self.mib or 1
        return rate * scale, count * scale / (proxy.cpu_seconds() - before)


def loads(home: Path) -> dict[str, list[Load]]:
    """Those of each part."""
    script, mib = home / "upload.lua", FILES["large"] / MIB
    script.write_text(UPLOAD_SCRIPT.format(file=home / "large"))
    http2 = partial(Load, client=wrk.load_http2)
    return {
        "small": [Load("requests", "small", 32, target=1.3)],
        "large": [Load("bytes", "large", 4, mib=mib)],
        "handshakes": [Load("new connections", "small", 32, ["-H", "Connection: close"])],
        "http2": [
            http2("HTTP/2 requests", "small", 4, ["-m8"]),
            http2("HTTP/2 bytes", "large", 1, ["-m4"], mib=mib),
        ],
        "uploads": [
            Load("uploads", "upload", 4, ["-s", str(script)], mib=mib),
            http2("HTTP/2 uploads", "upload", 1, ["-m4", "-d", str(home / "large")], mib=mib),
        ],
    }


def compare(report: Report, load: Load, proxies: dict[str, Proxy]) -> None:
    """`proxies` has "space" and "nginx". Each other one adds a row."""
    trials = (partial(load.apply, proxy) for proxy in proxies.values())
    samples = dict(zip(proxies, interleave(report.rounds, *trials), strict=True))
    rates = {who: [rate for rate, _ in each] for who, each in samples.items()}
    by_cpu = {who: [rate for _, rate in each] for who, each in samples.items()}
    name, unit = f"Gateway {load.name}", "MiB/s" if load.mib else "a second"
    ours, nginx = rates.pop("space"), ("nginx", rates.pop("nginx"))
    report.add(name, unit, ours, nginx, Target(load.target, least=True))
    report.add(f"{name}, by CPU time", unit, by_cpu["space"], ("nginx", by_cpu["nginx"]))
    if "secret" in rates:
        report.add(f"{name}, adding a secret", unit, rates.pop("secret"), nginx)
    for who, theirs in rates.items():
        # Encryption bounds the bytes.
        target = Target(10, least=True) if who == "mitmproxy" and not load.mib else None
        report.add(f"{name}, beside {who}", unit, ours, (who, theirs), target)


def main() -> int:
    report = Report("gateway", __doc__, PARTS)
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        sys.exit("It needs two cores.")
    with tempfile.TemporaryDirectory() as home, Rig(Path(home), FILES) as rig:
        product = rig.product()
        ours, secret = (rig.gateway(product, with_secret) for with_secret in (False, True))
        nginx, unpooled = (rig.nginx(keeps_upstreams) for keeps_upstreams in (True, False))
        mitmproxy, direct = rig.mitmproxy(), rig.no_proxy()
        for proxy in (ours, secret, nginx, unpooled, mitmproxy):
            for pid in proxy.pids:
                os.sched_setaffinity(pid, cores[:1])
        for pid in (0, rig.origin):
            os.sched_setaffinity(pid, cores[1:])
        for part in report.parts(product.host()):
            proxies = {"space": ours, "nginx": nginx}
            if part == "handshakes":  # A gateway never shares an upstream between two connections.
                proxies |= {"nginx": unpooled, "nginx with a pool": nginx}
            if part in FILES:
                proxies |= {"secret": secret, "mitmproxy": mitmproxy}
            for load in loads(rig.home)[part]:
                # The most that the load's own core can do. The origin speaks only HTTP/1.1.
                bounded = part in ("small", "uploads") and load.client is wrk.load
                compare(report, load, proxies | ({"no proxy": direct} if bounded else {}))
            time.sleep(3)
            idle = [private_mib(ours.pid)]
            report.add(f"Gateway memory after `{part}`", "MiB", idle, target=Target(plus=3))
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
