#!/usr/bin/env bash
# The package's documentation builds, and every name that it links to exists.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../lib.sh"
# shellcheck source=scripts/haskell-lib.sh
source "$ROOT/scripts/haskell-lib.sh"

share_archive
log=$HASKELL_BUILD-haddock.log
cd "$ROOT/haskell"
offline_cabal haddock --builddir "$HASKELL_BUILD/haddock" --disable-optimization lib:accelerate-monitor >"$log" 2>&1 ||
    die "$(cat "$log")"
if grep -E "is out of scope|is ambiguous" "$log"; then die "Haddock has broken links"; fi
echo "the Haskell documentation builds"
