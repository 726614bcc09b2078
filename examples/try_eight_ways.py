"""Set up once, try eight ways: fork a running program that already has its data in memory."""

import uuid
from concurrent.futures import ThreadPoolExecutor

from space_api import Sandbox, delete_labelled

# It makes a noisy series, which stands for any slow set-up, and then waits for a window's size.
FORECASTER = """
import math, os, random
noise = random.Random(1)
series = [math.sin(i / 40) + noise.gauss(0, 0.3) for i in range(2000)]
open("/tmp/ready", "w").close()

window = int(open("/tmp/question").read())
misses = [abs(series[i] - sum(series[i - window : i]) / window) for i in range(128, len(series))]
with open(f"result-{window}", "w") as result:
    print(sum(misses) / len(misses), os.getpid(), file=result)
open("/tmp/done", "w").close()
"""
WINDOWS = [1, 2, 4, 8, 16, 32, 64, 128]


def try_window(copy: Sandbox, window: int) -> tuple[float, str]:
    ask = f"echo {window} > /tmp/question; cat /tmp/done result-{window}; ls"
    error, pid, *files = copy.run("sh", "-c", ask).stdout.split()
    report = f"window {window:3}: error {float(error):.5f}, pid {pid}, files: {' '.join(files)}"
    return float(error), report


def main() -> None:
    job = uuid.uuid4().hex
    try:
        original = Sandbox.create(template="base", metadata={"job": job})
        original.run("mkfifo", "/tmp/ready", "/tmp/question", "/tmp/done")
        original.start("python3", "-c", FORECASTER)
        original.run("cat", "/tmp/ready")

        # Each copy has the program, its memory and the label, and from now on files of its own.
        copies = original.fork(len(WINDOWS))
        with ThreadPoolExecutor(len(copies)) as threads:
            errors, reports = zip(*threads.map(try_window, copies, WINDOWS), strict=True)
        print(*reports, sep="\n")
        print("best window:", WINDOWS[errors.index(min(errors))])
    finally:
        delete_labelled(f"job={job}")


if __name__ == "__main__":
    main()
