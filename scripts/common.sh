# Shared by the scripts in this folder, which run from the repository's root.
# shellcheck shell=bash

step() { printf '\n==> %s\n' "$*"; }

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Installs those of the named packages that are missing.
install_packages() {
  local package missing=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  step "Installing ${missing[*]}"
  as_root apt-get update -qq || echo "Some package lists could not be updated; carrying on." >&2
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

install_build_packages() {
  if ! command -v apt-get >/dev/null || [[ $(uname -m) != x86_64 ]]; then
    echo "These scripts need Debian 12 or 13, or Ubuntu 24.04, on x86-64." >&2
    exit 1
  fi
  # Debian 12's default Boost is older than its 1.81, the first with URL.
  local boost=1.83
  if grep -qx 'VERSION_CODENAME=bookworm' /etc/os-release; then boost=1.81; fi
  install_packages \
    ccache clang-19 cmake lld-19 ninja-build pkgconf \
    "libboost$boost-dev" "libboost-json$boost-dev" "libboost-url$boost-dev" \
    libarchive-dev libcli11-dev libexpected-dev libseccomp-dev libspdlog-dev libsqlite3-dev \
    libssl-dev libtomlplusplus-dev libzstd-dev zlib1g-dev \
    libc-ares-dev libldns-dev libmnl-dev libnftables-dev libnghttp2-dev \
    ca-certificates curl qemu-system-x86 \
    debian-archive-keyring e2fsprogs erofs-utils fakeroot mmdebstrap xz-utils zstd
}

# Installed, the first would start a registry on this machine, and the second replace its busybox.
unpack_packages() {
  if [[ -d build/unpacked ]]; then return; fi
  step "Unpacking a registry, and the parts of the tests' images"
  local package packages=(docker-registry busybox-static musl musl-dev)
  rm -rf build/unpacking
  mkdir -p build/unpacking/root
  (cd build/unpacking && { apt-get download -qq "${packages[@]}" ||
    { as_root apt-get update -qq && apt-get download -qq "${packages[@]}"; }; })
  for package in build/unpacking/*.deb; do dpkg-deb --extract "$package" build/unpacking/root; done
  mv build/unpacking/root build/unpacked
  rm -r build/unpacking
}

# build PRESET [TARGET...]
build() {
  step "Building ($1)"
  cmake --preset "$1" --log-level=WARNING >/dev/null
  # Otherwise ccache preprocesses each file that it lacks, precompiled headers and all.
  CCACHE_DEPEND=1 cmake --build --preset "$1" --target "${@:2}"
}
