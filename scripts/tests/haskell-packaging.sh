#!/usr/bin/env bash
# Every way in which a user's project may get and link the Haskell package.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../lib.sh"
# shellcheck source=scripts/haskell-lib.sh
source "$ROOT/scripts/haskell-lib.sh"
# shellcheck source=scripts/project-lib.sh
source "$ROOT/scripts/project-lib.sh"

CABAL_STORE=$work/store
build_package
prebuilt=$ACCMON_ARCHIVE
unset ACCMON_ARCHIVE LD_LIBRARY_PATH
consumer=$ROOT/haskell/test/packaging

run() { ACCMON_STATS=1 "$(program "$1")"; }

from_git() {
    commit_working_tree "$work/repository"
    project "$consumer" git < <(git_stanza "$work/repository" haskell)
    build static threaded dynamic splice raw raw-dynamic
    for name in static threaded dynamic raw raw-dynamic; do
        says "gc: 8,000 bytes allocated locally" run $name
    done
    says "libHSaccelerate-monitor" ldd "$(program dynamic)"
    says 8000 run raw-dynamic
    says "usagePeak = 4321" run splice
    says "usagePeak = 4321" offline_cabal repl measures <<<main
    says 8000 offline_cabal repl raw --repl-options=-fobject-code <<<main
}

without_cargo() {
    mkdir "$work/bin"
    local directories directory
    IFS=: read -ra directories <<<"$PATH"
    for directory in "${directories[@]}"; do
        [[ ! -d $directory ]] || cp -sn "$directory"/* "$work/bin" 2>/dev/null || true
    done
    rm "$work/bin/cargo"
    PATH=$work/bin "$@"
}

make_sdist() { (cd "$ROOT/haskell" && offline_cabal sdist -v0 --builddir "$work/sdist-build" -o "$work"); }

add_to_rust() {
    sed -i /accmon_added/d package/.rust/src/lib.rs
    echo "#[unsafe(no_mangle)] extern \"C\" fn accmon_added() -> i32 { $1 }" >>package/.rust/src/lib.rs
}

from_sdist() {
    make_sdist
    project "$consumer" sdist <<<$'packages: package\npackage accelerate-monitor\n  tests: True'
    mkdir package && tar -C package --strip-components=1 -xf "$work"/accelerate-monitor-*.tar.gz
    refuses "cargo is not on the PATH. Install Rust" without_cargo offline_cabal build added
    ACCMON_ARCHIVE=/no/such.a refuses "there is no file /no/such.a" offline_cabal build added
    for answer in 1001 1002; do
        add_to_rust $answer
        build added
        says $answer run added
    done
    says "1 of 1 test suites" offline_cabal test accelerate-monitor:unit --test-options='-p hooks'
    says "Pool" offline_cabal repl lib:accelerate-monitor <<<'namedPool "gpu0"'
}

with_hooks_off() {
    make_sdist
    project "$consumer" off <<EOF
packages: $(echo "$work"/accelerate-monitor-*.tar.gz)
constraints: accelerate-monitor -hooks
EOF
    ACCMON_ARCHIVE=$prebuilt build static measures
    [[ $(run static 2>&1) == reported ]] || die "with the flag off, it printed: $(run static 2>&1)"
    if nm "$(program static)" | grep ' accmon_'; then die "with the flag off, the runtime is linked"; fi
    refuses "flag \`hooks\` is off" run measures
}

beside_others() {
    project "$consumer" beside </dev/null
    local options
    for options in "-C panic=unwind" "-C panic=unwind -C lto" "-C panic=abort -C lto"; do
        # shellcheck disable=SC2086
        rustc --edition 2024 --crate-type staticlib -O $options other.rs
        rm -f beside
        compile "$PWD/beside" test/packaging/Beside.hs "$PWD/libother.a"
        says 42 ./beside
        ACCMON_STATS=1 says "gc: 8,000 bytes allocated locally" ./beside
    done
    # Nothing is left for another Tracy client to clash with, or to take over.
    # CUDA looks for its entry point only in libaccmon.so.
    local object
    object=$(find "$HASKELL_BUILD/dist" -name accmon_runtime.o)
    diff <(nm --defined-only --extern-only -j "$object" | grep -v ^accmon_private | LC_ALL=C sort) \
        <(grep -vx InitializeInjection "$ROOT/tests/symbols.txt")
    if readelf --section-groups "$object" | grep COMDAT; then die "the merged object still has groups"; fi
    says .note.accmon readelf --sections --wide beside
}

(($#)) || set -- beside_others with_hooks_off from_git from_sdist
for part; do "$part"; done
echo "every packaging route works"
