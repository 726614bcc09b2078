"""Creating, finding and deleting sandboxes."""

import os
import signal
import time

import pytest
from harness.client import WAIT, Run, Sandbox
from harness.server import eventually, in_parallel, open_file
from harness.tenancy import send

IDENTITY = """
import os, socket, uuid
print(open("/dev/urandom", "rb").read(16).hex(), uuid.uuid4(), socket.gethostname(),
      open("/etc/machine-id").read(), open("/proc/sys/kernel/random/boot_id").read())
"""


def test_a_client_written_for_space_works(own_server):
    client = own_server("[vm]\nsubstitute_runtime = true").client
    key = {"Idempotency-Key": "create-1"}
    reply = client.post("/v1/sandboxes", {"template": "seed:latest", "runtime": "fc"}, headers=key)
    assert reply.status == 202
    box, operation = Sandbox(client, reply.json["sandbox_id"]), reply.json["operation_id"]
    assert (box.id[:4], operation[:3]) == ("sbx_", "op_")
    eventually(lambda: client.get(f"/v1/operations/{operation}").ok()["state"] == "succeeded")
    assert (box.get().ok()["state"], box.get().ok()["runtime"]) == ("running", "qemu")
    assert box.get("/processes", limit=1).ok()["data"] == []

    session = box.start(["sh", "-c", "echo hi"], timeout="30s")
    assert session["session_id"] == session["process_id"]
    assert session["session_id"].startswith("proc_")
    assert session["attach"]["events_url"] == f"/v1/sessions/{session['session_id']}/events"
    assert Run(list(client.events(session).frames())).exit["exit_code"] == 0
    assert [each["id"] for each in client.get("/api/v1/sandboxes", limit=10).ok()["data"]] == [
        box.id
    ]

    operation = client.request("DELETE", box.path, headers={"Idempotency-Key": "d"}).ok()[
        "operation_id"
    ]
    eventually(lambda: box.get().status == 404)
    assert client.get(f"/v1/operations/{operation}").ok()["state"] == "succeeded"
    again = client.request("DELETE", box.path, headers={"Idempotency-Key": "d"})
    assert again.ok()["operation_id"] == operation
    client.request("DELETE", box.path).error(404, "not_found")


def test_the_base_template(box):
    assert box.out("uname -r") != os.uname().release
    assert box.out(". /etc/os-release; echo $ID $VERSION_ID") == "debian 13"
    assert box.out("whoami; sudo -n whoami; echo ~") == "user\nroot\n/home/user"
    assert box.run("sudo true").stderr == b""
    box.out("type bash ps pgrep python python3 pip node npm git curl")
    box.python("import ensurepip, venv, ssl; assert ssl.create_default_context().get_ca_certs()")
    assert box.out("node -p '6 * 7'") == "42"
    assert box.out("cat /etc/resolv.conf") == "nameserver 169.254.0.22"
    assert box.out("cd /etc/apt; find . -type f -not -path './trusted*' | sort").split() == [
        "./apt.conf.d/01autoremove", "./apt.conf.d/70debconf", "./sources.list.d/debian.sources",
    ]  # fmt: skip
    box.out("cmp /etc/apt/sources.list.d/debian.sources /usr/share/doc/apt/examples/debian.sources")


def test_shapes(client, box):
    described = box.get().ok()
    assert described["resources"] == {"vcpu": 1, "memory_mib": 512, "disk_mib": 4096}
    assert described["accelerator"] == client.get("/v1/host").ok()["accelerator"]
    hypervisor_is_kvm = (
        box.run("sudo dmesg | grep -q 'Hypervisor detected: KVM'").exit["exit_code"] == 0
    )
    assert described["accelerator"] == ("kvm" if hypervisor_is_kvm else "tcg")
    large = client.create(resources={"vcpu": 2, "memory_mib": 4096, "disk_mib": 20_000})
    stats = large.get("/stats").ok()
    assert large.out("nproc") == "2"
    assert 3800 << 20 < stats["memory_max"] <= 4096 << 20
    assert 19_000 << 20 < stats["disk_max"] <= 20_000 << 20


def test_clones_share_their_template_even_once_it_is_over_the_budget(own_server):
    server = own_server("[templates]\nmemory_mib = 0\ndisk_mib = 1")

    def clone(**fields):
        box = server.client.create(**fields)
        return box, os.stat(open_file(server.vmm_pid(box), "memfd:template")).st_ino

    small = {"memory_mib": 256}
    first, memory = clone(resources=small)
    assert clone()[1] != memory
    second, again = clone(resources=small)
    assert again == memory

    first.delete()
    second.delete()
    clone()
    assert clone(resources=small)[1] != memory
    assert server.log.read_text().count("256 MiB of memory") == 1


def test_stats_follow_what_the_sandbox_does(box):
    before = box.get("/stats").ok()
    box.out("head -c 160M /dev/zero > /dev/shm/x; head -c 20M /dev/zero > y; sleep 300 &")
    after = box.get("/stats").ok()
    # The kernel's figure is an estimate, and can be more than 10 MiB out.
    assert after["memory_current"] - before["memory_current"] > 120 << 20
    assert after["disk_current"] - before["disk_current"] >= 20 << 20
    assert after["cpu_usage_usec"] > before["cpu_usage_usec"]
    assert (before["pids_current"], after["pids_current"]) == (0, 1)


def test_freed_memory_goes_back_to_the_host(box, server):
    def private_mib():
        with open(f"/proc/{server.vmm_pid(box)}/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith("RssAnon")) >> 10

    box.out("head -c 200M /dev/zero > /dev/shm/x")
    full = private_mib()
    box.out("rm /dev/shm/x")
    eventually(lambda: private_mib() < full - 100)
    assert server.client.create().python("print('sibling intact')") == "sibling intact"


def test_every_clone_is_its_own_machine(client, server):
    server.await_full_pool()
    samples = in_parallel(20, lambda _: client.create().python(IDENTITY).split())
    for column in zip(*samples, strict=True):
        assert len(set(column)) == 20


@pytest.mark.parametrize("pool", [0, 1])
def test_the_first_command_has_the_hosts_time(own_server, pool):
    server = own_server(f"[pool]\nsize = {pool}")
    server.await_full_pool()
    time.sleep(3)
    box = server.client.create()
    before = time.time()
    guest = float(box.out(["date", "+%s.%N"]))
    assert before - 1 < guest < time.time() + 1


def test_sandboxes_share_no_files(client, box):
    box.out("echo mine | sudo tee /usr/bin/mark /dev/shm/mark; sudo rm /usr/bin/git; sync")
    assert (
        client.create().out("ls /usr/bin/mark /dev/shm/mark /usr/bin/git; true") == "/usr/bin/git"
    )


def test_the_pool_serves_creates_and_refills(own_server):
    server = own_server("[pool]\nsize = 2")
    server.await_full_pool()
    members = server.vms()
    assert len(members) == 2
    box = server.client.create()
    assert server.vm_of(box) in members
    assert box.get("/processes", all="true").ok()["data"] == []
    server.await_full_pool()
    box.delete()

    for pid in server.vms().values():
        os.kill(pid, signal.SIGKILL)
    assert server.client.create().out("echo despite a dead pool") == "despite a dead pool"


def test_one_idempotency_key_makes_one_sandbox(client):
    key = {"Idempotency-Key": "only once"}
    replies = in_parallel(
        10,
        lambda _: client.post("/v1/sandboxes", {"template": "base", "name": "a"}, headers=key).ok(),
    )
    assert len({(each["sandbox_id"], each["operation_id"]) for each in replies}) == 1
    assert client.sandbox_ids() == [replies[0]["sandbox_id"]]
    reordered = client.post("/v1/sandboxes", {"name": "a", "template": "base"}, headers=key)
    assert reordered.ok()["sandbox_id"] == replies[0]["sandbox_id"]
    client.post("/v1/sandboxes", {"template": "base", "name": "b"}, headers=key).error(
        409, "idempotency_conflict"
    )
    client.post(
        "/v1/sandboxes", {"template": "base"}, headers={"Idempotency-Key": "k" * 1025}
    ).error(400)


def test_one_idempotency_key_starts_one_command(box):
    body = {"command": ["sh", "-c", "echo x >> count"]}
    sessions = in_parallel(
        5, lambda _: box.post("/commands", body, headers={"Idempotency-Key": "c"}).ok()
    )
    assert len({each["process_id"] for each in sessions}) == 1
    list(box.client.events(sessions[0]).frames())
    assert box.fetch("count").body == b"x\n"


@pytest.mark.parametrize("limit", [20, pytest.param(100, marks=pytest.mark.slow)])
def test_creates_beyond_capacity_are_told_to_retry(own_server, limit):
    server = own_server(f"[limits]\nsandboxes = {limit}\nmemory_mib = 100000")
    client = server.client

    def create(number):
        return client.post(
            "/v1/sandboxes", {"template": "base"}, headers={**WAIT, "Idempotency-Key": str(number)}
        )

    replies = in_parallel(limit * 3 // 2, create)
    made = [reply.json for reply in replies if reply.status == 202]
    assert [each["operation"]["state"] for each in made] == ["succeeded"] * limit
    refused = [number for number, reply in enumerate(replies) if reply.status != 202]
    for number in refused:
        assert replies[number].error(503, "capacity_unavailable")["retryable"]
        assert replies[number].headers["Retry-After"] == "1"
    assert sorted(client.sandbox_ids()) == sorted(each["sandbox_id"] for each in made)
    assert len(server.vms()) == limit
    Sandbox(client, made[0]["sandbox_id"]).delete()
    assert create(refused[0]).status == 202


def test_memory_is_part_of_capacity(own_server):
    client = own_server("[limits]\nmemory_mib = 1000").client
    client.create()
    assert (
        "limits.memory_mib"
        in client.post("/v1/sandboxes", {"template": "base"}).error(503)["message"]
    )
    never = client.post("/v1/sandboxes", {"template": "base", "resources": {"memory_mib": 2048}})
    assert not never.error(412)["retryable"]


def test_labels_filter_and_pages_cover_everything(client):
    labels = [{"team": "a", "n": 1}, {"team": "b", "gpu": True}, {"team": "a", "x": "' OR 1=1 --"}]
    ids = [client.create(metadata=each).id for each in labels]
    assert client.sandbox_ids(limit=2) == ids[::-1]
    assert client.sandbox_ids(label="team=a", limit=1) == [ids[2], ids[0]]
    assert client.sandbox_ids(label=["team=a", "n=1"]) == [ids[0]]
    assert client.sandbox_ids(label="gpu") == client.sandbox_ids(label="gpu=true") == [ids[1]]
    assert client.sandbox_ids(label="x=' OR 1=1 --") == [ids[2]]
    assert client.sandbox_ids(state="failed") == []
    assert [each["metadata"] for each in client.get("/v1/sandboxes").ok()["data"]] == labels[::-1]
    cursor = client.get("/v1/sandboxes", limit=1).ok()["next_cursor"]
    for query in (
        {"cursor": cursor.replace("sbx_0", "sbx_1")},
        {"labels": "a"},
        {"name": ""},
        {"name": ["a", "b"]},
        {"state": ["running", "paused"]},
        {"limit": "-1"},
        {"state": "odd"},
    ):
        client.get("/v1/sandboxes", **query).error(400, "invalid_request")


def test_the_cli_finds_a_name_without_listing_every_sandbox(client, cli):
    first, second, other = (client.create(name=name).id for name in ("a&b c", "a&b c", "decade"))
    assert client.sandbox_ids(name="a&b c", limit=1) == [second, first]
    assert client.sandbox_ids(name="a") == []
    client.get("/v1/sandboxes", name="a" * 257).error(400)
    assert f"could be {first} or {second}" in cli("inspect", "a&b c", code=1)

    assert client.sandbox_ids(id_part=first[-8:]) == client.sandbox_ids(id_part=first) == [first]
    assert client.sandbox_ids(forked_from=first) == []

    def listings():
        counter = 'space_http_requests_total{route="GET /v1/sandboxes",status="200"} '
        return int(send(client, "GET", "/metrics")[1].partition(counter)[2].split()[0])

    # Only what is no name, and may be part of an id, needs a second listing.
    for reference, found, count in [
        ("decade", other, 1),
        (first[-8:], first, 2),
        ("nonesuch", "", 1),
    ]:
        before = listings()
        assert (found or "no sandbox") in cli("inspect", reference, code=0 if found else 1)
        assert listings() - before == count, reference


def test_templates_and_runtimes_are_named_exactly(client):
    base, _interpreter = client.get("/v1/templates").ok()["data"]
    assert client.get("/v1/templates/seed").ok() == base
    reference = base["variants"][0]["reference"]
    box = client.create(template=reference[: len("base@sha256:") + 12], runtime="qemu")
    assert reference == "base@" + box.get().ok()["template_digest"]
    client.post("/v1/sandboxes", {"template": "base:old"}).error(404)
    refusal = client.post("/v1/sandboxes", {"template": "base", "runtime": "fc"}).error(412)
    assert "vm.substitute_runtime" in refusal["message"]
    assert client.sandbox_ids() == [box.id]


def test_a_sandbox_can_be_deleted_while_it_is_created(own_server):
    server = own_server()
    client = server.client
    accepted = client.post(
        "/v1/sandboxes", {"template": "base", "resources": {"memory_mib": 300}}
    ).ok()
    Sandbox(client, accepted["sandbox_id"]).delete()
    assert client.get(f"/v1/operations/{accepted['operation_id']}").ok()["state"] == "canceled"
    assert list((server.state / "vms").iterdir()) == []


def test_an_idle_sandbox_can_be_deleted_by_itself(client):
    box = client.create(idle_timeout="1h", idle_action="delete")
    assert box.get().ok()["expires_at"] is not None
    frames = client.events(box.start(["sleep", "4"])).frames()
    assert box.post(":set_timeout", {"timeout": "1s"}).ok()["idle_timeout"] == "1s"
    assert Run(list(frames)).exit["exit_code"] == 0  # A stream counts as use.
    eventually(lambda: box.get().status == 404)
