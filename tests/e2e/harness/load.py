"""Clients that keep a cluster busy, retry as the manual says, and remember what it acknowledged."""

import http.client
import itertools
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from .client import WAIT, Run
from .server import eventually

CUT_OFF = (OSError, http.client.HTTPException)


def insist(client, method, path, body=None, headers=None):
    """Retries a request until the reply is final, and returns that reply."""
    headers = {"Idempotency-Key": str(uuid.uuid4()), **(headers or {})}

    def attempt():
        with suppress(*CUT_OFF):
            reply = client.request(method, path, body, headers=headers)
            is_moving = b"sandbox_not_running" in reply.body and reply.status == 409
            return None if reply.status in (502, 503) or is_moving else reply

    return eventually(attempt, timeout=300)


def see_through(client, accepted):
    def ended():
        path = f"/v1/operations/{accepted['operation_id']}"
        operation = insist(client, "GET", path, headers=WAIT).ok()
        return operation if operation["state"] != "running" else None

    operation = eventually(ended, timeout=300)
    assert operation["state"] == "succeeded", operation


class Load:
    """Runs commands in `box`, and creates and deletes others. It checks that each acted once."""

    LOG = "/dev/shm/acknowledged"

    def __init__(self, box):
        self.box = box
        self.client = box.client
        self.created = []
        self.rounds = {self.command: 0, self.replace_a_sandbox: 0}
        self.stopping = threading.Event()

    def command(self, number):
        body = {"command": ["sh", "-c", f"echo {number} >> {self.LOG}"]}
        session = insist(self.client, "POST", f"{self.box.path}/commands", body).ok()

        def exited():
            with suppress(*CUT_OFF):
                reply = self.client.events(session)
                if reply.status not in (409, 502, 503):
                    return Run(list(reply.frames())).of_type("process_exited")

        assert eventually(exited, timeout=300)[0]["exit_code"] == 0

    def replace_a_sandbox(self, _):
        accepted = insist(self.client, "POST", "/v1/sandboxes", {"template": "base"}).ok()
        self.created.append(accepted["sandbox_id"])
        see_through(self.client, accepted)
        if len(self.created) > 1:
            path = f"/v1/sandboxes/{self.created.pop(0)}"
            see_through(self.client, insist(self.client, "DELETE", path).ok())

    def repeat(self, work):
        for number in itertools.count():
            work(number)
            self.rounds[work] = number + 1
            if self.stopping.is_set():
                return
            time.sleep(0.3)

    def await_progress(self):
        """Returns once each client has finished what it was doing."""
        before = dict(self.rounds)

        def has_moved_on():
            for each in self.clients:
                assert not each.done(), each.result()
            return all(self.rounds[work] > count for work, count in before.items())

        eventually(has_moved_on, timeout=300)

    def __enter__(self):
        self.others = self.client.sandbox_ids()
        self.threads = ThreadPoolExecutor(len(self.rounds))
        self.clients = [self.threads.submit(self.repeat, work) for work in list(self.rounds)]
        return self

    def __exit__(self, failure, *_):
        self.stopping.set()
        self.threads.shutdown(wait=not failure)
        if failure:
            return
        for each in self.clients:
            each.result()
        lines = self.box.fetch(self.LOG).body.split()
        assert list(map(int, lines)) == list(range(self.rounds[self.command]))
        assert sorted(self.client.sandbox_ids()) == sorted(self.others + self.created)
