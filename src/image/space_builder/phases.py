"""The phases that make an image."""

import json
import os
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

from . import archives, dockerfile, registries, trust
from .job import JOB, PARENTS, STATE, TRUST, Failure, Outcome, Request
from .mounts import BIND, NOATIME, READ_ONLY, mount, mount_image, unmount
from .tools import TOO_LARGE, ask, run, say

IMAGE = "localhost/space-result:latest"
READY = Path("/run/space/builder-ready")


def prepare() -> None:
    """Layers need a real file system, so the disk under the root's overlay is mounted again."""
    step = "preparing the builder"
    (device,) = (name for name in os.listdir("/sys/fs/ext4") if name.startswith("vd"))
    disk = Path("/mnt/disk")
    disk.mkdir(exist_ok=True)
    mount(f"/dev/{device}", disk, "ext4", NOATIME)
    (disk / "builder").mkdir(exist_ok=True)
    STATE.mkdir(exist_ok=True)
    mount(disk / "builder", STATE, "", BIND)
    for folder in (JOB, PARENTS, TRUST, STATE / "tmp"):
        folder.mkdir(exist_ok=True)
    # This makes the store, and puts the tools in the memory that every builder shares.
    ask(step, "buildah", "images")
    ask(step, "skopeo", "--version")
    READY.touch()


def import_parent(key: str, config: Outcome) -> str:
    step = "reading the template to build on"
    name = f"localhost/space-parent:{key}"
    if (PARENTS / key).exists():
        return name
    say("Adding the template to the layer cache")
    files = JOB / key
    files.mkdir()
    mount(JOB / f"{key}.erofs", files, "erofs", READ_ONLY)
    try:
        container = ask(step, "buildah", "from", "scratch")
        root = ask(step, "buildah", "mount", container)
        run(step, "cp", "--archive", "--no-target-directory", files, root)
    finally:
        unmount(files)
    # buildah expands a "$" in an argument, but not in a value that it takes from its environment.
    kept = [each for each in config["env"] if "$" in each]
    options = [f"--env={each.split('=')[0] if each in kept else each}" for each in config["env"]]
    options += [f"--workingdir={config['workdir']}", f"--user={config['user']}"]
    options += [f"--entrypoint={json.dumps(config['entrypoint'])}"]
    options += [f"--cmd={json.dumps(config['command'])}"]
    ask(step, "env", "--", *kept, "/usr/bin/buildah", "config", *options, container)
    ask(step, "buildah", "commit", "--quiet", "--rm", "--format=docker", container, name)
    (PARENTS / key).touch()
    return name


def build_dockerfile(request: Request) -> Outcome:
    trust.fill(TRUST)
    context = JOB / "context"
    context.mkdir()
    for number, folder in enumerate(request.folders):
        archives.unpack("unpacking the context", JOB / f"input-{number}", context / folder)
    first = None
    with ExitStack() as names:
        for parent in request.parents:
            image = import_parent(parent["key"], parent["config"])
            if not parent["name"]:
                first = image
                continue
            # buildah tries a short name here before any registry. The next build must not find it.
            step, name = f"naming the template {parent['name']}", f"localhost/{parent['name']}"
            ask(step, "buildah", "tag", image, name)
            names.callback(subprocess.run, ["buildah", "rmi", name], capture_output=True)
        return {"repeatable": not dockerfile.build(request, context, IMAGE, first).fetched}


def build(request: Request) -> Outcome:
    registries.write_logins(request)
    try:
        if request.source == "dockerfile":
            return build_dockerfile(request)
        if request.source == "registry":
            step, source = f"pulling {request.image}", registries.transport(request.image)
        else:
            step, source = archives.STEP, archives.transport(JOB / "input-0", request.image)
        run(
            step,
            "skopeo",
            "copy",
            "--retry-times=2",
            "--remove-signatures",
            source,
            f"containers-storage:{IMAGE}",
        )
        return {"repeatable": True}
    finally:
        # The next build may start from a snapshot of this VM.
        shutil.rmtree(JOB)
        JOB.mkdir()


def config_of(image: Outcome) -> Outcome:
    """What a template takes from an OCI image's configuration."""
    platform = f"{image.get('os') or 'linux'}/{image.get('architecture') or 'amd64'}"
    if platform != "linux/amd64":
        raise Failure("checking the image", f"it is for {platform}, and sandboxes are linux/amd64")
    config = image.get("config") or {}
    return {
        "env": config.get("Env") or [],
        "workdir": config.get("WorkingDir") or "",
        "user": config.get("User") or "",
        "entrypoint": config.get("Entrypoint") or [],
        "command": config.get("Cmd") or [],
    }


def pack(request: Request) -> Outcome:
    step = "packing the image"
    say("Packing the image")
    image = ask(step, "skopeo", "inspect", "--config", f"containers-storage:{IMAGE}")
    config = config_of(json.loads(image))
    root = mount_image(IMAGE)
    run(step, "mkfs.erofs", "--quiet", "-b4096", JOB / "root.erofs", root)
    if (JOB / "root.erofs").stat().st_size > request.max_image_bytes:
        raise Failure(step, TOO_LARGE)
    return {"config": config}
