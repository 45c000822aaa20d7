#!/usr/bin/env bash
# `accmon init` on the stand-ins for Accelerate, from the command to the report.
# ACCMON names the command to test. Without ACCMON_ARCHIVE as well, cabal then builds the runtime.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../lib.sh"
# shellcheck source=scripts/haskell-lib.sh
source "$ROOT/scripts/haskell-lib.sh"
# shellcheck source=scripts/project-lib.sh
source "$ROOT/scripts/project-lib.sh"

if [[ ! ${ACCMON:-} ]]; then
    (cd "$ROOT" && cargo build --release --locked --target-dir target)
    share_archive
    ACCMON=$ROOT/target/release/accmon
fi
: "${CABAL_STORE:=$work/store}"
stand_ins=$ROOT/haskell/test/stand-ins

line() { grep -n -- "-- $1\$" Main.hs | cut -d: -f1; }

# record PROGRAM ARGUMENT...: leaves the report in report.json, and what was printed in the log.
record() {
    "$ACCMON" run -o run.rec -- "$(program "$1")" "${@:2}" >"$log" 2>&1 || true
    "$ACCMON" report run.rec --format json >report.json
    holds '.complete and all(.anomalies[]; . == 0)'
}

holds() { jq -e "$1" report.json >/dev/null || die "not true: $1"$'\n'"$(cat "$log" report.json)"; }

# named POOL LABEL MARK BYTES: so much is live at exit, from the line of Main.hs that ends in MARK.
named() {
    holds "[.pools[] | select(.name == \"$1\") | .at_exit[]
        | select(.label == \"$2\" and .site.file == \"Main.hs\" and .site.line == $(line "$3")) | .bytes] | add == $4"
}

host_arrays() {
    record "$1" host
    named local pair pair 80
    holds '[.pools[].at_exit[] | select(.label == "pair") | .site.function] | sort == ["Float[10]", "Float[10] #2"]'
    named local 'Float[20]' run1 80
    named local 'Float[40]' workers 160
    named local 'Float[40] #2' workers 160
    named local later async 200
    named local 'Float[60]' splice 240
    named local late late 280
    named local inherited inherited 320
    named local 'Float[90]' resumed 360
    # The array of 30 has died, and that of a million was never forced.
    holds '.counters.total_bytes_allocated_local == 2000 and [.pools[].live_bytes] == [1880]'
}

devices() {
    record "$1" devices
    named cuda0 weights weights 4000
    named cuda0 'Float[1000]' moments 4000
    holds ".pools[] | select(.name == \"cuda0\") | .peak_bytes == 8000
        and ([.thrash[].site.line] | sort) == [$(line weights), $(line moments), $(line input)]"
    [[ $(grep ^copied "$log" | sort -u) == "copied under reader" ]] || die "$(cat "$log")"
    named cuda1 weights weights 4000
    named cuda1 'Float[25]' stalled 100
    holds '[.pools[] | select(.name | startswith("cuda1")) | [.name, .live_bytes]] | sort == [["cuda1", 4500], ["cuda1/nursery", 2000]]'
    # Each of the nine evictions follows a collection, and so does the dropping of six empty arrays.
    holds '.counters | .num_evictions == 9 and .total_bytes_evicted_from_remote == 36000 and .total_bytes_copied_from_remote == 36000
        and .total_bytes_allocated_remote == 50500 and .total_bytes_copied_to_remote == 24 and .num_remote_gcs == 15'
}

running_out() {
    record "$1" full
    logged "out of memory in cuda0: 4.7 KiB (4,800 bytes) wanted"
    logged "Float[1500] at Main.hs:$(line full)"
    local refusal
    refusal="no room in cuda0 for Float[1200] at Main.hs:$(line full)"
    logged "accmon: $refusal"
    holds "[.marks[].name] == [\"$refusal\"]"
    record "$1" heap +RTS -M40m
    logged "out of memory in local"
    logged "Float[1000000] at Main.hs:$(line heap)"
}

local_package() {
    project "$stand_ins/user" local <<<$'packages: vendor/*\noptimization: 2'
    mkdir vendor && cp -r "$stand_ins"/{accelerate,native,ptx} vendor
    # What was built before must be built again.
    build plain
    "$ACCMON" init >/dev/null
    build static dynamic plain
    for name in static dynamic; do
        host_arrays $name
        devices $name
        running_out $name
    done
    DUMP_GC_STATS=1 "$(program plain)" 2>"$log"
    [[ $(grep -c "gc: 8,000 bytes allocated locally" "$log") == 1 ]] || die "$(cat "$log")"

    sed -i 's/\bevictLRU\b/makeRoom/' vendor/accelerate/src/Data/Array/Accelerate/Array/Remote/LRU.hs
    refuses "it has no function \`evictLRU\`" offline_cabal build plain

    # As an old cabal does with every package's options.
    sed -i '/-DACCMON_/d' cabal.project
    refuses "cabal has dropped the GHC options" offline_cabal build plain
}

# cabal puts these in its store.
git_dependency() {
    cp -r "$stand_ins" "$work/repository"
    commit_folder "$work/repository"
    project "$stand_ins/user" git <<EOF
$(git_stanza "$work/repository" accelerate native ptx)
package accelerate
  flags: +debug +tracy
  optimization: False
EOF
    "$ACCMON" init >/dev/null
    build static
    host_arrays static
    devices static
    holds '.pools[] | select(.name == "traced") | .live_bytes == 123'
}

(($#)) || set -- local_package git_dependency
for part; do "$part"; done
echo "accmon init works"
