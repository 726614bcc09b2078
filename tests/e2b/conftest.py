"""Tests of a server as E2B's Python clients see it. tests/e2e/test_e2b.py runs them.

They know only the environment that `space env` gives, and whichever client is on the path.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from e2b import Sandbox
from support import Create


def pytest_sessionstart() -> None:
    domain = os.environ.get("E2B_DOMAIN", "").partition(":")[0]
    routes = [line.split() for line in Path("/proc/net/route").read_text().splitlines()]
    has_uplink = any(route[1] == "00000000" for route in routes)
    if has_uplink or not domain.endswith(("localhost", ".test")):
        pytest.exit("these clients could reach E2B itself: run scripts/e2e -k e2b", 2)


@pytest.fixture(scope="session")
def sandbox() -> Iterator[Sandbox]:
    """One for the tests that leave it running."""
    with Sandbox.create(timeout=3600, envs={"SHARED": "sandbox", "OVERRIDDEN": "sandbox"}) as made:
        yield made


@pytest.fixture
def folder(request: pytest.FixtureRequest) -> str:
    """A path in the shared sandbox where nothing is yet."""
    return f"/home/user/{request.node.originalname}"


@pytest.fixture
def create() -> Iterator[Create]:
    """Makes sandboxes for this test alone."""
    made: list[Sandbox] = []

    def make(template: str | None = None, **options: Any) -> Sandbox:
        made.append(Sandbox.create(template, **options))
        return made[-1]

    yield make
    for each in made:
        each.kill()
