#!/usr/bin/env bash
# What GHC's runtime tells the monitor: its heap, and which blocks outlive its collections.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../lib.sh"
# shellcheck source=scripts/haskell-lib.sh
source "$ROOT/scripts/haskell-lib.sh"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

build_package
[[ ${ACCMON:-} ]] || (cd "$ROOT" && cargo build --quiet --release --locked)
accmon=${ACCMON:-$ROOT/target/release/accmon}

# record RUN_ARGUMENT...
record() {
    rm -f "$work/run.rec"
    "$accmon" run --quiet -o "$work/run.rec" "$@" >/dev/null
    report=$("$accmon" report "$work/run.rec" | tr -s ' \n' ' ')
}

says() { [[ $report == *"$1"* ]] || die "the report does not say \"$1\": $report"; }

omits() { [[ $report != *"$1"* ]] || die "the report says \"$1\": $report"; }

leak_gate_exits() {
    local status=0
    "$accmon" check "$work/run.rec" --max-leak 0 >"$work/check.txt" 2>&1 || status=$?
    ((status == $1)) || die "check exited $status, not $1: $(cat "$work/check.txt")"
}

compile "$work/blocks" -O test/resident/Main.hs
for finalizers in c haskell; do
    record "$work/blocks" kept $finalizers
    says "400.0 MiB in gpu0 survived a major GC"
    omits "waited for a finalizer"
    leak_gate_exits 1

    record "$work/blocks" dropped $finalizers
    says "in gpu0 at a time was garbage that only waited for a finalizer"
    says "withWatermark"
    omits "survived"
    leak_gate_exits 0

    record "$work/blocks" uncollected $finalizers
    says "400.0 MiB in gpu0 waited for a finalizer until exit"
    leak_gate_exits 2

    "$work/blocks" watched $finalizers
done
ACCMON_RESIDENT=1 "$work/blocks" snapshot c >/dev/null

for flags in -optl-s "-dynamic -threaded"; do
    # shellcheck disable=SC2086
    ghc -v0 -O -Wall -Werror -package-env - $flags -outputdir "$work/objects$flags" -o "$work/pinned" \
        "$ROOT/haskell/test/resident/Pinned.hs"
    record --heap "$work/pinned"
    says "most of all in GHC's own heap, in pinned and large objects"
done
echo "GHC's heap and collections are reported"
