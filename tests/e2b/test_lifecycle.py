import uuid

import pytest
from e2b import Sandbox, SandboxException, TimeoutException
from support import Create, eventually, newer_client, serve_mirror, state, visit

MEMORY = "/dev/shm/mark"


def test_a_sandbox_ends_on_time_however_busy(create: Create) -> None:
    sandbox = create()
    command = sandbox.commands.run("sleep 300", background=True, timeout=0)
    sandbox.set_timeout(1)
    eventually(lambda: not sandbox.is_running())
    with pytest.raises(TimeoutException):
        sandbox.commands.run("true")
    assert not sandbox.kill()
    command.disconnect()


def test_an_automatic_pause_lasts_until_connect(create: Create) -> None:
    sandbox = create(lifecycle={"on_timeout": "pause"})
    pid = serve_mirror(sandbox)
    sandbox.set_timeout(1)
    eventually(lambda: state(sandbox) == "paused")

    assert (sandbox.is_running(), visit(sandbox).status_code) == (False, 502)
    with pytest.raises(TimeoutException):
        sandbox.files.read("/etc/hostname")
    assert state(sandbox) == "paused"

    sandbox.connect()
    assert (state(sandbox), visit(sandbox).status_code) == ("running", 200)
    assert [each.pid for each in sandbox.commands.list()] == [pid]


def test_traffic_resumes_a_sandbox_that_asked_for_it(create: Create) -> None:
    sandbox = create(lifecycle={"on_timeout": "pause", "auto_resume": True})
    serve_mirror(sandbox)
    sandbox.pause()
    assert state(sandbox) == "paused"
    assert (visit(sandbox).status_code, state(sandbox)) == (200, "running")
    sandbox.pause()
    assert sandbox.commands.run("echo awake").stdout == "awake\n"


def test_a_snapshot_outlives_its_sandbox(create: Create) -> None:
    source = create()
    source.files.write(MEMORY, "saved")
    name = f"saved-{uuid.uuid4().hex}"
    snapshot = source.create_snapshot(name=name)
    assert any(name in each for each in snapshot.names)
    source.files.write(MEMORY, "later")
    listed = Sandbox.list_snapshots(sandbox_id=source.sandbox_id).next_items()
    assert [each.snapshot_id for each in listed] == [snapshot.snapshot_id]
    source.kill()

    by_id, by_name = create(snapshot.snapshot_id), create(name)
    assert Sandbox.delete_snapshot(snapshot.snapshot_id)
    assert [each.files.read(MEMORY) for each in (by_id, by_name)] == ["saved", "saved"]
    assert by_id.commands.run("echo $E2B_SANDBOX_ID").stdout.strip() == by_id.sandbox_id
    assert not Sandbox.delete_snapshot(snapshot.snapshot_id)
    with pytest.raises(SandboxException, match="404"):
        create(snapshot.snapshot_id)


@newer_client
def test_forks_have_the_memory_and_an_identity_of_their_own(create: Create) -> None:
    parent = create()
    parent.files.write(MEMORY, "parent")
    first, second = parent.fork(count=2)
    assert isinstance(first, Sandbox) and isinstance(second, Sandbox)
    with first, second:
        first.files.write(MEMORY, "first")
        marks = [each.files.read(MEMORY) for each in (parent, first, second)]
        assert marks == ["parent", "first", "parent"]
        assert second.commands.run("echo $E2B_SANDBOX_ID").stdout.strip() == second.sandbox_id


@newer_client
@pytest.mark.slow
def test_a_pause_without_memory_boots_from_the_disk(create: Create) -> None:
    sandbox = create()
    sandbox.files.write_files([{"path": path, "data": "kept"} for path in (MEMORY, "on-disk")])
    sandbox.pause(mode="filesystem")
    sandbox.connect(request_timeout=170)
    assert (sandbox.files.read("on-disk"), sandbox.files.exists(MEMORY)) == ("kept", False)
