#!/usr/bin/env bash
# The table of scripts/bench-cores. It runs in the folder that that script makes.
set -euo pipefail
cd "$(dirname "$0")"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
most=$(($(nproc) > 16 ? 15 : $(nproc) - 1))

# checked COMMAND...: also shows any anomaly, since a dropped event would flatter the figure.
checked() {
    rm -f "$work"/*
    ACCMON_JSON=$work/json "$@"
    [[ ! -f $work/json ]] || sed -n '/"anomalies"/,/}/ { /": [1-9]/p }' "$work/json" >&2
}

# row NAME COMMAND...
row() { printf '%-52s %s\n' "$1" "$(checked "${@:2}")"; }

# thrice COMMAND...: the median and the range, since each process's cache lines lie differently.
thrice() {
    for _ in 1 2 3; do checked "$@"; done | sort -n |
        awk '{ line[NR] = $0; slowdown[NR] = $1 } END { print line[2], "(" slowdown[1], "to", slowdown[3] ")" }'
}

recorded() { ACCMON_RECORD=$work/recording "$@"; }

watched() {
    local port=$((20000 + RANDOM % 10000))
    ./tracy-capture -a 127.0.0.1 -p $port -f -o "$work/capture" &>"$work/viewer" &
    ACCMON_TRACY=wait TRACY_PORT=$port "$@"
    wait
    grep 'Instrumentation failure' "$work/viewer" || true
}

# beside_adds COMMAND...: its time over that of two locked adds, in nine turns.
beside_adds() {
    for _ in {1..9}; do
        rm -f "$work"/*
        echo "$("$@" 1 1000 100000) $(./pairs adds 1 1000 100000)"
    done | awk '{ printf "%.2f %.0f\n", $1 / $2, $1 }' | sort -n | sed -n 5p
}

echo "One thread's pair over two locked adds, and in nanoseconds:"
for way in locks clocks name handle labelled; do
    row "$way" beside_adds ./pairs $way
done
row "name, recording" beside_adds recorded ./pairs name

echo "The slowdown, and a pair's p99.9 in microseconds:"
for threads in 1 4 8; do
    ((threads >= most)) || row "$threads threads" thrice ./crowd name $threads 15000
done
for way in counter total name roomy labelled scoped sizes scattered crossed batched leaking growing; do
    row "$most threads, $way" thrice ./crowd $way $most 15000
done
paired=$((most / 2 * 2))
((paired == 0)) || row "$paired threads, piped" thrice ./crowd piped $paired 15000
for way in name crossed growing; do
    row "$most threads, $way, recording" thrice recorded ./crowd $way $most 15000
done
ACCMON_RECORD_LIMIT=64MiB row "$most threads, name, recording at its limit" thrice recorded ./crowd name $most 60000
watchers=$((most > 2 ? most - 2 : most))
row "$watchers threads, a viewer" watched ./crowd name $watchers 20000 5
row "$watchers threads, a viewer, raw Tracy" watched ./raw-tracy name $watchers 10000 5

echo "Nanoseconds of CPU a pair, flat out on 2 cores, recording:"
row "2 threads" recorded taskset -c 0,1 ./crowd flat 2 2000000
row "256 threads" recorded taskset -c 0,1 ./crowd flat 256 16000
row "256 threads, each pair in one mutex" recorded taskset -c 0,1 ./crowd mutex 256 4000

echo "Milliseconds:"
row "longest pair during snapshots of 400,000 holders" ./long_runs pause_while_listing 1
row "the same with no snapshot" ./long_runs pause_while_listing 0
