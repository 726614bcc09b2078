"""The lifecycle from the command line."""

import json
import select
import socket
import subprocess
import time

import pytest
from harness.client import Sandbox
from harness.programs import marks, set_marks
from harness.server import launch, space


def test_pause_suspend_wake_and_fork(cli, client):
    box = Sandbox(client, cli("create", "--name", "box", "--idle-timeout", "2h"))
    assert box.get().ok()["idle_timeout"] == "7200s"
    written = set_marks(box)
    for command, state in [("pause", "paused"), ("suspend", "suspended"), ("wake", "running")]:
        assert cli(command, "box") == box.id
        assert cli("ls").splitlines()[1].split()[2] == state
    children = cli("fork", "box", "-n", "2", "-l", "try=1").split()
    assert sorted(json.loads(cli("suspend", "--json", "-l", "try"))) == sorted(children)
    assert sorted(client.sandbox_ids(state="suspended")) == sorted(children)
    assert "no sandbox 'nonesuch'" in cli("wake", "nonesuch", children[0], code=1)
    assert client.sandbox_ids(state="suspended") == [children[1]]
    assert cli("exec", children[1], "--", "stat", "-c%s", "mark") == str(len(written[1]))


def test_many_sandboxes_are_reported_in_the_order_given(cli, client):
    running, paused = client.create(), client.create()
    paused.do("pause")
    # More than it works on at once, and the first takes the longest.
    ids = [running.id, *[paused.id] * 10]
    assert cli("suspend", *ids).split() == ids
    assert "no sandbox 'nonesuch'" in cli("rm", running.id, "nonesuch", paused.id, code=1)
    assert client.sandbox_ids() == []


def test_checkpoints_and_rollback(cli, client):
    box = Sandbox(client, cli("create", "--name", "box", "--checkpoint-every", "1h"))
    assert box.get().ok()["checkpoints"]["interval"] == "3600s"
    written = set_marks(box)
    first = cli("checkpoint", "box", "first")
    box.put("later", b"").ok()
    second = json.loads(cli("checkpoint", "box", "--json"))
    rows = [line.split()[:3] for line in cli("checkpoints", "box").splitlines()[1:]]
    assert rows == [[second["id"], second["label"], "manual"], [first, "first", "manual"]]

    assert cli("run", "--from", second["id"], "--", "ls").split() == ["later", "mark"]
    assert cli("rollback", "box", "first") == box.id
    assert (marks(box), box.fetch("later").status) == (written, 404)
    cli("checkpoints", "box", "--rm", "first")
    assert json.loads(cli("checkpoints", "box", "--json")) == [second]
    assert "first" in cli("rollback", "box", "first", code=1)

    changed = json.loads(cli("checkpoint", "box", "--every", "5m", "--keep-for", "1d", "--json"))
    assert changed["checkpoints"] == {"interval": "300s", "retention": "86400s"}
    cli("checkpoint", "box", "--off")
    assert box.get().ok()["checkpoints"] is None

    before = json.loads(cli("key", "status", "--json"))
    assert cli("key", "rewrap").splitlines()[1].split()[:3] == [
        "file", "available", before["wrapped_by"],
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("suspend", "name a sandbox to suspend"),
        ("fork box -n 101", "--count"),
        ("checkpoint box a/b", "not a checkpoint's name"),
        ("checkpoint box name --every 1m", "excludes"),
        ("checkpoint box --keep-for 1d", "requires --every"),
        ("checkpoint box --every often", "'often' is not a duration"),
        ("checkpoints box --rm ../..", "not a checkpoint's name"),
        ("create --from first", "not a checkpoint's id"),
        ("create --from snap_1 --template base", "excludes"),
        ("create --from snap_1 --cpus 2", "cannot change the size"),
        ("create --boot-from-disk", "requires --from"),
        ("shell box --from snap_1", "for a new sandbox"),
        ("shell box --template other", "for a new sandbox"),
        ("shell box --name other", "for a new sandbox"),
    ],
)
def test_a_mistake_is_named_before_a_server_is_needed(tmp_path, arguments, cause):
    result = space(*arguments.split(), "--data-dir", tmp_path)
    assert result.returncode != 0 and cause in result.stderr.decode()
    assert list(tmp_path.iterdir()) == []


def test_a_suspend_ends_exec_instead_of_being_undone_by_it(box, server):
    script = "echo ready; sleep 300"
    with launch(server, "exec", box.id, "sh", "-c", script, stderr=subprocess.PIPE) as run:
        assert run.stdout.readline() == b"ready\n"
        box.do("suspend")
        assert b"suspend" in run.stderr.read()
    assert (run.returncode, box.state) == (125, "suspended")


def test_exec_and_logs_resume_when_the_server_comes_back(own_server):
    server = own_server()
    server.variables["SPACE_DATA_DIR"] = str(server.directory)
    box = server.client.create()
    box.checkpoint("start")
    box.do("rollback", snapshot_name="start")  # Its event ids no longer start at 1.
    script = "echo 0; for n in 1 2; do until [ -e go$n ]; do sleep 0.1; done; echo $n; done; cat"
    command = ["sh", "-c", f"{script}; exit 7"]
    with launch(server, "exec", box.id, "--", *command, stdin=subprocess.PIPE) as run:
        assert run.stdout.readline() == b"0\n"
        with launch(server, "logs", "--follow", box.id) as logs:
            assert logs.stdout.readline() == b"0\n"
            for number, end in enumerate([server.kill, server.stop], 1):
                end()
                if number == 2:  # Another program has taken its port.
                    squatter = socket.create_server(server.client.address)
                    server.listen = "127.0.0.1:0"
                    time.sleep(1)
                server.start()
                Sandbox(server.client, box.id).put(f"go{number}", b"").ok()
                assert run.stdout.readline() == logs.stdout.readline() == b"%d\n" % number
            run.stdin.write(b"typed afterwards")
            run.stdin.close()
            assert run.stdout.read() == logs.stdout.read() == b"typed afterwards"
    assert (run.returncode, logs.returncode) == (7, 0)
    with squatter:
        assert select.select([squatter], [], [], 0)[0] == []
