#!/bin/bash
# Builds the `base` guest image. Beside what build_common.sh lists, it leaves optional/: the modules
# that a guest needs to run sandboxes of its own, as in the nested tests.
# shellcheck source=src/image/build_common.sh
source "$(dirname "$0")/build_common.sh"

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

install_packages() {
  local sources rootless=()
  # With none, mmdebstrap uses its default.
  mapfile -t sources < <(host_sources)
  write_apt_conf
  if [[ $mode == rootless ]]; then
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
    --aptopt="$PWD/apt.conf" "${dpkg_options[@]/#/--dpkgopt=}" \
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
  # So `pip install` and `npm install -g` need no sudo, and every user finds what they install.
  mkdir "$root/code"
  find "$root/usr/local" "$root/code" -type d -exec chmod a+w {} +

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

step "[1/4] Installing Debian 13 with Python, Node and git (a few minutes)"
install_packages
step "[2/4] Configuring the guest"
configure_root
step "[3/4] Extracting the kernel"
extract_kernel
step "[4/4] Packing the file systems"
# meta_bg lets the mounted file system grow without limit.
touch blank.ext4
mke2fs -q -t ext4 -b 4096 -i 16384 -I 256 -m 0 -O meta_bg,^resize_inode -J size=16 \
  -E lazy_itable_init=1,lazy_journal_init=1,nodiscard blank.ext4 128M
rm -rf kernel linux-image-*.deb
finish_image
