"""Running a tool with its output in the log."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from .job import JOB, STATE, Failure

LINE_BYTES = 16384
ENVIRONMENT = {
    "PATH": "/usr/sbin:/usr/bin",
    "HOME": "/root",
    "TMPDIR": str(STATE / "tmp"),
    "REGISTRY_AUTH_FILE": str(JOB / "auth.json"),
}
TOO_LARGE = "the image is larger than this server allows (builds.max_image_mib)"
DISK_FULL = "the builder's disk is full (builds.disk_mib)"


def say(text: str) -> None:
    print(text, flush=True)


def explain(status: int, words: str) -> str:
    """Why a tool failed, from how it ended and what it said."""
    if status == -signal.SIGXFSZ or "file too large" in words.lower():
        return TOO_LARGE
    if "no space left on device" in words.lower():
        return DISK_FULL
    if status == -signal.SIGKILL:
        return "it was killed, perhaps for memory (builds.memory_mib)"
    words = words.removeprefix("Error: ")
    if 'level=fatal msg="' in words:
        words = words.partition('msg="')[2].removesuffix('"').replace('\\"', '"')
    return words or f"it exited with {status}"


def run(step: str, *argv: str | Path, watch: Callable[[str], None] | None = None) -> None:
    last = error = ""
    with subprocess.Popen(
        argv,
        env=ENVIRONMENT,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as tool:
        assert tool.stdout is not None
        while line := tool.stdout.readline(LINE_BYTES):
            sys.stdout.buffer.write(line)
            sys.stdout.buffer.flush()
            text = line.decode(errors="replace").strip()
            # tar's last line only says that an earlier one explains.
            if text and "due to previous errors" not in text and "not recoverable" not in text:
                last = text
            if text.startswith("Error: "):
                error = text
            if watch:
                watch(text)
    if tool.returncode != 0:
        raise Failure(step, explain(tool.returncode, error or last))


def ask(step: str, *argv: str | Path) -> str:
    """For a tool whose output is an answer, not a log."""
    done = subprocess.run(argv, env=ENVIRONMENT, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode != 0:
        raise Failure(step, explain(done.returncode, done.stderr.decode(errors="replace").strip()))
    return os.fsdecode(done.stdout).strip()
