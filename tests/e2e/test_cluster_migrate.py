"""`space migrate`."""

import pytest
from harness.client import Sandbox
from harness.new_stores import NewStores
from harness.programs import Counter, marks, set_marks
from harness.server import eventually
from harness.storage import chunks


@pytest.fixture
def new(site, tmp_path):
    return NewStores(site, tmp_path)


def migrate(server, new, **options):
    return new.cli("migrate", "--data-dir", server.directory, **options)


def put_secret(server):
    secret = {"value": "dummy-value", "hosts": ["allowed.test"], "headers": ["Authorization"]}
    server.client.request("PUT", "/v1/secrets/TOKEN", secret).ok()


def test_records_and_secrets_move_once_and_only_from_a_stopped_server(own_server, new):
    assert "--data-dir" in new.cli("migrate", "--data-dir", new.secrets, code=1)
    server = own_server()
    put_secret(server)
    assert "space shutdown" in migrate(server, new, code=1)
    server.stop()
    assert "AWS_" in migrate(server, new, code=1, AWS_SECRET_ACCESS_KEY="wrong")
    new.secrets.mkdir()
    (new.secrets / "secrets-key").write_bytes(b"x" * 32)
    assert "not this machine's" in migrate(server, new, code=1)
    assert (new.secrets / "secrets-key").read_bytes() == b"x" * 32
    assert not new.has_tables()

    (new.secrets / "secrets-key").unlink()
    migrate(server, new)
    for table in ("orgs", "api_keys", "secrets", "migrations"):
        select = f"SELECT * FROM {table}"
        assert sorted(new.sql(select)) == sorted(server.sql(select)) != []
    for path in ("api-key", "state/signing-key", "state/secrets-key", "tls-root.key"):
        original = server.directory / path
        assert (new.secrets / original.name).read_bytes() == original.read_bytes()
    assert "in use already" in migrate(server, new, code=1)


@pytest.mark.slow
def test_a_cluster_carries_on_where_one_machine_stopped(own_server, own_cluster, new):
    server = own_server()
    put_secret(server)
    server.client.post("/v1/volumes", {"name": "data", "size_mib": 128}).ok()
    mounts = [{"volume": "data", "path": "/data"}]
    box = server.client.create(volumes=mounts, secrets=[{"name": "TOKEN"}], metadata={"a": "b"})
    earlier = set_marks(box)
    box.out("sync")
    box.checkpoint("earlier")
    later = set_marks(box)
    box.put("/data/note", b"kept").ok()
    counter = Counter(box)
    assert counter.bump() == 1
    server.stop()
    assert f"{box.id} is not suspended" in migrate(server, new, code=1)
    server.start()
    box.do("suspend")
    eventually(lambda: server.client.get("/v1/volumes/data").ok()["at_rest"])
    server.stop()

    # A first try breaks off after the rows were copied.
    [key] = server.state.glob("keys/*.key")
    whole = key.read_bytes()
    key.write_text("damaged")
    assert key.name in migrate(server, new, code=1)
    key.write_bytes(whole)
    migrate(server, new)
    stored = {str(path.relative_to(server.state / "chunks")) for path in chunks(server)}
    assert stored and stored <= new.objects().keys()

    cluster = own_cluster(**new.options, replicas=1, workers=1)
    assert cluster.key == server.client.key
    assert cluster.client.sandbox_ids(label="a=b") == [box.id]
    moved = Sandbox(cluster.client, box.id)
    eventually(lambda: cluster.owner_of(moved))
    moved.do("wake")
    assert marks(moved) == later
    assert counter.inherited_by(moved).bump() == 2
    assert moved.out("cat /data/note") == "kept"
    moved.do("rollback", snapshot_name="earlier")
    assert marks(moved)[1] == earlier[1]  # With a writable volume, only the disk goes back.
