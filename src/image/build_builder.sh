#!/bin/bash
# Builds the `builder` guest image, by adding to the base image in the directory $3.
# shellcheck source=src/image/build_addition.sh
source "$(dirname "$0")/build_addition.sh"

readonly packages=(buildah crun erofs-utils netavark skopeo)

configure_tools() {
  local etc="$root/etc/containers" registry
  # Docker's default registry is the one that the tools' own aliases give for official images.
  registry=$(find "$etc" "$root/usr/share/containers" -name '*shortnames*.conf' \
    -exec sed -n 's|.*= *"\([^/]*\)/library/.*|\1|p' {} + | sort | uniq -c | sort -n |
    awk 'END { print $2 }')
  if [[ -z $registry ]]; then
    echo "the packages name no default registry" >&2
    return 1
  fi
  # With no aliases, a short name means what it does to Docker.
  rm -f "$etc"/registries.conf.d/*
  echo "unqualified-search-registries = [\"$registry\"]" >"$etc/registries.conf"
  echo '{"default": [{"type": "insecureAcceptAnything"}]}' >"$etc/policy.json"
  cat >"$etc/storage.conf" <<END
[storage]
driver = "overlay"
graphroot = "/var/lib/builder/store"
runroot = "/var/lib/builder/run"
END
  cat >"$root/usr/bin/space-runtime" <<END
#!/bin/sh
# crun, for containers that trust the gateway.
case " \$* " in *" create "* | *" delete "*) /usr/bin/python3 -I -S $python/space_builder/trust.py "\$@" || exit ;; esac
exec /usr/bin/crun "\$@"
END
  chmod 0755 "$root/usr/bin/space-runtime"
  cp --recursive recipe/space_builder "$root$python/"
  chroot "$root" /usr/bin/python3 -I -m compileall -q "$python/space_builder"
}

step "[1/3] Unpacking the base image"
unpack_base
mount_devices
step "[2/3] Installing buildah and skopeo"
configure_apt '/usr/share/bash-completion/*'
install_packages "${packages[@]}" >&2
configure_tools >&2
unmount_devices
step "[3/3] Packing the file system"
finish_image
