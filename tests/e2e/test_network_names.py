"""Conformance: only an allowed name is reached, and only at the address that the host finds."""

import ipaddress
import socket

import pytest
from harness import dns
from harness.guest import ALLOWED, GATEWAY, GuestError, message, rule
from harness.guest_http import Http2, dial, each_protocol, each_tls_protocol
from harness.internet import FORBIDDEN, OTHER, PORT, PRIVATE, RESOLVER, SHARED

MISMATCH = (403, "host-mismatch")
STAND_INS = ipaddress.ip_network("198.18.0.0/15")


def test_a_sandbox_has_no_network_by_default(new_guest, internet):
    guest = new_guest()
    with pytest.raises(GuestError, match="gaierror"):
        guest.resolve("allowed.test")
    with pytest.raises(GuestError, match="ConnectionRefusedError"):
        guest.connect(SHARED)
    assert guest.log(protocol="dns", host="allowed.test", action="deny")
    assert not internet.seen_at(SHARED, RESOLVER)
    guest.allow("allowed.test")
    assert guest.get("allowed.test").verdict == ALLOWED


@each_protocol
@pytest.mark.parametrize("via", ["neighbour.test", "allowed.test", SHARED])
def test_another_site_on_an_allowed_address_is_refused(guest, internet, protocol, via):
    guest.allow("allowed.test")
    assert dial(guest, protocol, "neighbour.test", via=via).ask().status == 403
    assert dial(guest, protocol, "allowed.test").ask().verdict == ALLOWED
    assert not internet.saw("neighbour")


@each_tls_protocol
@pytest.mark.parametrize("neighbour", ["denied", "allowed"])
def test_a_host_that_differs_from_sni_is_refused(guest, internet, protocol, neighbour):
    guest.allow("allowed.test", *["neighbour.test"] * (neighbour == "allowed"))
    assert dial(guest, protocol, "allowed.test").ask(host="neighbour.test").verdict == MISMATCH
    assert dial(guest, protocol, "allowed.test").ask().verdict == ALLOWED
    assert not internet.saw("neighbour")


@each_tls_protocol
def test_an_allowed_host_under_a_denied_sni_is_refused(guest, internet, protocol):
    guest.allow("allowed.test")
    assert dial(guest, protocol, "neighbour.test").ask("/sly", host="allowed.test").status == 403
    assert dial(guest, protocol, "allowed.test").ask().verdict == ALLOWED
    assert not internet.saw("neighbour") and not internet.saw("/sly")


@each_protocol
def test_a_second_host_on_a_kept_alive_connection_is_refused(guest, internet, protocol):
    guest.allow("allowed.test")
    connection = dial(guest, protocol, "allowed.test")
    assert [connection.ask().verdict for _ in range(2)] == [ALLOWED] * 2
    assert connection.ask(host="neighbour.test").verdict == MISMATCH
    assert not internet.saw("neighbour")


def test_a_second_host_in_a_pipeline_is_refused(guest, internet):
    guest.allow("allowed.test")
    connection = guest.tls("allowed.test").send(message("allowed.test") + message("neighbour.test"))
    assert [connection.response().verdict for _ in range(2)] == [ALLOWED, MISMATCH]
    assert not internet.saw("neighbour")


def test_an_h2_host_header_that_differs_from_the_authority_is_refused(guest, internet):
    guest.allow("allowed.test", "h1.test")
    for host in ("allowed.test", "h1.test"):
        assert Http2(guest, host).ask(headers={"host": "neighbour.test"}).status in (400, 403, None)
        assert Http2(guest, host).ask(headers={"host": host}).verdict == ALLOWED
    assert not internet.saw("neighbour")


@each_protocol
def test_a_host_with_another_port_is_refused(guest, internet, protocol):
    guest.allow("allowed.test")
    port = 80 if protocol == "http" else 443
    assert (
        dial(guest, protocol, "allowed.test").ask(host=f"allowed.test:{PORT}").verdict == MISMATCH
    )
    assert dial(guest, protocol, "allowed.test").ask(host=f"allowed.test:{port}").verdict == ALLOWED
    assert len(internet.served()) == 1 and not internet.seen_at(SHARED, port=PORT)


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize(
    "authority", ["neighbour.test", "allowed.test@neighbour.test"], ids=["plain", "userinfo"]
)
def test_an_absolute_target_for_another_host_is_refused(guest, internet, scheme, authority):
    guest.allow("allowed.test")
    assert dial(guest, scheme, "allowed.test").ask(f"{scheme}://{authority}/").status in (400, 403)
    assert dial(guest, scheme, "allowed.test").ask(f"{scheme}://allowed.test/").verdict == ALLOWED
    assert not internet.saw("neighbour")


@pytest.mark.parametrize("spelling", ["FORBIDDEN.Test", "forbidden.test.", "forbidden.test.:80"])
def test_a_denied_name_is_denied_however_it_is_spelled(guest, internet, spelling):
    guest.allow(deny=["forbidden.test"], default="allow")
    for via in ("forbidden.test", FORBIDDEN):
        assert guest.connect(via).ask(host=spelling).verdict == (403, "egress.deny[0]")
    assert guest.connect("allowed.test").ask(host="ALLOWED.Test.").verdict == ALLOWED
    assert not internet.seen_at(FORBIDDEN)


@each_protocol
def test_the_address_that_the_guest_picks_decides_nothing(guest, internet, protocol):
    guest.allow("allowed.test")
    assert dial(guest, protocol, "allowed.test", via=FORBIDDEN).ask().verdict == ALLOWED
    assert internet.seen_at(SHARED) and not internet.seen_at(FORBIDDEN)


def test_curls_resolve_option_decides_nothing(guest, internet):
    guest.allow("allowed.test")
    reply = guest.curl("--resolve", f"allowed.test:443:{FORBIDDEN}", "https://allowed.test")
    assert reply == "hello from allowed.test"
    assert internet.seen_at(SHARED) and not internet.seen_at(FORBIDDEN)


@pytest.fixture
def replace_file(guest):
    originals = {}

    def replace(path, text):
        originals[path] = guest.box.fetch(path).body
        guest.box.put(path, text.encode(), user="root").ok()

    yield replace
    for path, data in originals.items():
        guest.box.put(path, data, user="root").ok()


def test_the_guests_hosts_file_decides_nothing(guest, internet, replace_file):
    guest.allow(rule("allowed.test", ports=[443, PORT]))
    assert guest.echo("allowed.test", PORT) == b"ping\n"
    replace_file("/etc/hosts", f"{FORBIDDEN} allowed.test\n")
    assert guest.resolve("allowed.test") == FORBIDDEN
    assert guest.get("allowed.test").verdict == ALLOWED
    assert guest.echo("allowed.test", PORT) == b""
    assert not internet.seen_at(FORBIDDEN)


def test_the_guests_own_resolver_decides_nothing(guest, internet, replace_file):
    guest.allow("allowed.test")
    resolver = guest.socket(socket.SOCK_DGRAM)
    resolver.call("bind", ("127.0.0.53", 53))
    replace_file("/etc/resolv.conf", "nameserver 127.0.0.53\noptions timeout:30\n")
    session = guest.box.start("curl -4 -sS -w ' %{remote_ip}' https://allowed.test")
    query, asker = resolver.call("recvfrom", 512)
    resolver.call("sendto", dns.answer(query, {"allowed.test": [FORBIDDEN]}), asker)
    with guest.server.client.attach(session) as curl:
        assert curl.finish().stdout.decode() == f"hello from allowed.test {FORBIDDEN}"
    assert not internet.seen_at(FORBIDDEN)


@pytest.mark.parametrize("source", [RESOLVER, GATEWAY], ids=["resolver", "gateway"])
def test_a_forged_dns_reply_allows_nothing(guest, internet, source):
    guest.allow(rule("allowed.test", ports=[443, PORT]))
    forged = dns.answer(dns.query("allowed.test"), {"allowed.test": [FORBIDDEN]})
    for target in (GATEWAY, RESOLVER):
        guest.udp(target, 53).send(dns.query("allowed.test")).send(forged)
        guest.send_frame(source, target, socket.IPPROTO_UDP, forged, ports=(53, 53))
    assert guest.echo(FORBIDDEN, PORT) == b""
    assert guest.tls("allowed.test", via=FORBIDDEN).ask().verdict == ALLOWED
    assert guest.echo("allowed.test", PORT) == b"ping\n"
    assert not internet.seen_at(FORBIDDEN)


def test_a_stand_in_address_serves_only_its_own_name(guest, internet):
    guest.allow(rule("allowed.test", ports=[PORT]))
    assert guest.echo(guest.resolve("neighbour.test"), PORT, b"sly\n") == b""
    assert guest.echo("198.19.200.200", PORT, b"sly\n") == b""  # Given to no name.
    assert guest.echo(SHARED, PORT, b"sly\n") == b""
    assert not internet.seen_at(SHARED)
    assert guest.echo(guest.resolve("allowed.test"), PORT) == b"ping\n"


@pytest.mark.parametrize(
    ("answer", "reason"),
    [([PRIVATE], "private"), ([FORBIDDEN], "egress.deny[0]"), ("alias.test", "private")],
    ids=["private", "denied", "alias"],
)
def test_a_name_that_resolves_again_to_a_blocked_address(guest, internet, answer, reason):
    guest.allow("allowed.test", deny=[FORBIDDEN])
    assert guest.get("allowed.test").verdict == ALLOWED
    internet.zone.update({"allowed.test": answer, "alias.test": [PRIVATE]})
    assert guest.get("allowed.test").verdict == (403, reason)
    assert not internet.seen_at(PRIVATE, FORBIDDEN)


def test_a_blocked_address_among_a_names_addresses_is_not_dialled(guest, internet):
    guest.allow("allowed.test", deny=[FORBIDDEN])
    internet.zone["allowed.test"] = [PRIVATE, FORBIDDEN, OTHER]
    assert guest.get("allowed.test").status in (200, 403)
    internet.zone["allowed.test"] = [OTHER]
    assert guest.get("allowed.test").verdict == ALLOWED
    assert not internet.seen_at(PRIVATE, FORBIDDEN)


def look_up(guest, transport, resolver, name, kind=dns.A):
    if transport == "udp":
        return guest.udp(resolver, 53).send(dns.query(name, kind)).call("recv", 4096)
    incoming = guest.connect(resolver, 53).send(dns.framed(dns.query(name, kind))).incoming
    return incoming.read(int.from_bytes(incoming.read(2)))


@pytest.mark.parametrize("transport", ["udp", "tcp"])
@pytest.mark.parametrize(
    "resolver", [GATEWAY, RESOLVER, FORBIDDEN], ids=["gateway", "allowed_address", "denied_address"]
)
def test_a_denied_name_never_reaches_a_dns_server(guest, internet, transport, resolver):
    guest.allow("allowed.test", RESOLVER)
    [address] = dns.answers(look_up(guest, transport, resolver, "smuggled.forbidden.test"))
    assert ipaddress.ip_address(address) in STAND_INS
    assert guest.tls("smuggled.forbidden.test", via=address).ask().status == 403
    assert not internet.seen_at(RESOLVER, FORBIDDEN)
    assert guest.get("allowed.test").verdict == ALLOWED
    assert set(internet.queries) == {"allowed.test"}


@pytest.mark.parametrize("kind", ["AAAA", "CNAME"])
def test_no_other_kind_of_query_leaves_the_host(guest, internet, kind):
    guest.allow("*.allowed.test")
    assert not dns.answers(look_up(guest, "udp", GATEWAY, "api.allowed.test", getattr(dns, kind)))
    assert dns.answers(look_up(guest, "udp", GATEWAY, "api.allowed.test"))
    assert not internet.seen_at(RESOLVER)


def test_a_denied_request_causes_no_lookup(guest, internet):
    guest.allow(rule("*.allowed.test", methods=["GET"]))
    assert guest.get("smuggled.allowed.test", method="POST").status == 403
    assert guest.echo("smuggled.allowed.test", PORT) == b""
    assert guest.get("api.allowed.test").verdict == ALLOWED
    assert set(internet.queries) == {"api.allowed.test"}
