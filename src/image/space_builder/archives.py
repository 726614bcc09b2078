"""Contexts, OCI layouts and `docker save` archives."""

import hashlib
import os
from pathlib import Path

from .job import Failure
from .tools import ask, run

STEP = "reading the archive"
# Manifests and configs are smaller than this. skopeo checks layers as it reads them.
DOCUMENT_BYTES = 4 * 1024 * 1024


def unpack(step: str, archive: Path, folder: Path) -> None:
    """tar refuses a name with "..", and follows no link that the archive itself made."""
    folder.mkdir(parents=True, exist_ok=True)
    run(
        step,
        "tar",
        "--extract",
        "--no-same-owner",
        "--same-permissions",
        "--warning=no-timestamp",
        "--warning=no-unknown-keyword",
        "-f",
        archive,
        "-C",
        folder,
    )
    archive.unlink()


def check_documents(layout: Path) -> None:
    for algorithm in ("sha256", "sha512"):
        for blob in (layout / "blobs" / algorithm).glob("*"):
            if blob.is_symlink() or not blob.is_file():
                raise Failure(STEP, f"the blob {blob.name} is not a plain file")
            if blob.stat().st_size > DOCUMENT_BYTES:
                continue
            if hashlib.new(algorithm, blob.read_bytes()).hexdigest() != blob.name:
                raise Failure(STEP, f"the blob {algorithm}:{blob.name} does not match its digest")


def transport(archive: Path, image: str) -> str:
    """How skopeo names the archive's one image, or the one called `image`."""
    names = {os.path.normpath(name) for name in ask(STEP, "tar", "-tf", archive).splitlines()}
    choice = f":{image}" if image else ""
    # A new `docker save` is both, and its index may list platforms that it does not hold.
    if "manifest.json" in names:
        return f"docker-archive:{archive}{choice}"
    if "index.json" not in names:
        raise Failure(
            STEP,
            "it has no index.json, as an OCI layout would, and no manifest.json, "
            "as `docker save` writes",
        )
    layout = archive.with_name("layout")
    unpack(STEP, archive, layout)
    check_documents(layout)
    return f"oci:{layout}{choice}"
