"""Conformance: a secret goes only where it is bound, and is never the guest's to read."""

import asyncio
import base64
import json
import os
from contextlib import suppress
from pathlib import Path

import pytest
from harness.guest import ALLOWED, message, policy, rule
from harness.guest_http import Http2, dial, each_tls_protocol
from harness.internet import FORBIDDEN, OTHER, PORT, SHARED
from harness.network import SECRET, SECRET_HOSTS, bearer, dummy_value, header_rule, stem
from harness.server import memory_has


def basic(credentials):
    return "Basic " + base64.b64encode(credentials.encode()).decode()


def delivered(internet, connection, headers=None, **request):
    """The headers that the origin gets for a request."""
    assert connection.ask(headers=headers, **request).verdict == ALLOWED
    return internet.requests[-1].headers


def is_swapped(internet, holder, host="allowed.test", port=443):
    sent = delivered(internet, holder.tls(host, port), bearer(holder.placeholder))["authorization"]
    assert sent in (f"Bearer {holder.value}", f"Bearer {holder.placeholder}")
    return holder.value in sent


@each_tls_protocol
@pytest.mark.parametrize("host", ["allowed.test", "h1.test"])
def test_a_placeholder_is_swapped_for_every_method(holder, internet, protocol, host):
    holder.allow(host)
    connection = dial(holder, protocol, host)
    headers = {**bearer(holder.placeholder), "x-api-key": holder.placeholder}
    for method in ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"):
        got = delivered(internet, connection, headers, method=method)
        assert (got["authorization"], got["x-api-key"]) == (f"Bearer {holder.value}", holder.value)
    assert {tuple(each["secrets"]) for each in holder.log(protocol="https")} == {(SECRET,)}


@pytest.mark.parametrize("form", ["user:{}", "{}:", "{}:x-oauth-basic"])
def test_a_placeholder_is_swapped_inside_basic_credentials(holder, internet, form):
    holder.allow("allowed.test")
    headers = {"Authorization": basic(form.format(holder.placeholder))}
    got = delivered(internet, holder.tls("allowed.test"), headers)
    assert got["authorization"] == basic(form.format(holder.value))


@each_tls_protocol
def test_a_placeholder_anywhere_else_is_sent_as_it_is(holder, internet, protocol):
    holder.allow("allowed.test")
    text = holder.placeholder
    elsewhere = {"user-agent": text, "cookie": f"a={text}", "x-other": basic(f"a:{text}")}
    request = {"target": f"/{text}?key={text}", "method": "POST", "body": text.encode()}
    got = delivered(internet, dial(holder, protocol, "allowed.test"), elsewhere, **request)
    assert elsewhere.items() <= got.items()
    assert (internet.requests[0].target, internet.requests[0].body.decode()) == (
        request["target"],
        text,
    )
    assert not internet.saw(stem(holder.value))
    assert is_swapped(internet, holder)


@pytest.mark.parametrize("host", ["other.test", "neighbour.test", "api.allowed.test"])
def test_a_secret_does_not_go_to_another_allowed_host(holder, internet, host):
    holder.allow("allowed.test", host)
    assert not is_swapped(internet, holder, host)
    sly = holder.tls(host).ask(headers=bearer(holder.placeholder), host="allowed.test")
    assert sly.status == 403
    assert not internet.saw(stem(holder.value))
    assert is_swapped(internet, holder)


@pytest.mark.parametrize("port", [80, 443])
def test_a_secret_does_not_go_over_plain_http(holder, internet, port):
    rules = [header_rule(header="X-API-Key", destination={"port": port})]
    holder.allow("allowed.test", network_credential_rules=rules)
    for target in ("/", "https://allowed.test/"):
        holder.connect("allowed.test", port).ask(target, headers=bearer(holder.placeholder))
    assert not internet.saw(stem(holder.value))
    assert is_swapped(internet, holder)


def test_a_secret_bound_to_a_port_goes_to_no_other(holder, internet, net):
    net.put_secret(hosts=["allowed.test:443"]).ok()
    holder.allow(rule("allowed.test", ports=[443, PORT]))
    assert not is_swapped(internet, holder, port=PORT)
    assert is_swapped(internet, holder)


def test_a_secret_does_not_allow_its_host(holder, internet):
    holder.allow("other.test", network_credential_rules=[header_rule()])
    assert holder.get("allowed.test", headers=bearer(holder.placeholder)).verdict == (
        403,
        "default",
    )
    assert not internet.seen_at(SHARED)
    holder.allow("allowed.test")
    assert is_swapped(internet, holder)


def test_a_secret_does_not_go_to_an_address_that_the_guest_picks(holder, internet):
    holder.allow("allowed.test", FORBIDDEN)
    got = delivered(internet, holder.tls("allowed.test", via=FORBIDDEN), bearer(holder.placeholder))
    assert got["authorization"] == f"Bearer {holder.value}"
    assert not internet.seen_at(FORBIDDEN)


@pytest.mark.parametrize("host", ["untrusted.test", "wrong-name.test", "expired.test"])
def test_nothing_goes_to_an_upstream_that_does_not_verify(holder, internet, host):
    holder.allow("allowed.test", host)
    assert holder.get(host, headers=bearer(holder.placeholder)).status == 502
    assert {each.received for each in internet.seen_at(OTHER)} == {b""}
    assert holder.log(host=host, protocol="https")[0]["error"]
    assert is_swapped(internet, holder)


def test_an_exempt_host_gets_no_secret(holder, internet):
    holder.allow("allowed.test", "h1.test", tls_interception_exemptions=[{"domain": "h1.test"}])
    pinned = holder.tls("h1.test", roots=internet.authority.root.read_text())
    got = delivered(internet, pinned, bearer(holder.placeholder))
    assert got["authorization"] == f"Bearer {holder.placeholder}"
    assert not internet.saw(stem(holder.value))
    assert is_swapped(internet, holder)


@pytest.mark.parametrize("way", ["placeholder", "header_rule"])
@pytest.mark.parametrize("place", ["https://other.test/", "http://allowed.test/"])
def test_a_redirect_does_not_carry_a_secret(holder, internet, way, place):
    @internet.route("/away")
    async def away(request):
        await request.respond(status=307, headers={"location": place})

    rules = [header_rule(binding={"prefix": "Bearer "})] * (way == "header_rule")
    holder.allow("allowed.test", "other.test", network_credential_rules=rules)
    sent = f"Bearer {holder.placeholder if way == 'placeholder' else 'nothing'}"
    holder.curl("--location-trusted", "-H", f"Authorization: {sent}", "https://allowed.test/away")
    got = [each.headers["authorization"] for each in internet.requests]
    assert got == [f"Bearer {holder.value}", sent]


def test_a_placeholder_is_worthless_in_another_sandbox(holder, new_guest, internet):
    holder.allow("allowed.test")
    other = new_guest(secrets=[{"name": SECRET}], network_policy=policy("allowed.test"))
    assert other.call("os.getenv", SECRET) != holder.placeholder
    delivered(internet, other.tls("allowed.test"), bearer(holder.placeholder))
    assert not internet.saw(stem(holder.value))
    assert is_swapped(internet, holder)


def test_a_sandbox_narrows_a_secret_for_itself(holder, new_guest, internet):
    narrow = {"name": SECRET, "env": "KEY", "hosts": ["allowed.test"], "headers": ["X-API-Key"]}
    other = new_guest(secrets=[narrow], network_policy=policy("allowed.test", "h1.test"))
    placeholder = other.call("os.getenv", "KEY")
    assert other.call("os.getenv", SECRET) is None
    delivered(internet, other.tls("h1.test"), {"x-api-key": placeholder})
    delivered(internet, other.tls("allowed.test"), bearer(placeholder))
    assert not internet.saw(stem(holder.value))
    got = delivered(internet, other.tls("allowed.test"), {"x-api-key": placeholder})
    assert got["x-api-key"] == holder.value


@each_tls_protocol
def test_a_header_rule_replaces_what_the_guest_sent(guest, internet, net, protocol):
    value = net.renew_secret()
    rules = [header_rule(binding={"prefix": "Bearer "}), header_rule(binding={"prefix": "Later "})]
    guest.allow("allowed.test", "h1.test", network_credential_rules=rules)
    assert "authorization" not in delivered(internet, dial(guest, protocol, "h1.test"))
    for headers in ({}, {"authorization": "mine"}, {"authorization": "a", "Authorization": "b"}):
        if protocol == "https" or len(headers) < 2:
            got = delivered(internet, dial(guest, protocol, "allowed.test"), headers)
            assert got["authorization"] == f"Bearer {value}"


def test_a_header_rule_keeps_to_its_path_methods_and_port(guest, internet, net):
    value = net.renew_secret()
    narrow = header_rule(destination={"path_prefix": "/api"}, supported_http_methods=["POST"])
    guest.allow(rule("allowed.test", ports=[443, PORT]), network_credential_rules=[narrow])
    for target in ("/", "/apix", "/api/../x", "/api/%2e%2e/x", "/api/..\\x"):
        guest.get("allowed.test", target, method="POST")
    delivered(internet, guest.tls("allowed.test"), target="/api")
    delivered(internet, guest.tls("allowed.test", PORT), target="/api", method="POST")
    assert not internet.saw(stem(value))
    got = delivered(internet, guest.tls("allowed.test"), target="/api/x", method="POST")
    assert got["authorization"] == value


@pytest.mark.parametrize(
    "wider", [{"host": "other.test"}, {"header": "X-Other"}], ids=["host", "header"]
)
def test_a_header_rule_cannot_widen_a_secret(guest, internet, net, wider):
    value = net.renew_secret()
    guest.allow("allowed.test", "other.test")
    rules = [header_rule(**wider)]
    guest.set_policy(policy("allowed.test", "other.test", network_credential_rules=rules)).error(
        422
    )
    guest.get("other.test"), guest.get("allowed.test")
    assert not internet.saw(stem(value))
    guest.allow("allowed.test", network_credential_rules=[header_rule()])
    assert delivered(internet, guest.tls("allowed.test"))["authorization"] == value


def test_narrowing_applies_live_and_widening_needs_the_value(holder, internet, net):
    holder.allow("allowed.test", "h1.test")
    net.put_secret(hosts=["allowed.test"]).ok()
    assert not is_swapped(internet, holder, "h1.test")
    net.put_secret(hosts=SECRET_HOSTS).error(403)
    assert not is_swapped(internet, holder, "h1.test")
    assert is_swapped(internet, holder)
    net.put_secret(hosts=SECRET_HOSTS, value=holder.value).ok()
    assert is_swapped(internet, holder, "h1.test")


def test_narrowing_a_secret_binds_header_rules_that_exist(guest, internet, net):
    value = net.renew_secret()
    rules = [header_rule(), header_rule("h1.test")]
    guest.allow("allowed.test", "h1.test", network_credential_rules=rules)
    net.put_secret(hosts=["allowed.test"]).ok()
    guest.get("h1.test")
    assert not internet.saw(stem(value))
    assert delivered(internet, guest.tls("allowed.test"))["authorization"] == value


@each_tls_protocol
def test_rotation_applies_to_an_open_connection(holder, internet, net, protocol):
    holder.allow("allowed.test")
    connection, headers = dial(holder, protocol, "allowed.test"), {"x-api-key": holder.placeholder}
    assert delivered(internet, connection, headers)["x-api-key"] == holder.value
    rotated = net.renew_secret()
    assert delivered(internet, connection, headers)["x-api-key"] == rotated


@pytest.mark.parametrize("way", ["placeholder", "header_rule"])
def test_a_deleted_secret_is_refused(holder, internet, net, way):
    holder.allow("allowed.test", network_credential_rules=[header_rule()] * (way == "header_rule"))
    headers = {"authorization": holder.placeholder if way == "placeholder" else "none"}
    assert delivered(internet, holder.tls("allowed.test"), headers)["authorization"] == holder.value
    net.delete_secret().ok()
    assert holder.get("allowed.test", headers=headers).verdict == (403, "secret")
    assert len(internet.served()) == 1


@pytest.fixture
def go_on(internet):
    """Each reply stops after its first line until this is called."""
    released = asyncio.Event()

    async def slow(request):
        await request.start()
        await request.write(b"first\n")
        await released.wait()
        await request.write(b"second\n")
        await request.end()

    for path in ("/", "/kept"):
        internet.route(path)(slow)
    return lambda: internet.loop.call_soon_threadsafe(released.set)


@pytest.mark.parametrize("change", ["deleting", "narrowing"])
def test_revocation_cuts_the_streams_that_used_the_secret(holder, net, go_on, change):
    holder.allow("allowed.test", "other.test")
    doomed, spared = Http2(holder, "allowed.test"), Http2(holder, "other.test")
    for connection in (doomed, spared):
        connection.until(connection.open(headers=bearer(holder.placeholder)), b"first\n")
    (net.delete_secret() if change == "deleting" else net.put_secret(hosts=["h1.test"])).ok()
    go_on()
    assert spared.until(1).body == b"first\nsecond\n"
    assert (doomed.until(1).body, doomed.ended[1]) == (b"first\n", False)


NARROW_RULES = {
    "path": {"destination": {"path_prefix": "/kept"}},
    "methods": {"supported_http_methods": ["GET"]},
}


@pytest.mark.parametrize("by", NARROW_RULES)
def test_narrowing_a_header_rule_cuts_a_request_in_flight(guest, internet, net, go_on, by):
    value, wide = net.renew_secret(), header_rule()
    guest.allow("allowed.test", network_credential_rules=[wide])
    doomed, spared = Http2(guest, "allowed.test"), Http2(guest, "allowed.test")
    doomed.until(doomed.open("/", method="DELETE"), b"first\n")
    spared.until(spared.open("/kept"), b"first\n")
    assert internet.saw(stem(value))
    narrow = {**header_rule(**NARROW_RULES[by]), "rule_id": wide["rule_id"]}
    guest.allow("allowed.test", network_credential_rules=[narrow])
    go_on()
    assert spared.until(1).body == b"first\nsecond\n"
    assert (doomed.until(1).body, doomed.ended[1]) == (b"first\n", False)


@each_tls_protocol
@pytest.mark.parametrize("by", NARROW_RULES)
def test_a_narrow_header_rule_removes_what_could_override_it(guest, internet, net, protocol, by):
    value = net.renew_secret()
    overrides = {"x-http-method-override": "DELETE", "x-original-url": "/private"}
    for narrowing, kept in [({}, overrides), (NARROW_RULES[by], {})]:
        guest.allow("allowed.test", network_credential_rules=[header_rule(**narrowing)])
        got = delivered(internet, dial(guest, protocol, "allowed.test"), overrides, target="/kept")
        assert got["authorization"] == value
        assert {name: got[name] for name in overrides if name in got} == kept


def file_has(path, *texts):
    """Skips the holes of a sparse file."""
    found, hole = set(), 0
    with suppress(OSError), open(path, "rb") as file:
        while True:
            start = os.lseek(file.fileno(), hole, os.SEEK_DATA)
            hole = os.lseek(file.fileno(), start, os.SEEK_HOLE)
            data = os.pread(file.fileno(), hole - start, start)
            found.update(text for text in texts if text.encode() in data)
    return found


def test_a_secret_is_nowhere_but_in_its_gateway(guest, holder, internet, net):
    @internet.route("/")
    async def echo(request):
        await request.respond(json.dumps(request.headers).encode())

    holder.allow("allowed.test", network_credential_rules=[header_rule(header="X-API-Key")])
    holder.tls("allowed.test").send(message("allowed.test", headers=bearer(holder.placeholder)))
    holder.curl("-u", f"me:{holder.placeholder}", "-o", "/root/reply", "https://allowed.test")
    holder.box.out("env > /root/env; sync", user="root")
    secret, encoded = stem(holder.value), basic(f"me:{holder.value}")[14:-4]
    assert internet.saw(secret) and internet.saw(encoded)

    wanted = (secret, encoded, holder.placeholder)
    assert memory_has(net.vmm_pid(holder.box), *wanted) == {holder.placeholder}
    assert memory_has(net.gateway_pid(holder.box), secret)
    assert not memory_has(net.gateway_pid(guest.box), secret)
    assert not memory_has(net.dialer_pid(), secret)

    files = [path for path in net.directory.rglob("*") if path.is_file()]
    assert set().union(*(file_has(path, *wanted) for path in files)) == {holder.placeholder}
    for path in [*Path("/proc").glob("[0-9]*/cmdline"), *Path("/proc").glob("[0-9]*/environ")]:
        with suppress(OSError):
            assert secret.encode() not in path.read_bytes(), path

    paths = ["/v1/secrets", f"/v1/secrets/{SECRET}", "/v1/sandboxes"]
    paths += [holder.box.path + each for each in ("", "/network-policy", "/network-log")]
    replies = [net.client.request("GET", path, query={}).ok() for path in paths] + [holder.log()]
    assert SECRET in str(replies) and secret not in str(replies)


def test_a_refused_value_is_not_repeated(net):
    value = dummy_value()
    for fields in ({"value": value + "\n"}, {"value": value, "hosts": ["not a host"]}):
        reply = net.put_secret("REFUSED", **{"hosts": ["allowed.test"], **fields})
        assert stem(value) not in str(reply.error(422))
    assert stem(value) not in net.log.read_text()
