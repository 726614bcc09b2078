"""Makes RUN steps trust the gateway's root, in a way that no layer records.

The container runtime's wrapper runs this file with the runtime's arguments. It adds variables and
one mount to the container that is about to be made. The mount is under /dev, which is not in the
image, so not even its mount point stays.

Some clients, such as dnf, read only the image's own bundle. A mount on that would stop packages
from replacing it. So the root is lent to it, and taken out again when the container is deleted,
which is before buildah makes the layer.
"""

import binascii
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path

SOURCE = "/var/lib/builder/trust"
FOLDER = "/dev/.trust"
BUNDLE = f"{FOLDER}/bundle.pem"
OWN_BUNDLE = Path("/etc/ssl/certs/ca-certificates.crt")
OWN_ROOT = Path("/usr/local/share/ca-certificates/space-interception.crt")
LOANS = Path("/run/space/loans")
IMAGES_BUNDLES = (
    "etc/ssl/certs/ca-certificates.crt",
    "etc/pki/tls/certs/ca-bundle.crt",
    "etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "etc/ssl/ca-bundle.pem",
    "etc/ssl/cert.pem",
)
LOAN_MARK = b"\n\n"  # No tool puts a blank line before a root that the image installs itself.
MAX_BUNDLE_BYTES = 16 * 1024 * 1024
SETTINGS = {
    "apt.conf": f'Acquire::https::CAInfo "{BUNDLE}";\n',
    "wgetrc": f"ca_certificate = {BUNDLE}\n",
}
VARIABLES = {
    "APT_CONFIG": f"{FOLDER}/apt.conf",
    "SYSTEM_WGETRC": f"{FOLDER}/wgetrc",
    "DENO_TLS_CA_STORE": "mozilla,system",
    "JAVA_TOOL_OPTIONS": f"-Djavax.net.ssl.trustStore={FOLDER}/cacerts",
    "AWS_CA_BUNDLE": BUNDLE,
    "CARGO_HTTP_CAINFO": BUNDLE,
    "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE": BUNDLE,
    "CURL_CA_BUNDLE": BUNDLE,
    "GIT_SSL_CAINFO": BUNDLE,
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH": BUNDLE,
    "HEX_CACERTS_PATH": BUNDLE,
    "HTTPLIB2_CA_CERTS": BUNDLE,
    "NIX_SSL_CERT_FILE": BUNDLE,
    "NODE_EXTRA_CA_CERTS": BUNDLE,
    "PERL_LWP_SSL_CA_FILE": BUNDLE,
    "PIP_CERT": BUNDLE,
    "REQUESTS_CA_BUNDLE": BUNDLE,
    "SSL_CERT_FILE": BUNDLE,
}


def as_key_store(bundle: str) -> bytes:
    """The certificates as a JKS file with the stock password, which every Java reads."""
    import hashlib  # It is slow to load, and every RUN step runs this file twice.

    blocks = bundle.split("-----BEGIN CERTIFICATE-----")[1:]
    store = b"\xfe\xed\xfe\xed\0\0\0\2" + len(blocks).to_bytes(4)
    for number, block in enumerate(blocks):
        der = binascii.a2b_base64(block.partition("-----")[0])
        # A trusted certificate, with its alias and a time.
        store += b"\0\0\0\2\0\4%04d" % number + bytes(8)
        store += b"\0\5X.509" + len(der).to_bytes(4) + der
    salt = "changeit".encode("utf-16-be") + b"Mighty Aphrodite"
    return store + hashlib.sha1(salt + store).digest()


def fill(folder: Path) -> None:
    """Writes the files that the variables name."""
    bundle = OWN_BUNDLE.read_text()
    for name, text in {**SETTINGS, "bundle.pem": bundle}.items():
        (folder / name).write_text(text)
    (folder / "cacerts").write_bytes(as_key_store(bundle))


def with_trust(config: str) -> str:
    """A variable that the image or the Dockerfile sets is kept. Java's gains an option in front."""
    spec = json.loads(config)
    environment = spec["process"].setdefault("env", [])
    java = "JAVA_TOOL_OPTIONS"
    environment[:] = [
        each.replace("=", f"={VARIABLES[java]} ", 1) if each.startswith(f"{java}=") else each
        for each in environment
    ]
    taken = {each.partition("=")[0] for each in environment}
    environment += [f"{name}={value}" for name, value in VARIABLES.items() if name not in taken]
    spec.setdefault("mounts", []).append(
        {"destination": FOLDER, "type": "bind", "source": SOURCE, "options": ["bind", "ro"]}
    )
    return json.dumps(spec)


def edit_bundles(edit: Callable[[bytes], bytes]) -> None:
    """Edits the bundles under the current directory in place, and keeps their times."""
    for path in map(Path, IMAGES_BUNDLES):
        if not os.path.isfile(path) or (status := path.stat()).st_size > MAX_BUNDLE_BYTES:
            continue
        before = path.read_bytes()
        if (after := edit(before)) != before:
            path.write_bytes(after)
            os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def lend(root: bytes) -> None:
    edit_bundles(lambda bundle: bundle if root in bundle else bundle + LOAN_MARK + root)


def take_back(root: bytes) -> None:
    edit_bundles(lambda bundle: bundle.replace(LOAN_MARK + root, b""))


def main(arguments: list[str]) -> None:
    root = OWN_ROOT.read_bytes()
    loan = LOANS / arguments[-1]  # The container's name.
    creating = "create" in arguments
    if creating:
        path = Path(arguments[arguments.index("--bundle") + 1], "config.json")
        config = path.read_text(encoding="utf-8")
        path.write_text(with_trust(config), encoding="utf-8")
        LOANS.mkdir(exist_ok=True)
        loan.write_text(str(path.parent / json.loads(config)["root"]["path"]))
    image = loan.read_text()
    if not creating:
        loan.unlink()
    # The image's links must lead to its own files.
    os.chroot(image)
    os.chdir("/")
    (lend if creating else take_back)(root)


if __name__ == "__main__":
    main(sys.argv)
