import json
import os
import resource
import sys

from . import phases, registries
from .job import RESULT, STATE, Failure, Outcome, Request
from .tools import explain

PHASES = {"challenge": registries.challenge, "build": phases.build, "pack": phases.pack}
RESERVED_BYTES = 65536


def attempt(phase: str) -> Outcome:
    request = Request.read()
    # One huge file, as in a decompression bomb, fails long before the disk is full.
    resource.setrlimit(resource.RLIMIT_FSIZE, (request.max_image_bytes, resource.RLIM_INFINITY))
    try:
        return PHASES[phase](request)
    except Failure as failure:
        message = str(failure)[:2000]
        return {"error": message, "step": failure.step, "instruction": failure.instruction}
    except OSError as error:
        return {"error": explain(1, str(error)), "step": phase}


def main(phase: str) -> None:
    os.umask(0o022)
    if phase == "prepare":
        phases.prepare()
        return
    with RESULT.open("wb") as result:
        # So that a full disk can still be reported.
        os.posix_fallocate(result.fileno(), 0, RESERVED_BYTES)
        outcome = attempt(phase)
        disk = os.statvfs(STATE)
        outcome["crowded"] = disk.f_bavail < disk.f_blocks // 2
        result.write(json.dumps(outcome).encode())
        result.truncate()


main(sys.argv[1])
