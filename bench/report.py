"""What every benchmark shares: taking turns at samples, and judging, printing and saving them."""

import argparse
import json
import math
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from datetime import date
from pathlib import Path
from typing import Any, TypeVar

RESULTS = Path(__file__).resolve().parents[1] / "build/bench"
MIB = 1 << 20

T = TypeVar("T")


def milliseconds(*steps: Callable[[], object], rest: float = 0.2) -> float:
    time.sleep(rest)  # What came before has settled.
    start = time.perf_counter()
    for step in steps:
        step()
    return (time.perf_counter() - start) * 1000


def interleave(rounds: int, *trials: Callable[[], T]) -> list[list[T]]:
    """The samples of each. They take turns at going first, so a noisy host treats all alike."""
    samples: list[list[T]] = [[] for _ in trials]
    for number in range(rounds):
        for turn in range(len(trials)):
            index = (number + turn) % len(trials)
            samples[index].append(trials[index]())
    return samples


def percentile(samples: Sequence[float], percent: int) -> float:
    ordered = sorted(samples)
    place = (len(ordered) - 1) * percent / 100
    below, above = ordered[math.floor(place)], ordered[math.ceil(place)]
    return below + (above - below) * (place % 1)


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


@dataclass(frozen=True)
class Target:
    """At most, or at `least`, so many `times` the baseline `plus` an amount."""

    times: float = 0
    plus: float = 0
    least: bool = False

    def describe(self, unit: str) -> str:
        amount = f"{number(self.plus)} {unit}"
        if self.times:
            amount = f"{amount} more" if self.plus else f"{self.times:g}x"
        return f"at {'least' if self.least else 'most'} {amount}"


@dataclass
class Figure:
    name: str
    unit: str
    value: float
    samples: list[float]
    against: str = ""
    baseline: float | None = None
    baseline_samples: list[float] | None = None
    target: str = ""
    limit: float | None = None  # The target, in the figure's unit.
    least: bool = False

    @property
    def missed(self) -> bool:
        if self.limit is None:
            return False
        return self.value < self.limit if self.least else self.value > self.limit

    @property
    def ratio(self) -> str:
        return f"{self.value / self.baseline:.2f}" if self.baseline else ""

    def row(self) -> str:
        floor = "" if self.baseline is None else f"{number(self.baseline)}, {self.against}"
        verdict = self.target + ": **missed**" * self.missed
        cells = [self.name, f"{number(self.value)} {self.unit}", floor, self.ratio, verdict]
        return f"| {' | '.join(cells)} |"


def hardware() -> str:
    model = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 30
    return f"{os.cpu_count()} cores of {model}, {gib} GiB"


class Report:
    """One run of a benchmark. `parts` has each one's usual number of rounds, and those that are
    `optional` run only when they are named. Each part's figures replace its file in RESULTS."""

    def __init__(
        self, name: str, summary: str | None, parts: dict[str, int], optional: Sequence[str] = ()
    ) -> None:
        parser = argparse.ArgumentParser(
            prog=f"bench/run {name}",
            description=summary,
            epilog="It exits with 1 if a target is missed. docs/performance.md has the method.",
        )
        parser.add_argument("--rounds", type=int, help=f"samples for each figure: {parts}")
        parser.add_argument("--only", choices=parts, action="append", help="repeatable")
        options = parser.parse_args()
        if options.rounds is not None and options.rounds < 1:
            parser.error("--rounds must be at least 1")
        self.name = name
        self.chosen = {
            part: options.rounds or rounds
            for part, rounds in parts.items()
            if (part in options.only if options.only else part not in optional)
        }
        self.rounds = 0
        self.figures: list[Figure] = []

    def parts(self, host: dict[str, Any]) -> Iterator[str]:
        """Sets `rounds` for each in turn. `host` is the reply of GET /v1/host."""
        how = "emulated" if host["accelerator"] == "tcg" else f"on {host['accelerator']}"
        runtime = f"{host['runtime']} {host['runtime_version']}, {how}"
        print(f"{runtime}; {hardware()}\n")
        print("| Measure | space | Baseline | Ratio | Target |\n|---|---|---|---|---|", flush=True)
        RESULTS.mkdir(parents=True, exist_ok=True)
        for part, rounds in self.chosen.items():
            self.rounds, first = rounds, len(self.figures)
            yield part
            record = {
                "command": f"bench/run {self.name} --only {part} --rounds {rounds}",
                "date": date.today().isoformat(),
                "hardware": hardware(),
                "runtime": runtime,
                "figures": [asdict(figure) for figure in self.figures[first:]],
            }
            (RESULTS / f"{self.name}.{part}.json").write_text(json.dumps(record) + "\n")

    def add(
        self,
        name: str,
        unit: str,
        samples: Sequence[float],
        against: tuple[str, Sequence[float]] | None = None,
        target: Target | None = None,
        percent: int = 50,
    ) -> None:
        """Compares the same percentile of both sides."""
        figure = Figure(name, unit, percentile(samples, percent), list(samples))
        if against:
            figure.against, figure.baseline_samples = against[0], list(against[1])
            figure.baseline = percentile(against[1], percent)
        if target:
            figure.target, figure.least = target.describe(unit), target.least
            figure.limit = target.times * (figure.baseline or 0) + target.plus
        self.figures.append(figure)
        print(figure.row(), flush=True)

    def finish(self) -> int:
        """The exit code."""
        missed = [f"Missed: {figure.name}" for figure in self.figures if figure.missed]
        print("", *missed or ["No target is missed."], sep="\n")
        return 1 if missed else 0
