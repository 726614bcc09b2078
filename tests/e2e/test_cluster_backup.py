"""`space backup`."""

import pytest
from harness.client import Sandbox
from harness.new_stores import NewStores
from harness.programs import marks, set_marks
from harness.server import eventually
from harness.storage import flip_a_bit


def back_up(cluster, place, **options):
    return cluster.cli("backup", "create", place, "--config", cluster.config_file, **options)


def test_a_running_cluster_is_backed_up_and_restored_whole_or_not_at_all(cluster, site, tmp_path):
    box = cluster.client.create()
    box.checkpoint("kept")
    place, new = tmp_path / "backups", NewStores(site, tmp_path)
    assert "overlaps" in back_up(cluster, f"{cluster.bucket}/backups", code=1)
    assert "no backup" in new.cli("backup", "restore", place, code=1)
    checkpoints, objects = cluster.sql("SELECT * FROM snapshots"), cluster.objects()
    made = back_up(cluster, place)
    assert cluster.sql("SELECT id FROM backups") == []
    box.delete()
    refused = cluster.cli("backup", "restore", place, "--config", cluster.config_file, code=1)
    assert "in use already" in refused

    blob = min(place.glob("blobs/org_*/*/*"))
    flip_a_bit(blob)
    assert f"{blob.name} is damaged" in new.cli("backup", "restore", place, code=1)
    assert not new.has_tables()
    flip_a_bit(blob)
    assert new.cli("backup", "restore", place) == made
    assert new.sql("SELECT * FROM snapshots") == checkpoints != []
    wanted = {name: size for name, size in objects.items() if name.startswith("org_")}
    assert wanted and wanted.items() <= new.objects().items()


@pytest.mark.slow
def test_sandboxes_return_from_a_backup_after_all_else_is_lost(server, own_cluster, site, tmp_path):
    old = own_cluster(like=server.state, replicas=1, workers=1)
    asleep, awake = old.client.create(), old.client.create()
    written = {box.id: set_marks(box) for box in (asleep, awake)}
    asleep.do("suspend")
    awake.checkpoint("last")
    set_marks(awake)
    place = site.s3.new_bucket()
    first = back_up(old, place)
    asleep.delete()
    assert back_up(old, place) > first
    old.workers[0].power_off()

    new = NewStores(site, tmp_path, old.secrets)
    new.cli("backup", "restore", place, "--id", first)
    cluster = own_cluster(**new.options, replicas=1, workers=1)
    for box in (Sandbox(cluster.client, each) for each in written):
        eventually(lambda box=box: box.fetch("mark").status == 200)
        assert marks(box) == written[box.id]
