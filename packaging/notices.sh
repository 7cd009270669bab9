#!/bin/bash
# Prints the licences and notices of the crates that are linked into muster and the programs that it carries.
set -euo pipefail
cd "$(dirname "$0")/.."

host=$(rustc --print host-tuple)
tree=(cargo tree --locked --edges "normal,no-proc-macro" --prefix none --package muster-wrapper)
other_systems=(--target aarch64-apple-darwin --target x86_64-pc-windows-gnullvm)
linked=$({ "${tree[@]}" --package muster && "${tree[@]}" "${other_systems[@]}"; } | cut -d ' ' -f 1,2)
cargo metadata --locked --format-version 1 --filter-platform "$host" "${other_systems[@]/--target/--filter-platform}" |
    jq -r --arg linked "$linked" '($linked | split("\n")) as $linked | .packages[]
        | select(.source and ("\(.name) v\(.version)" | IN($linked[])))
        | [.manifest_path, "\(.name) \(.version): \(.license)", (.authors + [.repository // empty] | join(", "))]
        | @tsv' |
    while IFS=$'\t' read -r manifest title origin; do
        printf '\n==== %s\n%s\n' "$title" "$origin"
        cd "$(dirname "$manifest")"
        find . -type f -regextype posix-extended ! -name '*.rs' \
            -iregex '.*/((licen[cs]es/|licen[cs]e|unlicense|copying|copyright|notice)[^/]*)' | sort |
            while read -r file; do
                printf '\n---- %s\n\n' "${file#./}"
                cat "$file"
            done
    done
printf '\n==== The C libraries of the prebuilt wrappers\n\n'
cat wrapper/prebuilt/NOTICES
