#!/bin/bash
# node.sh CGROUP
# Makes the namespaces of a Kubernetes node that changes nothing on this machine, prints "ready",
# and stays as their init. Its cgroups are all under CGROUP. The caller gives it a network namespace.
set -euo pipefail

hierarchies() { findmnt --raw --noheadings --types cgroup,cgroup2 --output TARGET,FSTYPE,FS-OPTIONS; }

if [[ $1 != --inside ]]; then
  exec unshare --mount --pid --uts --ipc --mount-proc --kill-child bash "$0" --inside "$1"
fi

if (($# == 2)); then
  while read -r path type _; do
    # On v1 it can stay within its caller's cgroup, and so within its limits.
    if [[ $type == cgroup ]]; then
      members=$(grep -rlsx --include=cgroup.procs $$ "$path") || [[ $members ]]
      path=${members%/*}
    fi
    mkdir "$path/$2"
    if [[ $type == cgroup && -e $path/cpuset.cpus ]]; then
      for name in cpus mems; do cat "$path/cpuset.$name" >"$path/$2/cpuset.$name"; done
    fi
    echo 0 >"$path/$2/cgroup.procs"
  done < <(hierarchies)
  exec unshare --cgroup bash "$0" "$@" --in-cgroup
fi

# Mounted afresh, each hierarchy has the node's cgroup as its root.
mounts=$(hierarchies)
links=$(find /sys/fs/cgroup -maxdepth 1 -type l -printf '%l %p\n')
umount --lazy /sys
mount -t sysfs sysfs /sys
mount -o remount,bind,ro /sys
if [[ $mounts != '/sys/fs/cgroup cgroup2 '* ]]; then mount -t tmpfs cgroups /sys/fs/cgroup; fi
while read -r path type options; do
  mkdir -p "$path"
  mount -t "$type" -o "$options" "$type" "$path"
done <<<"$mounts"
while read -r target link; do
  if [[ $link ]]; then ln -s "$target" "$link"; fi
done <<<"$links"
# On cgroup v2, one that hands controllers down can hold no process.
if [[ -e /sys/fs/cgroup/cgroup.controllers ]]; then
  mkdir /sys/fs/cgroup/init
  echo 0 >/sys/fs/cgroup/init/cgroup.procs
  controllers=$(</sys/fs/cgroup/cgroup.controllers)
  echo "+${controllers// / +}" >/sys/fs/cgroup/cgroup.subtree_control
fi

for path in /run /var/lib /var/log; do mount -t tmpfs -o mode=755 node "$path"; done

# A privileged pod gets each of its node's devices. These are copies, with no disk and no KVM.
mkdir /run/dev
mount -t tmpfs -o mode=755 node /run/dev
(cd /dev && cp -a --parents full kmsg net/tun null random tty urandom zero /run/dev)
ln -s /proc/self/fd /run/dev/fd
mkdir /run/dev/shm
mount --move /run/dev /dev

# The machine's settings are read-only here, and kubelet is shown the values that it insists on.
# Those under net/ belong to the namespace.
for path in /proc/sys/*; do
  if [[ $path != */net ]]; then mount --bind -o ro "$path" "$path"; fi
done
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  name=${setting%=*}
  echo "${setting#*=}" >"/run/${name##*/}"
  mount --bind "/run/${name##*/}" "/proc/sys/$name"
done
mount --make-rshared /

echo ready
while :; do sleep 3600 & wait; done
