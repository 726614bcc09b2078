#!/bin/bash
# Boots systemd in a container, with a cgroup v2 tree of its own and no unit that it does not need.
# Run it only in a sandbox.
set -euo pipefail

mkdir -p /etc/systemd/system
for target in sysinit basic multi-user network-online shutdown; do
  printf '[Unit]\nDefaultDependencies=no\n' >"/etc/systemd/system/$target.target"
done

echo '+cpu +memory +pids' >/sys/fs/cgroup/cgroup.subtree_control
mkdir /sys/fs/cgroup/machine
export container='test'
# Only the child enters: a cgroup that holds a process cannot hand controllers down.
exec unshare --mount --pid --mount-proc --fork sh -ec '
  echo 0 >/sys/fs/cgroup/machine/cgroup.procs
  exec unshare --cgroup sh -ec "
    umount /sys/fs/cgroup
    mount -t cgroup2 none /sys/fs/cgroup
    mount -t tmpfs none /run
    exec /usr/lib/systemd/systemd --unit=multi-user.target --log-target=console"'
