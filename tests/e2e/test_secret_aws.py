"""Conformance: AWS signing. SeaweedFS checks the signatures for S3, and botocore all others."""

import asyncio
import base64
import datetime
import hashlib
import json
import random
import re
import shlex
import subprocess
import zlib
from unittest.mock import patch
from urllib.parse import parse_qs, quote, urlsplit

import pytest
from botocore.auth import S3SigV4Auth, S3SigV4QueryAuth, SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from harness.guest import policy
from harness.guest_http import dial, each_tls_protocol
from harness.internet import HOST
from harness.network import dummy_value, stem
from harness.server import memory_has
from harness.stores import S3
from harness.tools import TOOLS, require

HOSTS = ["allowed.test", "h1.test"]
KEY_ID = "AKIADUMMYKEYOFTHETEST"
VARIABLES = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]


@pytest.fixture(scope="module")
def running_s3(running_internet, tmp_path_factory):
    made = S3(tmp_path_factory.mktemp("s3") / "s3", HOST).launch()
    yield made.await_ready()
    made.kill()


@pytest.fixture
def s3(running_s3, internet):
    """SeaweedFS, behind every site of the test internet."""

    @internet.route(f"/{S3.BUCKET}")
    async def relay(request):
        body = await request.read_body()
        framing = ("host", "content-length", "transfer-encoding", "expect")
        fields = [each for each in request.fields if each[0] not in framing and each[0][0] != ":"]
        fields += [("host", request.host), ("content-length", len(body))]
        head = [f"{request.method} {request.target} HTTP/1.0", *(f"{a}: {b}" for a, b in fields)]
        reader, writer = await asyncio.open_connection(HOST, urlsplit(running_s3.url).port)
        writer.write("\r\n".join([*head, "", ""]).encode("latin-1") + body)
        lines, _, body = (await reader.read()).partition(b"\r\n\r\n")
        writer.close()
        status, *lines = lines.decode("latin-1").split("\r\n")
        headers = {a.lower(): b for a, _, b in (each.partition(": ") for each in lines)}
        await request.respond(body, int(status.split()[1]), headers)

    return running_s3


@pytest.fixture
def aws(guest, net):
    """Gives the guest an AWS key with these members. Returns the guest's placeholders for it."""
    guest.allow(*HOSTS, "other.test")

    def give(**members):
        net.put_secret("aws-key", aws={"access_key_id": KEY_ID, **members}, hosts=HOSTS).ok()
        variables = guest.give("aws-key")
        assert list(variables) == VARIABLES
        return Credentials(*variables.values())

    yield give
    guest.take("aws-key")
    net.delete_secret("aws-key")


def signed(key, service, target="/", method="GET", headers=None, body=b"", host="allowed.test"):
    """The arguments of `ask` for a request that botocore has signed."""
    request = AWSRequest(method, f"https://{host}{target}", headers, body)
    (S3SigV4Auth if service == "s3" else SigV4Auth)(key, service, S3.REGION).add_auth(request)
    return target, method, {a.lower(): b for a, b in request.headers.items()}, body


def is_signed_by(key, received):
    """Whether botocore comes to the same signature for what the origin got."""
    found = re.fullmatch(
        r"AWS4-HMAC-SHA256 Credential=(\w+)/\d+/(.*)/(.*)/aws4_request, "
        r"SignedHeaders=(.*), Signature=(.*)",
        received.headers["authorization"],
    )
    key_id, region, service, names, signature = found.groups()
    headers = {**received.headers, "host": received.host}
    request = AWSRequest(
        received.method,
        f"https://{received.host}{received.target}",
        {name: headers[name] for name in names.split(";")},
        received.body,
    )
    request.context["timestamp"] = headers["x-amz-date"]
    signer = (S3SigV4Auth if service == "s3" else SigV4Auth)(key, service, region)
    with patch.object(signer, "headers_to_sign", lambda _: request.headers):
        text = signer.string_to_sign(request, signer.canonical_request(request))
    expected = key.access_key, key.token, signer.signature(text, request)
    return "host" in names and (key_id, headers.get("x-amz-security-token"), signature) == expected


def test_curl_stores_and_fetches_an_object(guest, aws, s3):
    aws(access_key_id=s3.key_id, secret_access_key=s3.secret)
    user = "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY"
    curl = f"curl -fsS --aws-sigv4 aws:amz:{S3.REGION}:s3 -u {user}"
    url = f"https://allowed.test/{S3.BUCKET}/a%20folder/caf%C3%A9"
    guest.box.out(f"{curl} -X PUT --data-binary 'some text' -H 'Content-Type: text/plain' {url}")
    assert guest.box.out(f"{curl} {url}") == "some text"
    assert {tuple(each["secrets"]) for each in guest.log(protocol="https")} == {("aws-key",)}
    aws(access_key_id=s3.key_id, secret_access_key="another key")
    assert b"403" in guest.box.run(f"{curl} {url}").stderr


@each_tls_protocol
@pytest.mark.parametrize("trailer", [False, True])
def test_an_upload_in_signed_chunks_is_signed_again(guest, aws, s3, protocol, trailer):
    key = aws(access_key_id=s3.key_id, secret_access_key=s3.secret)
    data = random.Random(1).randbytes(40_000)
    chunks = [data[:16384], data[16384:32768], data[32768:], b""]
    body = b"".join(b"%x;chunk-signature=%s\r\n%s\r\n" % (len(c), b"0" * 64, c) for c in chunks)
    target, method, headers, _ = signed(key, "s3", f"/{S3.BUCKET}/chunks", "PUT")
    headers["x-amz-content-sha256"] = "STREAMING-AWS4-HMAC-SHA256-PAYLOAD" + "-TRAILER" * trailer
    headers |= {"content-encoding": "aws-chunked", "x-amz-decoded-content-length": str(len(data))}
    if trailer:
        headers["x-amz-trailer"] = "x-amz-checksum-crc32"
        checksum = base64.b64encode(zlib.crc32(data).to_bytes(4))
        last = b"x-amz-checksum-crc32:%s\r\nx-amz-trailer-signature:%s\r\n\r\n"
        body = body[:-2] + last % (checksum, b"0" * 64)
    connection = dial(guest, protocol, "allowed.test")
    if protocol == "h2":
        stream = connection.open(target, method, headers, end=False)
        for at in range(0, len(body), 10_000):
            connection.send(stream, body[at : at + 10_000], end=at + 10_000 >= len(body))
        reply = connection.until(stream)
    else:
        reply = connection.ask(target, method, headers, body)
    assert reply.status == 200, reply.body
    assert guest.tls("allowed.test").ask(*signed(key, "s3", target)).body == data


def test_a_presigned_url_works_from_the_sandbox(guest, aws, s3):
    key = aws(access_key_id=s3.key_id, secret_access_key=s3.secret)
    connection = guest.tls("allowed.test")
    assert connection.ask(*signed(key, "s3", f"/{S3.BUCKET}/p", "PUT", body=b"text")).status == 200
    request = AWSRequest("GET", f"https://allowed.test/{S3.BUCKET}/p?response-content-type=a%2Fb")
    S3SigV4QueryAuth(key, "s3", S3.REGION).add_auth(request)
    reply = connection.ask(request.url.removeprefix("https://allowed.test"))
    assert (reply.body, reply.headers["content-type"]) == (b"text", "a/b")


@each_tls_protocol
def test_any_request_gets_the_signature_that_botocore_would_give(guest, internet, aws, protocol):
    real = Credentials(KEY_ID, dummy_value(), "a-session/token+" + stem(dummy_value()))
    key = aws(secret_access_key=real.secret_key, session_token=real.token)
    dice = random.Random(protocol)

    def word():
        return quote("".join(dice.choices("aZ9 /:+%é~*=&._-", k=dice.randrange(1, 6))), safe="")

    connection = dial(guest, protocol, "h1.test")
    for _ in range(25):
        path = "/".join(word() for _ in range(dice.randrange(4))) + dice.choice(["", "/", "//x"])
        query = "&".join(f"{word()}={word()}" for _ in range(dice.randrange(4)))
        headers = {"x-amz-meta-a": " b   c", "content-type": "application/x-amz-json-1.0"}
        service = dice.choice(["s3", "bedrock", "execute-api"])
        body = dice.randbytes(dice.choice([0, 3, 9000]))
        target, method, headers, _ = signed(
            key, service, f"/a{path}?{query}", "POST", headers, body, "h1.test"
        )
        connection.ask(target, method, {a: b.strip() for a, b in headers.items()}, body)
        assert internet.requests[-1].body == body
        assert is_signed_by(real, internet.requests[-1]), (service, target)


def test_nothing_is_signed_for_another_host_service_or_sandbox(guest, holder, internet, aws):
    real = Credentials(KEY_ID, dummy_value())
    key = aws(secret_access_key=real.secret_key, services=["s3"])
    holder.allow("allowed.test")
    guest.tls("other.test").ask(*signed(key, "s3", host="other.test"))
    guest.connect("allowed.test").ask(*signed(key, "s3"))
    holder.tls("allowed.test").ask(*signed(key, "s3"))
    refused = guest.tls("allowed.test").ask(*signed(key, "ec2"))
    assert refused.verdict == (403, "secret") and b"not among its services" in refused.body
    assert len(internet.served()) == 3 and not internet.saw(KEY_ID)
    guest.tls("allowed.test").ask(*signed(key, "s3"))
    assert is_signed_by(real, internet.requests[-1])


@pytest.mark.parametrize(
    ("service", "target", "body", "allowed"),
    [
        ("sts", "/", b"Action=GetCallerIdentity&Version=2011-06-15", True),
        ("sts", "/?Action=GetCallerIdentity", b"", True),
        ("sts", "/", b"Action=GetSessionToken&Version=2011-06-15", False),
        ("sts", "/?Action=GetSessionToken", b"Action=GetCallerIdentity", False),
        ("iam", "/", b"Action=CreateAccessKey", False),
    ],
)
def test_a_guest_cannot_have_credentials_issued(
    guest, internet, aws, service, target, body, allowed
):
    key = aws(secret_access_key=dummy_value())
    hashed = {"x-amz-content-sha256": hashlib.sha256(body).hexdigest()}
    request = signed(key, service, target, "POST", hashed, body)
    assert guest.tls("allowed.test").ask(*request).status == (200 if allowed else 403)
    assert len(internet.served()) == allowed
    aws(secret_access_key=dummy_value(), services=[service])
    assert guest.tls("allowed.test").ask(*request).status == 200


def test_rotating_a_key_neither_widens_it_nor_makes_it_a_value(net, aws):
    aws(secret_access_key=dummy_value(), services=["s3"])
    key = {"AccessKey": {"AccessKeyId": KEY_ID, "SecretAccessKey": dummy_value()}}

    def rotate(*options):
        return net.cli(
            "secret", "set", "aws-key", "--json", *options, input=json.dumps(key).encode()
        )

    assert json.loads(rotate("--kind", "aws").stdout)["details"] == {"services": ["s3"]}
    assert b"name its --kind" in rotate().stderr
    assert "of the kind aws" in net.put_secret("aws-key", value=dummy_value()).error(409)["message"]
    assert json.loads(rotate("--kind", "aws", "--with", "services=").stdout)["details"] == {}


@pytest.mark.parametrize("service", ["s3", "made-up"])
def test_a_store_that_ignores_the_services_name_issues_none_either(guest, internet, aws, service):
    key = aws(secret_access_key=dummy_value())
    form = {"content-type": "application/x-www-form-urlencoded"}
    for target, body in [("/", b"a=1&%41ction=CreateAccessKey"), ("/?Action=AssumeRole", b"")]:
        assert (
            guest.tls("allowed.test").ask(*signed(key, service, target, "POST", form, body)).status
            == 403
        )
    assert internet.served() == []
    assert (
        guest.tls("allowed.test")
        .ask(*signed(key, service, "/?delete", "POST", form, b"<a/>"))
        .status
        == 200
    )


def test_the_key_stays_in_the_server_and_its_signature_out_of_the_guest(guest, internet, net, aws):
    @internet.route("/")
    async def echo(request):
        text = json.dumps(request.headers).encode()
        await request.respond(text + text.hex(" ").encode(), 403)

    secret, token = dummy_value(), stem(dummy_value())
    key = aws(secret_access_key=secret, session_token=token)
    echoed = guest.tls("allowed.test").ask(*signed(key, "s3")).body.decode()
    signature = internet.requests[0].headers["authorization"][-64:]
    assert "x-amz-date" in echoed
    assert [
        each for each in (KEY_ID, token, signature, token.encode().hex(" ")) if each in echoed
    ] == []
    assert memory_has(net.gateway_pid(guest.box), stem(secret), token) == {token}
    wanted = (stem(secret), token, key.access_key)
    assert memory_has(net.vmm_pid(guest.box), *wanted) == {key.access_key}
    shown = str([net.client.get("/v1/secrets").ok(), guest.log(), net.log.read_text()])
    assert stem(secret) not in shown and token not in shown


def test_a_role_is_assumed_once_and_again_before_it_expires(guest, internet, aws):
    own, roles = Credentials(KEY_ID, dummy_value()), []

    @internet.route("/sts")
    async def assume(request):
        form = parse_qs((await request.read_body()).decode())
        if not is_signed_by(own, request) or form["ExternalId"] != ["ours"]:
            await request.respond(b"<Error><Code>AccessDenied</Code></Error>", 403)
            return
        roles.append(
            Credentials(f"ASIAROLE{len(roles):012}", stem(dummy_value()), stem(dummy_value()))
        )
        ends = datetime.datetime.now(datetime.UTC) + datetime.timedelta(
            hours=len(roles) - 1, seconds=1
        )
        names = ["AccessKeyId", "SecretAccessKey", "SessionToken", "Expiration"]
        parts = zip(names, [*roles[-1].get_frozen_credentials()[:3], ends.isoformat()], strict=True)
        await request.respond("".join(f"<{a}>{b}</{a}>" for a, b in parts).encode())

    role = {"role_arn": "arn:aws:iam::1:role/r", "sts_url": "https://h1.test/sts"}
    key = aws(secret_access_key=own.secret_key, external_id="theirs", **role)
    refused = guest.tls("allowed.test").ask(*signed(key, "s3"))
    assert refused.status == 503 and b"answered 403 (AccessDenied)" in refused.body
    aws(secret_access_key=own.secret_key, external_id="ours", **role)
    connection = guest.tls("allowed.test")
    while len(roles) < 2:
        assert connection.ask(*signed(key, "s3")).status == 200
        assert is_signed_by(roles[-1], internet.requests[-1])
    connection.ask(*signed(key, "sqs"))
    assert len(roles) == 2 and is_signed_by(roles[1], internet.requests[-1])


@pytest.fixture(scope="module")
def with_clients(net, running_s3):
    """A sandbox with Debian 13's AWS CLI, boto3 and rclone."""
    key = {"AccessKeyId": running_s3.key_id, "SecretAccessKey": running_s3.secret, "Version": 1}
    stored = net.cli(
        "secret",
        "set",
        "s3",
        "--kind",
        "aws",
        "--host",
        "allowed.test",
        input=json.dumps(key).encode(),
    )
    assert stored.returncode == 0, stored.stderr
    box = net.client.create(
        resources={"vcpu": 1, "memory_mib": 1024, "disk_mib": 4096},
        network_policy=policy("allowed.test"),
        secrets=[{"name": "s3"}],
        env={"AWS_ENDPOINT_URL": "https://allowed.test", "AWS_DEFAULT_REGION": S3.REGION},
    )
    source = require(TOOLS / "clients-aws", "The AWS clients", "scripts/test --full")
    names = [
        "usr/lib/python3",
        *(f"usr/bin/{each}" for each in ("aws", "rclone", "fusermount", "fusermount3")),
    ]
    archive = subprocess.check_output(["tar", "-cC", source, "--exclude=examples", *names])
    box.put("/tmp/clients.tar", archive).ok()
    box.out("tar -xf /tmp/clients.tar -C / --skip-old-files && rm /tmp/clients.tar", user="root")
    box.out("head -c 20M /dev/urandom > /tmp/large")
    yield box
    box.delete()
    net.delete_secret("s3")


BOTO3 = f"""
import boto3
s3 = boto3.client("s3")
s3.upload_file("/tmp/large", "{S3.BUCKET}", "boto3/a b+é")
s3.put_object(Bucket="{S3.BUCKET}", Key="boto3/small", Body=b"text", Metadata={{"a": "b  c"}})
assert s3.list_objects_v2(Bucket="{S3.BUCKET}", Prefix="boto3/")["KeyCount"] == 2
s3.download_file("{S3.BUCKET}", "boto3/a b+é", "/tmp/back")
"""
REMOTE = f":s3,provider=SeaweedFS,env_auth,endpoint='https://allowed.test':{S3.BUCKET}"
MOUNT = f"rclone mount {shlex.quote(REMOTE)} /mnt --daemon --daemon-wait 5m --s3-chunk-size 5M"
UNMOUNT = "fusermount -u /mnt"
OBJECT = f"s3://{S3.BUCKET}/cli"
CLIENTS = {
    "boto3": f"python3 -c {shlex.quote(BOTO3)}",
    "aws": f"aws s3 cp - {OBJECT} < /tmp/large; aws s3 cp {OBJECT} /tmp/back",
    "rclone": f"{MOUNT}; cp /tmp/large /mnt; {UNMOUNT}; {MOUNT}; cp /mnt/large /tmp/back",
}


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("client", CLIENTS)
def test_a_real_client_moves_a_large_file_in_parts(with_clients, internet, s3, client):
    with_clients.out(
        f"set -e; rm -f /tmp/back; {CLIENTS[client]}; cmp /tmp/large /tmp/back", user="root"
    )
    assert sum("partNumber=" in each for each in internet.served()) >= 3
