#!/usr/bin/env bash
# The Haskell API: unit tests in both runtimes, a Tracy capture, and the demo.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../lib.sh"
# shellcheck source=scripts/haskell-lib.sh
source "$ROOT/scripts/haskell-lib.sh"

work=$(mktemp -d)
trap 'jobs -p | xargs -r kill 2>/dev/null; rm -rf "$work"' EXIT

unit_tests() {
    compile "$HASKELL_BUILD/unit" -O -itest/unit test/unit/Main.hs
    "$HASKELL_BUILD/unit" --hide-successes
    rm "$HASKELL_BUILD/unit"
    compile "$HASKELL_BUILD/unit" -O -itest/unit test/unit/Main.hs -threaded -with-rtsopts=-N2
    LC_ALL=C "$HASKELL_BUILD/unit" --hide-successes
    rm "$HASKELL_BUILD/unit"
}

# Below the ports of the Rust tests and of outgoing connections.
unused_port() {
    local port=$((18000 + RANDOM % 2000))
    if grep -qs ":$(printf %04X $port) " /proc/net/tcp /proc/net/tcp6; then unused_port; else echo $port; fi
}

tracy_capture() {
    compile "$HASKELL_BUILD/tracy" -threaded -dynamic test/tracy/Main.hs
    local port program
    port=$(unused_port)
    TRACY_PORT=$port timeout 120 "$HASKELL_BUILD/tracy" >"$work/lengths.json" &
    program=$!
    timeout 120 "${ACCMON_TRACY_CAPTURE:-$TOOLS/tracy/bin/tracy-capture}" -a 127.0.0.1 -p "$port" -o "$work/capture.tracy" >"$work/viewer.log"
    wait $program
    # The tool exits 0 after it has dropped a session.
    if grep "Instrumentation failure" "$work/viewer.log"; then die "the viewer dropped the session"; fi
    (cd "$ROOT" && cargo run --quiet --locked --example read_capture -- "$work/capture.tracy") >"$work/capture.json"
    local wrong
    wrong=$(jq -r --argjson lengths "$(cat "$work/lengths.json")" -f "$ROOT/haskell/test/tracy/expected.jq" "$work/capture.json")
    [[ -z $wrong ]] || die "$wrong"
    echo "the Tracy capture is right"
}

# Code that is written for Accelerate's own C files, and how such a program ends.
accelerate_style() {
    local link program status
    for link in static dynamic; do
        program=$work/style-$link
        compile "$program" -$link -fPIC test/style/Main.hs test/style/counters.c
        [[ $(ACCMON_JSON=$work/style.json "$program") == 1005 ]] || die "$link: the program's counter did not move"
        jq -e '.counters.total_bytes_allocated_local == 1005 and .counters.total_bytes_allocated_remote == 0
            and [.pools[] | [.name, .live_bytes]] == [["local", 1020], ["gpu", 300]] and all(.anomalies[]; . == 0)' \
            "$work/style.json" >/dev/null || die "$link: $(cat "$work/style.json")"

        rm "$work/style.json"
        status=0
        ACCMON_STATS=1 ACCMON_JSON=$work/style.json ACCMON_RECORD=$work/$link.rec "$program" interrupt \
            >"$work/style.txt" 2>&1 || status=$?
        ((status == 130)) || die "$link: Ctrl-C gave the status $status"
        [[ $(grep -c "gc: 1,005 bytes allocated locally" "$work/style.txt") == 1 && -s $work/style.json ]] ||
            die "$link: Ctrl-C gave no report: $(cat "$work/style.txt")"
        "$ROOT/target/release/accmon" report "$work/$link.rec" --format json | jq -e .complete >/dev/null ||
            die "$link: Ctrl-C left the recording open"
    done

    # GHC binds this library to its own counters, as it does Accelerate's.
    cc -shared -fPIC -Wl,-Bsymbolic "$ROOT/haskell/test/style/counters.c" -o "$work/libcounters.so"
    compile "$work/style-dynamic" -dynamic -fPIC test/style/Main.hs -L"$work" -lcounters -optl-Wl,-rpath,"$work"
    [[ $("$work/style-dynamic") == 1005 ]] || die "a library's counter did not move"
    echo "Accelerate-style code works"
}

demo() {
    "$ROOT/scripts/demo" --output "$work" >"$work/demo.txt" 2>&1 || die "$(cat "$work/demo.txt")"
    "$ROOT/target/release/accmon" report "$work/demo.rec" --format json >"$work/demo.json"
    jq -e '([.counters[] | select(. > 0)] | length == 7) and all(.anomalies[]; . == 0) and all(.pools[]; .live_bytes == 0)
        and (.pools[] | select(.name == "gpu0") | any(.thrash[]; .label == "conductances"))' "$work/demo.json" >/dev/null ||
        die "the demo's report is wrong: $(cat "$work/demo.txt")"
    grep -q conductances "$work/demo.txt" || die "the demo does not name what thrashes: $(cat "$work/demo.txt")"
    grep -q conductances "$work/demo.html" || die "the demo's HTML report does not name what thrashes"
    echo "the demo is right"
}

(cd "$ROOT" && cargo build --release --locked --target-dir target)
build_package
(($#)) || set -- unit_tests tracy_capture accelerate_style demo
for part; do "$part"; done
