"""Small container images, made from the host's own files, in each form that users bring them."""

import gzip
import hashlib
import io
import json
import re
import subprocess
import tarfile
import tempfile
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path

from .tools import TOOLS, require

OCI = "application/vnd.oci.image"
MANIFEST = f"{OCI}.manifest.v1+json"
ACCOUNTS = {
    "etc/passwd": "root:x:0:0::/root:/bin/sh\napp:x:1234:4321::/home/app:/bin/sh\n",
    "etc/group": "root:x:0:\nstaff:x:4321:\n",
}


def unpacked(pattern):
    """A file of a package that scripts/test has unpacked."""
    found = (each for each in (TOOLS / "unpacked").glob(f"**/{pattern}") if each.is_file())
    return require(next(found, None), pattern)


def digest_of(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


@dataclass(frozen=True)
class Entry:
    data: bytes = b""
    mode: int = 0o644
    type: bytes = tarfile.REGTYPE
    linkname: str = ""
    uid: int = 0
    gid: int = 0


def program(data):
    return Entry(data, 0o755)


def folder(mode=0o755, uid=0, gid=0):
    return Entry(mode=mode, type=tarfile.DIRTYPE, uid=uid, gid=gid)


def symlink(target):
    return Entry(mode=0o777, type=tarfile.SYMTYPE, linkname=target)


def tar(entries):
    """Takes text, bytes or an Entry for each name. Names are written as they are, in order."""
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for name, entry in entries.items():
            if not isinstance(entry, Entry):
                entry = Entry(entry.encode() if isinstance(entry, str) else entry)
            header = tarfile.TarInfo(name)
            header.size = len(entry.data)
            for attribute in ("mode", "type", "linkname", "uid", "gid"):
                setattr(header, attribute, getattr(entry, attribute))
            archive.addfile(header, io.BytesIO(entry.data))
    return packed.getvalue()


@dataclass(frozen=True)
class Layer:
    blob: bytes  # A gzipped tar.
    diff_id: str

    @property
    def digest(self):
        return digest_of(self.blob)

    @classmethod
    def of(cls, entries):
        plain = tar(entries)
        return cls(gzip.compress(plain, 1, mtime=0), digest_of(plain))

    @classmethod
    def of_zeros(cls, name, mebibytes):
        """About a thousandth of its unpacked size."""
        header = tarfile.TarInfo(name)
        header.size = mebibytes << 20
        whole, packed, zeros = hashlib.sha256(), io.BytesIO(), bytes(1 << 20)
        with gzip.GzipFile(fileobj=packed, mode="wb", compresslevel=6, mtime=0) as stream:
            for piece in (header.tobuf(), *[zeros] * mebibytes, bytes(1024)):
                whole.update(piece)
                stream.write(piece)
        return cls(packed.getvalue(), "sha256:" + whole.hexdigest())


def descriptor(media_type, data):
    return {"mediaType": media_type, "digest": digest_of(data), "size": len(data)}


@dataclass(frozen=True)
class Image:
    layers: tuple
    settings: dict = field(default_factory=dict)  # Env, User, WorkingDir, Cmd...
    architecture: str = "amd64"

    def plus(self, layer=None, **settings):
        more = [Layer.of(layer) if isinstance(layer, dict) else layer] if layer else []
        return replace(self, layers=(*self.layers, *more), settings=self.settings | settings)

    @cached_property
    def config(self):
        described = {
            "architecture": self.architecture,
            "os": "linux",
            "created": "2020-01-01T00:00:00Z",
            "config": self.settings,
            "rootfs": {"type": "layers", "diff_ids": [each.diff_id for each in self.layers]},
            "history": [{"created": "2020-01-01T00:00:00Z"} for _ in self.layers],
        }
        return json.dumps(described).encode()

    @cached_property
    def manifest(self):
        described = {
            "schemaVersion": 2,
            "mediaType": MANIFEST,
            "config": descriptor(f"{OCI}.config.v1+json", self.config),
            "layers": [descriptor(f"{OCI}.layer.v1.tar+gzip", each.blob) for each in self.layers],
        }
        return json.dumps(described).encode()

    @property
    def digest(self):
        return digest_of(self.manifest)

    @property
    def blobs(self):
        return [self.config, *(each.blob for each in self.layers)]

    def write_layout(self, directory):
        (directory / "blobs/sha256").mkdir(parents=True)
        for data in (*self.blobs, self.manifest):
            (directory / "blobs" / digest_of(data).replace(":", "/")).write_bytes(data)
        index = {"schemaVersion": 2, "manifests": [descriptor(MANIFEST, self.manifest)]}
        (directory / "index.json").write_text(json.dumps(index))
        (directory / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
        return directory

    def write_docker_archive(self, path, name="saved:latest"):
        """As `docker save` wrote it before Docker 25, with no OCI index."""
        layers = {
            f"{each.diff_id.removeprefix('sha256:')}/layer.tar": gzip.decompress(each.blob)
            for each in self.layers
        }
        config = digest_of(self.config).removeprefix("sha256:") + ".json"
        manifest = [{"Config": config, "RepoTags": [name], "Layers": list(layers)}]
        path.write_bytes(
            tar({**layers, config: self.config, "manifest.json": json.dumps(manifest)})
        )
        return path


@cache
def busybox():
    """A shell and its tools in one static program, and the accounts `root` and `app`."""
    binary = unpacked("bin/busybox")
    tools = set(subprocess.check_output([binary, "--list"], text=True).split()) - {"busybox"}
    entries = {
        "bin": folder(),
        "bin/busybox": program(binary.read_bytes()),
        **{f"bin/{each}": symlink("busybox") for each in sorted(tools)},
        "etc": folder(),
        **ACCOUNTS,
        "home": folder(),
        "home/app": folder(uid=1234, gid=4321),
        "root": folder(0o700),
        "tmp": folder(0o1777),
    }
    return Image((Layer.of(entries),), {"Env": ["PATH=/bin"]})


GREET = b"""
int printf(const char*, ...);
char* getenv(const char*);
int getuid(void);
int main(int count, char** words) {
  printf("%s, %s, from uid %d\\n", getenv("GREETING"), words[count - 1], getuid());
  return 0;
}
"""


@cache
def on_musl():
    """musl and one program that needs it, /opt/greet. It has no shell, /etc, /tmp or /proc."""
    libc, loader = unpacked("x86_64-linux-musl/libc.so"), "lib/ld-musl-x86_64.so.1"
    with tempfile.TemporaryDirectory() as name:
        output = Path(name, "greet")
        command = ["clang-19", "-fuse-ld=lld", "-no-pie", "-nostdlib", "-o", output]
        command += ["-xc", "-", "-xnone", unpacked("crt1.o"), f"-L{libc.parent}", "-lc"]
        subprocess.run([*command, f"-Wl,--dynamic-linker=/{loader}"], input=GREET, check=True)
        entries = {"opt/greet": program(output.read_bytes()), loader: program(libc.read_bytes())}
    return Image((Layer.of(entries),), {"Env": ["PATH=/opt", "GREETING=hello"], "User": "777"})


def libraries_of(programs):
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    return [Path(each) for each in re.findall(r"(/\S+) \(0x", listing)]


def from_the_host(paths):
    return {
        str(each.relative_to("/")): Entry(each.read_bytes(), each.stat().st_mode & 0o777)
        for each in sorted(set(paths))
    }


@cache
def with_bash():
    """E2B's clients run every command with /bin/bash."""
    bash = Path("/bin/bash")
    return busybox().plus(from_the_host([bash, *libraries_of([bash])]))


@cache
def python_and_git():
    """The host's Python, pip and git, with the libraries that they load."""
    python = Path("/usr/bin/python3").resolve()
    unused = {"test", "idlelib", "lib2to3", "tkinter", "pydoc_data", "EXTERNALLY-MANAGED"}
    library = [
        each
        for each in Path("/usr/lib", python.name).rglob("*")
        if each.is_file() and unused.isdisjoint(each.parts) and each.suffix not in (".a", ".pyc")
    ]
    programs = [python, Path("/usr/bin/git"), Path("/usr/lib/git-core/git-remote-https")]
    linked = [*programs, *(each for each in library if "lib-dynload" in each.parts)]
    pip = next(Path("/usr/share/python-wheels").glob("pip-*.whl"))
    entries = from_the_host([*programs, *library, *libraries_of(linked)]) | {
        "usr/bin/python3": symlink(python.name),
        "usr/lib/git-core/git": symlink("/usr/bin/git"),
        "opt/pip.whl": pip.read_bytes(),
    }
    return busybox().plus(entries, Env=["PATH=/usr/bin:/bin", "PYTHONPATH=/opt/pip.whl"])
