"""What the workers of a cluster share: templates, volumes, secrets, keys and the bucket."""

import os
from functools import partial

import pytest
from harness import images
from harness.client import WAIT
from harness.guest import ALLOWED, Guest, policy
from harness.network import SECRET, bearer, dummy_value
from harness.programs import Counter, marks, set_marks
from harness.server import eventually, in_parallel

pytestmark = pytest.mark.timeout(1500)

VOLUME = "/v1/volumes/data"


def on_each_worker(cluster, **fields):
    placed = {}
    for _ in range(8):
        box = cluster.client.create(**fields)
        placed.setdefault(cluster.owner_of(box), box)
        if len(placed) == len(cluster.workers):
            return list(placed.values())
    raise AssertionError("one worker got them all")


def worker_at(cluster, address):
    return next(each for each in cluster.workers if address.startswith(f"{each.host.address}:"))


def mount(read_only=False):
    return [{"volume": "data", "path": "/data", "read_only": read_only}]


def put_file(client, path, data):
    return client.request("PUT", f"{VOLUME}/files", data=data, query={"path": path})


@pytest.fixture
def volume(cluster):
    cluster.client.post("/v1/volumes", {"name": "data", "size_mib": 128}).ok()
    yield
    cluster.mend().client.delete_all()
    cluster.client.request("DELETE", VOLUME).ok()


def test_changes_to_tags_are_seen_at_once_and_none_is_lost(cluster):
    client, path = cluster.client, "/v1/templates/shared"

    def tag(number):
        client.request("PUT", f"{path}/tags/t{number}", {"source": "base"}).ok()
        client.get(f"{path}/tags/t{number}").ok()

    in_parallel(6, tag)
    assert [len(client.get(path).ok()["variants"]) for _ in range(4)] == [6] * 4
    change = {"mode": "set", "policy": policy("allowed.test")}
    settings = [{"description": "changed"}, {"network_policy": change}]
    in_parallel(2, lambda at: client.request("PATCH", f"{path}/tags/t0", settings[at]).ok())
    changed = client.get(f"{path}/tags/t0").ok()
    assert changed["description"] == "changed"
    assert changed["network_policy"] is not None
    client.request("DELETE", path).ok()
    for _ in range(4):
        client.get(path).error(404)
        client.post("/v1/sandboxes", {"template": "shared:t0"}).error(404)


def test_tries_that_come_at_once_make_one_volume(cluster):
    client = cluster.client

    def create(key, _):
        headers = {"Idempotency-Key": key}
        return client.post("/v1/volumes", {"name": "once"}, headers=headers).ok()["id"]

    for _ in range(100):  # The workers overlap by chance.
        assert len(set(in_parallel(4, partial(create, os.urandom(8).hex())))) == 1
        client.post("/v1/volumes", {"name": "once"}).error(409)
        client.request("DELETE", "/v1/volumes/once").ok()
    assert client.get("/v1/volumes").ok()["data"] == []


def test_a_change_of_a_secret_holds_on_every_worker_once_it_is_acknowledged(cluster, internet):
    client, path = cluster.client, f"/v1/secrets/{SECRET}"

    def renew():
        value = dummy_value()
        client.request("PUT", path, {"value": value, "hosts": ["allowed.test"]}).ok()
        return value

    renew()
    boxes = on_each_worker(
        cluster, secrets=[{"name": SECRET}], network_policy=policy("allowed.test")
    )
    guests = [Guest(cluster.replicas[0], box) for box in boxes]
    held = {guest: bearer(guest.call("os.getenv", SECRET)) for guest in guests}
    for _ in range(2):
        value = renew()
        for guest, headers in held.items():
            assert guest.get("allowed.test", headers=headers).verdict == ALLOWED
            assert internet.requests[-1].headers["authorization"] == f"Bearer {value}"
    client.request("DELETE", path).ok()
    for guest, headers in held.items():
        assert guest.get("allowed.test", headers=headers).verdict == (403, "secret")
        guest.detach()


@pytest.mark.slow
def test_a_volume_has_one_writer_and_then_readers_on_every_worker(cluster, volume):
    client = cluster.client
    put_file(client, "/first", b"from outside").ok()
    body = {"template": "base", "volumes": mount()}
    tries = in_parallel(4, lambda _: client.post("/v1/sandboxes", body, headers=WAIT))
    assert sorted(each.status < 300 for each in tries) == [False, False, False, True]
    assert {each.status for each in tries if each.status >= 300} == {409}
    client.request("DELETE", VOLUME).error(409)
    put_file(client, "/second", b", through the writer").ok()
    client.delete_all()

    first = client.create(volumes=mount(read_only=True))
    cluster.owner_of(first).drain()
    cluster.mend()
    for reader in (first, *on_each_worker(cluster, volumes=mount(read_only=True))):
        assert reader.out("cat /data/first /data/second") == "from outside, through the writer"
    put_file(client, "/first", b"changed").error(409)


@pytest.mark.slow
def test_a_volume_moves_with_its_sandbox_and_outlasts_a_worker(cluster, volume):
    box = cluster.client.create(volumes=mount())
    counter = Counter(box)
    box.out("echo moved > /data/file")
    assert counter.bump() == 1
    cluster.owner_of(box).drain()
    assert counter.bump() == 2

    cluster.mend()
    box.out("echo checkpointed >> /data/file")
    box.checkpoint("kept")
    box.out("echo lost >> /data/file; sync")
    (lost := cluster.owner_of(box)).power_off()
    eventually(lambda: (reply := box.get()).status == 200 and reply.json["epoch"] > 0)
    assert box.out("cat /data/file") == "moved\ncheckpointed"

    def recovered():
        listed = cluster.client.get("/v1/volumes").ok()["data"]
        return [each["id"] for each in listed if "-recovered-" in each["name"]]

    box.delete()  # Nobody has deleted the volume.
    lost.launch().await_ready()
    [newer] = eventually(recovered)
    path = f"/v1/volumes/{newer}"
    assert cluster.client.get(f"{path}/files", path="/file").body.endswith(b"\nlost\n")
    cluster.client.request("DELETE", path).ok()


@pytest.mark.slow
@pytest.mark.parametrize("attached", [False, True])
def test_an_acknowledged_write_to_a_volume_outlasts_its_worker(cluster, volume, attached):
    client = cluster.client
    if attached:
        client.create(volumes=mount())
    put_file(client, "/removed", b"").ok()
    in_parallel(3, lambda at: put_file(client, f"/{at}", b"kept %d" % at).ok())
    client.post(f"{VOLUME}/files:remove", {"path": "/removed"}).ok()
    [(address,)] = cluster.sql("SELECT address FROM volumes JOIN workers ON workers.id = owner")
    worker_at(cluster, address).power_off()
    eventually(lambda: cluster.sql("SELECT 1 FROM volumes WHERE owner <> ''") == [])
    client.delete_all()
    reader = client.create(volumes=mount(read_only=True))
    assert reader.out("cd /data; test ! -e removed && cat 0 1 2") == "kept 0kept 1kept 2"


@pytest.mark.slow
def test_a_built_template_starts_on_a_worker_that_never_had_it(cluster, tmp_path):
    mark = os.urandom(8).hex()
    layout = images.busybox().plus({"mark": mark}).write_layout(tmp_path)
    cluster.cli("template", "import", "-t", "carried", layout)
    [(address,)] = cluster.sql(
        "SELECT address FROM builds JOIN workers ON workers.id = owner WHERE name = 'carried'"
    )
    builder = worker_at(cluster, address)
    eventually(lambda: cluster.sql("SELECT 1 FROM parcels WHERE name LIKE 'draft/%'") == [])
    builder.drain()
    assert cluster.client.create(template="carried").out(["cat", "/mark"]) == mark
    assert "booting the template carried" not in cluster.other_than(builder).log.read_text()
    cluster.client.request("DELETE", "/v1/templates/carried").ok()


@pytest.mark.slow
def test_collection_takes_all_that_is_dropped_and_nothing_else(own_cluster, server):
    cluster = own_cluster(like=server.state, settings='cluster.retention = "2s"')

    def chunks():
        return {name for name in cluster.objects() if name.startswith("org_")}

    boxes = on_each_worker(cluster)

    def churn(at):
        for number in range(4):
            written = set_marks(boxes[at], 1_000_000)
            checkpoint = boxes[at].checkpoint(f"c{number}")
            if number > 0:
                path = f"{boxes[at].path}/snapshots/c{number - 1}"
                cluster.client.request("DELETE", path).ok()
        return checkpoint, written

    kept = in_parallel(len(boxes), churn)
    before = chunks()
    boxes[0].delete()
    eventually(lambda: chunks() < before)
    # The worker that is left has none of it in its cache.
    checkpoint, written = kept[1]
    cluster.owner_of(boxes[1]).drain()
    assert marks(cluster.client.create(snapshot=checkpoint)) == written

    cluster.client.delete_all()
    eventually(lambda: not cluster.objects(), timeout=300)
