#!/bin/bash
# Builds the `code-interpreter-v1` guest image, by adding to the base image in the directory $3.
# shellcheck source=src/image/build_addition.sh
source "$(dirname "$0")/build_addition.sh"

readonly packages=(python3-ipykernel python3-matplotlib python3-pandas)
# A quarter of the bytes, and nothing reads them. NumPy does import from its own tests.
readonly unused=(
  "$python"/{matplotlib,'mpl_toolkits/*',pandas,'scipy/*','sympy/*'}/'tests/*'
  '/usr/share/unicode/*'
)

# The image is read-only, and an emulated guest takes minutes over this.
compile_python() {
  chroot "$root" find "$python" \( -name tests -o -name debugpy -o -name jedi \) -prune \
    -o -name '*.py' -print0 |
    xargs -0 -n 250 -P "$(nproc)" chroot "$root" /usr/bin/python3 -I -m compileall -q ||
    (($? == 123)) # A file that does not compile is one that nothing imports.
}

step "[1/4] Unpacking the base image"
unpack_base
mount_devices
step "[2/4] Installing Jupyter, pandas and matplotlib (about a minute)"
configure_apt "${unused[@]}"
install_packages "${packages[@]}" >&2
cp --recursive recipe/space_interpreter "$root$python/"
step "[3/4] Compiling Python's modules"
compile_python >&2
unmount_devices
step "[4/4] Packing the file system"
finish_image
