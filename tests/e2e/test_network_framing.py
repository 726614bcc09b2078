"""Conformance: what the gateway cannot read one way only, it refuses."""

import pytest
from harness.guest import ALLOWED, GuestError, message, rule
from harness.guest_http import Http2, dial, each_protocol
from harness.internet import FORBIDDEN, OTHER, PORT, SHARED
from harness.server import eventually

HIDDEN = message("neighbour.test", "/smuggled")
START = b"POST /smuggled HTTP/1.1\r\nHost: allowed.test\r\n"
AMBIGUOUS = {
    "length_and_chunked": START + b"Content-Length: 4\r\nTransfer-Encoding: chunked\r\n",
    "chunked_and_length": START + b"Transfer-Encoding: chunked\r\nContent-Length: 4\r\n",
    "two_lengths": START + b"Content-Length: 0\r\nContent-Length: 5\r\n",
    "list_of_lengths": START + b"Content-Length: 0, 5\r\n",
    "signed_length": START + b"Content-Length: +5\r\n",
    "huge_length": START + b"Content-Length: 18446744073709551621\r\n",
    "unknown_coding": START + b"Transfer-Encoding: xchunked\r\n",
    "chunked_not_last": START + b"Transfer-Encoding: chunked, identity\r\n",
    "chunked_twice": START + b"Transfer-Encoding: chunked\r\n" * 2,
    "chunked_in_http_1_0": START.replace(b"1.1", b"1.0") + b"Transfer-Encoding: chunked\r\n",
    "space_before_colon": START + b"Transfer-Encoding : chunked\r\n",
    "folded_header": START + b"Transfer-Encoding:\r\n chunked\r\n",
    "bare_line_feed": START + b"A: b\nHost: neighbour.test\r\n",
    "bare_carriage_return": START + b"A: b\rHost: neighbour.test\r\n",
    "nul_in_a_header": START + b"A: b\0c\r\n",
    "two_hosts": START + b"Host: neighbour.test\r\n",
    "no_host": b"GET /smuggled HTTP/1.1\r\n",
    "list_of_hosts": b"GET /smuggled HTTP/1.1\r\nHost: allowed.test, neighbour.test\r\n",
    "userinfo_in_host": b"GET /smuggled HTTP/1.1\r\nHost: allowed.test:443@neighbour.test\r\n",
}


@pytest.mark.parametrize("head", AMBIGUOUS.values(), ids=AMBIGUOUS)
def test_an_ambiguous_request_is_refused(guest, internet, head):
    guest.allow("allowed.test")
    connection = guest.tls("allowed.test")
    assert connection.ask().verdict == ALLOWED
    assert connection.send(head + b"\r\n0\r\n\r\n" + HIDDEN).response().verdict == (
        400,
        "malformed",
    )
    assert connection.rest() == b""
    assert not internet.saw("smuggled")


@each_protocol
@pytest.mark.parametrize(("count", "size"), [(2, 35_000), (300, 1)], ids=["long", "many"])
def test_oversized_headers_are_refused(guest, internet, protocol, count, size):
    guest.allow("allowed.test")
    headers = {f"x-{number}": "a" * size for number in range(count)}
    reply = dial(guest, protocol, "allowed.test").ask("/smuggled", headers=headers)
    assert reply.verdict == (431, "malformed")
    assert dial(guest, protocol, "allowed.test").ask(headers={"x-0": "a" * 35_000}).status == 200
    assert not internet.saw("smuggled")


BAD_CHUNKS = {
    "bare_line_feed": b"1\nx\n0\n\n",
    "line_feed_in_extension": b"2;\nxx\r\n0\r\n\r\n",
    "overrun": b"1\r\nxyz\r\n0\r\n\r\n",
    "prefixed_size": b"0x0\r\n\r\n",
    "overflowing_size": b"10000000000000000\r\n\r\n",
}


@pytest.mark.parametrize("chunks", BAD_CHUNKS.values(), ids=BAD_CHUNKS)
def test_a_request_does_not_hide_in_bad_chunks(guest, internet, chunks):
    guest.allow("allowed.test")
    head = message("allowed.test", "/", "POST", {"Transfer-Encoding": "chunked"})
    assert guest.tls("allowed.test").send(head + b"1\r\nx\r\n0\r\n\r\n").response().status == 200
    guest.tls("allowed.test").send(head + chunks + HIDDEN).rest()
    assert not any("smuggled" in each for each in internet.served())


def test_a_body_stays_a_body_when_connection_names_its_length(guest, internet):
    guest.allow("allowed.test")
    headers = {"Connection": "Content-Length, Host"}
    reply = guest.get("allowed.test", method="POST", headers=headers, body=HIDDEN)
    assert guest.get("allowed.test").verdict == ALLOWED
    assert reply.status == 400 or internet.requests[0].body == HIDDEN
    assert {each.host for each in internet.requests} == {"allowed.test"}


INJECTIONS = {
    "line_in_a_value": {"headers": {"a": "b\r\n\r\n" + HIDDEN.decode()}},
    "line_in_a_name": {"headers": {"a: b\r\nhost": "neighbour.test"}},
    "line_in_the_path": {"target": "/ HTTP/1.1\r\nHost: neighbour.test\r\n\r\nGET /"},
    "space_in_the_method": {"method": "GET http://neighbour.test/ HTTP/1.1"},
    "absolute_path": {"target": "https://neighbour.test/"},
    "chunked": {
        "method": "POST",
        "headers": {"transfer-encoding": "chunked"},
        "body": b"0\r\n\r\n" + HIDDEN,
    },
}


@pytest.mark.parametrize("injection", INJECTIONS.values(), ids=INJECTIONS)
def test_h2_does_not_smuggle_into_an_http_1_origin(guest, internet, injection):
    guest.allow("h1.test")
    assert Http2(guest, "h1.test").ask(**injection).status in (400, 403, None)
    assert Http2(guest, "h1.test").ask().verdict == ALLOWED
    assert not internet.saw("neighbour")


@pytest.mark.parametrize("length", ["0", "1"])
def test_h2_data_beyond_its_length_does_not_reach_an_http_1_origin(guest, internet, length):
    """The origin may have answered the declared part by then."""
    guest.allow("h1.test")
    Http2(guest, "h1.test").ask("/", "POST", {"content-length": length}, b"x" + HIDDEN)
    assert Http2(guest, "h1.test").ask("/", "POST", {"content-length": "1"}, b"x").status == 200
    assert not internet.saw("neighbour")


@pytest.mark.parametrize("protocol", ["http", "https"])
@pytest.mark.parametrize("target", ["forbidden.test:443", "allowed.test:443"])
def test_connect_is_refused(guest, internet, protocol, target):
    guest.allow("allowed.test")
    connection = dial(guest, protocol, "allowed.test")
    assert connection.ask(target, "CONNECT").verdict == (403, "connect")
    assert not internet.seen_at(SHARED, FORBIDDEN)
    assert guest.get("allowed.test").verdict == ALLOWED


def test_connect_is_refused_over_h2(guest, internet):
    guest.allow("allowed.test")
    connection = Http2(guest, "allowed.test")
    stream = connection.open(None, "CONNECT", {":scheme": None}, "allowed.test:443", end=False)
    assert connection.until(stream).verdict == (403, "connect")
    assert not internet.seen_at(SHARED)
    assert Http2(guest, "allowed.test").ask().verdict == ALLOWED


@pytest.mark.parametrize("upgrade", ["TLS/1.2", "SPDY/3.1", "websocket, other"])
def test_an_unknown_upgrade_is_refused(guest, internet, upgrade):
    guest.allow("allowed.test")
    headers = {"Connection": "Upgrade", "Upgrade": upgrade}
    assert guest.get("allowed.test", headers=headers).verdict == (403, "upgrade")
    assert not internet.seen_at(SHARED)
    assert guest.get("allowed.test").verdict == ALLOWED


def test_an_offer_of_h2c_is_ignored(guest, internet):
    guest.allow("allowed.test")
    assert guest.curl("--http2", "http://allowed.test") == "hello from allowed.test"
    assert not {"upgrade", "http2-settings"} & set(internet.requests[0].headers)


def test_a_websocket_that_the_origin_declines_opens_no_tunnel(guest, internet):
    guest.allow("allowed.test")
    headers = {
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": "dGhlIHNhbXBsZSBub25jZQ==",
    }
    connection = guest.tls("allowed.test").send(message("allowed.test", headers=headers) + HIDDEN)
    assert connection.response().verdict == ALLOWED
    assert b"hello" not in connection.receive()
    assert not internet.saw("smuggled")


def test_a_switch_that_was_not_asked_for_opens_no_tunnel(guest, internet):
    @internet.route("/switch")
    async def switch(request):
        await request.start(101, {"connection": "upgrade", "upgrade": "websocket"})

    guest.allow("allowed.test")
    connection = guest.tls("allowed.test")
    assert connection.ask("/switch").status == 502
    connection.echo(HIDDEN)
    assert guest.get("allowed.test").verdict == ALLOWED
    assert not internet.saw("smuggled")


@pytest.mark.parametrize("via", ["allowed.test", SHARED], ids=["stand_in", "real_address"])
def test_tls_with_no_server_name_is_refused(guest, internet, via):
    guest.allow("allowed.test", OTHER)
    roots = internet.authority.root.read_text()
    with pytest.raises(GuestError):
        guest.connect(via, 443).start_tls(None, roots=roots)
    assert guest.log(action="deny", rule="no-sni")
    assert not internet.seen_at(SHARED)
    assert guest.connect(OTHER, 443).start_tls(None, roots=roots).ask().verdict == ALLOWED


def test_a_bad_tls_hello_is_refused(guest, internet):
    guest.allow("allowed.test", tls_interception="off")
    guest.connect("allowed.test", 443).send(b"\x16\3\1\0\x0c\1\0\0\x08smuggled").rest()
    assert guest.log(action="deny", rule="malformed")
    assert not internet.seen_at(SHARED)
    assert guest.tls("allowed.test", roots=internet.authority.root.read_text()).ask().status == 200


def test_a_request_sent_a_byte_at_a_time_is_still_read(guest, internet):
    guest.allow("allowed.test")
    for host, status in [("neighbour.test", 403), ("allowed.test", 200)]:
        connection = guest.connect("allowed.test")
        for byte in message(host):
            connection.send(bytes([byte]))
        assert connection.response().status == status
    assert not internet.saw("neighbour")


def test_a_slow_start_does_not_pass_http_off_as_another_protocol(guest, internet):
    guest.allow(rule("allowed.test", ports=[PORT]))
    connection = guest.connect("allowed.test", PORT).send(b"GET /slow")
    eventually(lambda: internet.seen_at(SHARED))
    assert b"hello" not in connection.echo(b" HTTP/1.1\r\nHost: neighbour.test\r\n\r\n")
    assert guest.get_plain("allowed.test", PORT).verdict == ALLOWED
    assert not internet.saw("neighbour")


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_spaces_after_a_headers_value_are_dropped(guest, internet, version):
    guest.allow("allowed.test")
    guest.curl(version, "--fail", "-H", "Authorization: Bearer ", "https://allowed.test/")
    assert internet.requests[-1].headers["authorization"] == "Bearer"


@pytest.mark.parametrize("header", ["X-Forwarded-Host", "X_Forwarded_Host", "Forwarded", "X-Host"])
def test_a_header_that_could_name_another_site_is_removed(guest, internet, header):
    guest.allow("allowed.test")
    headers = {header: "neighbour.test", "X-Kept": "harmless"}
    assert guest.get("allowed.test", headers=headers).verdict == ALLOWED
    assert internet.saw("harmless") and not internet.saw("neighbour")


def test_a_header_that_could_override_a_method_or_a_path_is_removed(guest, internet):
    headers = {"X-HTTP-Method-Override": "DELETE", "X-Original-URL": "/private"}
    guest.allow(rule("allowed.test", methods=["GET"], path_prefix="/public"))
    assert guest.get("allowed.test", "/public", headers=headers).verdict == ALLOWED
    assert not internet.saw("DELETE") and not internet.saw("/private")
    guest.allow("allowed.test")
    guest.get("allowed.test", headers=headers)
    assert internet.saw("DELETE")


def test_a_host_in_a_requests_trailers_is_removed(guest, internet):
    guest.allow("allowed.test")
    head = message("allowed.test", "/", "POST", {"Transfer-Encoding": "chunked"})
    guest.tls("allowed.test").send(head + b"0\r\nHost: neighbour.test\r\n\r\n").response()
    assert guest.get("allowed.test").verdict == ALLOWED
    assert not internet.saw("neighbour")


def test_too_many_connections_are_refused_and_the_rest_carry_on(guest, internet):
    guest.allow(SHARED)
    first = guest.connect(SHARED, PORT)
    assert first.echo() == b"ping\n"
    assert guest.call("hold_connections", (SHARED, PORT), 520) == 511
    assert guest.log(action="deny", rule="limit")
    assert len(internet.seen_at(SHARED)) == 512
    assert first.echo() == b"ping\n"
    guest.call("close_all")
    eventually(lambda: guest.echo(SHARED, PORT))
