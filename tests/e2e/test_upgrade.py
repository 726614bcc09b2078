"""The last release stores one of everything, and this build takes over and opens it all.

The tests look only through the API, so they hold however a build stores things. Each test has
sandboxes and volumes of its own, so any of them can run alone.
"""

import os
from contextlib import closing, contextmanager
from itertools import chain

import pytest
from harness import contract
from harness.cluster import Cluster
from harness.daemons import tail
from harness.guest import policy
from harness.network import SECRET, dummy_value
from harness.programs import Counter, echo_in_bulk, lost_only_memory, marks, set_marks
from harness.server import SPACE, Server, eventually
from harness.tenancy import new_key, new_org
from harness.tools import last_release
from harness.volumes import Volume

pytestmark = [pytest.mark.slow, pytest.mark.timeout(2400)]

CONFIG = "[limits]\nmemory_mib = 100000\n[pool]\nsize = 0\nmemory_mib = 0\n"
STATES = ["running", "paused", "suspended"]
UNATTACHED = ["empty", "stored", "just-written"]
CALL = f'curl -sS --fail -H "Authorization: Bearer ${SECRET}" https://'


class Journal(Counter):
    """A counter that also appends each number to a file on a volume. It keeps that file open."""

    SCRIPT = 'while read word; do echo $((n += 1)) >&3; echo "$word $$ $n."; done 3>>/data/journal'


class Workload:
    """Marks in a sandbox's memory and on its disk, and a process that counts."""

    def __init__(self, box, counter=Counter):
        self.box = box
        self.marks = set_marks(box)
        self.counter = counter(box)
        self.count = self.counter.bump()

    def leave(self, state):
        if state != "running":
            self.box.do({"paused": "pause", "suspended": "suspend"}[state])
        return self

    def assert_runs_in(self, box):
        """`box` has the marks and the process. It attaches anew, as an upgrade may end tokens."""
        assert marks(box) == self.marks
        assert self.counter.inherited_by(box).bump() == self.count + 1

    def assert_carries_on(self):
        self.assert_runs_in(self.box)
        self.count += 1
        assert not self.box.get().ok().get("recovery")

    @property
    def journal(self):
        return "".join(f"{number + 1}\n" for number in range(self.count)).encode()


class FilledVolume(Volume):
    """A volume that remembers what was written to it."""

    def __init__(self, client, name):
        super().__init__(client, name)
        self.files = {}

    def write(self, name, through=None):
        """Through a sandbox that has the volume, or else through the volume's own routes."""
        data = self.files[name] = os.urandom(300_000)
        (through.put(f"/data/{name}", data) if through else self.put(f"/{name}", data)).ok()

    def assert_is_whole(self, through=None):
        for name, data in self.files.items():
            reply = through.fetch(f"/data/{name}") if through else self.fetch(f"/{name}")
            assert (reply.status, reply.body == data) == (200, True), (name, reply.body[:300])

    def users(self):
        return {each["sandbox_id"] for each in self.client.get(self.path).ok()["attachments"]}

    def assert_passes_to_a_new_writer(self):
        """And what that one writes is stored with the rest."""
        assert self.users() == set()
        box = self.attach()
        self.assert_is_whole(box)
        self.write("by-the-next-writer", box)
        box.delete()
        self.await_rest()
        self.assert_is_whole()
        self.client.request("DELETE", self.path).ok()


def new_writer(client, name):
    """A volume and the workload that writes to it. Nothing has flushed the journal."""
    volume = FilledVolume(client, name)
    box = volume.attach()
    volume.write("by-the-sandbox", box)
    volume.write("by-the-routes")
    return volume, Workload(box, Journal)


class Stored:
    """All that the last release made."""

    def __init__(self, client, is_drained=False):
        self.client = client
        self.is_drained = is_drained
        self.make_sandboxes()
        self.make_checkpoints_and_a_template()
        self.make_a_team()
        self.make_volumes()

    def await_state(self, box, left_in):
        """A drain suspends every sandbox, and another worker then wakes those that were running."""
        expected = "suspended" if self.is_drained and left_in == "paused" else left_in
        eventually(lambda: box.state == expected)

    def make_sandboxes(self):
        self.secret = dummy_value()
        secret = {"value": self.secret, "hosts": ["allowed.test"], "headers": ["Authorization"]}
        self.client.request("PUT", f"/v1/secrets/{SECRET}", secret).ok()
        self.access = {"secrets": [{"name": SECRET}], "network_policy": policy("allowed.test")}
        self.sandboxes = {}
        for state in STATES:
            labels = {"name": f"was-{state}", "metadata": {"was": state}, "env": {"WAS": state}}
            self.sandboxes[state] = Workload(self.client.create(**labels, **self.access))
            self.sandboxes[state].leave(state)

    def make_checkpoints_and_a_template(self):
        self.rewindable = Workload(box := self.client.create())
        self.checkpoint = box.checkpoint("early")
        self.later_marks = set_marks(box)
        box.checkpoint("later")
        set_marks(box)

        self.saved = Workload(box := self.client.create(env={"WAS": "saved"}))
        box.do("save_template", name="saved:v1")
        box.delete()
        default_policy = {"network_policy": {"mode": "set", "policy": policy("allowed.test")}}
        self.client.request("PATCH", "/v1/templates/saved/tags/v1", default_policy).ok()

    def make_a_team(self):
        self.team = new_org(self.client)
        self.viewer = new_key(self.team, "viewer", role="viewer")
        self.revoked = new_key(self.team, "revoked")
        self.team.request("DELETE", "/v1/api-keys/revoked").ok()
        # The default organisation has a volume of this name too.
        self.teams_volume, self.teams_writer = new_writer(self.team, "suspended")
        self.teams_writer.leave("suspended")
        quotas = {"quotas": {"sandboxes": 1}}
        self.client.request("PATCH", f"/v1/orgs/{self.team.org}", quotas).ok()

    def make_volumes(self):
        self.unattached = {name: FilledVolume(self.client, name) for name in UNATTACHED}
        self.shared = FilledVolume(self.client, "shared")
        for volume in (self.unattached["stored"], self.shared):
            volume.write("by-a-deleted-sandbox", box := volume.attach())
            box.delete()
            volume.await_rest()
        self.readers = [
            Workload(self.shared.attach(read_only=True)).leave(state)
            for state in ("running", "suspended")
        ]

        volume, workload = self.rewindable_writer = new_writer(self.client, "rewindable")
        workload.box.checkpoint("early")
        set_marks(workload.box)
        volume.write("after-the-checkpoint", workload.box)

        self.writers = {state: new_writer(self.client, state) for state in STATES}
        for state, (_, workload) in self.writers.items():
            workload.leave(state)
        self.writers["suspended"][0].await_rest()
        # Last, so that the upgrade finds the helper VM of this write still running.
        self.unattached["just-written"].write("by-the-routes")


@contextmanager
def talking_to_the_last_release():
    """Its replies lack the fields that today's OpenAPI document has added."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(contract, "check_exchange", lambda *_: None)
        yield


@contextmanager
def released_server(directory, internet):
    server = Server(directory, f'{CONFIG}[vm]\nruntime = "qemu"\n{internet.config()}')
    server.how["executable"] = last_release()
    try:
        yield server.start()
    finally:
        server.discard()


def upgrade(server):
    server.how["executable"] = SPACE
    server.start()


@contextmanager
def on_one_machine(directory, internet):
    with released_server(directory, internet) as server:
        with talking_to_the_last_release():
            stored = Stored(server.client)
        server.stop()
        upgrade(server)
        yield stored, lambda: tail(server.log)


@contextmanager
def in_a_cluster(directory, internet, site, on_stop):
    """Replaces one process at a time, and uses a sandbox and a volume in each mix of releases."""
    options = {"config": CONFIG, "settings": f'cluster.on_stop = "{on_stop}"', "lease": 60}
    cluster = Cluster(site, directory, program=last_release(), internet=internet, **options)
    with closing(cluster):
        with talking_to_the_last_release():
            volume, witness = new_writer(cluster.start().client, "witness")
            stored = Stored(cluster.client, is_drained=on_stop == "drain")
            for member in chain(*zip(cluster.workers, cluster.replicas, strict=True)):
                member.stop()
                member.use(SPACE)
                cluster.start()
                stored.await_state(witness.box, "running")
                witness.assert_carries_on()
                volume.write(f"after-{member.directory.name}")
                volume.files["journal"] = witness.journal
                volume.assert_is_whole(witness.box)
        yield stored, cluster.logs


@pytest.fixture(scope="module", params=["one_machine", "cluster_drain", "cluster_keep"])
def upgraded(request, running_internet, tmp_path_factory):
    directory = tmp_path_factory.mktemp("upgrade")
    running_internet.forget()
    if request.param == "one_machine":
        setting = on_one_machine(directory, running_internet)
    else:
        site, on_stop = request.getfixturevalue("site"), request.param.removeprefix("cluster_")
        setting = in_a_cluster(directory, running_internet, site, on_stop)
    with setting as made:
        yield made


@pytest.fixture
def stored(upgraded):
    made, logs = upgraded
    yield made
    print(logs())


def assert_the_secret_is_injected(box, stored, internet):
    assert stored.secret not in box.out("env")
    box.out(CALL + "allowed.test")
    assert internet.requests[-1].headers["authorization"] == f"Bearer {stored.secret}"


@pytest.mark.parametrize("state", STATES)
def test_a_sandbox_keeps_its_processes_files_and_access(stored, internet, state):
    workload = stored.sandboxes[state]
    box = workload.box
    assert stored.client.sandbox_ids(label=f"was={state}") == [box.id]
    assert box.get().ok()["name"] == f"was-{state}"
    stored.await_state(box, state)
    workload.assert_carries_on()
    assert box.out("echo $WAS") == state
    assert stored.client.sandbox_ids(name=f"was-{state}") == [box.id]
    assert echo_in_bulk(box, 4)
    entries = [{"path": f"batch/{name}", "data_base64": "eA=="} for name in "abc"]
    assert box.files("write_batch", entries=entries, parents=True).ok() == {"files_written": 3}
    assert box.out("cat batch/*") == "xxx"

    assert_the_secret_is_injected(box, stored, internet)
    assert box.run(CALL + "other.test").exit["exit_code"] != 0
    changed = policy("allowed.test", "other.test")
    stored.client.request("PUT", f"{box.path}/network-policy", changed).ok()
    box.out(CALL + "other.test")
    assert stored.secret not in internet.requests[-1].headers["authorization"]

    # This build saves and loads a guest that has the last release's agent.
    box.do("suspend")
    workload.assert_carries_on()
    [child] = box.fork()
    workload.assert_runs_in(child)
    for each in (child, box):
        each.delete()


def test_checkpoints_roll_back_and_start_new_sandboxes(stored):
    workload = stored.rewindable
    box = workload.box
    assert {"early", "later"} <= {each["label"] for each in box.checkpoints()}
    box.do("rollback", snapshot_name="later")
    assert marks(box) == stored.later_marks
    box.do("rollback", snapshot_name="early")
    workload.assert_runs_in(box)
    workload.assert_runs_in(copy := stored.client.create(snapshot=stored.checkpoint))
    for each in (copy, box):
        each.delete()


def test_a_saved_template_starts_with_its_processes_and_policy(stored, internet):
    box = stored.client.create(template="saved:v1", secrets=stored.access["secrets"])
    stored.saved.assert_runs_in(box)
    assert box.out("echo $WAS") == "saved"
    assert_the_secret_is_injected(box, stored, internet)
    box.delete()


def test_an_organisation_keeps_its_keys_quotas_and_data(stored):
    team, box = stored.team, stored.teams_writer.box
    assert team.sandbox_ids() == stored.viewer.sandbox_ids() == [box.id]
    stored.viewer.post("/v1/sandboxes", {"template": "base"}).error(403)
    stored.revoked.get("/v1/whoami").error(401)
    stored.client.get(box.path).error(404)
    team.post("/v1/sandboxes", {"template": "base"}).error(429, "quota_exceeded")
    audited = [each["route"] for page in team.pages("/v1/audit-log") for each in page]
    assert "POST /v1/volumes" in audited
    stored.teams_writer.assert_carries_on()
    stored.teams_volume.assert_is_whole(box)
    box.delete()


@pytest.mark.parametrize("state", STATES)
def test_a_volume_stays_with_its_writer(stored, state):
    volume, workload = stored.writers[state]
    box = workload.box
    stored.await_state(box, state)
    assert volume.users() == {box.id}
    volume.try_to_attach().error(409)
    volume.try_to_attach(read_only=True).error(409)
    stored.client.request("DELETE", volume.path).error(409)
    volume.files["journal"] = workload.journal
    volume.assert_is_whole()

    workload.assert_carries_on()
    volume.files["journal"] = workload.journal
    volume.write("after-the-upgrade")
    volume.assert_is_whole(box)

    box.do("suspend")
    volume.await_rest()
    workload.assert_carries_on()
    volume.files["journal"] = workload.journal
    box.delete()
    volume.assert_passes_to_a_new_writer()


def test_a_rollback_turns_back_the_disk_but_not_the_volume(stored):
    volume, workload = stored.rewindable_writer
    workload.box.do("rollback", snapshot_name="early")
    assert lost_only_memory(workload.box, workload.marks)
    volume.assert_is_whole(workload.box)
    workload.box.delete()


def test_a_volume_stays_with_its_readers(stored):
    volume, boxes = stored.shared, [each.box for each in stored.readers]
    assert volume.users() == {each.id for each in boxes}
    volume.try_to_attach().error(409)
    volume.put("/refused", b"").error(409)
    volume.assert_is_whole()
    for workload in stored.readers:
        workload.assert_carries_on()
    boxes += [volume.attach(read_only=True), *boxes[0].fork()]
    for box in boxes:
        volume.assert_is_whole(box)
        assert b"Read-only" in box.run("touch /data/refused").stderr
        box.delete()
    volume.assert_passes_to_a_new_writer()


@pytest.mark.parametrize("name", UNATTACHED)
def test_an_unattached_volume_is_stored_and_can_be_attached(stored, name):
    volume = stored.unattached[name]
    if volume.files:
        volume.await_rest()
    volume.assert_is_whole()
    volume.assert_passes_to_a_new_writer()


def test_an_upgrade_across_a_power_cut_keeps_disks_and_volumes(internet, tmp_path):
    """The newest data is then only in plain files, which no VM holds and no manifest has."""
    with released_server(tmp_path / "data", internet) as server:
        with talking_to_the_last_release():
            volume, workload = new_writer(server.client, "attached")
            workload.box.out("sync")
            volume.files["journal"] = workload.journal
            unattached = FilledVolume(server.client, "unattached")
            unattached.write("by-the-routes")
        server.power_off()
        upgrade(server)

        box = workload.box
        assert eventually(lambda: box.recovery)["reason"] == "host_restarted"
        assert lost_only_memory(box, workload.marks)
        volume.assert_is_whole(box)
        volume.try_to_attach().error(409)
        box.delete()

        # What the first start made of the release's records lasts through the next.
        server.kill()
        server.start()
        for each in (volume, unattached):
            each.await_rest()
            each.assert_is_whole()
