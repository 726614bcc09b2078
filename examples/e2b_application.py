"""An application written for E2B, with nothing of space in it. Only its environment changes.

pip install e2b
eval "$(space env)"
python e2b_application.py

Restart or upgrade the server while it runs: the job carries on, and the application finds it again.
"""

from __future__ import annotations

import sys
import time

from e2b import CommandExitException, CommandHandle, Sandbox

JOB = """
for batch in {1..20}; do
  echo "$batch $((batch * batch))" >> squares
  echo "batch $batch"
  sleep 0.2
done
"""
PATIENCE_S = 120


def show(text: str) -> None:
    print(text, end="", flush=True)


def reconnect(sandbox_id: str, pid: int) -> CommandHandle[str]:
    deadline = time.monotonic() + PATIENCE_S
    while True:
        try:
            return Sandbox.connect(sandbox_id).commands.connect(pid, timeout=0)
        except Exception:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.5)


def follow(sandbox_id: str, job: CommandHandle[str]) -> None:
    """Shows a command's output until it ends, however often the connection is lost."""
    while True:
        try:
            job.wait(on_stdout=show)
            return
        except CommandExitException:
            raise
        except Exception as error:  # Each version of the client has its own for a lost connection.
            print(f"reconnecting: {error}", file=sys.stderr)
            job = reconnect(sandbox_id, job.pid)


def main() -> None:
    with Sandbox.create(metadata={"application": "squares"}) as sandbox:
        sandbox.files.write("job.sh", JOB)
        job = sandbox.commands.run("bash job.sh", background=True, timeout=0)
        follow(sandbox.sandbox_id, job)
        rows = [line.split() for line in sandbox.files.read("squares").splitlines()]
        print(f"{len(rows)} batches, total {sum(int(square) for _, square in rows)}")


if __name__ == "__main__":
    main()
