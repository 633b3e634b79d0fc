#!/usr/bin/env bash
# deb.sh FOLDER/NAME.deb-root VERSION: makes FOLDER/NAME_VERSION_ARCH.deb of the files that were
# installed there, and removes them. It needs no privilege.
set -euo pipefail
umask 022
here=$(realpath "$(dirname "$0")") root=$(realpath "$1") version=$2
name=$(basename "$root" .deb-root) architecture=$(dpkg --print-architecture)
trap 'rm -rf "$root"' EXIT
cd "$root"

strip usr/bin/*
gzip -9n usr/share/man/man1/*
install -D -m 644 "$here/copyright" "usr/share/doc/$name/copyright"

# dpkg-shlibdeps wants to be in a source package.
mkdir debian
touch debian/control
depends=$(dpkg-shlibdeps -O usr/bin/* 2>debian/log || { cat debian/log >&2 && false; })
rm -r debian

mkdir DEBIAN
{
    echo "Package: $name"
    echo "Version: $version"
    echo "Architecture: $architecture"
    echo "Maintainer: the prof project"
    echo "Installed-Size: $(du -sk --apparent-size usr | cut -f 1)"
    echo "Section: devel"
    echo "Priority: optional"
    [[ -z $depends ]] || echo "Depends: ${depends#*=}"
    cat "$here/$name.control"
} >DEBIAN/control
find usr -type f | LC_ALL=C sort | xargs md5sum >DEBIAN/md5sums
chmod -R u=rwX,go=rX .
dpkg-deb --root-owner-group --build . "../${name}_${version}_$architecture.deb"
