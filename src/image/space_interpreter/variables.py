"""The sandbox's environment variables, which the agent keeps in a file.

Kernels start before their sandbox exists, and a fork gives them another, so each cell reads it.
"""

import os
from pathlib import Path

IDENTITY = "SPACE_SANDBOX_ID"

Changes = dict[str, str | None]  # None removes the variable.


def read(path: Path) -> dict[str, str]:
    try:
        entries = os.fsdecode(path.read_bytes()).split("\0")
    except FileNotFoundError:  # The machine has no identity yet.
        return {}
    pairs = (entry.partition("=") for entry in entries)
    return {name: value for name, equals, value in pairs if name and equals}


class SandboxVariables:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._known: dict[str, str] = {}

    def changes(self) -> Changes:
        """Only those since the last call, so that what a cell sets by itself stays."""
        before, self._known = self._known, read(self._path)
        names = before.keys() | self._known.keys()
        return {n: self._known.get(n) for n in names if self._known.get(n) != before.get(n)}

    def forget(self) -> None:
        self._known = {}
