"""Copies of a sandbox, with its memory."""

import os
import re
from pathlib import Path

import pytest
from harness.guest import policy
from harness.network import SECRET
from harness.programs import Counter, Ticker, echo, marks, serve_echo, set_marks
from harness.server import in_parallel, open_file, process_status

# Python is already running in each child, and has already used its generators.
SAMPLER = """
import os, sys, uuid
print(uuid.uuid4(), "ready", flush=True)
sys.stdin.readline()
print(os.urandom(16).hex(), open("/dev/urandom", "rb").read(16).hex(), uuid.uuid4(),
      os.uname().nodename, open("/etc/machine-id").read())
"""


@pytest.mark.parametrize("state", ["running", "paused", "suspended"])
def test_a_child_carries_on_from_a_parent_that_is_left_as_it_was(box, state):
    counter, written = Counter(box), set_marks(box)
    assert counter.bump() == 1
    box.do({"running": "wake", "paused": "pause", "suspended": "suspend"}[state])
    [child] = box.fork()
    assert (box.state, child.state) == (state, "running")
    inherited = counter.inherited_by(child)
    assert (marks(child), inherited.bump(), inherited.bump()) == (written, 2, 3)
    own = set_marks(child)
    assert (marks(box), counter.bump()) == (written, 2)
    box.delete()
    child.do("suspend")
    assert (marks(child), inherited.bump()) == (own, 4)


def test_a_child_starts_beside_its_parents_capture_and_takes_its_own_name(box, server):
    def check_name(each):
        name = each.out("uname -n")
        assert name == f"sbx-{each.id[-12:]}" == each.out("cat /etc/hostname")
        assert re.findall(r"sbx-\w+", each.out("cat /etc/hosts")) == [name]

    check_name(box)
    box.out("sed -i '$ a 10.0.0.1 mine' /etc/hosts", user="root")
    before = len(server.log.read_text())
    [child] = box.fork()
    check_name(child)
    assert "10.0.0.1 mine" in child.out("cat /etc/hosts")
    assert not re.search("starting a clone|unusable", server.log.read_text()[before:])


@pytest.mark.parametrize("count", [20, pytest.param(100, marks=pytest.mark.slow)])
def test_many_children_share_one_sealed_image_and_each_is_its_own_machine(
    box, client, server, count
):
    box.put("/dev/shm/large", os.urandom(64 << 20)).ok()
    session = box.start(["python3", "-c", SAMPLER], stdin=True)
    with client.attach(session) as sampler:
        sampler.expect(b"ready\n")
    parent_mib = int(process_status(server.vmm_pid(box))["RssAnon"].split()[0]) >> 10
    children = box.fork(count)

    vms, images = server.vms(), set()
    for pid in (vms[server.vm_of(child)] for child in children):
        maps = Path(f"/proc/{pid}/maps").read_text().splitlines()
        [inode] = {line.split()[4] for line in maps if "memfd:snapshot" in line}
        images.add(inode)
        assert int(process_status(pid)["RssAnon"].split()[0]) >> 10 < parent_mib - 48
    assert len(images) == 1
    with pytest.raises(PermissionError), open_file(pid, "memfd:snapshot").open("r+b", 0) as memory:
        memory.write(b"x")

    def sample(number):
        path = f"/processes/{session['process_id']}:attach"
        own = [box, *children][number].post(path).ok()
        with client.attach(own) as sampler:
            sampler.type(b"\n")
            return [own["attach"]["token"], *sampler.finish().stdout.split()[2:]]

    columns = list(zip(*in_parallel(count + 1, sample), strict=True))
    assert [len(set(column)) for column in columns] == [count + 1] * 6


def test_a_fork_cuts_nothing_in_the_parent(box):
    data, children = os.urandom(4 << 20), []

    def upload():
        yield data[: 2 << 20]
        children.extend(box.fork(2))
        yield data[2 << 20 :]

    with box.connect(serve_echo(box)) as connection:
        assert echo(connection)
        ticker = Ticker(box)
        box.put("upload", upload()).ok()
        assert echo(connection)
    ticker.finish()
    assert ticker.run.of_type("error") == []
    assert box.fetch("upload").body == data
    for child in children:
        child.fetch("upload").error(404)
        child.put(ticker.stop, b"").ok()
        assert child.follow(ticker.session).stdout.endswith(b"end\n")


def test_what_a_child_inherits(client):
    box = client.create(
        name="parent",
        env={"A": "1"},
        metadata={"team": "a", "role": "parent"},
        idle_timeout="2h",
        checkpoints={"interval": "1h"},
        network_policy=policy("allowed.test"),
    )
    terminal = box.post("/terminal-sessions").ok()
    box.post("/ports/8000/open").ok()
    box.checkpoint("mine")
    [child] = box.fork(metadata={"role": "child"})

    old, new = box.get().ok(), child.get().ok()
    for field in ("resources", "template_digest", "idle_timeout", "idle_action", "checkpoints"):
        assert new[field] == old[field], field
    assert (new["name"], new["metadata"]) == (None, {"team": "a", "role": "child"})
    assert (new["forked_from"], new["epoch"]) == (box.id, old["epoch"] + 1)
    assert child.get("/network-policy").ok() == box.get("/network-policy").ok()
    assert child.get("/sessions").ok()["data"] == child.get("/ports").ok()["exposures"] == []
    assert child.checkpoints() == []
    assert child.out(["sh", "-c", "echo $A $SPACE_SANDBOX_ID"]) == f"1 {child.id}"

    own = child.post(f"/processes/{terminal['process_id']}:attach").ok()
    assert own["session_id"] != own["process_id"] == terminal["process_id"]
    with client.attach(own) as shell:
        shell.type(b"touch typed; echo x$((6 * 7))x\n")
        shell.expect(b"x42x")
    assert (child.fetch("typed").body, box.fetch("typed").status) == (b"", 404)
    client.request("GET", own["attach"]["events_url"], token=terminal["attach"]["token"]).error(401)

    [grandchild] = child.fork()
    assert grandchild.files("stat", path="typed").status == 200


def test_a_running_program_keeps_its_secret_in_a_child(net, internet):
    value = net.renew_secret()
    box = net.client.create(network_policy=policy("allowed.test"), secrets=[{"name": SECRET}])
    call = f'curl -sS -H "X-API-Key: ${SECRET}" https://allowed.test'
    session = box.start(["sh", "-c", f"until [ -e go ]; do sleep 0.1; done; {call}"])
    [child] = box.fork()
    child.put("go", b"").ok()
    assert child.follow(session).stdout.startswith(b"hello from allowed.test")
    assert [each.headers["x-api-key"] for each in internet.requests] == [value]
    assert child.get("/network-log").ok()["data"] and not box.get("/network-log").ok()["data"]
    box.delete()
    child.delete()
