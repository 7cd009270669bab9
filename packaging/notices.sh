#!/bin/bash
# Prints the licences and notices of the crates that are linked into muster and the programs that it carries.
set -euo pipefail
cd "$(dirname "$0")/.."

linked=$(cargo tree --locked --package muster --package muster-wrapper --edges normal,no-proc-macro --prefix none |
    cut -d ' ' -f 1,2)
cargo metadata --locked --format-version 1 --filter-platform "$(rustc --print host-tuple)" |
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
