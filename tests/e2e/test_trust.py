"""Trust in the gateway: logins, the log's advice, and users' images and builds.

test_trust_clients.py has the clients that `base` lacks.
"""

import shlex
import subprocess
from pathlib import Path

import certifi
import pytest
from harness import images
from harness.builds import write_tree
from harness.guest import policy
from harness.network import SECRET, bearer
from harness.server import eventually

BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
ROOT = "/usr/local/share/ca-certificates/space-interception.crt"
URL = "https://allowed.test/"
HELLO = "hello from allowed.test"
REPORT = f"printenv {SECRET} REQUESTS_CA_BUNDLE GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"
BECOMING = {
    "sudo": "sudo sh -c",
    "su": "sudo su user -c",
    "su -": "sudo env -i su - user -c",
    "login shell": "env -i /bin/sh -l -c",
    # Perl reads no profile, so only PAM can give it the variables.
    "PAM session": "sudo env -i su - user -s /usr/bin/perl -- -e 'exec @ARGV' sh -c",
}


@pytest.mark.parametrize("way", BECOMING)
def test_variables_and_placeholders_survive(holder, way):
    seen = holder.box.out(f"{BECOMING[way]} {shlex.quote(REPORT)}")
    assert seen.split() == [holder.placeholder, BUNDLE, BUNDLE]


def test_a_users_own_value_is_not_overwritten_but_does_not_pass_sudo(holder):
    own = "printenv SSL_CERT_FILE"
    script = f"export SSL_CERT_FILE=/own; su user -c '{own}'; sh -lc '{own}'"
    assert holder.box.out(script, user="root").split() == ["/own"] * 2
    assert b"/own" not in holder.box.run(f"SSL_CERT_FILE=/own sudo {own}").stdout
    assert holder.box.run("sudo visudo -c").exit["exit_code"] == 0


def test_a_user_cannot_have_the_agent_change_roots_files(holder):
    folders = "/tmp/e/bin /tmp/e/conda-meta /tmp/e/ssl"
    holder.box.out(f"mkdir -p {folders}; ln -s /etc/roots.pem /tmp/e/ssl/cacert.pem")
    count = "/tmp/e/bin/true; grep -c BEGIN /tmp/e/ssl/cacert.pem"
    start = "echo '-----BEGIN CERTIFICATE-----' >"
    holder.box.out(f"cp /bin/true /tmp/e/bin; {start} /etc/roots.pem", user="root")
    assert holder.box.out(count, user="root") == "1"
    holder.box.out(f"rm /tmp/e/ssl/cacert.pem; {start} /tmp/e/ssl/cacert.pem")
    assert holder.box.out(f"{count}; rm -r /tmp/e /etc/roots.pem", user="root") == "2"


def test_certifi_and_a_secret_work_under_sudo(holder, internet):
    holder.allow("allowed.test")
    for name in ("__init__.py", "core.py", "cacert.pem"):
        source = Path(certifi.__file__).with_name(name)
        holder.box.put(f"/tmp/own/certifi/{name}", source.read_bytes()).ok()
    program = f"""
import certifi, http.client, os, ssl, sitecustomize
site = http.client.HTTPSConnection(
    "allowed.test", context=ssl.create_default_context(cafile=certifi.where()))
site.request("GET", "/", headers={{"Authorization": "Bearer " + os.environ["{SECRET}"]}})
print(site.getresponse().read().decode(), os.path.realpath(sitecustomize.__file__))
"""
    said = holder.box.out(["sudo", "python3", "-c", program], cwd="/tmp/own")
    assert said == f"{HELLO} /etc/python3.13/sitecustomize.py"
    assert bearer(holder.value).items() <= internet.requests[0].headers.items()


def test_logins_follow_the_variables_of_a_copy_and_outlast_a_restart(net):
    awkward = 'it\'s "$(two)" #\nlines'
    box = net.client.create(env={"MOOD": awkward})
    login = "sudo env -i su - user -c 'printenv MOOD'"
    try:
        assert box.out(login) == awkward
        child = net.client.create(snapshot=box.checkpoint(), env={"MOOD": "new"})
        assert child.out(login) == "new"
        child.delete()
        net.cli("restart", box.id).check_returncode()
        assert box.out(login) == awkward
    finally:
        box.delete()


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (f"curl --cacert /etc/ssl/certs/ISRG_Root_X1.pem --capath /none {URL}", "client refused"),
        (f"curl --pinnedpubkey sha256//{'A' * 43}= {URL}", "client probably refused"),
    ],
    ids=["alert", "close"],
)
def test_the_log_says_what_to_do_about_a_refused_certificate(guest, net, command, words):
    guest.allow("allowed.test")
    assert guest.curl(URL) == HELLO
    assert guest.box.run(command).exit["exit_code"] in (60, 90)
    [entry] = eventually(lambda: guest.log(protocol="tls"))
    assert (entry["host"], entry["action"]) == ("allowed.test", "allow")
    assert f"{words} the gateway's certificate" in entry["error"]
    assert entry["error"].endswith("tls_interception_exemptions")
    assert entry["error"] in net.cli("net", "log", guest.box.id).stdout.decode()


def test_run_names_the_host_whose_certificate_was_refused(net, internet):
    command = ["curl", "--cacert", "/etc/ssl/certs/ISRG_Root_X1.pem", "--capath", "/none", URL]
    result = net.cli("run", "--allow", "allowed.test", "--", *command)
    assert result.returncode == 60
    assert b"refused the gateway's certificate for allowed.test; point it at" in result.stderr


OWN = "the image's own roots\n"
EXTRACTED = "etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem"
# Each has a distribution's files, and then the files that must get the root.
LAYOUTS = {
    "alpine": (
        {BUNDLE[1:]: OWN, "etc/ssl/cert.pem": images.symlink("certs/ca-certificates.crt")},
        ["/etc/ssl/cert.pem"],
    ),
    "fedora": (
        {EXTRACTED: OWN, "etc/pki/ca-trust/source/README": ""},
        [f"/{EXTRACTED}", "/etc/pki/ca-trust/source/anchors/space-interception.crt"],
    ),
    "suse": (
        {
            "var/lib/ca-certificates/ca-bundle.pem": OWN,
            "var/lib/ca-certificates/pem": images.folder(),
            "etc/ssl/ca-bundle.pem": images.symlink("/var/lib/ca-certificates/ca-bundle.pem"),
            "etc/ssl/certs": images.symlink("/var/lib/ca-certificates/pem"),
            "etc/pki/trust/anchors": images.folder(),
        },
        ["/etc/ssl/ca-bundle.pem", "/etc/pki/trust/anchors/space-interception.crt"],
    ),
    "arch": (
        {
            "etc/ca-certificates/extracted/tls-ca-bundle.pem": OWN,
            "etc/ca-certificates/trust-source/anchors": images.folder(),
            BUNDLE[1:]: images.symlink("../../ca-certificates/extracted/tls-ca-bundle.pem"),
        },
        ["/etc/ca-certificates/trust-source/anchors/space-interception.crt"],
    ),
}


@pytest.mark.slow
@pytest.mark.timeout(1200)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_images_bundle_keeps_its_roots_and_gains_ours(builder, registry, layout):
    files, trusting = LAYOUTS[layout]
    image = images.busybox().plus({**files, "own.pem": OWN}, Env=["PATH=/bin", "PIP_CERT=/own.pem"])
    builder.space("template", "pull", "-t", layout, registry.push(f"{layout}:1", image))
    box = builder.client.create(template=layout)
    root = box.out(["cat", ROOT])
    if layout == "suse":
        update = "rm /etc/ssl/certs/*; /etc/ca-certificates/update.d/99space.run"
        box.out(["sh", "-c", update])
    for variable in ("SSL_CERT_FILE", "PIP_CERT"):
        assert box.out(["sh", "-c", f"cat ${variable}"]) == f"{OWN}\n{root}"
    assert [path for path in trusting if root not in box.out(["cat", path])] == []


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_an_image_with_no_roots_gets_the_public_ones(builder, registry):
    builder.space("template", "pull", "-t", "bare", registry.push("bare:1", images.on_musl()))
    box = builder.client.create(template="bare")
    builder.space("cp", f"{box.id}:{BUNDLE}", copy := builder.home / "bundle")
    assert copy.read_text().startswith(Path(BUNDLE).read_text() + "\n-----BEGIN CERTIFICATE")


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_a_build_step_has_the_root_and_its_image_does_not(builder, registry, tmp_path):
    files = {EXTRACTED: OWN, "etc/pki/tls/certs/ca-bundle.crt": images.symlink(f"/{EXTRACTED}")}
    base = registry.push("lent:1", images.busybox().plus(files))
    count = f"RUN grep -c BEGIN /{EXTRACTED} >> /counts"
    steps = [f"FROM {base}", count, f"{count} && echo added >> /{EXTRACTED}", count]
    before = builder.images()
    builder.build("lent", write_tree(tmp_path, {"Dockerfile": "\n".join(steps)}))
    [image] = builder.images() - before
    subprocess.run(["fsck.erofs", f"--extract={tmp_path}/root", image], check=True)
    assert (tmp_path / "root/counts").read_text().split() == ["1"] * 3
    assert (tmp_path / "root" / EXTRACTED).read_text() == OWN + "added\n"


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_trust_survives_updates_of_the_bundle_and_of_pam(new_guest):
    box = new_guest(network_policy=policy("allowed.test")).box
    box.out(f"sudo rm {BUNDLE} && sudo update-ca-certificates --fresh")
    assert box.out(f"curl -sS --capath /none {URL}") == HELLO
    assert int(box.out(f"grep -c BEGIN {BUNDLE}")) > 100
    box.out("sudo DEBIAN_FRONTEND=noninteractive pam-auth-update --package --enable mkhomedir")
    assert box.out("grep -c mkhomedir /etc/pam.d/common-session") == "1"
    assert box.out(f"{BECOMING['PAM session']} 'printenv SSL_CERT_FILE'") == BUNDLE
