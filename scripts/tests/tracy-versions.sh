#!/usr/bin/env bash
# Builds for each older Tracy and greets it as its viewer would. The Rust tests cover 0.15.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../lib.sh"

work=$(mktemp -d)
trap 'jobs -p | xargs -r kill 2>/dev/null; rm -rf "$work"' EXIT

# Runs the last variant until `stop`, on a port below those of the other tests.
start() {
    cc -D_GNU_SOURCE -I"$ROOT/include" -I"$ROOT/tests/c" "$ROOT/tests/c/tracy/lifecycle.c" "$VARIANT" \
        -lstdc++ -lm -o "$work/host"
    port=$((16000 + $$ % 2000))
    while grep -qs ":$(printf %04X $port) " /proc/net/tcp; do port=$((port + 1)); done
    coproc HOST { ACCMON_TRACY=1 TRACY_PORT=$port exec "$work/host" idle 2>"$work/stderr"; }
    host=$!
    read -r -u "${HOST[0]}"
    [[ ! -s $work/stderr ]] || die "$(cat "$work/stderr")"
}

# stop TEXT: the program ends well, having said TEXT.
stop() {
    local deadline=$((SECONDS + 120))
    until grep -qF "$1" "$work/stderr"; do
        ((SECONDS < deadline)) || die "it did not say '$1': $(cat "$work/stderr")"
        sleep 0.1
    done
    echo >&"${HOST[1]}"
    wait "$host"
}

# answer PROTOCOL: prints 1 if a viewer of that protocol is welcome, and 2 if it is refused.
answer() {
    { printf "TracyPrf%b\0\0\0" "\\0$(printf %o "$1")" >&3 && timeout 120 od -An -N1 -tu1 <&3 | tr -d ' '; } \
        3<>"/dev/tcp/127.0.0.1/$port"
}

version() {
    echo "-- Tracy 0.$1"
    build_variant --features "tracy-0-$1"
    start
    [[ $(answer "$2") == 1 && $(answer 83) == 2 && $(answer "$2") == 1 ]] || die "it does not speak protocol $2"
    stop "use Tracy 0.$1, or rebuild without tracy-0-$1"
}

another_layout() {
    echo "-- a Tracy with another layout"
    local manifest
    manifest=$(cd "$ROOT" && cargo metadata --locked --format-version 1 |
        jq -r '.packages[] | select(.name == "tracy-client-sys" and .version == "0.31.0") | .manifest_path')
    cp -r "$(dirname "$manifest")" "$work/source"
    sed -i 's/^    uint64_t m_resolution;/& char extra[256];/' "$work/source/tracy/client/TracyProfiler.hpp"
    ACCMON_TRACY_SYS_DIR=$work/source build_variant
    start
    answer 83 >/dev/null
    stop "the Tracy that was linked has other flags"
}

version 12 74
version 13 76
version 14 82
another_layout
echo "every Tracy version works"
