"""Loads a gateway, nginx and mitmproxy in turn, each terminating and re-encrypting TLS.

Exits with 1 if a target is missed. docs/performance.md has the method.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from proxies import HOST, Proxy, Rig

LEAST_SHARE_OF_NGINX = 0.8
MOST_IDLE_MIB = 4
# File, its size, and how many connections fetch it.
LOADS = [("small", 1 << 10, 32), ("large", 8 << 20, 4)]


@dataclass
class Sample:
    per_second: float
    per_cpu_second: float  # Of the proxy's own process.


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def private_mib(pid: int) -> float:
    text = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return sum(map(int, re.findall(r"Private_Dirty: +(\d+)", text))) / 1024


def load(proxy: Proxy, file: str, connections: int, seconds: int) -> Sample:
    command = ["nsenter", f"--net=/proc/{proxy.client_namespace}/ns/net", "wrk", "--timeout=60s"]
    command += ["-t1", f"-c{connections}", f"-d{seconds}s", f"https://{HOST}:{proxy.port}/{file}"]
    before = cpu_seconds(proxy.pid)
    report = subprocess.check_output(command, text=True)
    spent = cpu_seconds(proxy.pid) - before
    count = re.search(r"(\d+) requests in.*Requests/sec: *([\d.]+)", report, re.DOTALL)
    if not count or "Non-2xx" in report or "errors" in report:
        raise RuntimeError(f"{proxy.name} failed:\n{report}")
    return Sample(float(count[2]), int(count[1]) / spent)


def compare(proxies: list[Proxy], file: str, connections: int, rounds: int) -> list[Sample]:
    """The median for each. They take turns at going first."""
    samples: list[list[Sample]] = [[] for _ in proxies]
    for number in range(rounds):
        for turn in range(len(proxies)):
            index = (number + turn) % len(proxies)
            samples[index].append(load(proxies[index], file, connections, 2))
    return [
        Sample(
            statistics.median(each.per_second for each in series),
            statistics.median(each.per_cpu_second for each in series),
        )
        for series in samples
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="samples of 2 s for each figure")
    options = parser.parse_args()
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2 or options.rounds < 1:
        parser.error("it needs two cores and a round")

    missed = []
    with (
        tempfile.TemporaryDirectory() as home,
        Rig(Path(home), {name: size for name, size, _ in LOADS}) as rig,
    ):
        product = rig.product()
        ours = rig.gateway(product, with_secret=False)
        memory = {"unused": private_mib(ours.pid)}
        proxies = [rig.nginx(), ours, rig.gateway(product, with_secret=True), rig.mitmproxy()]
        for proxy in proxies:
            os.sched_setaffinity(proxy.pid, cores[:1])
        for pid in (0, rig.origin):
            os.sched_setaffinity(pid, cores[1:])

        print("| Load | Proxy | Per second | Of nginx | Per CPU second | Of nginx |")
        print("|---|---|---|---|---|---|")
        for file, size, connections in LOADS:
            unit, scale = ("requests", 1.0) if file == "small" else ("MiB", size / (1 << 20))
            samples = compare(proxies, file, connections, options.rounds)
            for proxy, sample in zip(proxies, samples, strict=True):
                share = sample.per_second / samples[0].per_second
                cells = [
                    f"{size >> 10:,} KiB on {connections} connections",
                    proxy.name,
                    f"{sample.per_second * scale:,.0f} {unit}",
                    f"{share:.2f}",
                    f"{sample.per_cpu_second * scale:,.0f}",
                    f"{sample.per_cpu_second / samples[0].per_cpu_second:.2f}",
                ]
                print(f"| {' | '.join(cells)} |", flush=True)
                if proxy is ours and share < LEAST_SHARE_OF_NGINX:
                    missed.append(f"Missed: {share:.2f}x nginx in {unit} per second")
        time.sleep(3)
        memory["idle after the load"] = private_mib(ours.pid)

    print()
    for when, mib in memory.items():
        print(f"The gateway's private memory, {when}: {mib:.1f} MiB")
        if mib > MOST_IDLE_MIB:
            missed.append(f"Missed: more than {MOST_IDLE_MIB} MiB, {when}")
    print(*missed or ["The targets are met."], sep="\n")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
