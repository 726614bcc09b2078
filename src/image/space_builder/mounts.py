"""Mounts, by the old system call: the new ones limit an option to 256 bytes."""

import contextlib
import ctypes
import json
import os
from pathlib import Path

from .job import JOB, STATE

READ_ONLY = 1
NOATIME = 1024
BIND = 4096

libc = ctypes.CDLL(None, use_errno=True)


def check(returned: int, action: str) -> None:
    if returned != 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{action}: {os.strerror(number)}")


def mount(source: str | Path, target: Path, kind: str, flags: int, options: str = "") -> None:
    names = map(os.fsencode, (source, target, kind))
    check(libc.mount(*names, ctypes.c_ulong(flags), options.encode() or None), f"mounting {target}")


def unmount(target: Path) -> None:
    check(libc.umount(os.fsencode(target)), f"unmounting {target}")


def mount_image(name: str) -> Path:
    """Stacks its layers. buildah mounts only containers, and making one runs ONBUILD's steps."""
    store = STATE / "store"
    images = json.loads((store / "overlay-images/images.json").read_bytes())
    (top,) = (image.get("layer") for image in images if name in (image.get("names") or []))
    root, empty = JOB / "root", JOB / "empty"
    root.mkdir()
    empty.mkdir()
    if not top:
        return root
    lower = store / "overlay" / top / "lower"
    layers = [f"{top}/diff", lower.read_text() if lower.exists() else str(empty)]
    with contextlib.chdir(store / "overlay"):
        mount("overlay", root, "overlay", READ_ONLY, f"lowerdir={':'.join(layers)}")
    return root
