"""Makes RUN steps trust the gateway's root, in a way that no layer records.

The container runtime's wrapper runs this file with the runtime's arguments. It adds variables and
one mount to the container that is about to be made. The mount is under /dev, which is not in the
image, so not even its mount point stays. The image's own bundle is left alone, as packages rewrite
that.
"""

import json
import sys

SOURCE = "/var/lib/builder/trust"
FOLDER = "/dev/.trust"
BUNDLE = f"{FOLDER}/bundle.pem"
SETTINGS = {
    "apt.conf": f'Acquire::https::CAInfo "{BUNDLE}";\n',
    "wgetrc": f"ca_certificate = {BUNDLE}\n",
}
VARIABLES = {
    "APT_CONFIG": f"{FOLDER}/apt.conf",
    "SYSTEM_WGETRC": f"{FOLDER}/wgetrc",
    "AWS_CA_BUNDLE": BUNDLE,
    "CARGO_HTTP_CAINFO": BUNDLE,
    "CURL_CA_BUNDLE": BUNDLE,
    "GIT_SSL_CAINFO": BUNDLE,
    "NODE_EXTRA_CA_CERTS": BUNDLE,
    "PIP_CERT": BUNDLE,
    "REQUESTS_CA_BUNDLE": BUNDLE,
    "SSL_CERT_FILE": BUNDLE,
}


def with_trust(config: str) -> str:
    """A variable that the image or the Dockerfile sets is kept."""
    spec = json.loads(config)
    environment = spec["process"].setdefault("env", [])
    taken = {each.partition("=")[0] for each in environment}
    environment += [f"{name}={value}" for name, value in VARIABLES.items() if name not in taken]
    spec.setdefault("mounts", []).append(
        {"destination": FOLDER, "type": "bind", "source": SOURCE, "options": ["bind", "ro"]}
    )
    return json.dumps(spec)


if __name__ == "__main__":
    path = f"{sys.argv[sys.argv.index('--bundle') + 1]}/config.json"
    with open(path, encoding="utf-8") as before:
        changed = with_trust(before.read())
    with open(path, "w", encoding="utf-8") as after:
        after.write(changed)
