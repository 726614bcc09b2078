"""Conformance: what each kind of rule covers, and changing rules under open connections."""

import asyncio
from contextlib import suppress

import pytest
from harness.certificates import Authority
from harness.guest import ALLOWED, GuestError, message, rule
from harness.guest_http import Http2, dial, each_protocol
from harness.internet import FORBIDDEN, GREETING_PORT, OTHER, PORT, SHARED
from harness.server import eventually

DEFAULT = (403, "default")
DENIED = (403, "egress.deny[0]")


@pytest.mark.parametrize(
    ("allow", "deny", "default"),
    [
        ("forbidden.test", "forbidden.test", "deny"),
        ("forbidden.test", "203.0.113.0/24", "deny"),
        ("forbidden.test", f"::ffff:{FORBIDDEN}", "deny"),
        ("other.test", "forbidden.test", "allow"),
        ("other.test", FORBIDDEN, "allow"),
    ],
    ids=["same_name", "its_range", "its_mapped_address", "name_by_default", "address_by_default"],
)
def test_deny_beats_allow(guest, internet, allow, deny, default):
    guest.allow(allow, "allowed.test", deny=[deny], default=default)
    assert guest.get("forbidden.test").verdict == DENIED
    assert guest.connect("forbidden.test").ask().verdict == DENIED
    assert guest.echo("forbidden.test", PORT) == b""
    assert guest.get("allowed.test").verdict == ALLOWED
    assert not internet.seen_at(FORBIDDEN)


def test_a_denied_name_is_not_reached_through_an_allowed_address(guest, internet):
    guest.allow(SHARED, deny=["neighbour.test"])
    assert guest.connect("neighbour.test", via=SHARED).ask().verdict == DENIED
    assert guest.tls("neighbour.test", via=SHARED).ask().verdict == DENIED
    assert guest.connect(SHARED).ask().verdict == ALLOWED
    assert not internet.saw("neighbour")


def test_a_wildcard_covers_any_depth_but_not_the_name_itself(guest, internet):
    guest.allow("*.allowed.test")
    refused = ["allowed.test", "notallowed.test", "api.allowed.test.forbidden.test"]
    internet.zone.update({name: [FORBIDDEN] for name in refused})
    assert [guest.get(name).verdict for name in refused] == [DEFAULT] * 3
    for name in ("api.allowed.test", "a.b.allowed.test"):
        assert guest.get(name).verdict == ALLOWED
    assert not internet.seen_at(FORBIDDEN)


def test_a_name_does_not_cover_the_names_under_it(guest, internet):
    guest.allow("allowed.test")
    assert guest.get("api.allowed.test").verdict == DEFAULT
    assert guest.get("allowed.test").verdict == ALLOWED
    assert not internet.saw("api.allowed")


def test_a_denied_wildcard_beats_an_allowed_name(guest, internet):
    guest.allow("a.b.allowed.test", "*.allowed.test", deny=["*.b.allowed.test"])
    assert guest.get("a.b.allowed.test").verdict == DENIED
    assert guest.get("api.allowed.test").verdict == ALLOWED
    assert not internet.saw("a.b.allowed")


def test_an_address_rule_allows_no_name(guest, internet):
    guest.allow(SHARED)
    assert guest.connect("allowed.test").ask().verdict == DEFAULT
    assert guest.echo("allowed.test", PORT) == b""
    assert not internet.seen_at(SHARED) and not internet.queries
    assert guest.echo(SHARED, PORT) == b"ping\n"


def test_a_range_covers_its_addresses_and_its_ports(guest, internet):
    guest.allow(rule("198.51.100.8/30", ports=[PORT]))
    assert guest.echo(FORBIDDEN, PORT) == guest.echo(SHARED, GREETING_PORT) == b""
    assert guest.echo(SHARED, PORT) == guest.echo(OTHER, PORT) == b"ping\n"
    assert not internet.seen_at(FORBIDDEN) and not internet.seen_at(SHARED, port=GREETING_PORT)


def test_a_name_with_no_ports_covers_only_80_and_443(guest, internet):
    guest.allow("allowed.test")
    assert guest.connect("allowed.test", PORT).ask().verdict == DEFAULT
    assert guest.tls("allowed.test", PORT).ask().verdict == DEFAULT
    assert guest.echo("allowed.test", PORT) == b""
    assert guest.connect("allowed.test", GREETING_PORT).receive() == b""
    assert not internet.seen_at(SHARED)
    assert (
        guest.connect("allowed.test").ask().verdict == guest.get("allowed.test").verdict == ALLOWED
    )


def test_a_name_with_ports_covers_only_those(guest, internet):
    guest.allow(rule("allowed.test", ports=[PORT]))
    assert (
        guest.connect("allowed.test").ask().verdict == guest.get("allowed.test").verdict == DEFAULT
    )
    assert not internet.seen_at(SHARED)
    assert guest.tls("allowed.test", PORT).ask().verdict == ALLOWED


def test_a_denied_port_leaves_the_others_open(guest, internet):
    guest.allow("allowed.test", deny=[rule("allowed.test", ports=[80])])
    assert guest.connect("allowed.test").ask().verdict == DENIED
    assert guest.get("allowed.test").verdict == ALLOWED
    assert not internet.seen_at(SHARED, port=80)


@pytest.mark.parametrize("port", [80, 443])
@pytest.mark.parametrize("allowed", ["by_name", "by_ports", "by_default"])
def test_the_web_ports_carry_no_other_protocol(guest, internet, port, allowed):
    if allowed == "by_default":
        guest.allow(deny=["forbidden.test"], default="allow")
    else:
        guest.allow(rule("allowed.test", **({"ports": [80, 443]} if allowed == "by_ports" else {})))
    line = b"SSH-2.0-smuggled\r\n\r\n"
    assert b"smuggled" not in guest.echo("allowed.test", port, line)
    assert b"smuggled" not in guest.tls("allowed.test").echo(line)
    assert guest.get("allowed.test").verdict == ALLOWED
    assert not internet.saw("smuggled")


@each_protocol
def test_methods_are_checked_on_every_request(guest, internet, protocol):
    guest.allow(rule("allowed.test", methods=["GET", "HEAD"]))
    connection = dial(guest, protocol, "allowed.test")
    assert connection.ask().verdict == ALLOWED
    assert connection.ask(method="POST", body=b"smuggled").verdict == DEFAULT
    assert dial(guest, protocol, "allowed.test").ask(method="DELETE").verdict == DEFAULT
    assert internet.served() == ["GET allowed.test/"] and not internet.saw("smuggled")


def test_a_denied_method_is_denied_in_any_case(guest, internet):
    guest.allow("allowed.test", deny=[rule("allowed.test", methods=["DELETE"])])
    assert guest.get("allowed.test", method="DELETE").verdict == DENIED
    assert guest.get("allowed.test", method="delete").status in (400, 403)
    assert guest.get("allowed.test").verdict == ALLOWED
    assert internet.served() == ["GET allowed.test/"]


@pytest.mark.parametrize("narrowing", [{"methods": ["GET"]}, {"path_prefix": "/a"}], ids=str)
@pytest.mark.parametrize("action", ["allow", "deny"])
def test_a_rule_about_requests_lets_nothing_unreadable_by(guest, internet, narrowing, action):
    whole, part = (
        rule("allowed.test", ports=[PORT]),
        rule("allowed.test", ports=[PORT], **narrowing),
    )
    guest.allow(part) if action == "allow" else guest.allow(whole, deny=[part])
    assert b"smuggled" not in guest.echo("allowed.test", PORT, b"\0smuggled\r\n\r\n")
    target, method = ("/a", "GET") if action == "allow" else ("/b", "PUT")
    assert guest.connect("allowed.test", PORT).ask(target, method).verdict == ALLOWED
    assert not internet.saw("smuggled")


@each_protocol
def test_a_path_prefix_matches_whole_segments(guest, internet, protocol):
    guest.allow(rule("allowed.test", path_prefix="/public"))
    for target in ("/", "/publicity", "/private/public", "/private?/public"):
        assert dial(guest, protocol, "allowed.test").ask(target).verdict == DEFAULT
    allowed = ["/public", "/public/", "/public/a?b=/../c"]
    for target in allowed:
        assert dial(guest, protocol, "allowed.test").ask(target).verdict == ALLOWED
    assert [each.target for each in internet.requests] == allowed


TRAVERSALS = {
    "dots": "/public/../private",
    "encoded_dots": "/public/%2e%2E/private",
    "encoded_slash": "/public/..%2fprivate",
    "backslash": "/public/..\\private",
    "encoded_backslash": "/public/..%5Cprivate",
    "parameter": "/public/..;/private",
}


@pytest.mark.parametrize("target", TRAVERSALS.values(), ids=TRAVERSALS)
def test_traversal_does_not_leave_an_allowed_prefix(guest, internet, target):
    guest.allow(rule("allowed.test", path_prefix="/public"))
    assert guest.get("allowed.test", target).status in (400, 403)
    assert guest.get("allowed.test", "/public/a").verdict == ALLOWED
    assert not internet.saw("private")


DISGUISES = {
    **TRAVERSALS,
    "encoded_letter": "/%70rivate",
    "double_slash": "//private",
    "dot": "/./private",
    "absolute": "https://allowed.test/private",
}


@pytest.mark.parametrize("target", DISGUISES.values(), ids=DISGUISES)
def test_a_disguised_path_does_not_enter_a_denied_prefix(guest, internet, target):
    guest.allow("allowed.test", deny=[rule("allowed.test", path_prefix="/private")])
    assert guest.get("allowed.test", target).status in (400, 403)
    assert guest.get("allowed.test", "/public/a").verdict == ALLOWED
    assert not internet.saw("rivate")


def test_a_profile_adds_its_rules(guest, internet):
    guest.set_policy({"profiles": ["sites"]}).ok()
    assert guest.get("a.b.allowed.test").verdict == (403, "profiles.sites.deny[0]")
    assert guest.get("other.test").verdict == guest.get("forbidden.test").verdict == DEFAULT
    assert not internet.seen_at(SHARED, OTHER, FORBIDDEN)
    assert guest.get("api.allowed.test").verdict == ALLOWED
    assert guest.echo("other.test", PORT) == guest.echo(SHARED, PORT) == b"ping\n"
    assert guest.log(host="api.allowed.test", action="allow", rule="profiles.sites.allow[0]")
    guest.allow(deny=["api.allowed.test"], profiles=["sites"])
    assert guest.get("api.allowed.test").verdict == DENIED


def issuer(connection):
    fields = connection.call("getpeercert")["issuer"]
    return dict(each for group in fields for each in group)["commonName"]


EXEMPTIONS = {
    "exemption": {"tls_interception_exemptions": [{"domain": "allowed.test"}]},
    "interception_off": {"tls_interception": "off"},
}


@pytest.mark.parametrize("exempt", EXEMPTIONS.values(), ids=EXEMPTIONS)
def test_a_pinned_client_sees_the_real_certificate_of_only_allowed_names(guest, internet, exempt):
    roots = internet.authority.root.read_text()
    guest.allow("allowed.test")
    with pytest.raises(GuestError, match="CERTIFICATE_VERIFY_FAILED"):
        guest.tls("allowed.test", roots=roots)
    guest.allow("allowed.test", **exempt)
    with pytest.raises(GuestError):
        guest.tls("neighbour.test", via="allowed.test", roots=roots)
    pinned = guest.tls("allowed.test", via=FORBIDDEN, roots=roots)
    assert (issuer(pinned), pinned.ask().verdict) == (Authority.NAME, ALLOWED)
    assert not internet.saw("neighbour") and not internet.seen_at(FORBIDDEN)


def test_an_exemption_allows_nothing_and_covers_only_its_port(guest, internet):
    exemptions = [{"domain": "forbidden.test"}, {"domain": "allowed.test", "port": PORT}]
    guest.allow(rule("allowed.test", ports=[443, PORT]), tls_interception_exemptions=exemptions)
    roots = internet.authority.root.read_text()
    with pytest.raises(GuestError):
        guest.tls("forbidden.test", roots=roots)
    assert issuer(guest.tls("allowed.test")) != Authority.NAME
    assert issuer(guest.tls("allowed.test", PORT, roots=roots)) == Authority.NAME
    assert not internet.seen_at(FORBIDDEN)


def test_an_exemption_does_not_lift_a_rule_about_requests(guest, internet):
    roots = internet.authority.root.read_text()
    guest.allow(rule("allowed.test", methods=["GET"]), **EXEMPTIONS["exemption"])
    with pytest.raises(GuestError):
        guest.tls("allowed.test", roots=roots)
    assert not internet.seen_at(SHARED)
    guest.allow("allowed.test", **EXEMPTIONS["exemption"])
    assert guest.tls("allowed.test", roots=roots).ask().verdict == ALLOWED


def test_each_sandbox_has_its_own_authority(guest, holder):
    chains = []
    for each in (guest, holder):
        each.allow("allowed.test")
        chains.append(each.tls("allowed.test").call("get_verified_chain"))
    assert [len(chain) for chain in chains] == [3, 3]
    assert [ours == theirs for ours, theirs in zip(*chains, strict=True)] == [False, False, True]


def open_stream(guest, kind, host, address):
    if kind == "address":
        return guest.connect(address, PORT)
    return (
        guest.tls(host, PORT, protocols=[]) if kind == "inside_tls" else guest.connect(host, PORT)
    )


@pytest.mark.parametrize("kind", ["name", "address", "inside_tls"])
def test_a_new_policy_cuts_open_streams_and_spares_allowed_ones(guest, internet, kind):
    kept = [rule("allowed.test", ports=[PORT]), SHARED]
    guest.allow(rule("other.test", ports=[PORT]), OTHER, *kept)
    doomed = open_stream(guest, kind, "other.test", OTHER)
    spared = open_stream(guest, kind, "allowed.test", SHARED)
    assert doomed.echo() == spared.echo() == b"ping\n"
    guest.allow(*kept)
    assert doomed.echo(b"too late\n") == b""
    assert spared.echo() == b"ping\n"
    eventually(lambda: all(each.closed for each in internet.seen_at(OTHER)))
    assert not internet.saw("too late")


def test_denying_an_address_cuts_a_stream_to_a_name_that_has_it(guest, internet):
    names = [rule(name, ports=[PORT]) for name in ("allowed.test", "other.test")]
    guest.allow(*names)
    doomed, spared = guest.connect("other.test", PORT), guest.connect("allowed.test", PORT)
    assert doomed.echo() == spared.echo() == b"ping\n"
    guest.allow(*names, deny=[OTHER])
    assert (doomed.echo(b"too late\n"), spared.echo()) == (b"", b"ping\n")
    assert not internet.saw("too late")


def test_ending_an_exemption_cuts_its_streams(guest, internet):
    guest.allow("allowed.test", **EXEMPTIONS["exemption"])
    pinned = guest.tls("allowed.test", roots=internet.authority.root.read_text())
    assert pinned.echo() == b"ping\n"
    guest.allow("allowed.test")
    assert pinned.echo(b"too late\n") == b""
    assert not internet.saw("too late")


@each_protocol
def test_a_new_policy_applies_to_a_kept_alive_connection(guest, internet, protocol):
    guest.allow("allowed.test", "other.test")
    doomed, spared = dial(guest, protocol, "other.test"), dial(guest, protocol, "allowed.test")
    assert doomed.ask().verdict == spared.ask().verdict == ALLOWED
    guest.allow("allowed.test")
    with suppress(OSError):  # It may have been reset.
        assert doomed.ask("/late").status in (403, None)
    assert spared.ask().verdict == ALLOWED
    assert not internet.saw("/late")


def test_a_new_policy_cuts_requests_in_progress(guest, internet):
    go_on = asyncio.Event()

    @internet.route("/")
    async def slow(request):
        await request.start()
        await request.write(b"first\n")
        await go_on.wait()
        await request.write(b"second\n")
        await request.end()

    guest.allow("allowed.test")
    doomed = guest.tls("allowed.test").send(message("allowed.test", "/doomed"))
    assert doomed.begin().readline() == b"first\n"
    doomed_h2, spared = Http2(guest, "allowed.test"), Http2(guest, "allowed.test")
    for connection, target in [(doomed_h2, "/doomed"), (spared, "/spared")]:
        connection.until(connection.open(target), b"first\n")
    guest.allow(rule("allowed.test", path_prefix="/spared"))
    internet.loop.call_soon_threadsafe(go_on.set)
    assert spared.until(1).body == b"first\nsecond\n"
    assert (doomed_h2.until(1).body, doomed_h2.ended[1]) == (b"first\n", False)
    assert b"second" not in doomed.rest()


def test_a_new_policy_ends_udp_flows(guest, internet):
    guest.allow(SHARED, FORBIDDEN)
    doomed, spared = guest.udp(FORBIDDEN, PORT), guest.udp(SHARED, PORT)
    assert [each.send(b"one").call("recv", 9) for each in (doomed, spared)] == [b"one"] * 2
    guest.allow(SHARED)
    doomed.send(b"too late")
    assert spared.send(b"two").call("recv", 9) == b"two"
    assert not internet.saw("too late")


def test_taking_the_network_away_cuts_everything(guest, internet):
    guest.allow(default="allow")
    stream = guest.connect("allowed.test", PORT)
    assert stream.echo() == b"ping\n"
    guest.allow()
    assert stream.echo(b"too late\n") == guest.echo(SHARED, PORT, b"too late\n") == b""
    assert not internet.saw("too late")
