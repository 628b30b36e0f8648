#!/bin/sh
# Unpacks Debian packages, with all that they depend on and nothing else, into a folder. apt keeps its state in that
# folder too, so this needs no root and changes nothing else on the machine.
#   sysroot.sh FOLDER ARCHITECTURE 'PACKAGE, PACKAGE (>= VERSION), ...'
set -eu
sysroot=$(realpath -m "$1") architecture=$2 packages=$3
state=$sysroot/apt
mkdir -p "$state/lists/partial" "$state/archives/partial"
: >"$state/status"

private_apt() {
    apt-get -qq -o APT::Architecture="$architecture" -o APT::Architectures="$architecture" \
        -o APT::Sandbox::User="$(id -un)" -o Dir::State="$state" -o Dir::State::status="$state/status" \
        -o Dir::Cache="$state" "$@"
}
private_apt update || true # another vendor's list may have nothing for this architecture
private_apt satisfy --yes --download-only --no-install-recommends "$packages"
for package in "$state"/archives/*.deb; do dpkg-deb --extract "$package" "$sysroot"; done
rm -r "$state"

# An absolute link would lead out of the folder, to this machine's own libraries.
find "$sysroot" -type l -lname '/*' | while read -r link; do ln -sfnr "$sysroot$(readlink "$link")" "$link"; done

# Installing OpenBLAS would have made these links.
for file in "$sysroot"/usr/lib/*/openblas-*/libopenblas.* "$sysroot"/usr/include/*/openblas-*/*.h; do
    if [ -e "$file" ]; then ln -sr "$file" "$(dirname "$file")/.."; fi
done
