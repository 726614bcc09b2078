# Shared by the scripts that add to the base image, which is in the directory $3.
# shellcheck shell=bash
# shellcheck source=src/image/build_common.sh
source "$(dirname "$0")/build_common.sh"

readonly base=$3
# shellcheck disable=SC2034  # The other scripts use it.
readonly python=/usr/lib/python3/dist-packages

unpack_base() {
  cp --archive --link "$base"/{blank.ext4,vmlinux,modules} .
  # With owners, some versions would lose the set-id bits.
  fsck.erofs --extract="$root" --no-preserve-owner --preserve-perms "$base/root.erofs"
}

# The host's apt, as mmdebstrap uses it, with none of the settings of the host or the guest. The
# arguments are patterns of paths to leave out.
configure_apt() {
  mkdir -p apt/{lists/partial,nothing,sources.list.d} "$root/build/archives/partial"
  host_sources >apt/sources.list
  if [[ ! -s apt/sources.list ]]; then
    sed "s|^Signed-By:.*|Signed-By: $keyring|; s|^Types:.*|Types: deb|" \
      "$root/etc/apt/sources.list.d/debian.sources" >apt/sources.list.d/debian.sources
  fi
  write_apt_conf
  {
    cat <<END
Dir "$root";
Dir::Etc "$PWD/apt";
Dir::Etc::parts "nothing";
Dir::Etc::preferencesparts "nothing";
Dir::Etc::trusted "$keyring";
Dir::Etc::trustedparts "nothing";
Dir::State::lists "$PWD/apt/lists";
Dir::State::status "$root/var/lib/dpkg/status";
Dir::Cache "$root/build";
Dir::Log "$PWD/apt";
APT::Architecture "amd64";
APT::Architectures { "amd64"; };
APT::Install-Recommends "false";
Acquire::Languages "none";
DPkg::Chroot-Directory "$root";
DPkg::Install::Recursive "false";
DPkg::Path "/build/skipped:/usr/sbin:/usr/bin:/sbin:/bin";
DPkg::Use-Pty "false";
END
    printf 'DPkg::Options:: "--%s";\n' "${dpkg_options[@]}" "${@/#/path-exclude=}"
  } >>apt.conf
}

mount_devices() {
  local name
  for name in null zero random urandom; do
    touch "$root/dev/$name"
    mount --bind "/dev/$name" "$root/dev/$name"
  done
  mount -t proc proc "$root/proc"
}

unmount_devices() {
  umount "$root/proc" "$root"/dev/*
  rm "$root"/dev/*
}

# After configure_apt.
install_packages() {
  local name
  # No service starts here, and compiling Python's modules is quicker all at once.
  mkdir "$root/build/skipped"
  for name in invoke-rc.d py3compile; do ln -s /usr/bin/true "$root/build/skipped/$name"; done
  APT_CONFIG="$PWD/apt.conf" apt-get update --error-on=any
  APT_CONFIG="$PWD/apt.conf" DEBIAN_FRONTEND=noninteractive \
    env --unset=TMPDIR apt-get install --yes "$@"
  # Nothing of the build stays.
  rm -rf "$root/build" "$root"/var/log/*.log apt
}
