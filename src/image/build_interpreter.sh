#!/bin/bash
# Builds the `code-interpreter-v1` guest image, by adding to the base image in the directory $3.
# shellcheck source=src/image/build_common.sh
source "$(dirname "$0")/build_common.sh"

readonly base=$3
readonly packages=(python3-ipykernel python3-matplotlib python3-pandas)
readonly python=/usr/lib/python3/dist-packages
# A quarter of the bytes, and nothing reads them. NumPy does import from its own tests.
readonly unused=(
  "$python"/{matplotlib,'mpl_toolkits/*',pandas,'scipy/*','sympy/*'}/'tests/*'
  '/usr/share/unicode/*'
)

unpack_base() {
  cp --archive --link "$base"/{blank.ext4,vmlinux,modules} .
  # With owners, some versions would lose the set-id bits.
  fsck.erofs --extract="$root" --no-preserve-owner --preserve-perms "$base/root.erofs"
}

# The host's apt, as mmdebstrap uses it, with none of the settings of the host or the guest.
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
    printf 'DPkg::Options:: "--%s";\n' "${dpkg_options[@]}" "${unused[@]/#/path-exclude=}"
  } >>apt.conf
}

install_packages() {
  local name
  configure_apt
  # No service starts here, and compile_python is quicker than one package at a time.
  mkdir "$root/build/skipped"
  for name in invoke-rc.d py3compile; do ln -s /usr/bin/true "$root/build/skipped/$name"; done
  APT_CONFIG="$PWD/apt.conf" apt-get update --error-on=any
  APT_CONFIG="$PWD/apt.conf" DEBIAN_FRONTEND=noninteractive \
    env --unset=TMPDIR apt-get install --yes "${packages[@]}"
  cp --recursive recipe/space_interpreter "$root$python/"
  # Nothing of the build stays.
  rm -rf "$root/build" "$root"/var/log/*.log apt
}

# The image is read-only, and an emulated guest takes minutes over this.
compile_python() {
  chroot "$root" find "$python" \( -name tests -o -name debugpy -o -name jedi \) -prune \
    -o -name '*.py' -print0 |
    xargs -0 -n 250 -P "$(nproc)" chroot "$root" /usr/bin/python3 -I -m compileall -q ||
    (($? == 123)) # A file that does not compile is one that nothing imports.
}

step "[1/4] Unpacking the base image"
unpack_base
for name in null zero random urandom; do
  touch "$root/dev/$name"
  mount --bind "/dev/$name" "$root/dev/$name"
done
mount -t proc proc "$root/proc"
step "[2/4] Installing Jupyter, pandas and matplotlib (about a minute)"
install_packages >&2
step "[3/4] Compiling Python's modules"
compile_python >&2
umount "$root/proc" "$root"/dev/*
rm "$root"/dev/*
step "[4/4] Packing the file system"
finish_image
