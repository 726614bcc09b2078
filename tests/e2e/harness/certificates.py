"""A certificate authority for the test servers."""

import ipaddress
import subprocess


def openssl(*arguments):
    subprocess.run(["openssl", *map(str, arguments)], check=True, capture_output=True)


def is_address(name):
    try:
        return bool(ipaddress.ip_address(name))
    except ValueError:
        return False


class Authority:
    NAME = "Test internet root"

    def __init__(self, directory):
        self.directory = directory
        self.root = directory / "root.pem"
        self.key = directory / "leaf.key"  # One for every site.
        self.root_key = directory / "root.key"
        for key in (self.root_key, self.key):
            openssl("ecparam", "-genkey", "-noout", "-name", "prime256v1", "-out", key)
        self.public_key = directory / "leaf.pub"
        openssl("pkey", "-in", self.key, "-pubout", "-out", self.public_key)
        openssl(
            "req", "-x509", "-config", "/dev/null", "-key", self.root_key, "-out", self.root,
            "-subj", f"/CN={self.NAME}", "-addext", "basicConstraints=critical,CA:TRUE",
            "-addext", "keyUsage=critical,keyCertSign", "-addext", "subjectKeyIdentifier=hash",
        )  # fmt: skip

    def issue(self, name, *, trusted=True, days=30):
        """The path of a new certificate for a name or an address."""
        path, extensions = self.directory / f"{name}.pem", self.directory / f"{name}.cnf"
        kind = "IP" if is_address(name) else "DNS"
        extensions.write_text(f"subjectAltName={kind}:{name}\nextendedKeyUsage=serverAuth\n")
        signer = ["-CA", self.root, "-CAkey", self.root_key, "-force_pubkey", self.public_key]
        openssl(
            "x509", "-new", *(signer if trusted else ["-key", self.key]), "-subj", "/CN=Test site",
            "-days", days, "-extfile", extensions, "-out", path,
        )  # fmt: skip
        return path
