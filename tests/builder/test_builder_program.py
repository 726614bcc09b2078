"""The parts of the builder's program that need no VM."""

import codecs
import hashlib
import io
import json
import sys
import tarfile
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parents[2] / "src/image"))

from space_builder import archives, dockerfile, phases, registries, tools, trust
from space_builder.job import Failure, Request

REQUEST = Request(source="dockerfile", max_image_bytes=1 << 20)
TEXT = "FROM scratch\nCOPY <<END /a\né\nEND\n"


def make_tar(path, files):
    with tarfile.open(path, "w") as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_windows_text_reads_the_same(tmp_path, encoding, newline):
    (tmp_path / "Dockerfile").write_bytes(TEXT.replace("\n", newline).encode(encoding))
    (tmp_path / ".dockerignore").write_bytes(f"a{newline}".encode(encoding))
    assert dockerfile.read(REQUEST, tmp_path) == (TEXT.encode(), b"a\n")


def test_a_dockerfiles_own_ignore_file_wins(tmp_path):
    (tmp_path / "Dockerfile").write_text(TEXT)
    (tmp_path / ".dockerignore").write_text("general")
    (tmp_path / "Dockerfile.dockerignore").write_bytes(codecs.BOM_UTF8 + b"own")
    assert dockerfile.read(REQUEST, tmp_path)[1] == b"own"


def test_the_dockerfile_must_be_in_the_context(tmp_path):
    context = tmp_path / "context"
    context.mkdir()
    with pytest.raises(Failure, match="no file Dockerfile"):
        dockerfile.read(REQUEST, context)
    (tmp_path / "outside").write_text(TEXT)
    (context / "Dockerfile").symlink_to("../outside")
    with pytest.raises(Failure, match="leads out"):
        dockerfile.read(REQUEST, context)


def test_a_failure_names_the_last_step():
    progress = dockerfile.Progress()
    for line in ["[1/2] STEP 1/2: FROM a", "[2/2] STEP 3/4: RUN make", "make: no rule"]:
        progress.see(line)
    failure = progress.failure('building at STEP "RUN make": while running runtime: exit status 2')
    assert (failure.step, failure.instruction) == ("[2/2] STEP 3/4: RUN make", 3)
    assert str(failure) == "while running runtime: exit status 2"
    assert not progress.fetched
    progress.see("STEP 2/2: ADD https://files.test/a /a")
    assert progress.fetched


def test_a_tools_failure_is_explained():
    with pytest.raises(Failure, match=r"^it broke$"):
        tools.run("step", "sh", "-c", "echo 'Error: it broke'; echo cleaning up; exit 1")
    assert tools.explain(1, "write /a: no space left on device") == tools.DISK_FULL
    assert tools.explain(1, 'time="x" level=fatal msg="no \\"a\\""') == 'no "a"'


def test_a_context_cannot_write_outside_its_folder(tmp_path):
    archive = make_tar(tmp_path / "input", {"../escaped": b"x"})
    with pytest.raises(Failure, match=r"\.\."):
        archives.unpack("step", archive, tmp_path / "context")
    assert not (tmp_path / "escaped").exists()


@pytest.mark.parametrize("stored", [b"{}", b"[]"])
def test_a_layouts_documents_are_verified(tmp_path, stored):
    blob = f"./blobs/sha256/{hashlib.sha256(b'{}').hexdigest()}"
    archive = make_tar(tmp_path / "input", {"./index.json": b"{}", blob: stored})
    if stored == b"{}":
        assert archives.transport(archive, "v1") == f"oci:{tmp_path}/layout:v1"
    else:
        with pytest.raises(Failure, match="does not match its digest"):
            archives.transport(archive, "")


def test_other_archives_are_told_apart(tmp_path):
    saved = make_tar(tmp_path / "saved", {"manifest.json": b"[]", "index.json": b"{}"})
    assert archives.transport(saved, "") == f"docker-archive:{saved}"
    with pytest.raises(Failure, match="docker save"):
        archives.transport(make_tar(tmp_path / "other", {"a": b""}), "")


@pytest.mark.parametrize(
    ("challenge", "service"),
    [
        ('Bearer realm="https://auth.test/token",service="r"', "auth.test:443"),
        ('bearer service="r",realm="https://auth.test:8443/"', "auth.test:8443"),
        ('Bearer realm="http://auth.test/token"', None),
        ('Bearer realm="https://auth.test:port/"', None),
        ('Basic realm="https://auth.test/"', None),
        ("", None),
    ],
)
def test_a_login_goes_only_to_a_token_service_behind_tls(challenge, service):
    assert registries.token_service(challenge) == service


def test_a_digest_outranks_a_tag():
    assert registries.transport("r.test:5000/a:1@sha256:ab") == "docker://r.test:5000/a@sha256:ab"
    assert registries.transport("r.test:5000/a@sha256:ab") == "docker://r.test:5000/a@sha256:ab"


def test_trust_keeps_the_images_own_variables():
    spec = json.loads(trust.with_trust('{"process": {"env": ["PIP_CERT=/own"]}}'))
    environment = spec["process"]["env"]
    assert [each for each in environment if each.startswith("PIP_CERT=")] == ["PIP_CERT=/own"]
    assert f"SSL_CERT_FILE={spec['mounts'][-1]['destination']}/bundle.pem" in environment


def test_trust_lets_the_images_java_options_win():
    spec = json.loads(trust.with_trust('{"process": {"env": ["JAVA_TOOL_OPTIONS=-Da=b"]}}'))
    [options] = [each for each in spec["process"]["env"] if each.startswith("JAVA_")]
    assert options == f"JAVA_TOOL_OPTIONS=-Djavax.net.ssl.trustStore={trust.FOLDER}/cacerts -Da=b"


def test_a_lent_root_is_taken_back_and_a_steps_own_stays(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (bundle := tmp_path / "etc/ssl/certs/ca-certificates.crt").parent.mkdir(parents=True)
    (tmp_path / "etc/ssl/cert.pem").symlink_to("certs/ca-certificates.crt")
    bundle.write_bytes(b"public\n")
    trust.lend(b"root\n")
    assert bundle.read_bytes() == b"public\n\n\nroot\n"
    bundle.write_bytes(bundle.read_bytes() + b"own\n")
    trust.take_back(b"root\n")
    assert bundle.read_bytes() == b"public\nown\n"
    bundle.write_bytes(installed := b"public\nroot\nown\n")
    trust.lend(b"root\n")
    trust.take_back(b"root\n")
    assert bundle.read_bytes() == installed


def test_an_image_for_another_platform_is_refused():
    with pytest.raises(Failure, match="linux/arm64"):
        phases.config_of({"os": "linux", "architecture": "arm64"})
