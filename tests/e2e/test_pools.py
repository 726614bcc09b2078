"""Pools that follow demand, the queue for room, and sharing the host."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness.client import WAIT
from harness.server import eventually, process_status


def host(client):
    return client.get("/v1/host").ok()


def pools(client):
    return {each["template"]: each["ready"] for each in host(client)["pools"]}


def test_demand_makes_a_pool_that_gives_way_to_sandboxes(own_server):
    server = own_server("[pool]\nsize = 0\nmemory_mib = 512\n[limits]\nmemory_mib = 1536")
    client = server.client
    first = client.create()
    first.out("sleep 0.3")
    assert pools(client) == {}

    second = client.create()
    eventually(lambda: pools(client) == {"base": 1})
    [child] = second.fork()
    eventually(lambda: pools(client) == {})
    assert len(server.vms()) == 3

    child.delete()
    second.delete()
    eventually(lambda: pools(client) == {"base": 1})
    before = server.vms()
    third = client.create()
    assert server.vm_of(third) in before
    assert third.get("/processes", all="true").ok()["data"] == []


def test_a_pool_is_its_owners_and_goes_with_its_template(own_server):
    server = own_server("[pool]\nsize = 0\nmemory_mib = 512\n[limits]\nmemory_mib = 100000")
    client = server.client
    source = client.create()
    source.out("echo saved > mark")
    source.do("save_template", name="mine:latest")
    source.delete()
    for _ in range(2):
        client.create(template="mine").delete()
    eventually(lambda: list(pools(client).values()) == [1])
    assert pools(server.new_organisation("other")[1]) == {}

    before = server.vms()
    box = client.create(template="mine")
    assert server.vm_of(box) in before
    assert box.out("cat mark") == "saved"
    box.delete()
    assert client.request("DELETE", "/v1/templates/mine").status < 300
    assert (pools(client), server.vms()) == ({}, {})


def test_requests_wait_for_room_in_the_order_that_they_came(own_server):
    limits = 'sandboxes = 1\nqueue_length = 2\nqueue_wait = "1m"'
    client = own_server(f"[limits]\n{limits}").client
    sleeper = client.create()
    sleeper.do("suspend")
    holder = client.create()
    with ThreadPoolExecutor(2) as threads:
        waking = threads.submit(sleeper.do, "wake")
        eventually(lambda: host(client)["queued"] == 1)
        creating = threads.submit(client.create)
        eventually(lambda: host(client)["queued"] == 2)
        for refused in [
            client.post("/v1/sandboxes", {"template": "base"}, headers=WAIT),
            holder.post(":fork"),
        ]:
            refused.error(503, "capacity_unavailable")
            assert refused.headers["Retry-After"] == "1"

        holder.delete()
        waking.result()
        assert (sleeper.state, host(client)["queued"]) == ("running", 1)
        sleeper.delete()
        assert creating.result().out("echo in") == "in"


def test_a_new_sandbox_has_pythons_library_in_the_memory_that_clones_share(box):
    def sectors_read_from_the_image():
        return int(
            box.out(
                "cat /sys/block/$(grep -l 1 /sys/block/vd?/ro | head -1 | cut -d/ -f4)/stat"
            ).split()[2]
        )

    sectors_read_from_the_image()
    before = sectors_read_from_the_image()
    box.out("python3 -c 'import asyncio, json, logging, ssl'")
    assert (sectors_read_from_the_image() - before) * 512 < 1 << 20


def test_memory_that_a_guest_frees_returns_to_the_host(box, server):
    pid = server.vmm_pid(box)

    def private_mib():
        return int(process_status(pid)["RssAnon"].split()[0]) / 1024

    before = private_mib()
    box.out("head -c 160M /dev/zero > /dev/shm/large")
    full = private_mib()
    assert full > before + 120
    box.out("rm /dev/shm/large")
    eventually(lambda: private_mib() < full - 100)


def test_sandboxes_share_one_cgroup_and_the_server_is_outside_it(box, server):
    parent = next(
        each
        for each in server.cgroups()
        if (each / "cpu.weight").exists() or (each / "cpu.shares").exists()
    )
    weight = "cpu.weight" if (parent / "cpu.weight").exists() else "cpu.shares"
    usual = {"cpu.weight": 100, "cpu.shares": 1024}[weight]
    vm = server.vm_of(box)
    for group in (parent, parent / vm, parent / vm.replace("vm_", "gw_")):
        assert int((group / weight).read_text()) == usual
    assert parent.name not in Path(f"/proc/{server.process.pid}/cgroup").read_text()
    assert "only its gateway's CPU limits" not in server.log.read_text()


@pytest.mark.slow
def test_a_neighbour_makes_progress_beside_guests_that_take_all_they_can(client):
    loads = [
        "while :; do :; done",
        "while :; do dd if=/dev/zero of=large bs=1M count=64 conv=fsync; done",
        "yes",
    ]
    for load in loads:
        client.create().start(load)
    neighbour = client.create()
    for number in range(20):
        assert neighbour.out(f"echo {number} > mark; sync; cat mark") == str(number)


def test_a_sandboxs_network_rate_is_limited_both_ways(net, new_guest, internet):
    @internet.route("/down")
    async def download(request):
        await request.respond(bytes(3 << 20))

    # A second's worth passes at once.
    with net.configured(limits="network_mib_per_s = 1"):
        guest = new_guest()
        guest.allow("allowed.test")
        for how in ("http://allowed.test/down -o", "http://allowed.test/up -o /dev/null -T"):
            assert float(guest.box.out(f"curl -sSf -w '%{{time_total}}' {how} /dev/shm/body")) > 1.5
