"""IPython's kernel, with the sandbox's variables, its own random numbers and more formats."""

import importlib
import os
import time
from collections.abc import Mapping
from pathlib import Path

from ipykernel.ipkernel import IPythonKernel

from . import formats
from .kernel import SandboxKernel
from .randomness import Randomness
from .variables import IDENTITY, Changes, SandboxVariables


def set_variables(changes: Mapping[str, str | None]) -> None:
    for name, value in changes.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    if "TZ" in changes:
        time.tzset()


class PythonKernel(SandboxKernel, IPythonKernel):
    def attach(self, variables: SandboxVariables, directory: Path) -> None:
        super().attach(variables, directory)
        self.randomness = Randomness()
        self.shadowed: Changes = {}
        formats.install(self.shell)

    def before_cell(self, variables: dict[str, str]) -> None:
        changes = self.sandbox_variables.changes()
        set_variables(changes)
        if IDENTITY in changes:
            self.randomness.diverge()
        self.shadowed = {name: os.environ.get(name) for name in variables}
        set_variables(variables)
        importlib.invalidate_caches()  # A command may have installed a package.

    def after_cell(self) -> None:
        set_variables(self.shadowed)
        super().after_cell()


KERNEL = PythonKernel
