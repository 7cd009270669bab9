#!/bin/bash
# Builds the wrappers that muster carries for other platforms, into prebuilt/. The same sources give the same bytes.
#
#     wrapper/build.sh [PLATFORM...]    builds those wrappers, or all of them
#     wrapper/build.sh --check          fails if any wrapper was not built from the present sources
#
# Building needs Debian 12 on x86-64, with cc and micromamba. The toolchain goes into $XDG_CACHE_HOME/muster-wrapper.
set -euo pipefail
cd "$(dirname "$0")"
export LC_ALL=C

readonly PLATFORMS=(aarch64-unknown-linux-gnu arm64-apple-darwin windows_x86_64 x86_64-apple-darwin x86_64-pc-linux-gnu)
# The standard library is built from its source, so one compiler and its linker serve every platform.
readonly CONDA_PACKAGES=(rust=1.94.0=h53717f1_1 rust-src=1.94.0=unix_1 rust-std-x86_64-unknown-linux-gnu=1.94.0=h2c6d0dc_1)
# These are the C libraries. For macOS, libSystem.tbd stands in for one.
readonly DEBIAN_PACKAGES=(mingw-w64-x86-64-dev=10.0.0-3 musl-dev:amd64=1.2.3-1 musl-dev:arm64=1.2.3-1)
readonly DEBIAN_CHECKSUMS="\
6dc1360a4e643670c59b6056647af4ff9a3c254def43fc80e7922a25297fe7a1  mingw-w64-x86-64-dev_10.0.0-3_all.deb
7c34f29a0c1aa12f6da1d25ed6de6fe6bbd9e048ee76b3dcb88c5e51fb65507f  musl-dev_1.2.3-1_amd64.deb
55c2ca4bc3041c8ed8ac7dc3ef6080d9551a21650568b2fd7610b59eaf98a4f4  musl-dev_1.2.3-1_arm64.deb"
# Each line holds a platform, the digest of its wrapper's sources, and the digest of that wrapper.
readonly RECORD=prebuilt/digests

digest() {
    sha256sum | cut -d ' ' -f 1
}

# Prints a digest of all that the wrappers are built from, including the versions and features of their dependencies.
source_digest() {
    {
        find Cargo.toml build.sh libSystem.tbd src -type f -print0 | sort -z | xargs -0 sha256sum
        "${CARGO:-cargo}" tree --quiet --locked --edges normal --prefix none --no-dedupe --format '{p} {f}' \
            --target aarch64-apple-darwin --target x86_64-pc-windows-gnullvm --target x86_64-unknown-linux-musl |
            sed 's/ (.*)//' | sort -u
    } | digest
}

record_line() {
    echo "$1 $sources $(digest <"prebuilt/$1")"
}

check() {
    local platform stale=()
    for platform in "${PLATFORMS[@]}"; do
        grep -qxF "$(record_line "$platform")" "$RECORD" || stale+=("$platform")
    done
    ((${#stale[@]} == 0)) && return
    echo "these wrappers were not built from the present sources: ${stale[*]}; run wrapper/build.sh" >&2
    return 1
}

install_toolchain() {
    [[ -e $tools/complete ]] && return
    rm -rf "$tools"
    mkdir -p "$tools"/{apt/lists/partial,stubs}
    micromamba create --quiet --yes --no-deps --override-channels --channel conda-forge --prefix "$tools/rust" \
        "${CONDA_PACKAGES[@]}"
    (
        cd "$tools/apt"
        # Container images make this hook clean the system's cache, which an ordinary user may not do.
        echo '#clear APT::Update::Post-Invoke;' >apt.conf
        apt=(apt-get -qq -c apt.conf -o Dir::State::lists="$PWD/lists" -o Dir::Cache="$PWD" -o Debug::NoLocking=true
            -o "APT::Architectures=amd64,arm64" -o APT::Sandbox::User="$(id -un)")
        "${apt[@]}" update
        "${apt[@]}" download "${DEBIAN_PACKAGES[@]}"
        sha256sum --check --quiet <<<"$DEBIAN_CHECKSUMS"
        for package in *.deb; do
            dpkg-deb --extract "$package" "$tools/debian"
        done
    )
    rm -r "$tools/apt"
    # A panic aborts the wrapper without a backtrace, so the unwinder that Rust asks for can be empty.
    echo '!<arch>' >"$tools/stubs/libunwind.a"
    touch "$tools/complete"
}

build() {
    local platform=$1 target linker=(-Clinker-flavor=ld.lld -Clink-self-contained=no) libraries=$tools/stubs suffix='' link=() name
    local folder=$tools/build/$platform
    # Panics name no file or line, so that neither the checkout's place nor a comment changes a byte.
    local flags=(-Zlocation-detail=none)
    case $platform in
    aarch64-unknown-linux-gnu | x86_64-pc-linux-gnu)
        target=${platform%%-*}-unknown-linux-musl
        libraries=$tools/debian/usr/lib/${platform%%-*}-linux-musl
        flags+=(-Ctarget-feature=+crt-static -Crelocation-model=static)
        link=("$libraries"/{crt1.o,crti.o,crtn.o})
        ;;
    windows_x86_64)
        target=x86_64-pc-windows-gnullvm
        libraries=$tools/debian/usr/x86_64-w64-mingw32/lib
        suffix=.exe
        flags+=(-Ctarget-feature=+crt-static)
        link=("$libraries/crt2.o" --no-insert-timestamp)
        # This linker wants the unwinder's functions even for code that it then leaves out.
        for name in _GCC_specific_handler _Unwind_{Get{DataRelBase,IPInfo,LanguageSpecificData,RegionStart,TextRelBase},SetGR,SetIP}; do
            link+=("--Xlink=/alternatename:$name=abort")
        done
        ;;
    arm64-apple-darwin | x86_64-apple-darwin)
        target=${platform/arm64/aarch64}
        # The file's UUID and signature hold its name, and cargo's name for it depends on the folders. So the linker
        # strips the file itself, and writes it under its final name.
        linker=(-Clinker-flavor=ld64.lld -Cstrip=none)
        link=(-o "$folder/$target/prebuilt/muster-wrapper" -S -x -no_exported_symbols --error-limit=0)
        # On macOS, the functions of all these libraries are in libSystem.
        for name in System c iconv m; do
            cp libSystem.tbd "$libraries/lib$name.tbd"
        done
        ;;
    *)
        echo "there is no wrapper for $platform; the platforms are ${PLATFORMS[*]}" >&2
        return 1
        ;;
    esac
    local options=(--quiet --locked --bin muster-wrapper --profile prebuilt --target "$target" --target-dir "$folder")
    for name in 'inherits="release"' 'opt-level="s"' codegen-units=1 lto=true 'panic="abort"' strip=true; do
        options+=(--config "profile.prebuilt.$name")
    done
    # Checkouts share the build folder, and cargo would take another checkout's wrapper for this one's.
    rm -rf "$folder/$target"/prebuilt/.fingerprint/muster-wrapper-*
    env -u CARGO_ENCODED_RUSTFLAGS -u CARGO_INCREMENTAL -u MACOSX_DEPLOYMENT_TARGET SDKROOT="$tools/stubs" \
        PATH="$tools/rust/bin:$PATH" RUSTC="$tools/rust/bin/rustc" RUSTC_BOOTSTRAP=1 RUSTFLAGS="${flags[*]}" \
        cargo rustc "${options[@]}" -Zbuild-std=std,panic_abort -Zbuild-std-features=optimize_for_size -- \
        -Clinker=rust-lld "${linker[@]}" -L"$libraries" -L"$tools/stubs" \
        "${link[@]/#/-Clink-arg=}"
    install -m 644 "$folder/$target/prebuilt/muster-wrapper$suffix" "prebuilt/$platform"
    { grep -sv "^$platform " "$RECORD" || true; record_line "$platform"; } | sort -o "$RECORD"
    echo "built prebuilt/$platform, of $(wc -c <"prebuilt/$platform") bytes"
}

sources=$(source_digest)
if [[ ${1:-} == --check ]]; then
    check
    exit
fi
tools=${XDG_CACHE_HOME:-$HOME/.cache}/muster-wrapper/$(digest <<<"${CONDA_PACKAGES[*]} $DEBIAN_CHECKSUMS" | cut -c 1-12)
install_toolchain
cat "$tools"/debian/usr/share/doc/{musl-dev,mingw-w64-x86-64-dev}/copyright >prebuilt/NOTICES
(($#)) || set -- "${PLATFORMS[@]}"
for platform; do
    build "$platform"
done
