"""Random operations, checked against a model. Meanwhile the server is killed at random moments, the
power is cut, VMMs are killed and the host's disk is filled.

SPACE_TEST_SEED chooses other operations. Where a kill lands also depends on the host's speed.
"""

import itertools
import os
import random
import signal
import threading
from dataclasses import dataclass, field
from http.client import HTTPException

import pytest
from harness.client import Sandbox
from harness.programs import MARKS
from harness.server import eventually
from harness.storage import chunks
from harness.volumes import Volume

MOST_SANDBOXES = 4
KILL_CHANCE = 0.2
ON_VOLUME = "/data/mark"
# Enough for each wake to load the disk lazily. A page's content depends on its place.
LARGE = "yes 0123456789ab | head -c 33M"
# They are dealt like cards, so that even a short run has every kind.
DECK = [
    "create", "write", "write", "write", "pause", "suspend", "suspend", "wake", "checkpoint",
    "checkpoint", "rollback", "fork", "restore", "forget", "delete", "delete",
] * 2 + ["cut_power", "kill_vmm", "fill_disk", "restart"]  # fmt: skip


@dataclass
class Expected:
    state: str = "running"
    # What the files in memory and on disk may hold. None is a missing file.
    marks: tuple = ({None}, {None})
    checkpoints: dict = field(default_factory=dict)

    def lose_memory(self, state):
        self.state, self.marks = state, ({None}, self.marks[1])


class Driver:
    def __init__(self, server, seed):
        self.server = server
        self.client = server.client
        self.random = random.Random(seed)
        self.model = {}
        self.keys = itertools.count()
        self.kills = 0
        self.volume = Volume(self.client, "data")
        self.holder = self.on_volume = None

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

    def adopt(self, sandbox_id, contents=({None}, {None})):
        self.model[sandbox_id] = Expected(marks=contents)

    def create(self, *_):
        volumes = [] if self.holder in self.model else [self.volume.at()]
        made = self.operate("/v1/sandboxes", {"template": "base", "volumes": volumes})["sandbox_id"]
        self.adopt(made)
        Sandbox(self.client, made).out(
            f"{LARGE} | dd of=large bs=1M iflag=fullblock oflag=direct conv=fsync"
        )
        self.holder = made if volumes else self.holder

    def write(self, box, expected):
        """An upload is on the disk once it is acknowledged."""
        paths = [*MARKS, *[ON_VOLUME] * (box.id == self.holder)]
        written = [self.random.randbytes(self.random.randrange(1, 300_000)) for _ in paths]
        for path, data in zip(paths, written, strict=True):
            self.despite_a_kill(lambda _, path=path, data=data: box.put(path, data).ok())
        expected.state, expected.marks = "running", ({written[0]}, {written[1]})
        self.on_volume = written[2] if box.id == self.holder else self.on_volume

    def cut_power(self, box, expected):
        self.write(box, expected)
        self.server.disk.cut_power(self.server)
        self.server.start()
        for name, each in self.model.items():
            if each.state in ("running", "paused"):
                each.lose_memory("stopped")
                assert Sandbox(self.client, name).recovery["reason"] == "host_restarted"

    def kill_vmm(self, box, expected):
        self.write(box, expected)
        before = box.recovery
        os.kill(self.server.vmm_pid(box), signal.SIGKILL)
        eventually(lambda: box.recovery != before)
        self.wake(box, expected)  # It may have crashed too often to boot by itself.
        expected.lose_memory("running")

    def fill_disk(self, box, expected):
        self.write(box, expected)
        with self.server.disk.full():
            box.put(MARKS[1], b"refused").error(507)
            if self.random.random() < 0.5:
                self.server.kill()
                self.server.start()

    def restart(self, box, expected):
        self.operate(f"{box.path}:restart")
        expected.lose_memory("running")

    def pause(self, box, expected):
        self.operate(f"{box.path}:pause")
        expected.state = "paused" if expected.state == "running" else expected.state

    def suspend(self, box, expected):
        self.operate(f"{box.path}:suspend")
        expected.state = "stopped" if expected.state == "stopped" else "suspended"

    def wake(self, box, expected):
        kills, before = self.kills, box.recovery
        self.operate(f"{box.path}:wake")
        # A guest that has once run with its volume cannot go back to the memory from before.
        if box.id == self.holder and self.kills > kills and box.recovery != before:
            expected.lose_memory("running")
        expected.state = "running"

    def checkpoint(self, box, expected):
        expected.checkpoints[self.operate(f"{box.path}:checkpoint")["snapshot_id"]] = expected.marks

    def rollback(self, box, expected):
        chosen, restart = self.random.choice(list(expected.checkpoints)), self.random.random() < 0.7
        self.operate(f"{box.path}:rollback", {"snapshot_name": chosen, "auto_restart": restart})
        expected.state = "running" if restart else "suspended"
        memory, disk = expected.checkpoints[chosen]
        expected.marks = (memory | {None} if box.id == self.holder else memory, disk)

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

    def delete(self, box, expected):
        if expected.state == "running":
            self.check_large_file(box)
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
        def read(path):
            reply = box.fetch(path)
            assert reply.status in (200, 404), reply.body
            return reply.body if reply.status == 200 else None

        for path, possible in zip(MARKS, contents, strict=True):
            assert read(path) in possible, path
        assert box.id != self.holder or read(ON_VOLUME) == self.on_volume

    def check_large_file(self, box):
        """Not after each step, as that would load it."""
        box.out(f"{LARGE} | cmp - <(dd if=large bs=1M iflag=direct status=none)")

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
        awake = sum(each.state in ("running", "paused") for each in self.model.values())
        assert self.client.get("/v1/host").ok()["used"]["sandboxes"] == awake
        eventually(lambda: len(self.server.vms()) == awake)

    def check_all_that_is_saved(self):
        for name, expected in self.model.items():
            box = Sandbox(self.client, name)
            self.check_contents(box, expected.marks)
            self.check_large_file(box)
            for checkpoint, (memory, disk) in expected.checkpoints.items():
                box.do("rollback", snapshot_name=checkpoint)
                self.check_contents(box, (memory | {None} if name == self.holder else memory, disk))
                self.check_large_file(box)


@pytest.mark.parametrize(
    "count", [36, pytest.param(2000, marks=[pytest.mark.slow, pytest.mark.timeout(3 * 3600)])]
)
def test_nothing_acknowledged_is_lost_and_nothing_leaks(exposed_server, count):
    server = exposed_server
    driver = Driver(server, int(os.environ.get("SPACE_TEST_SEED", count)))
    deck = []
    for _ in range(count):
        deck = deck or driver.random.sample(DECK, len(DECK))
        driver.step(deck.pop())
        driver.check()
    driver.check_all_that_is_saved()
    assert driver.kills > 0

    server.client.delete_all()
    server.client.request("DELETE", driver.volume.path).ok()
    eventually(lambda: not chunks(server))
    assert (server.jails(), list(server.state.glob("vms/[vd]?_*"))) == ([], [])
    for table in ("sandboxes", "snapshots", "sessions", "operations WHERE completed_at IS NULL"):
        assert server.sql(f"SELECT * FROM {table}") == [], table
