#!/bin/bash
# Builds a Debian package for this machine's release and architecture, and prints its path.
# Given a muster that was built from this checkout, it packs that instead of making a release build.
set -euo pipefail
umask 022

if [[ $# -gt 1 || ($# -eq 1 && ! (-f $1 && -x $1)) ]]; then
    echo "usage: $0 [MUSTER_BINARY]" >&2
    exit 2
fi
binary=${1:+$(realpath "$1")}
cd "$(dirname "$0")/.."
for tool in dpkg-shlibdeps jq; do
    command -v "$tool" >/dev/null || { echo "$tool is missing; run: sudo apt-get install dpkg-dev jq" >&2 && exit 1; }
done

target=$(cargo metadata --no-deps --format-version 1 | jq -r .target_directory)
if [[ -z $binary ]]; then
    binary=$(cargo build --release --locked --package muster --message-format json-render-diagnostics |
        jq -r '.executable // empty')
fi
version=$("$binary" --version | cut -d ' ' -f 2 | tr - '~')
architecture=$(dpkg --print-architecture)
maintainer="${DEBFULLNAME:-The muster authors} <${DEBEMAIL:-$(git config user.email || echo "$(id -un)@$(uname -n)")}>"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/debian/muster
share=$root/usr/share
doc=$share/doc/muster

install -D --strip "$binary" "$root/usr/bin/muster"
install -D -m 644 packaging/muster.service "$root/lib/systemd/system/muster.service"
install -D -t "$root/DEBIAN" packaging/debian/{postinst,prerm,postrm}

mkdir -p "$share"/{bash-completion/completions,zsh/vendor-completions,fish/vendor_completions.d}
"$binary" completions bash >"$share/bash-completion/completions/muster"
"$binary" completions zsh >"$share/zsh/vendor-completions/_muster"
"$binary" completions fish >"$share/fish/vendor_completions.d/muster.fish"
"$binary" man-pages --to "$share/man/man1" >/dev/null

install -D -m 644 -t "$doc" README.md CHANGELOG.md CONTRIBUTING.md
install -D -m 644 -t "$doc/docs" docs/*.*
install -D -m 644 -t "$doc/docs/reference" docs/reference/*
cat packaging/debian/copyright LICENSE-MIT >"$doc/copyright"
ln -s copyright "$doc/LICENSE-MIT"
ln -s ../../common-licenses/Apache-2.0 "$doc/LICENSE-APACHE"
packaging/notices.sh >"$doc/crate-notices"
cp "$(rustc --print sysroot)/share/doc/rust/COPYRIGHT-library.html" "$doc/rust-notices.html"
printf 'muster (%s) unstable; urgency=medium\n\n  * Version %s.\n\n -- %s  %s\n' "$version" "$version" "$maintainer" \
    "$(date --rfc-email --utc --date "@${SOURCE_DATE_EPOCH:-$EPOCHSECONDS}")" >"$doc/changelog"
gzip -9n "$share"/man/man1/* "$doc"/{changelog,crate-notices}

# dpkg-shlibdeps works only below a source package's folder.
touch "$work/debian/control"
libraries=$(cd "$work" && dpkg-shlibdeps -O "$root/usr/bin/muster")
cat >"$root/DEBIAN/control" <<END
Package: muster
Version: $version
Architecture: $architecture
Maintainer: $maintainer
Installed-Size: $(du -sk --apparent-size "$root" | cut -f 1)
Depends: adduser, ${libraries#shlibs:Depends=}
Recommends: ca-certificates
Suggests: postgresql
Built-Using: $(dpkg-query -W -f '${source:Package} (= ${source:Version})' "libc6-dev:$architecture")
Section: net
Priority: optional
Description: volunteer-computing project server for stock BOINC clients
 muster replaces a BOINC server, with its web site and daemons, by one
 program. It keeps a project in SQLite or PostgreSQL, and volunteers keep
 their BOINC clients.
END
(cd "$root" && find lib usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)

package=$target/debian/muster_${version}_$architecture.deb
mkdir -p "$target/debian"
dpkg-deb --root-owner-group --build "$root" "$package" >/dev/null
echo "$package"
