"""Random operations, checked against a model, while the server is killed at random moments.

SPACE_TEST_SEED chooses other operations. Where a kill lands also depends on the host's speed.
"""

import itertools
import os
import random
import threading
from dataclasses import dataclass, field
from http.client import HTTPException

import pytest
from harness.client import Sandbox
from harness.programs import MARKS, marks
from harness.server import eventually
from harness.storage import chunks

MOST_SANDBOXES = 5
KILL_CHANCE = 0.2
# They are dealt like cards, so that even a short run has every kind.
DECK = [
    "create", "write", "write", "write", "pause", "suspend", "suspend", "wake", "checkpoint",
    "checkpoint", "rollback", "fork", "restore", "forget", "delete", "delete",
]  # fmt: skip


@dataclass
class Expected:
    state: str = "running"
    marks: tuple = (None, None)  # In memory and on disk. None is a missing file.
    checkpoints: dict = field(default_factory=dict)


class Driver:
    def __init__(self, server, seed):
        self.server = server
        self.client = server.client
        self.random = random.Random(seed)
        self.model = {}
        self.keys = itertools.count()
        self.kills = 0

    def despite_a_kill(self, request):
        """`request` is told whether it is a retry."""
        # Most steps of most operations fall within the first few tenths of a second.
        chance, delay = self.random.random(), self.random.random() ** 2 * 0.6
        if chance >= KILL_CHANCE:
            return request(False)
        killer = threading.Timer(delay, self.server.kill)
        killer.start()
        try:
            outcome = request(False)
        except (OSError, HTTPException):
            outcome = None
        finally:
            killer.join()
            self.kills += 1
            self.server.start()
        return outcome or request(True)

    def operate(self, path, body=None, method="POST"):
        key, acknowledged = {"Idempotency-Key": str(next(self.keys))}, set()

        def request(_):
            accepted = self.client.request(method, path, body, headers=key).ok()
            acknowledged.add(accepted["operation_id"])
            return self.client.finished(accepted)

        operation = self.despite_a_kill(request)
        assert (operation["state"], len(acknowledged)) == ("succeeded", 1), operation
        return operation["result"]

    def adopt(self, sandbox_id, contents=(None, None)):
        self.model[sandbox_id] = Expected(marks=contents)

    def create(self, *_):
        self.adopt(self.operate("/v1/sandboxes", {"template": "base"})["sandbox_id"])

    def write(self, box, expected):
        written = [self.random.randbytes(self.random.randrange(1, 300_000)) for _ in MARKS]
        for path, data in zip(MARKS, written, strict=True):
            self.despite_a_kill(lambda _, path=path, data=data: box.put(path, data).ok())
        expected.state, expected.marks = "running", tuple(written)

    def pause(self, box, expected):
        self.operate(f"{box.path}:pause")
        expected.state = "suspended" if expected.state == "suspended" else "paused"

    def suspend(self, box, expected):
        self.operate(f"{box.path}:suspend")
        expected.state = "suspended"

    def wake(self, box, expected):
        self.operate(f"{box.path}:wake")
        expected.state = "running"

    def checkpoint(self, box, expected):
        expected.checkpoints[self.operate(f"{box.path}:checkpoint")["snapshot_id"]] = expected.marks

    def rollback(self, box, expected):
        chosen, restart = self.random.choice(list(expected.checkpoints)), self.random.random() < 0.7
        self.operate(f"{box.path}:rollback", {"snapshot_name": chosen, "auto_restart": restart})
        expected.state = "running" if restart else "suspended"
        expected.marks = expected.checkpoints[chosen]

    def fork(self, box, expected):
        count = self.random.randint(1, 2)
        children = self.operate(f"{box.path}:fork", {"count": count})["results"]
        assert len(children) == count
        for child in children:
            self.adopt(child["sandbox_id"], expected.marks)

    def restore(self, _, expected):
        chosen = self.random.choice(list(expected.checkpoints))
        result = self.operate("/v1/sandboxes", {"snapshot": chosen})
        self.adopt(result["sandbox_id"], expected.checkpoints[chosen])

    def forget(self, box, expected):
        chosen = self.random.choice(list(expected.checkpoints))

        def request(is_retry):
            status = self.client.request("DELETE", f"{box.path}/snapshots/{chosen}").status
            assert status == 200 or (is_retry and status == 404)
            return status

        self.despite_a_kill(request)
        del expected.checkpoints[chosen]

    def delete(self, box, _):
        self.operate(box.path, method="DELETE")
        del self.model[box.id]

    def step(self, kind):
        """An operation that is not possible now gives way to one that makes it so."""
        candidates = list(self.model)
        if not candidates:
            kind = "create"
        elif kind in ("create", "fork", "restore") and len(candidates) >= MOST_SANDBOXES:
            kind = "delete"
        elif kind in ("rollback", "restore", "forget"):
            saved = [each for each in candidates if self.model[each].checkpoints]
            kind, candidates = (kind, saved) if saved else ("checkpoint", candidates)
        chosen = self.random.choice(candidates or [None])
        print(kind, chosen, f"after {self.kills} kills")
        getattr(self, kind)(Sandbox(self.client, chosen), self.model.get(chosen))

    def check_contents(self, box, contents):
        if contents == (None, None):
            assert [box.fetch(path).status for path in MARKS] == [404, 404]
        else:
            assert tuple(marks(box)) == contents

    def check(self):
        """It wakes nothing."""
        listed = {
            each["id"]: each["state"] for each in self.client.get("/v1/sandboxes").ok()["data"]
        }
        assert listed == {name: expected.state for name, expected in self.model.items()}
        for name, expected in self.model.items():
            box = Sandbox(self.client, name)
            assert [each["id"] for each in box.checkpoints()] == list(expected.checkpoints)[::-1]
            if expected.state == "running":
                self.check_contents(box, expected.marks)
        awake = sum(each.state != "suspended" for each in self.model.values())
        assert self.client.get("/v1/host").ok()["used"]["sandboxes"] == awake
        eventually(lambda: len(self.server.vms()) == awake)

    def check_all_that_is_saved(self):
        for name, expected in self.model.items():
            box = Sandbox(self.client, name)
            self.check_contents(box, expected.marks)
            for checkpoint, contents in expected.checkpoints.items():
                box.do("rollback", snapshot_name=checkpoint)
                self.check_contents(box, contents)


@pytest.mark.parametrize(
    "count", [32, pytest.param(500, marks=[pytest.mark.slow, pytest.mark.timeout(3600)])]
)
def test_nothing_acknowledged_is_lost_and_nothing_leaks(own_server, count):
    server = own_server("[limits]\nmemory_mib = 100000")
    driver = Driver(server, int(os.environ.get("SPACE_TEST_SEED", count)))
    deck = []
    for _ in range(count):
        deck = deck or driver.random.sample(DECK, len(DECK))
        driver.step(deck.pop())
        driver.check()
    driver.check_all_that_is_saved()
    assert driver.kills > 0

    server.client.delete_all()
    eventually(lambda: not chunks(server))
    assert (server.jails(), list(server.state.glob("vms/vm_*"))) == ([], [])
    for table in ("sandboxes", "snapshots", "sessions", "operations WHERE completed_at IS NULL"):
        assert server.sql(f"SELECT * FROM {table}") == [], table
