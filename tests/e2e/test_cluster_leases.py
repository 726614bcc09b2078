"""Sandboxes that change workers for reasons other than a failure."""

import pytest
from harness.programs import Counter, marks, set_marks
from harness.server import eventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1500)]

NO_POOL = "[pool]\nsize = 0\nmemory_mib = 0\n"


def test_a_sandbox_whose_worker_is_full_wakes_on_another(own_cluster, server):
    config = NO_POOL + "[limits]\nsandboxes = 1\n"
    cluster = own_cluster(like=server.state, replicas=1, workers=1, config=config)
    box = cluster.client.create()
    written = set_marks(box)
    box.do("suspend")
    cluster.client.create()
    second = cluster.add_worker()
    cluster.start()

    eventually(lambda: box.state == "suspended" and cluster.owner_of(box) is second)
    assert marks(box) == written


def test_sandboxes_outlast_the_only_worker_and_each_is_as_it_was(own_cluster, server):
    cluster = own_cluster(like=server.state, replicas=1, workers=1)
    running, paused = cluster.client.create(), cluster.client.create()
    counter = Counter(running)
    assert counter.bump() == 1
    written = set_marks(paused)
    paused.do("pause")
    epoch = running.get().ok()["epoch"]

    cluster.workers[0].stop()
    assert not cluster.workers[0].vms()
    assert not cluster.sql("SELECT id FROM workers")
    cluster.start()

    eventually(lambda: (running.state, paused.state) == ("running", "suspended"))
    assert running.get().ok()["epoch"] == epoch
    assert counter.bump() == 2
    assert marks(paused) == written
