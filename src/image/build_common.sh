# Shared by the scripts that build images. `space` embeds them all, writes them to recipe/ in the
# directory $1, and runs one in mount and pid namespaces of its own. $2 is "root", or "rootless" if
# it is root only in a user namespace with one uid, where chown does nothing. Each leaves in $1:
#
#   root.erofs   the read-only root file system
#   blank.ext4   an empty writable disk, which the guest grows to its shape's size
#   vmlinux      Debian's cloud kernel, uncompressed
#   modules/     the modules that the guest needs for its devices and root, named in load order
#   digest       of all but the blank disk
# shellcheck shell=bash
set -euo pipefail
umask 022
export LC_ALL=C PATH="$PATH:/usr/sbin:/sbin"

readonly suite=trixie
readonly keyring=/usr/share/keyrings/debian-archive-keyring.gpg
# shellcheck disable=SC2034  # The other scripts use it.
readonly dpkg_options=(
  force-unsafe-io
  'path-exclude=/usr/share/man/*'
  'path-exclude=/usr/share/locale/*'
  'path-exclude=/usr/share/doc/*'
  'path-include=/usr/share/doc/*/copyright'
  'path-include=/usr/share/doc/apt/examples/*'
)

cd "$1"
readonly root="$PWD/root" mode=$2

step() { echo "==> $*"; }

# The host's Debian mirrors, if it has any, for the guest's suite.
host_sources() {
  # shellcheck disable=SC2016  # apt expands these.
  apt-get indextargets --format '$(LABEL) $(REPO_URI)' 'Origin: Debian' | sort -u |
    awk -v suite="$suite" -v key="[signed-by=$keyring]" '
      seen[$1]++ { next }
      $1 == "Debian" { print "deb", key, $2, suite, "main" }
      $1 == "Debian-Security" { print "deb", key, $2, suite "-security main" }'
}

# In a file, because a proxy's address may hold a password.
write_apt_conf() {
  apt-config dump --no-empty Acquire::http Acquire::https >apt.conf
  echo 'Acquire::Retries "3";' >>apt.conf
  if [[ $mode == rootless ]]; then echo 'APT::Sandbox::User "root";' >>apt.conf; fi
}

# Gives the few files that are not root's their owners, which a rootless build could not.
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

finish_image() {
  if [[ $mode == root ]]; then
    pack_with_owners "$root"
  else
    FAKEROOTDONTTRYCHOWN=1 fakeroot bash -ec "$(declare -f pack_with_owners); pack_with_owners root"
  fi
  rm -rf --one-file-system "$root" apt.conf
  # Without root, VMMs run under the uid that owns these.
  chmod a=r root.erofs vmlinux
  sha256sum root.erofs vmlinux modules/* | sha256sum | cut -d' ' -f1 >digest
}
