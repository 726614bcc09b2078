"""Two API replicas and two workers, each a host of its own, with real PostgreSQL and S3."""

import os
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path

import pytest
from harness.client import Run, Sandbox
from harness.cluster import LEASE
from harness.guest import policy
from harness.load import Load, insist, see_through
from harness.network import kill
from harness.programs import (
    Counter,
    echo,
    lost_only_memory,
    marks,
    serve_echo,
    set_marks,
    start_and_await,
)
from harness.server import BIN, PROGRAMS, altered_copy, eventually

BEACON = """
import http.client, time
print("ready", flush=True)
while True:
    try:
        connection = http.client.HTTPConnection("allowed.test", timeout=2)
        while True:
            connection.request("GET", "/beat")
            connection.getresponse().read()
            time.sleep(0.2)
    except (OSError, http.client.HTTPException):
        time.sleep(0.2)
"""


class Beacon:
    """A sandbox that keeps calling out, and from which worker and when each call came."""

    def __init__(self, cluster, internet):
        self.beats = []

        @internet.route("/beat")
        async def beat(request):
            self.beats.append((request.connection.peer, time.time()))
            await request.respond()

        self.box = cluster.client.create(network_policy=policy("allowed.test"))
        self.home = cluster.owner_of(self.box)
        start_and_await(self.box, ["python3", "-c", BEACON])
        self.await_beats(self.home)

    def times_from(self, worker):
        return [at for peer, at in self.beats if peer == worker.host.outside]

    def await_beats(self, worker, count=3):
        before = len(self.times_from(worker))
        eventually(lambda: len(self.times_from(worker)) >= before + count)

    def assert_was_only_at(self, *workers):
        """And in that order, so never at two at once."""
        places = [peer for peer, _ in groupby(peer for peer, _ in self.beats)]
        assert places == [each.host.outside for each in workers]


def recovery_of(box):
    conditions = insist(box.client, "GET", box.path).ok()["conditions"]
    found = (each["message"] for each in conditions if each["condition_type"] == "recovered")
    return next(found, None)


def await_running_on(cluster, worker, box):
    def is_there():
        state = insist(box.client, "GET", box.path).ok()["state"]
        return state == "running" and cluster.owner_of(box) is worker

    eventually(is_there)


def lease_end(cluster, worker):
    """By the database's clock, which is this host's."""
    where = f"address LIKE '{worker.host.address}:%'"
    return cluster.sql(f"SELECT max(expires_at) FROM workers WHERE {where}")[0][0] / 1e6


def cpu_time(pid):
    """In seconds."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def test_any_replica_serves_any_workers_commands_files_and_ports(cluster):
    boxes = [cluster.create_on(worker) for worker in cluster.workers]
    for made in boxes:
        port = serve_echo(made)
        first, second = (Sandbox(each.client, made.id) for each in cluster.replicas)
        for one, other in [(first, second), (second, first)]:
            assert set_marks(one, 300_000) == marks(other)
            session = one.start(["echo", "started at one, read at the other"])
            assert other.follow(session).stdout == b"started at one, read at the other\n"
            with one.connect(port) as connection:
                assert echo(connection)
    for replica in cluster.replicas:
        assert sorted(replica.client.sandbox_ids()) == sorted(each.id for each in boxes)
    for worker in cluster.workers:
        assert worker.probe("/v1/sandboxes")[0] == 403


def test_a_retried_create_makes_one_sandbox_whichever_replica_gets_it(cluster):
    key = {"Idempotency-Key": os.urandom(8).hex()}
    replies = [
        each.client.post("/v1/sandboxes", {"template": "base"}, headers=key).ok()
        for each in cluster.replicas * 3
    ]
    see_through(cluster.client, replies[-1])
    assert cluster.client.sandbox_ids() == list({each["sandbox_id"] for each in replies})
    assert sum(len(each.vms()) for each in cluster.workers) == 1


def test_a_retried_create_and_run_runs_once_and_every_replica_finds_its_name(cluster):
    key, command = {"Idempotency-Key": os.urandom(8).hex()}, ["sh", "-c", "echo ran >> f; cat f"]
    cluster.client.create(name="other")
    for replica in cluster.replicas * 2:
        run = Run(list(replica.client.create_and_run(command, key, name="once").frames()))
        assert run.stdout == b"ran\n"
        assert replica.client.sandbox_ids(name="once") == [run.frames[0]["command"]["sandbox_id"]]


def test_draining_moves_sandboxes_with_their_memory_and_fetches_only_what_is_lacking(cluster):
    running = cluster.client.create()
    home = cluster.owner_of(running)
    away = cluster.other_than(home)
    counter = Counter(running)
    counter.bump()
    written = set_marks(running, size := 12 << 20)
    asleep = cluster.create_on(home)
    asleep_written = set_marks(asleep)
    asleep.do("suspend")

    def move(source, target):
        """How many bytes the target fetched."""
        before = target.metric("space_chunk_fetched_bytes_total")
        source.drain()
        await_running_on(cluster, target, running)
        assert source.vms() == {} and source.probe("/readyz")[0] == 503
        return target.metric("space_chunk_fetched_bytes_total") - before

    assert move(home, away) > 2 * size
    assert (cluster.owner_of(asleep), asleep.state) == (away, "suspended")
    assert counter.bump() == 2 and marks(asleep) == asleep_written
    asleep.delete()
    newcomer = cluster.client.create()
    assert cluster.owner_of(newcomer) is away
    newcomer.delete()

    cluster.mend()
    assert move(away, home) < size
    assert counter.bump() == 3 and marks(running) == written
    assert recovery_of(running) is None


def test_killing_each_kind_of_process_loses_nothing(cluster, internet):
    beacon = Beacon(cluster, internet)
    box, home = beacon.box, beacon.home
    vm = cluster.vm_of(box)
    with Load(box) as load:
        for replica in cluster.replicas:
            replica.process.kill()  # Clients are still sent there.
            load.await_progress()
            replica.start()

        for helper in (vm.replace("vm_", "gw_"), "dialer"):
            [pid] = home.helpers(helper)
            kill(pid)
            beacon.await_beats(home)

        for worker in cluster.workers:
            worker.kill()
            worker.start()
        load.await_progress()

        children = Path(f"/proc/{home.process.pid}/task/{home.process.pid}/children")
        [launcher] = map(int, children.read_text().split())
        kill(launcher)
        assert home.process.wait(120) == 1
        home.start()
        load.await_progress()
    beacon.await_beats(home)
    assert (cluster.vm_of(box), recovery_of(box)) == (vm, None)


def test_egress_ends_with_the_lease_of_a_dead_worker_whose_vms_run_on(cluster, internet):
    beacon = Beacon(cluster, internet)
    box, home = beacon.box, beacon.home
    away = cluster.other_than(home)
    counter = Counter(box)
    counter.bump()
    saved = set_marks(box)
    box.checkpoint("last")
    saved_at = box.get().ok()["saved_at"]
    newer = set_marks(box)
    counter.bump()
    unsaved = cluster.create_on(home)
    only = set_marks(unsaved)
    vm = cluster.vm_of(box)

    home.kill()
    deadline = lease_end(cluster, home)

    beacon.await_beats(away, 10)
    assert vm in home.vms()
    # The second is for a call that was on its way.
    assert beacon.times_from(home)[-1] < deadline + 1 < beacon.times_from(away)[0]
    assert all(each.closed for each in internet.connections if each.peer == home.host.outside)
    await_running_on(cluster, away, box)
    assert saved_at[:19] in recovery_of(box)
    assert counter.bump() == 2 and marks(box) == saved
    eventually(lambda: insist(box.client, "GET", unsaved.path).ok()["state"] == "failed")

    home.start()
    eventually(lambda: not home.vms())
    beacon.assert_was_only_at(home, away)

    # The worker has brought their newer files back.
    def recovered(each):
        names = [
            one["label"] for one in each.checkpoints() if one["label"].startswith("recovered-")
        ]
        return names and names[0] in each.recovery["message"] and names[0]

    for each, written in ((box, newer), (unsaved, only)):
        assert each.recovery["files_lost"]
        each.do("rollback", snapshot_name=eventually(lambda each=each: recovered(each)))
        assert lost_only_memory(each, written)
    eventually(lambda: not list(home.state.glob(f"vms/{vm}")))


def test_a_partitioned_worker_falls_silent_before_another_takes_over(cluster, internet):
    beacon = Beacon(cluster, internet)
    box, home = beacon.box, beacon.home
    away = cluster.other_than(home)
    saved = set_marks(box)
    box.checkpoint("last")

    home.host.partition()  # It still reaches what its sandboxes call.

    newcomer = insist(cluster.client, "POST", "/v1/sandboxes", {"template": "base"}).ok()
    see_through(cluster.client, newcomer)
    beacon.await_beats(away, 10)
    await_running_on(cluster, away, box)
    assert recovery_of(box) and marks(box) == saved and home.is_running
    later = set_marks(box)

    home.host.heal()
    assert home.process.wait(120) == 1
    assert home.vms() == {}
    cluster.mend()
    assert cluster.owner_of(box) is away and marks(box) == later
    assert sorted(cluster.client.sandbox_ids()) == sorted([box.id, newcomer["sandbox_id"]])
    beacon.assert_was_only_at(home, away)


@pytest.mark.slow
def test_a_frozen_worker_falls_silent_and_gives_up_its_vms_when_it_thaws(cluster, internet):
    beacon = Beacon(cluster, internet)
    box, home = beacon.box, beacon.home
    away = cluster.other_than(home)
    saved = set_marks(box)
    box.checkpoint("last")

    with ThreadPoolExecutor() as pool:
        home.process.send_signal(signal.SIGSTOP)
        try:
            deadline = lease_end(cluster, home)
            # Each must be refused, or go to the new owner.
            writes = {
                name: pool.submit(box.put, f"/tmp/{name}", b"late") for name in ("a", "b", "c")
            }
            beacon.await_beats(away, 3)
            assert beacon.times_from(home)[-1] < deadline + 1 < beacon.times_from(away)[0]
        finally:
            home.process.send_signal(signal.SIGCONT)
        assert home.process.wait(120) == 1
    assert home.vms() == {}

    cluster.mend()
    await_running_on(cluster, away, box)
    assert recovery_of(box) and marks(box) == saved
    for name, write in writes.items():
        assert write.result().status == 503 or box.out(f"cat /tmp/{name}") == "late"
    beacon.assert_was_only_at(home, away)


def test_an_outage_of_postgres_pauses_sandboxes_if_it_lasts_and_kills_none(cluster, internet):
    postgres = cluster.site.postgres
    beacon = Beacon(cluster, internet)
    box, home = beacon.box, beacon.home
    vm, workers = cluster.vm_of(box), sorted(cluster.sql("SELECT id FROM workers"))
    with Load(box) as load:
        load.await_progress()
        postgres.kill()
        postgres.start()
        load.await_progress()

    box.start(["sh", "-c", "while :; do :; done"])
    postgres.kill()
    eventually(lambda: all(each.probe("/readyz")[0] == 503 for each in cluster.workers))
    pid = home.vms()[vm]

    def is_still():
        before = cpu_time(pid)
        time.sleep(1)
        return cpu_time(pid) - before < 0.05

    eventually(is_still)
    beats = len(beacon.beats)
    time.sleep(LEASE / 2)  # Past the margin after which a lease could be revoked.
    assert len(beacon.beats) == beats
    assert [each.probe("/livez")[0] for each in cluster.members] == [200] * 4

    postgres.start()
    beacon.await_beats(home)
    assert (cluster.vm_of(box), recovery_of(box)) == (vm, None)
    assert sorted(cluster.sql("SELECT id FROM workers")) == workers


@pytest.mark.slow
def test_by_default_a_failover_of_two_minutes_pauses_nothing(server, own_cluster, internet):
    cluster = own_cluster(like=server.state, internet=internet, lease=None, replicas=1, workers=1)
    beacon = Beacon(cluster, internet)
    cluster.site.postgres.kill()
    try:
        time.sleep(120)
        beacon.await_beats(beacon.home)
    finally:
        cluster.site.postgres.start()
    eventually(lambda: beacon.home.metric("space_lease_remaining_seconds") > 120)
    assert "the lease has run out" not in beacon.home.log.read_text()
    assert beacon.box.out("echo still here") == "still here"


def test_a_cluster_takes_rolling_checkpoints_unasked(cluster):
    assert cluster.client.create().get().ok()["checkpoints"]["interval"] == "300s"


def test_an_outage_of_s3_fails_saves_and_harms_nothing(cluster):
    s3 = cluster.site.s3
    box = cluster.client.create()
    home = cluster.owner_of(box)
    counter = Counter(box)
    saved = set_marks(box)
    box.checkpoint("before")
    latest = set_marks(box)

    s3.kill()
    assert counter.bump() == 1
    assert box.attempt("suspend")["state"] == "failed"
    s3.launch()
    assert (box.state, counter.bump()) == ("running", 2)
    s3.await_ready()

    # The other worker has none of it in its cache.
    home.drain()
    assert counter.bump() == 3 and marks(box) == latest
    box.do("rollback", snapshot_name="before")
    assert marks(box) == saved and cluster.owner_of(box) is cluster.other_than(home)


def roll(cluster, program=None):
    """Stops and starts each process in turn, as Kubernetes does, with clients at work."""
    box = cluster.client.create()
    counter = Counter(box)
    counter.bump()
    with Load(box) as load:
        for each in cluster.members:
            each.stop()
            if program:
                each.use(program)
            cluster.start()
            load.await_progress()
    assert counter.bump() == 2 and recovery_of(box) is None
    eventually(lambda: sum(len(each.vms()) for each in cluster.workers) == 2)


def test_a_rolling_restart_under_load_loses_nothing(cluster):
    roll(cluster)


@pytest.mark.slow
def test_a_rolling_upgrade_to_another_agent_under_load_loses_nothing(server, own_cluster, tmp_path):
    """New sandboxes then need a new template, and those that move need the old one."""
    for name in PROGRAMS:
        shutil.copy(BIN / name, tmp_path)
    altered_copy(BIN / "space-guest", tmp_path, lambda program: program + b"\0")
    roll(own_cluster(like=server.state), tmp_path / "space")


@pytest.mark.slow
def test_a_sandbox_outlasts_all_workers_and_their_disks(server, own_cluster):
    cluster = own_cluster(like=server.state, workers=1)
    box = cluster.client.create()
    counter = Counter(box)
    counter.bump()
    [only] = cluster.workers
    only.stop()
    assert only.vms() == {}
    shutil.rmtree(only.state)

    cluster.start()

    await_running_on(cluster, only, box)
    assert counter.bump() == 2 and recovery_of(box) is None


@pytest.mark.slow
def test_a_worker_can_keep_its_vms_through_a_stop(server, own_cluster, internet):
    cluster = own_cluster(like=server.state, internet=internet, settings='cluster.on_stop = "keep"')
    beacon = Beacon(cluster, internet)
    vm = cluster.vm_of(beacon.box)
    beacon.home.stop()
    time.sleep(2 * LEASE)
    beacon.await_beats(beacon.home)
    cluster.start()
    assert beacon.box.out("echo still here") == "still here"
    assert (cluster.vm_of(beacon.box), recovery_of(beacon.box)) == (vm, None)
