#!/usr/bin/env bash
# GHC's own warnings are errors wherever the tests compile Haskell.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../lib.sh"

need hlint hlint
cd "$ROOT"
git ls-files -z '*.hs' | xargs -0 hlint --cpp-simple
