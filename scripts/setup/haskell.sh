#!/usr/bin/env bash
# What the tests of the Haskell package need.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../lib.sh"
# shellcheck source=scripts/haskell-lib.sh
source "$ROOT/scripts/haskell-lib.sh"

need_haskell
need git git
need jq jq
need_packages libghc-hashable-dev libghc-tasty-dev libghc-tasty-hunit-dev libghc-tasty-hedgehog-dev
