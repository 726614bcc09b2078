"""The clients in docs/reference/trust.md that `base` lacks. They are installed after the boot."""

import asyncio
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from harness.guest import policy
from harness.network import SECRET
from harness.packages import serve_greeting
from harness.tools import TOOLS, require

sys.path.insert(0, str(Path(__file__).parents[2] / "src/image"))
from space_builder.trust import as_key_store

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

URL = "https://allowed.test/"
HELLO = "hello from allowed.test"
CONDA = TOOLS.resolve() / "clients-conda"  # Its programs work only at this path.
DEBIANS_JDK = "/usr/lib/jvm/java-21-openjdk-amd64"
UNUSED = """*.a libLLVM* libgallium* libz3* libVk* libpython3.12* doc man locale
    icons systemd gir-1.0 terminfo perl5/5.32 jmods src.zip""".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def box(net, running_internet):
    """A sandbox with all the clients, which it downloads as archives. Its own files stay."""
    net.renew_secret()
    made = net.client.create(
        resources={"vcpu": 1, "memory_mib": 2048, "disk_mib": 8192},
        network_policy=policy("allowed.test", "other.test"),
        secrets=[{"name": SECRET}],
    )
    settings = ["chromium", "chromium.d", "firefox-esr", "fonts", "java-21-openjdk", "ssh"]
    for folder, names, target in [
        ("clients-debian", ["usr", *(f"etc/{each}" for each in settings)], "/"),
        ("clients-conda", ["bin", "conda-meta", "lib", "libexec", "ssl"], CONDA),
        ("clients-python", ["."], "/opt/python"),
    ]:
        source = require(TOOLS / folder, folder, "scripts/test --full")
        command = ["tar", "-cC", source, *(f"--exclude={each}" for each in UNUSED), *names]

        async def archive(request, command=command):
            with subprocess.Popen(command, stdout=subprocess.PIPE) as tar:
                await request.start()
                while chunk := await asyncio.to_thread(tar.stdout.read, 1 << 20):
                    await request.write(chunk)
                await request.end()

        running_internet.route(f"/{folder}")(archive)
        unpack = f"tar -xC {target} --skip-old-files --no-same-owner"
        made.out(f"mkdir -p {target}; curl -fsS http://other.test/{folder} | {unpack}", user="root")
    made.out("ldconfig", user="root")
    yield made
    made.delete()


def python(code):
    return f"env PYTHONPATH=/opt/python python3 -c {shlex.quote(code)}"


AIOHTTP = f"""
import aiohttp, asyncio
async def get():
    async with aiohttp.ClientSession() as session, session.get("{URL}") as reply:
        print(await reply.text())
asyncio.run(get())
"""
BOTO3 = f"""
import boto3, botocore.config
config = botocore.config.Config(signature_version=botocore.UNSIGNED)
s3 = boto3.client("s3", endpoint_url="{URL}", config=config)
print(s3.get_object(Bucket="bucket", Key="key")["Body"].read())
"""
CERTIFI = f"""
import sys; sys.path.append("/opt/python")
import certifi, ssl, urllib.request
context = ssl.create_default_context(cafile=certifi.where())
print(urllib.request.urlopen("{URL}", context=context).read())
"""
BROWSE = f"--no-sandbox --disable-gpu --no-first-run --dump-dom {URL}"
CLIENTS = {
    "wget": f"wget -qO- {URL}",
    "node": f"node -e 'fetch(\"{URL}\").then((r) => r.text()).then(console.log)'",
    "ruby": f"ruby -rnet/http -e 'puts Net::HTTP.get(URI(\"{URL}\"))'",
    "php": f"php8.4 -r 'echo file_get_contents(\"{URL}\");'",
    "php's curl": f"php8.4 -d extension=curl -r 'curl_exec(curl_init(\"{URL}\"));'",
    "perl": f"perl -MLWP::Simple -e 'getprint(\"{URL}\")'",
    "deno": f"{CONDA}/bin/deno eval 'console.log(await (await fetch(\"{URL}\")).text())'",
    "certifi in another Python": f"{CONDA}/bin/python -c {shlex.quote(CERTIFI)}",
    "certifi in a venv": "python3 -m venv --without-pip /tmp/venv && "
    f"/tmp/venv/bin/python -c {shlex.quote(CERTIFI)}",
    "requests under sudo": "sudo " + python(f"import requests; print(requests.get('{URL}').text)"),
    "urllib3": python(f"import urllib3; print(urllib3.request('GET', '{URL}').data)"),
    "httpx": python(f"import httpx; print(httpx.get('{URL}').text)"),
    "httplib2": python(f"import httplib2; print(httplib2.Http().request('{URL}')[1])"),
    "aiohttp": python(AIOHTTP),
    "boto3": python(BOTO3),
    "headless shell": f"/usr/lib/chromium/chromium-headless-shell {BROWSE}",
    "headless shell as root": f"sudo /usr/lib/chromium/chromium-headless-shell {BROWSE}",
    # With a database of the user's own, only the policy can help.
    "chromium": "export HOME=/tmp/home; mkdir -p ~/.pki/nssdb; touch ~/.pki/nssdb/cert9.db; "
    f"/usr/lib/chromium/chromium --headless {BROWSE}",
}


@pytest.mark.parametrize("name", CLIENTS)
def test_a_client_trusts_the_gateway(box, internet, name):
    assert HELLO in box.out(CLIENTS[name])


def test_the_headless_shell_trusts_it_again_once_nss_has_completed_the_database(box, internet):
    for _ in range(2):
        assert HELLO in box.out(CLIENTS["headless shell"])


def test_firefox(box, internet):
    box.out(f"firefox-esr --headless --screenshot /tmp/page.png {URL}firefox")
    assert "GET allowed.test/firefox" in internet.served()


def test_grpc(box, internet):
    @internet.route("/Echo/Say")
    async def say(request):
        body = await request.read_body()
        await request.start(headers={"content-type": "application/grpc"})
        await request.write(body)
        await request.end({"grpc-status": "0"})

    channel = "grpc.secure_channel('allowed.test:443', grpc.ssl_channel_credentials())"
    call = f"import grpc; print({channel}.unary_unary('/Echo/Say')(b'said').decode())"
    assert box.out(python(call)) == "said"


def test_uv_under_sudo(box, internet):
    serve_greeting(internet)
    install = f"pip install --target /tmp/uv --index-url {URL}simple greeting"
    box.out(f"sudo {CONDA}/bin/uv {install} && test -e /tmp/uv/greeting.py")


def test_condas_git(box, repository):
    assert "refs/heads/main" in box.out(f"{CONDA}/bin/git ls-remote {URL}git/repo")


FETCH = """
public class Fetch {
  public static void main(String[] words) throws Exception {
    java.net.URI.create(words[0]).toURL().openStream().transferTo(System.out);
  }
}
"""


@pytest.fixture(scope="module")
def fetch(box, tmp_path_factory):
    """Java's arguments to fetch the site."""
    folder = tmp_path_factory.mktemp("java")
    (folder / "Fetch.java").write_text(FETCH)
    subprocess.run([CONDA / "bin/javac", folder / "Fetch.java"], check=True)
    box.put("/tmp/Fetch.class", (folder / "Fetch.class").read_bytes()).ok()
    return f"-cp /tmp Fetch {URL}"


def aliases(box, jdk):
    listing = box.out(f"{jdk}/bin/keytool -list -cacerts -storepass changeit")
    return {line.split(",")[0] for line in listing.splitlines() if "trustedCertEntry" in line}


def test_an_unpacked_jdk_keeps_its_roots_and_prints_nothing(box, internet, fetch):
    run = box.run(f"{CONDA}/bin/java {fetch}")
    assert (run.stdout.decode(), run.stderr) == (HELLO, b"")
    listed = aliases(box, CONDA)
    assert "space-interception" in listed and len(listed) > 100


def test_debians_java_trusts_it_even_if_its_package_writes_a_new_store(box, internet, fetch):
    write = (
        "mkdir -p /etc/ssl/certs/java; echo +/etc/ssl/certs/ISRG_Root_X1.pem | "
        f"{DEBIANS_JDK}/bin/java -jar /usr/share/ca-certificates-java/ca-certificates-java.jar"
    )
    box.out(write, user="root")
    run = box.run(f"{DEBIANS_JDK}/bin/java {fetch}")
    assert (run.stdout.decode(), run.stderr) == (HELLO, b"")
    assert aliases(box, DEBIANS_JDK) == {"space-interception", "debian:isrg_root_x1.pem"}


def test_java_reads_the_store_that_build_steps_get(box, internet, fetch):
    box.put("/tmp/store", as_key_store(box.out("cat $SSL_CERT_FILE"))).ok()
    assert box.out(f"{CONDA}/bin/java -Djavax.net.ssl.trustStore=/tmp/store {fetch}") == HELLO


def test_a_command_over_ssh_has_the_variables(box):
    start = """useradd --system sshd; mkdir -p /run/sshd ~/.ssh
        printf '@include common-%s\\n' auth account session > /etc/pam.d/sshd
        ssh-keygen -qt ed25519 -N '' -f /etc/ssh/key; cp /etc/ssh/key.pub ~/.ssh/authorized_keys
        /usr/sbin/sshd -f /dev/null -h /etc/ssh/key -o UsePAM=yes -o ListenAddress=127.0.0.1
        exit  # As the last command, sshd would replace the shell and stay in the foreground."""
    box.out(start, user="root")
    report = f"printenv {SECRET} SSL_CERT_FILE"
    ssh = "ssh -i /etc/ssh/key -o StrictHostKeyChecking=no 127.0.0.1"
    assert box.out(f"{ssh} {report}", user="root") == box.out(report)
