"""A throwaway copy of this machine to install into. All that it writes is lost with it."""

import os
import shutil
import subprocess

from .docs import PROJECT
from .server import image_directory, space

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

# The homes and /run are its own, so no package script finds this machine's servers or its systemd.
# Cgroups are shared, and are named after a data directory's path, so every home has a new path.
ENTER = r"""
layers=$1/layers home=$1/home root=$1/layers/root project=$2
overlay() {
  mkdir -p "$layers/$1"/{upper,work} "$3"
  mount -t overlay -o "lowerdir=$2,upperdir=$layers/$1/upper,workdir=$layers/$1/work" none "$3"
}
mount -t tmpfs none "$layers"
overlay system / "$root"
for place in home root run tmp; do mount -t tmpfs none "$root/$place"; done
for place in dev sys; do mount --rbind "/$place" "$root/$place"; done
mount -t tmpfs none "$root/dev/shm"
mount -t proc none "$root/proc"
overlay project "$project" "$root$project"
mkdir -p "$root$home"
mount --bind "$home" "$root$home"
sed -Ei "s|[^:]*(:[^:]*)$|/nonexistent\1|; /^root:/s|/nonexistent|$home|" "$root/etc/passwd"
cd "$root"
pivot_root . mnt
umount --lazy /mnt
echo ready
read -r
"""


class System:
    def __init__(self, directory):
        self.home = directory / "home"
        self.cache = self.home / ".cache/space"
        self.data = self.home / ".local/share/space"
        self.home.mkdir()
        (directory / "layers").mkdir()
        unshare = ["unshare", "--mount", "--propagation=private", "--pid", "--kill-child"]
        self.holder = subprocess.Popen(
            [*unshare, "bash", "-ec", ENTER, "system", directory, PROJECT],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self.holder.stdout.readline() == b"ready\n"
        assert self.run("stat --format=%d /") != str(os.stat("/").st_dev)

    def borrow_image(self, server):
        """Saves building the base image, which needs a mirror, and booting it."""
        self.cache.mkdir(parents=True)
        (self.data / "state").mkdir(parents=True, mode=0o700)
        copy = ["cp", "-a", "--reflink=auto", "--sparse=always"]
        image = image_directory()
        known = image.parent.glob("*-on-kvm")
        subprocess.run([*copy, image, f"{image}.lock", *known, self.cache], check=True)
        saved = [server.state / "snapshots", server.state / "interception-root.pem"]
        subprocess.run([*copy, *saved, self.data / "state"], check=True)
        (self.data / "config.toml").write_text('vm.runtime = "qemu"\npool.size = 0\n')

    def run(self, script, *arguments):
        """As root, in its home. It must succeed."""
        assert self.holder.poll() is None  # Otherwise its pid may have been reused.
        spaces = f"/proc/{self.holder.pid}/ns"
        enter = ["nsenter", f"--mount={spaces}/mnt", f"--pid={spaces}/pid_for_children"]
        result = subprocess.run(
            [*enter, "bash", "-eo", "pipefail", "-c", f"cd\n{script}", "script", *arguments],
            env={"PATH": PATH, "HOME": self.home, "LANG": "C.UTF-8", "PROJECT": PROJECT},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout.strip()

    def hide_project(self):
        self.run('umount "$PROJECT" && mount -t tmpfs none "$PROJECT"')

    def programs(self):
        """The names of its living processes, apart from the shells."""
        listing = self.run("cat /proc/[0-9]*/stat || true")
        found = [line.partition("(")[2].rpartition(") ") for line in listing.splitlines()]
        return {name for name, _, rest in found if not rest.startswith("Z")} - {"bash", "cat"}

    def close(self):
        self.holder.communicate(b"\n")  # All else in its pid namespace ends with it.
        space("shutdown", "--all", "--data-dir", self.data)  # For the cgroups.
        shutil.rmtree(self.home)
