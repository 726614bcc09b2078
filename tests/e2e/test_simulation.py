"""The lifecycle on a fake host (tests/simulation), in the release build, which is much faster."""

import subprocess

import pytest
from harness.server import SPACE


@pytest.mark.timeout(3600)
@pytest.mark.parametrize(
    ("mode", "first", "count"),
    [
        ("seeds", 0, 300),
        ("sweep", 1, 1),
        pytest.param("seeds", 300, 9700, marks=pytest.mark.slow),
        pytest.param("sweep", 2, 12, marks=pytest.mark.slow),
    ],
)
def test_the_invariants_hold(mode, first, count):
    command = [SPACE.with_name("simulate"), mode, str(first), str(count)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert " 0 crashes" not in result.stdout
