#!/bin/bash
# Packs the given muster, unpacks the package, and runs the demo from there.
set -euo pipefail

binary=${1:?usage: $0 MUSTER_BINARY}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
package=$(CARGO_TARGET_DIR=$work DPKG_DEB_COMPRESSOR_TYPE=none "$(dirname "$0")/deb.sh" "$binary")
dpkg-deb --raw-extract "$package" "$work/root"
cd "$work"

expect() {
    zgrep -q -- "$2" "root/$1" || { echo "the package's $1 lacks $2" >&2 && exit 1; }
}
expect DEBIAN/control '^Depends: .*libc6 (>= '
expect lib/systemd/system/muster.service '^User=muster'
expect usr/share/bash-completion/completions/muster 'complete -F _muster'
expect usr/share/zsh/vendor-completions/_muster '^#compdef muster'
expect usr/share/fish/vendor_completions.d/muster.fish '^complete -c muster'
expect usr/share/man/man1/muster-serve.1.gz '^.TH MUSTER-SERVE 1'
expect usr/share/doc/muster/copyright 'Permission is hereby granted'
expect usr/share/doc/muster/crate-notices.gz '^==== ring '
expect usr/share/doc/muster/crate-notices.gz '^---- NOTICE'
root/usr/bin/muster demo --exit-when-done
