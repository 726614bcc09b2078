"""The peers that are containers: runc, and gVisor from Debian 13."""

import json
import shutil
import subprocess
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from product import SPACE
from report import milliseconds

BUILD = SPACE.parents[1]
RUNC = [str(BUILD / "runc/usr/sbin/runc")]
# With neither a network nor cgroups to set up, which only favours it.
RUNSC = [
    str(BUILD / "gvisor/usr/bin/runsc"),
    "--platform=systrap",
    "--network=none",
    "--ignore-cgroups",
]


class Bundle:
    """runc's default container, whose only program is a static busybox."""

    def __init__(self, runtime: list[str], folder: Path, argv: list[str]) -> None:
        self.runtime, self.folder = runtime, folder
        (folder / "rootfs").mkdir()
        shutil.copy(next(BUILD.glob("unpacked/**/bin/busybox")), folder / "rootfs")
        subprocess.run([*RUNC, "spec"], cwd=folder, check=True)
        spec = json.loads((folder / "config.json").read_text())
        spec["process"].update(args=["/busybox", *argv], terminal=False)
        (folder / "config.json").write_text(json.dumps(spec))

    def call(self, *words: str) -> None:
        command = [*self.runtime, "--root", str(self.folder / "state"), *words]
        subprocess.run(command, cwd=self.folder, stdin=subprocess.DEVNULL, check=True)

    def run(self) -> None:
        self.call("run", f"space-bench-{uuid.uuid4()}")

    def save(self) -> None:
        self.call("run", "--detach", "saved")
        self.call("checkpoint", "--image-path=image", "saved")
        self.call("delete", "--force", "saved")

    def time_a_restore(self) -> float:
        """Until `true` has exited in it."""
        elapsed = milliseconds(
            partial(self.call, "restore", "--detach", "--image-path=image", "restored"),
            partial(self.call, "exec", "restored", "/busybox", "true"),
        )
        self.call("delete", "--force", "restored")
        return elapsed


@contextmanager
def bundle(runtime: list[str], argv: list[str]) -> Iterator[Bundle]:
    with tempfile.TemporaryDirectory() as scratch:
        yield Bundle(runtime, Path(scratch), argv)
