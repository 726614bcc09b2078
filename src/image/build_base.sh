#!/bin/bash
# Builds the `base` guest image into the empty directory $1. `space` embeds this script and runs it
# as root in mount and pid namespaces of its own. The script's hash names the cache entry.
#
#   root.erofs   the read-only root file system
#   blank.ext4   an empty writable disk, which the guest grows to its shape's size
#   vmlinux      Debian's cloud kernel, uncompressed
#   modules/     the modules that the guest needs to mount its root, named in load order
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
  crc32c-intel libcrc32c erofs overlay
)

cd "$1"
readonly root="$PWD/root"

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
  local sources
  mapfile -t sources < <(host_sources)
  # shellcheck disable=SC2016  # The hooks' own shell expands these.
  mmdebstrap --mode=root --variant=apt --architectures=amd64 --keyring="$keyring" \
    --include="${packages[*]}" \
    --aptopt="$(apt-config dump --no-empty Acquire::http Acquire::https; echo 'Acquire::Retries "3";')" \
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

extract_kernel() {
  dpkg-deb --extract linux-image-*.deb kernel
  local image=(kernel/boot/vmlinuz-*) setup_sectors start length index=10
  setup_sectors=$(($(header_field "${image[0]}" $((0x1f1))) & 0xff))
  start=$(((setup_sectors + 1) * 512 + $(header_field "${image[0]}" $((0x248)))))
  # The payload's last four bytes are its uncompressed size, not part of the zstd frame.
  length=$(($(header_field "${image[0]}" $((0x24c))) - 4))
  dd if="${image[0]}" iflag=skip_bytes,count_bytes skip="$start" count="$length" bs=1M status=none |
    zstd --decompress --quiet >vmlinux
  mkdir modules
  for module in "${modules[@]}"; do
    index=$((index + 1))
    xz --decompress --stdout "$(find kernel -name "$module.ko.xz")" >"modules/$index-$module.ko"
  done
}

step "[1/4] Installing Debian 13 with Python, Node and git (a few minutes)"
install_packages
step "[2/4] Configuring the guest"
configure_root
step "[3/4] Extracting the kernel"
extract_kernel
step "[4/4] Packing the file systems"
mkfs.erofs --quiet root.erofs "$root"
# meta_bg lets the mounted file system grow without limit.
touch blank.ext4
mke2fs -q -t ext4 -b 4096 -i 16384 -I 256 -m 0 -O meta_bg,^resize_inode -J size=16 \
  -E lazy_itable_init=1,lazy_journal_init=1,nodiscard blank.ext4 128M
rm -rf --one-file-system "$root" kernel linux-image-*.deb
sha256sum root.erofs vmlinux modules/* | sha256sum | cut -d' ' -f1 >digest
