"""Run evaluations unattended: checkpoint, fork, run, cut the network, grade, delete by label.

A failure of the platform says nothing about an attempt, so it is retried and reported apart.
"""

import sys
import uuid
from concurrent.futures import ThreadPoolExecutor

from space_api import PlatformError, Sandbox, call, delete_labelled

# The task is to sort the file `numbers` into `answer`. These stand for what a model would write.
ATTEMPTS = {
    "sorts": "sort -n numbers > answer",
    "forgets to sort": "cp numbers answer",
    "crashes": "exit 1",
    "never ends": "sleep 1000",
}
TIME_LIMIT = "5s"
ONLINE = {"default_action": "deny", "allow": [{"domain": "pypi.org"}]}
OFFLINE = {"default_action": "deny"}
PLATFORM_FAILED = "platform failed"


def evaluate(sandbox: Sandbox, attempt: str) -> str:
    try:
        ended = sandbox.run("sh", "-c", attempt, timeout=TIME_LIMIT)
        if ended.timed_out:
            return "task failed: timed out"
        if ended.code != 0:
            return f"task failed: exit code {ended.code}"
        # What the attempt left running can neither fetch help nor send the grader out.
        call("PUT", f"{sandbox.path}/network-policy", egress=OFFLINE)
        graded = sandbox.run("sh", "-c", "seq 1000 | cmp - answer")
        return "passed" if graded.code == 0 else "task failed: wrong answer"
    except PlatformError as error:
        return f"{PLATFORM_FAILED}: {error}"


def main() -> int:
    job = uuid.uuid4().hex
    settings = {"metadata": {"job": job}, "network_policy": {"egress": ONLINE}}
    try:
        prepared = Sandbox.create(template="base", **settings)
        prepared.write("numbers", "".join(f"{number}\n" for number in range(1000, 0, -1)))
        checkpoint = prepared.checkpoint("prepared")

        def evaluate_or_retry(sandbox: Sandbox, attempt: str) -> str:
            verdict = evaluate(sandbox, attempt)
            if not verdict.startswith(PLATFORM_FAILED):
                return verdict
            try:
                return evaluate(Sandbox.create(snapshot=checkpoint, **settings), attempt)
            except PlatformError:
                return verdict

        copies = prepared.fork(len(ATTEMPTS))
        with ThreadPoolExecutor(len(copies)) as threads:
            verdicts = list(threads.map(evaluate_or_retry, copies, ATTEMPTS.values()))
        for name, verdict in zip(ATTEMPTS, verdicts, strict=True):
            print(f"{name}: {verdict}")
        return 1 if any(each.startswith(PLATFORM_FAILED) for each in verdicts) else 0
    finally:
        delete_labelled(f"job={job}")


if __name__ == "__main__":
    sys.exit(main())
