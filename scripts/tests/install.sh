#!/usr/bin/env bash
# Each documented way to install, used from outside the checkout.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../lib.sh"
# shellcheck source=scripts/project-lib.sh
source "$ROOT/scripts/project-lib.sh"

cd "$work"
programs=$ROOT/tests/c/install
unset LD_LIBRARY_PATH CARGO_TARGET_DIR

# link PROGRAM CC_ARGUMENT...: pkg-config quotes its flags for a shell, and xargs reads them as one would.
link() { pkg-config --cflags --libs "${@:2}" accmon | xargs cc -Wall -Werror "$programs/$1.c" -o "$1"; }

globals() { nm --defined-only --extern-only --format=just-symbols "$@" | LC_ALL=C sort; }

into_a_prefix() {
    local prefix="$work/a prefix"
    "$ROOT/scripts/install" "$prefix"
    export PKG_CONFIG_PATH=$prefix/lib/pkgconfig

    link hello
    says "[libaccmon.so.0]" readelf --dynamic hello
    LD_LIBRARY_PATH=$prefix/lib says weights "$prefix/bin/accmon" run -o run.rec -- ./hello
    diff <(globals --dynamic "$prefix/lib/libaccmon.so") "$ROOT/tests/symbols.txt"
    says "accmon\\-report(1)" cat "$prefix/share/man/man1/accmon.1"
    # shellcheck disable=SC2016
    says report bash -c 'source "$0"; COMP_WORDS=(accmon rep) COMP_CWORD=1; _accmon accmon rep accmon
        echo "${COMPREPLY[@]}"' "$prefix/share/bash-completion/completions/accmon"

    rm "$prefix"/lib/libaccmon.so*
    link hello --static
    says weights "$prefix/bin/accmon" run -o run.rec -- ./hello
    diff <(globals "$prefix/lib/libaccmon.a") <(grep -vx InitializeInjection "$ROOT/tests/symbols.txt")

    rustc --edition 2024 --crate-type staticlib -O -C lto "$ROOT/haskell/test/packaging/other.rs"
    for archive in "$prefix/lib/libaccmon.a" "$ROOT/target/release/libaccmon.a"; do
        local beside=(cc -I"$ROOT/include" "$programs/beside.c" "$archive" libother.a -lstdc++ -lm -o beside)
        refuses "___tracy_emit_plot" "${beside[@]}"
        grep -q "undefined.*___tracy_emit_plot" "$log" || die "$(cat "$log")"
        "${beside[@]}" -DOWN_TRACY
        says "the other client has 42" ./beside
        ACCMON_STATS=1 says "gc: 8,000 bytes allocated locally" ./beside
    done
}

# cargo_install NAME CARGO_ARGUMENT...: to save minutes, it starts from the checkout's compiled
# dependencies and does not optimise this package.
cargo_install() {
    [[ -d target ]] || { mkdir target && cp -a --reflink=auto "$ROOT/target/release" target; }
    cargo install --quiet --locked --root "$1" --target-dir target "${@:2}" \
        --config profile.release.package.accelerate-monitor.opt-level=0
    rm -r source
    use_command "$work/$1/bin/accmon"
}

# With the source gone and no library beside it.
use_command() {
    cc -Wall -Werror "$programs/unmodified.c" -o unmodified
    says "malloc peaked" "$1" run --heap=exact -o heap.rec -- ./unmodified
    CARGO_PROFILE_RELEASE_OPT_LEVEL=0 ACCMON=$1 bash "$ROOT/scripts/tests/haskell-init.sh" git_dependency
}

from_git() {
    commit_working_tree source
    ACCMON_ARCHIVE=$ROOT/target/release/libaccmon.a cargo_install git --git "file://$work/source"
}

from_package() {
    (cd "$ROOT" && cargo package --quiet --locked --allow-dirty --no-verify --target-dir "$work/package")
    mkdir source && tar -C source --strip-components=1 -xf package/package/accelerate-monitor-*.crate
    # Here cabal builds the runtime from the source that the command holds.
    ACCMON_ARCHIVE='' cargo_install crate --path source
}

(($#)) || set -- into_a_prefix from_git from_package
for part; do
    echo "-- $part"
    "$part"
done
echo "every way to install works"
