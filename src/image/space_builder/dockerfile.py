"""Building a Dockerfile. buildah gives it its meaning; this finds it, and follows the steps."""

import codecs
import re
from pathlib import Path

from .job import JOB, Failure, Request
from .tools import DISK_FULL, run

STEP = "reading the Dockerfile"
MAX_BYTES = 4 * 1024 * 1024


def plain_text(data: bytes) -> bytes:
    """Without what Windows' editors add: a byte order mark, UTF-16, and carriage returns."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = data.decode("utf-16", errors="replace").encode()
    return data.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")


def first_of(context: Path, names: list[str]) -> tuple[str, bytes] | None:
    for name in names:
        path = (context / name).resolve()
        if not path.is_relative_to(context.resolve()):
            raise Failure(STEP, f"{name} leads out of the context")
        if not path.is_file():
            continue
        if path.stat().st_size > MAX_BYTES:
            raise Failure(STEP, f"{name} is larger than {MAX_BYTES} bytes")
        return name, plain_text(path.read_bytes())
    return None


def read(request: Request, context: Path) -> tuple[bytes, bytes]:
    """The Dockerfile, and the patterns of what it may not copy."""
    ignore_files = [".dockerignore", ".containerignore"]
    if request.dockerfile_text:
        text = plain_text(request.dockerfile_text.encode())
    else:
        names = [request.dockerfile] if request.dockerfile else ["Dockerfile", "Containerfile"]
        found = first_of(context, names)
        if not found:
            raise Failure(STEP, f"the context has no file {names[0]}")
        name, text = found
        ignore_files.insert(0, f"{name}.dockerignore")
    ignored = first_of(context, ignore_files)
    return text, ignored[1] if ignored else b""


class Progress:
    """Follows buildah's output."""

    def __init__(self) -> None:
        self.step = STEP
        self.instruction = 0
        # Whether an ADD may have fetched something, which the next build must look at again.
        self.fetched = False

    def see(self, line: str) -> None:
        found = re.match(r"(?:\[\d+/\d+\] )?STEP (\d{1,6})(?:/\d+)?: (.*)", line)
        if not found:
            return
        self.step = line[:200]
        self.instruction = int(found[1])
        if re.match(r"ADD\s.*(://|git@|\$)", found[2], re.IGNORECASE):
            self.fetched = True

    def failure(self, message: str) -> Failure:
        message = re.sub(r'^building at STEP ".*?": ', "", message)
        return Failure(self.step, message, 0 if message == DISK_FULL else self.instruction)


def build(request: Request, context: Path, tag: str, parent: str | None) -> Progress:
    text, ignored = read(request, context)
    (JOB / "Dockerfile").write_bytes(text)
    (JOB / "ignored").write_bytes(ignored)
    options = [
        f"--file={JOB}/Dockerfile",
        f"--ignorefile={JOB}/ignored",
        f"--tag={tag}",
        "--layers",
        "--force-rm",
        "--format=docker",  # OCI's has no SHELL or ONBUILD.
        "--network=host",
        "--isolation=oci",
        "--runtime=/usr/bin/space-runtime",
        # Unlike "always", "newer" makes do with a template that no registry has.
        f"--pull={'newer' if request.parents else 'always'}" if request.pull else "--pull=missing",
        *(f"--build-arg={name}={value}" for name, value in request.arguments.items()),
    ]
    if request.target:
        options.append(f"--target={request.target}")
    if request.no_cache:
        options.append("--no-cache")
    if parent:
        options.append(f"--from={parent}")
    progress = Progress()
    try:
        run(
            STEP,
            "buildah",
            "--cgroup-manager=cgroupfs",
            "build",
            *options,
            context,
            watch=progress.see,
        )
    except Failure as failure:
        raise progress.failure(str(failure)) from None
    return progress
