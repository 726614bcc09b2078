"""Conformance: a secret that its host sends back does not reach the guest."""

import asyncio
import base64
import gzip
import json
from urllib.parse import quote

import pytest
from harness.guest import ALLOWED
from harness.guest_http import Http2, dial, each_tls_protocol
from harness.network import bearer, stem

ENCODINGS = {
    "as_it_is": lambda value: value,
    "percent": lambda value: quote(value, safe=""),
    "json": lambda value: json.dumps(value)[1:-1],
    "json_with_slashes": lambda value: json.dumps(value)[1:-1].replace("/", "\\/"),
}


@pytest.fixture(autouse=True)
def allowed(holder):
    holder.allow("allowed.test", "h1.test")


def ask(holder, protocol="https", host="allowed.test", **headers):
    return dial(holder, protocol, host).ask(headers={**bearer(holder.placeholder), **headers})


def answer(internet, body, **headers):
    @internet.route("/")
    async def respond(request):
        await request.respond(body, headers=headers)


@each_tls_protocol
@pytest.mark.parametrize("encode", ENCODINGS.values(), ids=ENCODINGS)
def test_an_echo_in_the_body_is_redacted(holder, internet, protocol, encode):
    text = encode(holder.value)
    answer(internet, f"before {text} between {text}".encode())
    stars = "*" * len(text)
    assert ask(holder, protocol).body.decode() == f"before {stars} between {stars}"


@pytest.mark.parametrize("offset", range(3))
def test_an_echo_in_base64_is_redacted(holder, internet, offset):
    encoded = base64.b64encode(b"x" * (6 + offset) + holder.value.encode() + b" and after")
    answer(internet, encoded)
    body = ask(holder).body
    assert (body[:8], body[-8:], len(body)) == (encoded[:8], encoded[-8:], len(encoded))
    assert body.count(b"*") >= len(holder.value) * 4 // 3 - 2


@each_tls_protocol
@pytest.mark.parametrize("host", ["allowed.test", "h1.test"])
def test_an_echo_split_across_chunks_is_redacted(holder, internet, protocol, host):
    @internet.route("/")
    async def trickle(request):
        await request.start()
        for character in f"<{holder.value}> {holder.value[:9]}":
            await request.write(character.encode())
            await asyncio.sleep(0.002)
        await request.end()

    stars = "*" * len(holder.value)
    assert ask(holder, protocol, host).body.decode() == f"<{stars}> {holder.value[:9]}"


@each_tls_protocol
def test_an_echo_in_a_header_is_redacted(holder, internet, protocol):
    answer(internet, b"", location=f"/?key={quote(holder.value, safe='')}", seen=holder.value)
    headers = ask(holder, protocol).headers
    assert headers["seen"] == "*" * len(holder.value)
    assert headers["location"].rstrip("*") == "/?key="


def test_an_echo_in_a_trailer_is_redacted(holder, internet):
    @internet.route("/")
    async def trail(request):
        await request.start()
        await request.end({"seen": holder.value})

    assert ask(holder, "h2", te="trailers").trailers == {"seen": "*" * len(holder.value)}


def test_an_echo_in_the_status_line_or_an_early_hint_is_redacted(holder, internet):
    @internet.route("/")
    async def odd(request):
        hint = f"HTTP/1.1 103 Early Hints\r\nLink: {holder.value}\r\n\r\n"
        final = f"HTTP/1.1 401 {holder.value}\r\nContent-Length: 4\r\n\r\nbody"
        request.writer.write((hint + final).encode())

    headers = {**bearer(holder.placeholder), "Connection": "close"}
    raw = holder.tls("h1.test").send_request(headers=headers).rest()
    assert b" 401" in raw and raw.endswith(b"body")
    assert stem(holder.value).encode() not in raw


def test_an_echo_in_a_websocket_message_is_redacted(holder, internet):
    header = bytes([0x81, len(holder.value)])

    @internet.route("/")
    async def greet(request):
        await request.start(101, {"connection": "upgrade", "upgrade": "websocket"})
        await request.write(header + holder.value.encode())

    headers = {"Connection": "Upgrade", "Upgrade": "websocket", **bearer(holder.placeholder)}
    connection = holder.tls("allowed.test").send_request(headers=headers)
    assert connection.begin().status == 101
    assert connection.incoming.read(2 + len(holder.value)) == header + b"*" * len(holder.value)


def test_a_later_reply_from_the_secrets_host_is_redacted(holder, internet):
    answer(internet, holder.value.encode())
    assert holder.get("allowed.test").body == b"*" * len(holder.value)


def test_a_reply_in_progress_is_redacted_after_rotation(holder, internet, net):
    go_on = asyncio.Event()

    @internet.route("/")
    async def late(request):
        await request.start()
        await request.write(b"first\n")
        await go_on.wait()
        await request.write(request.headers["authorization"].encode())
        await request.end()

    connection = Http2(holder, "allowed.test")
    connection.until(connection.open(headers=bearer(holder.placeholder)), b"first\n")
    net.renew_secret()
    internet.loop.call_soon_threadsafe(go_on.set)
    assert connection.until(1).body == b"first\nBearer " + b"*" * len(holder.value)


@each_tls_protocol
def test_compression_is_not_asked_for(holder, internet, protocol):
    assert ask(holder, protocol, **{"accept-encoding": "gzip, br"}).verdict == ALLOWED
    assert internet.requests[0].headers["accept-encoding"] == "identity"


@each_tls_protocol
def test_a_compressed_reply_to_a_secret_is_refused(holder, internet, protocol):
    packed = gzip.compress(b"any text")
    answer(internet, packed, **{"content-encoding": "gzip"})
    reply = ask(holder, protocol)
    assert reply.status == 502 and packed not in reply.body
    assert dial(holder, protocol, "allowed.test").ask().body == packed
