#!/bin/bash
# Builds the `base` guest image into the empty directory $1. `space` embeds this script and runs it
# in mount and pid namespaces of its own. $2 is "root", or "rootless" if it is root only in a user
# namespace with one uid, where chown does nothing. The script's hash names the cache entry.
#
#   root.erofs   the read-only root file system
#   blank.ext4   an empty writable disk, which the guest grows to its shape's size
#   vmlinux      Debian's cloud kernel, uncompressed
#   modules/     the modules that the guest needs for its devices and root, named in load order
#   optional/    those that a guest needs to run sandboxes of its own, as in the nested tests
set -euo pipefail
umask 022
export LC_ALL=C PATH="$PATH:/usr/sbin:/sbin"

readonly suite=trixie
readonly keyring=/usr/share/keyrings/debian-archive-keyring.gpg
readonly packages=(
  bash ca-certificates coreutils curl git iproute2 less netbase nodejs npm passwd procps
  python-is-python3 python3 python3-pip python3-venv sudo
)
readonly modules=(
  virtio_mmio virtio_blk failover net_failover virtio_net virtio_balloon virtio-rng
  vsock vmw_vsock_virtio_transport_common vmw_vsock_virtio_transport
  crc32c-intel libcrc32c erofs overlay
)
readonly optional_modules=(
  irqbypass kvm kvm-amd tun veth
  nfnetlink nf_tables nf_defrag_ipv4 nf_defrag_ipv6 nf_tproxy_ipv4 nf_tproxy_ipv6 nft_tproxy
)

cd "$1"
readonly root="$PWD/root" mode=$2

step() { echo "==> $*"; }

# The host's Debian mirrors, for the guest's suite. With none, mmdebstrap uses its default.
host_sources() {
  # shellcheck disable=SC2016  # apt expands these.
  apt-get indextargets --format '$(LABEL) $(REPO_URI)' 'Origin: Debian' | sort -u |
    awk -v suite="$suite" -v key="[signed-by=$keyring]" '
      seen[$1]++ { next }
      $1 == "Debian" { print "deb", key, $2, suite, "main" }
      $1 == "Debian-Security" { print "deb", key, $2, suite "-security main" }'
}

install_packages() {
  local sources rootless=()
  mapfile -t sources < <(host_sources)
  # In a file, because a proxy's address may hold a password.
  apt-config dump --no-empty Acquire::http Acquire::https >apt.conf
  echo 'Acquire::Retries "3";' >>apt.conf
  if [[ $mode == rootless ]]; then
    echo 'APT::Sandbox::User "root";' >>apt.conf
    # mmdebstrap's own /dev needs a second uid.
    # shellcheck disable=SC2016  # The hooks' own shell expands these.
    rootless=(--skip=chroot/mount/dev
      --setup-hook='mkdir -p "$1/dev"; for name in null zero random urandom; do
        touch "$1/dev/$name"; mount --bind "/dev/$name" "$1/dev/$name"; done'
      --customize-hook='for name in null zero random urandom; do umount "$1/dev/$name"; done')
  fi
  # shellcheck disable=SC2016  # The hooks' own shell expands these.
  mmdebstrap --mode=root --variant=apt --architectures=amd64 --keyring="$keyring" \
    --include="${packages[*]}" "${rootless[@]}" \
    --aptopt="$PWD/apt.conf" \
    --dpkgopt=force-unsafe-io \
    --dpkgopt='path-exclude=/usr/share/man/*' \
    --dpkgopt='path-exclude=/usr/share/locale/*' \
    --dpkgopt='path-exclude=/usr/share/doc/*' \
    --dpkgopt='path-include=/usr/share/doc/*/copyright' \
    --dpkgopt='path-include=/usr/share/doc/apt/examples/*' \
    --customize-hook='export APT_CONFIG="$MMDEBSTRAP_APT_CONFIG"
      apt-get download "$(apt-cache depends linux-image-cloud-amd64 |
        sed -n "s/.*Depends: \(linux-image-.*\)/\1/p")"' \
    "$suite" "$root" "${sources[@]}"
}

configure_root() {
  chroot "$root" useradd --create-home --shell /bin/bash --uid 1000 user
  echo 'user ALL=(ALL:ALL) NOPASSWD: ALL' >"$root/etc/sudoers.d/user"
  chmod 0440 "$root/etc/sudoers.d/user"
  # A sandbox is disposable, so pip may install outside a virtual environment.
  rm "$root"/usr/lib/python3*/EXTERNALLY-MANAGED

  # Nothing of the build host stays. The guest agent writes each sandbox's own identity.
  rm -rf "$root"/etc/apt/{sources.list,sources.list.d/*,apt.conf.d/*mmdebstrap} \
    "$root"/etc/dpkg/dpkg.cfg.d/*mmdebstrap "$root"/var/log/{apt/*,*.log} "${root:?}"/dev/*
  cp "$root/usr/share/doc/apt/examples/debian.sources" "$root/etc/apt/sources.list.d/"
  for name in resolv.conf hostname hosts machine-id; do
    rm -f "$root/etc/$name"
    : >"$root/etc/$name"
  done
}

# Reads a 32-bit field of the x86 boot protocol's header.
header_field() { od -An -tu4 -j"$2" -N4 "$1" | tr -d ' '; }

extract_modules() {
  local index=10 module
  mkdir "$1"
  for module in "${@:2}"; do
    index=$((index + 1))
    xz --decompress --stdout "$(find kernel -name "$module.ko.xz")" >"$1/$index-$module.ko"
  done
}

extract_kernel() {
  dpkg-deb --extract linux-image-*.deb kernel
  local image=(kernel/boot/vmlinuz-*) setup_sectors start length
  setup_sectors=$(($(header_field "${image[0]}" $((0x1f1))) & 0xff))
  start=$(((setup_sectors + 1) * 512 + $(header_field "${image[0]}" $((0x248)))))
  # The payload's last four bytes are its uncompressed size, not part of the zstd frame.
  length=$(($(header_field "${image[0]}" $((0x24c))) - 4))
  dd if="${image[0]}" iflag=skip_bytes,count_bytes skip="$start" count="$length" bs=1M status=none |
    zstd --decompress --quiet >vmlinux
  extract_modules modules "${modules[@]}"
  extract_modules optional "${optional_modules[@]}"
}

# Under fakeroot: gives the few files that are not root's the owners that chown could not.
# Debian fixes these ids: shadow and _apt are 42, utmp is 43 and mail is 8.
pack_with_owners() {
  chown -R 1000:1000 "$1/home/user"
  chgrp 42 "$1"/etc/{,g}shadow{,-} "$1"/usr/bin/{chage,expiry} "$1/usr/sbin/unix_chkpwd"
  chmod g+s "$1"/usr/bin/{chage,expiry} "$1/usr/sbin/unix_chkpwd"
  chown 42 "$1"/var/{cache/apt/archives,lib/apt/lists}/partial
  chgrp 43 "$1"/var/log/{lastlog,btmp,wtmp}
  chgrp 8 "$1/var/mail"
  mkfs.erofs --quiet root.erofs "$1"
}

step "[1/4] Installing Debian 13 with Python, Node and git (a few minutes)"
install_packages
step "[2/4] Configuring the guest"
configure_root
step "[3/4] Extracting the kernel"
extract_kernel
step "[4/4] Packing the file systems"
if [[ $mode == root ]]; then
  mkfs.erofs --quiet root.erofs "$root"
else
  FAKEROOTDONTTRYCHOWN=1 fakeroot bash -ec "$(declare -f pack_with_owners); pack_with_owners root"
fi
# meta_bg lets the mounted file system grow without limit.
touch blank.ext4
mke2fs -q -t ext4 -b 4096 -i 16384 -I 256 -m 0 -O meta_bg,^resize_inode -J size=16 \
  -E lazy_itable_init=1,lazy_journal_init=1,nodiscard blank.ext4 128M
rm -rf --one-file-system "$root" apt.conf kernel linux-image-*.deb
# Without root, VMMs run under the uid that owns these.
chmod a=r root.erofs vmlinux
sha256sum root.erofs vmlinux modules/* | sha256sum | cut -d' ' -f1 >digest
