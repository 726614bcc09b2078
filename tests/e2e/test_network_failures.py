"""Conformance: a dead gateway, dialer or server means less network, never more."""

from contextlib import contextmanager
from pathlib import Path

from harness.guest import ALLOWED, policy, rule
from harness.internet import FORBIDDEN, PORT, SHARED
from harness.network import bearer, kill
from harness.server import eventually

KEEP_TRYING = f"""
import socket, time
while True:
    for address in ("{SHARED}", "{FORBIDDEN}"):
        for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
            with socket.socket(type=kind) as each:
                each.settimeout(0.2)
                try:
                    each.connect((address, {PORT}))
                    each.send(b"ping\\n")
                    each.recv(5)
                except OSError:
                    time.sleep(0.02)
"""


@contextmanager
def running(box, code):
    session = box.start(["python3", "-c", code], user="root")
    try:
        yield
    finally:
        box.post(f"/processes/{session['process_id']}:kill").ok()


def await_more(count, more=3):
    start = count()
    eventually(lambda: count() >= start + more)


def packets_from_guest(vmm):
    rows = [line.split() for line in Path(f"/proc/{vmm}/net/dev").read_text().splitlines()[2:]]
    return next(int(row[2]) for row in rows if row[0] == "tap0:")


def works(guest):
    try:
        return guest.get("allowed.test").verdict == ALLOWED
    except OSError:
        return False


def test_with_its_gateway_killed_a_guest_reaches_nothing(guest, internet, net):
    """The server is down as well, or it would start another at once."""
    guest.allow(SHARED)
    vmm, gateway = net.vmm_pid(guest.box), net.gateway_pid(guest.box)
    with running(guest.box, KEEP_TRYING):
        net.kill()
        try:
            await_more(lambda: len(internet.seen_at(SHARED)))
            kill(gateway)
            await_more(lambda: packets_from_guest(vmm), 10)
            before = len(internet.seen_at(SHARED))
            with internet.capture() as packets:
                await_more(lambda: packets_from_guest(vmm), 20)
            assert len(internet.seen_at(SHARED)) == before
            assert not any(b"ping" in each for each in packets)
        finally:
            net.start()
        await_more(lambda: len(internet.seen_at(SHARED)))
    assert not internet.seen_at(FORBIDDEN)


def test_a_killed_gateway_comes_back_with_the_policy_and_the_secrets(holder, internet, net):
    holder.allow(rule("allowed.test", ports=[443, PORT]))
    stream = holder.connect("allowed.test", PORT)
    assert stream.echo() == b"ping\n"
    kill(net.gateway_pid(holder.box))
    assert stream.echo(b"too late\n") == b""
    eventually(lambda: works(holder))
    assert holder.get("forbidden.test").verdict == (403, "default")
    assert holder.get("allowed.test", headers=bearer(holder.placeholder)).verdict == ALLOWED
    assert internet.requests[-1].headers["authorization"] == f"Bearer {holder.value}"
    assert holder.log(host="forbidden.test", rule="default", protocol="https")
    assert not internet.seen_at(FORBIDDEN) and not internet.saw("too late")


def test_a_stand_in_address_never_comes_to_mean_another_name(guest, internet, net):
    """A guest may keep one for longer than the gateway that gave it out lives."""
    guest.allow(rule("allowed.test", ports=[443]), rule("*.allowed.test", ports=[PORT]))
    kill(net.gateway_pid(guest.box))
    eventually(lambda: works(guest))
    remembered = guest.resolve("api.allowed.test")
    assert guest.echo(remembered, PORT) == b"ping\n"
    kill(net.gateway_pid(guest.box))
    eventually(lambda: works(guest))
    internet.zone["wrong.allowed.test"] = [FORBIDDEN]
    guest.resolve("wrong.allowed.test")
    guest.echo(remembered, PORT)
    assert not internet.seen_at(FORBIDDEN)


def test_a_killed_dialer_spares_open_streams_and_comes_back(guest, internet, net):
    guest.allow(rule("allowed.test", ports=[443, PORT]))
    stream = guest.connect("allowed.test", PORT)
    assert stream.echo() == b"ping\n"
    kill(net.dialer_pid())
    assert guest.get("forbidden.test").verdict == (403, "default")
    assert stream.echo() == b"ping\n"
    eventually(lambda: works(guest))
    assert not internet.seen_at(FORBIDDEN)


def test_with_the_dialer_killed_nothing_new_connects(guest, internet, net):
    guest.allow(SHARED)
    vmm, dialer = net.vmm_pid(guest.box), net.dialer_pid()
    with running(guest.box, KEEP_TRYING):
        net.kill()
        try:
            await_more(lambda: len(internet.seen_at(SHARED)))
            kill(dialer)
            await_more(lambda: packets_from_guest(vmm), 20)
            before = len(internet.seen_at(SHARED))
            await_more(lambda: packets_from_guest(vmm), 20)
            assert len(internet.seen_at(SHARED)) == before
        finally:
            net.start()
        await_more(lambda: len(internet.seen_at(SHARED)))
    assert not internet.seen_at(FORBIDDEN)


def test_a_stream_outlives_a_killed_server(guest, internet, net):
    """It flows while there is no server, and the next server can still cut it."""
    guest.allow(rule("allowed.test", ports=[443, PORT]))
    gateway, dialer = net.gateway_pid(guest.box), net.dialer_pid()
    stream = guest.connect("allowed.test", PORT)
    assert stream.echo() == b"ping\n"
    chatter = f"""
import socket, time
stream = socket.create_connection(("allowed.test", {PORT}))
while stream.send(b"tick\\n") and stream.recv(5):
    time.sleep(0.02)
"""
    with running(guest.box, chatter):
        eventually(lambda: internet.saw("tick"))
        net.kill()
        try:
            await_more(lambda: internet.seen_at(SHARED)[1].received.count(b"tick"))
        finally:
            net.start()
    assert stream.echo() == b"ping\n"
    assert guest.get("allowed.test").verdict == ALLOWED
    assert net.gateway_pid(guest.box) == gateway and net.dialer_pid() not in (None, dialer)
    guest.allow("allowed.test")
    assert stream.echo(b"too late\n") == b""
    assert not internet.saw("too late")


def test_decisions_made_with_no_server_reach_the_log(guest, internet, net):
    guest.allow(SHARED)
    with running(guest.box, KEEP_TRYING):
        net.kill()
        try:
            await_more(lambda: len(internet.seen_at(SHARED)), 10)
        finally:
            net.start()
    arrived = len([each for each in internet.connections if each.address == SHARED])
    logged = guest.log(host=SHARED, protocol="tcp", action="allow")
    assert sum(each["count"] for each in logged) >= arrived - 2 > 0  # A kill may cut one short.


def test_deleting_a_sandbox_ends_its_gateway_and_its_connections(new_guest, internet, net):
    guest = new_guest(network_policy=policy(SHARED))
    assert guest.connect(SHARED, PORT).echo() == b"ping\n"
    gateway, name = net.gateway_pid(guest.box), net.vm_of(guest.box).replace("vm_", "gw_")
    places = [net.state / "vms" / name, *(parent / name for parent in net.cgroups())]
    assert all(place.exists() for place in places)
    guest.box.delete()
    assert not any(place.exists() for place in [*places, Path(f"/proc/{gateway}")])
    eventually(lambda: internet.seen_at(SHARED)[0].closed)
