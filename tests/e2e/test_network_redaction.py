"""Conformance: a secret that its host sends back does not reach the guest."""

import asyncio
import base64
import gzip
import hashlib
import json
import random
import subprocess
import zlib
from urllib.parse import quote

import brotli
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


CODINGS = {
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "br": lambda data: brotli.compress(data, quality=1),
    "zstd": lambda data: subprocess.check_output(["zstd", "-c"], input=data),
}
each_coding = pytest.mark.parametrize("coding", CODINGS)
NOISE = random.Random(1).randbytes(1500_000)  # More than the gateway holds back.


@each_tls_protocol
@each_coding
def test_an_echo_in_a_compressed_reply_is_redacted(holder, internet, protocol, coding):
    packed = CODINGS[coding](f"{'text ' * 99}{holder.value}.".encode())
    answer(internet, packed, **{"content-encoding": coding})
    reply = ask(holder, protocol)
    assert reply.body.decode() == f"{'text ' * 99}{'*' * len(holder.value)}."
    assert "content-encoding" not in reply.headers
    assert "overwritten" in holder.log(protocol="https")[0]["note"]


@pytest.mark.parametrize(
    ("coding", "pack"),
    [
        ("gzip", lambda data: gzip.compress(data) + b"\n\0\0\0"),
        ("gzip", lambda data: gzip.compress(data)[:-8] + bytes(8)),
        ("deflate", lambda data: zlib.compress(data, wbits=-15)),
        ("zstd", lambda data: subprocess.check_output(["zstd", "-c", "--long=25"], input=data)),
    ],
    ids=["padded", "bad_checksum", "bare_deflate", "large_window"],
)
def test_an_echo_in_data_that_only_lenient_clients_decode_is_withheld(
    holder, internet, coding, pack
):
    packed = pack(f"{'text ' * 99}{holder.value}.".encode())
    answer(internet, packed, **{"content-encoding": coding})
    headers = {**bearer(holder.placeholder), "Connection": "close"}
    raw = holder.tls("h1.test").send_request(headers=headers).rest()
    assert raw.startswith(b"HTTP/1.1 ") and packed[12:-12] not in raw
    assert stem(holder.value).encode() not in raw


def fetch(holder):
    """The exit status of curl, and the hash and size of what it saved."""
    header = f"'Authorization: Bearer {holder.placeholder}'"
    script = f"curl -s -H {header} -o /tmp/got https://h1.test; echo $?; sha256sum < /tmp/got"
    status, digest, _, size = holder.box.out(f": > /tmp/got; {script}; wc -c < /tmp/got").split()
    return int(status), digest, int(size)


@pytest.mark.parametrize(
    ("coding", "body"),
    [
        ("gzip", gzip.compress(NOISE)),
        ("br", CODINGS["br"](b"text")),
        ("gzip", b"not what it is said to be"),
        ("aws-chunked", b"text"),
    ],
    ids=["large", "small", "mislabelled", "no_compression"],
)
def test_a_compressed_object_with_no_echo_arrives_unchanged(holder, internet, coding, body):
    answer(internet, body, **{"content-encoding": coding})
    assert fetch(holder) == (0, hashlib.sha256(body).hexdigest(), len(body))


def test_an_echo_late_in_a_compressed_object_cuts_it_off(holder, internet):
    answer(internet, gzip.compress(NOISE + holder.value.encode()), **{"content-encoding": "gzip"})
    status, _, size = fetch(holder)
    assert status != 0 and size < len(NOISE)
    assert "holds a secret" in holder.log(protocol="https")[-1]["error"]


def test_a_compressed_stream_is_decoded_as_it_comes(holder, internet):
    go_on = asyncio.Event()

    @internet.route("/")
    async def events(request):
        packer = zlib.compressobj(wbits=31)
        await request.start(headers={"content-encoding": "gzip"})
        await request.write(packer.compress(b"first\n") + packer.flush(zlib.Z_SYNC_FLUSH))
        await go_on.wait()
        await request.write(packer.compress(holder.value.encode()) + packer.flush())
        await request.end()

    connection = Http2(holder, "allowed.test")
    connection.until(connection.open(headers=bearer(holder.placeholder)), b"first\n")
    internet.loop.call_soon_threadsafe(go_on.set)
    assert connection.until(1).body == b"first\n" + b"*" * len(holder.value)


def test_a_reply_that_expands_without_bound_is_refused(holder, internet):
    answer(internet, CODINGS["zstd"](bytes(100 << 20)), **{"content-encoding": "zstd"})
    reply = ask(holder)
    assert reply.status == 502 and b"expands" in reply.body


def test_a_secret_that_is_a_word_is_redacted_only_where_it_was_sent(holder, internet, net):
    net.put_secret(value="postgres").ok()
    answer(internet, b"postgres is a database")
    assert holder.get("allowed.test").body == b"postgres is a database"
    assert ask(holder).body == b"******** is a database"
