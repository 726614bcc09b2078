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

require_supported_system() {
  local needs="These scripts need Debian 12 or 13, or Ubuntu 24.04, on x86-64."
  if ! command -v apt-get >/dev/null || [[ $(uname -m) != x86_64 ]]; then
    echo "$needs" >&2
    exit 1
  fi
  # Compare code names, because derived distributions keep them.
  local older='stretch|buster|bullseye|bionic|focal|jammy'
  if grep -qxE "(VERSION|UBUNTU|DEBIAN)_CODENAME=\"?($older)\"?" /etc/os-release; then
    echo "$needs This system is too old to build space and its Debian 13 guests." >&2
    exit 1
  fi
}

install_build_packages() {
  require_supported_system
  # Debian 12's default Boost is older than its 1.81, the first with URL.
  local boost=1.83
  if grep -qx 'VERSION_CODENAME=bookworm' /etc/os-release; then boost=1.81; fi
  install_packages \
    ccache clang-19 cmake dpkg-dev lld-19 ninja-build pkgconf \
    "libboost$boost-dev" "libboost-json$boost-dev" "libboost-url$boost-dev" \
    libarchive-dev libcli11-dev libexpected-dev libseccomp-dev libspdlog-dev libsqlite3-dev \
    libbrotli-dev libssl-dev libtomlplusplus-dev libzstd-dev zlib1g-dev \
    libc-ares-dev libldns-dev libmnl-dev libnftables-dev libnghttp2-dev \
    libcurl4-openssl-dev libpq-dev prometheus-cpp-dev \
    ca-certificates curl qemu-system-x86 \
    debian-archive-keyring e2fsprogs erofs-utils fakeroot mmdebstrap xz-utils zstd
}

# unpack_into DIRECTORY PACKAGE...
# Unpacks this distribution's packages, without their dependencies, instead of installing them.
unpack_into() {
  if [[ -d $1 ]]; then return; fi
  local package packages=("${@:2}")
  step "Unpacking ${packages[*]}"
  rm -rf build/unpacking
  mkdir -p build/unpacking/root
  (cd build/unpacking && { apt-get download -qq "${packages[@]}" ||
    { as_root apt-get update -qq && apt-get download -qq "${packages[@]}"; }; })
  for package in build/unpacking/*.deb; do dpkg-deb --extract "$package" build/unpacking/root; done
  mv build/unpacking/root "$1"
  rm -r build/unpacking
}

# unpack_debian_13 DIRECTORY PACKAGE,...
# Unpacks Debian 13's packages with their dependencies, on any host and without root. It downloads
# from the host's mirror of Debian, or from mmdebstrap's default if the host has none.
unpack_debian_13() (
  keyring=/usr/share/keyrings/debian-archive-keyring.gpg
  mapfile -t -n 1 mirror < <(apt-get indextargets 'Label: Debian' \
    --format "deb [signed-by=$keyring] \$(REPO_URI) trixie main")
  mkdir -p build
  work=$(mktemp -d "$PWD/$1.XXXXXX")
  trap 'rm -rf --one-file-system "$work"' EXIT
  # In a file, because a proxy's address may hold a password.
  apt-config dump --no-empty Acquire::http Acquire::https >"$work/apt.conf"
  echo "Acquire::Retries \"3\"; APT::Sandbox::User \"$(id -un)\";" >>"$work/apt.conf"

  mode=root
  ((EUID == 0)) || mode=chrootless
  mmdebstrap --quiet --mode="$mode" --variant=extract --keyring="$keyring" \
    --aptopt="$work/apt.conf" --include="$2" trixie "$work/root" "${mirror[@]}"
  rm -rf "$1"
  mkdir "$1"
  mv "$work/root"/{etc,usr} "$1/"
)

# Installing docker-registry would start a registry here, and busybox-static would replace busybox.
unpack_packages() { unpack_into build/unpacked docker-registry busybox-static musl musl-dev; }

# The tests start servers of their own, so the package is kept from starting one.
install_postgres() {
  if compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null; then return; fi
  local setting=/etc/postgresql-common/createcluster.d/space-tests.conf status=0
  install_packages postgresql-common
  as_root mkdir -p "${setting%/*}"
  as_root tee "$setting" <<<'create_main_cluster = false' >/dev/null
  install_packages postgresql || status=$?
  as_root rm "$setting"
  return "$status"
}

# install_from_conda NAME PACKAGE...
# Installs what Debian lacks into build/NAME.
install_from_conda() {
  local prefix=$PWD/build/$1
  if [[ $(cat "$prefix/packages" 2>/dev/null) == "${*:2}" ]]; then return; fi
  if ! command -v micromamba >/dev/null; then
    echo "The tests need ${*:2} from conda-forge. Install micromamba, and put it on PATH." >&2
    exit 1
  fi
  step "Installing ${*:2}"
  rm -rf "$prefix"
  micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge \
    "${@:2}"
  echo "${*:2}" >"$prefix/packages"
}

# Installs the servers that scripts/with-stores starts.
install_stores() {
  install_postgres
  if [[ ! -d build/debian-13 ]]; then
    step "Unpacking Debian 13's PgBouncer, libcurl and libpq"
    unpack_debian_13 build/debian-13 pgbouncer,libcurl4t64,libpq5
  fi
  install_from_conda seaweedfs seaweedfs=4.18
}

# build PRESET [TARGET...]
build() {
  step "Building ($1)"
  cmake --preset "$1" --log-level=WARNING >/dev/null
  # Without CCACHE_DEPEND, each cache miss preprocesses its file and the precompiled headers.
  CCACHE_DEPEND=1 cmake --build --preset "$1" --target "${@:2}"
}
