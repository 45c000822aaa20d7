# shellcheck shell=bash
# Shared by the scripts that build Haskell. Source scripts/lib.sh first.

HASKELL_BUILD=$ROOT/target/haskell

need_haskell() {
    need ghc ghc
    need cabal cabal-install
    need objcopy binutils
}

# Everything needed comes with GHC or from the system, so cabal gets a
# configuration that names no package repository.
offline_cabal() {
    mkdir -p "$HASKELL_BUILD"
    echo "store-dir: ${CABAL_STORE:-$HASKELL_BUILD/store}" >"$HASKELL_BUILD/config.$$"
    local status=0
    CABAL_CONFIG=$HASKELL_BUILD/config.$$ cabal "$@" || status=$?
    rm "$HASKELL_BUILD/config.$$"
    return $status
}

# Lets the package use the checkout's release build instead of making one of its own.
share_archive() {
    [[ ${ACCMON_ARCHIVE:-} ]] && return
    need_rust
    (cd "$ROOT" && cargo build --release --lib --locked --target-dir target)
    export ACCMON_ARCHIVE=$ROOT/target/release/libaccmon.a
}

build_package() {
    share_archive
    mkdir -p "$HASKELL_BUILD"
    # cabal watches the sources, and would not notice another archive.
    local stamp
    stamp=$(stat -c '%n %y' "$ACCMON_ARCHIVE")
    if [[ $stamp != "$(cat "$HASKELL_BUILD/archive" 2>/dev/null)" ]]; then
        rm -f "$HASKELL_BUILD"/dist/build/*/*/accelerate-monitor-*/cache/build
    fi
    (cd "$ROOT/haskell" && offline_cabal build -v1 --builddir "$HASKELL_BUILD/dist" lib:accelerate-monitor) \
        >"$HASKELL_BUILD.log" 2>&1 || die "$(grep -v "] Compiling " "$HASKELL_BUILD.log")"
    echo "$stamp" >"$HASKELL_BUILD/archive"
}

# compile PROGRAM GHC_ARGUMENT...: links PROGRAM against what build_package built.
# Relative paths start at haskell/, which keeps call sites short.
compile() (
    cd "$ROOT/haskell" && mkdir -p "$1.build"
    ghc -v0 -Wall -Werror -package-env - -package-db "$HASKELL_BUILD/dist/packagedb/ghc-$(ghc --numeric-version)" \
        -package accelerate-monitor -outputdir "$1.build" -o "$@"
)
