"""Keeps the clones of one kernel from drawing the same random numbers."""

import functools
import os
import random
import ssl
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy.random


class GlobalGenerator:
    """A module's own generator, which belongs to the user once they have chosen its state."""

    def __init__(self, module: ModuleType, *setters: str) -> None:
        self._seed = module.seed
        self._chosen = False
        for name in setters:
            setattr(module, name, self._noticing(getattr(module, name)))

    def diverge(self) -> None:
        if not self._chosen:
            self._seed()

    def _noticing(self, setter: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(setter)
        def noticed(*arguments: Any, **named: Any) -> None:
            setter(*arguments, **named)
            self._chosen = any(value is not None for value in (*arguments, *named.values()))

        return noticed


class Randomness:
    def __init__(self) -> None:
        self._generators = [
            GlobalGenerator(random, "seed", "setstate"),
            GlobalGenerator(numpy.random, "seed", "set_state", "set_bit_generator"),
        ]

    def diverge(self) -> None:
        for generator in self._generators:
            generator.diverge()
        ssl.RAND_add(os.urandom(32), 32)
