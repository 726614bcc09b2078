"""docs/reference/security.md names a test for each promise."""

import re
from pathlib import Path

HERE = Path(__file__).parent


def test_every_test_that_it_names_exists():
    text = (HERE.parents[1] / "docs/reference/security.md").read_text()
    sources = list(HERE.glob("test_*.py"))
    known = {path.name for path in sources}
    for path in sources:
        known.update(re.findall(r"def (test_\w+)\(", path.read_text()))
    named = set(re.findall(r"\btest_\w+(?:\.py)?", text))
    assert len(named) > 50
    assert named <= known
