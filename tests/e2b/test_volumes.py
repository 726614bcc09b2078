import uuid

from e2b import Volume
from support import Create


def test_a_volume_is_filled_mounted_and_destroyed(create: Create) -> None:
    volume = Volume.create(f"volume-{uuid.uuid4().hex}")
    assert volume.name in [each.name for each in Volume.list()]
    volume.make_dir("/in")
    written = volume.write_file("/in/é.txt", "from outside", mode=0o640)
    assert (written.path, written.size, written.mode) == ("/in/é.txt", 12, 0o640)

    sandbox = create(volume_mounts={"/data": volume})
    assert sandbox.commands.run("cat /data/in/é.txt | tee /data/out").stdout == "from outside"
    sandbox.kill()

    again = Volume.connect(volume.volume_id)
    assert again.read_file("/out") == "from outside"
    assert [each.name for each in again.list("/in")] == ["é.txt"]
    assert again.update_metadata("/out", mode=0o600).mode == 0o600
    again.remove("/out")
    assert not again.exists("/out")
    assert Volume.destroy(volume.volume_id)
    assert not Volume.destroy(volume.volume_id)
