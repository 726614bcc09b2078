"""Where scripts/test installs the tests' tools. A test whose tool is missing fails."""

import os
import platform
from pathlib import Path

TOOLS = Path(os.environ.get("SPACE_TEST_TOOLS") or Path(__file__).parents[3] / "build")
IS_DEBIAN = platform.freedesktop_os_release()["ID"] == "debian"


def require(path, name, installer="scripts/test"):
    """Returns `path`, which may be the None of a search that found nothing."""
    assert path and Path(path).exists(), f"{name} is missing: run {installer} to install it"
    return path


def last_release():
    """The last release's `space`, which has its other two programs beside it."""
    folder = Path(os.environ.get("SPACE_TEST_RELEASE") or TOOLS / "last-release/bin").resolve()
    return require(folder / "space", f"The last release ({folder})", "scripts/build-last-release")
