#!/usr/bin/env bash
# What the tests of the C heap need: bindings to follow, profiling libraries, and pprof.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../lib.sh"

need_packages ghc ghc-prof libghc-hdbc-sqlite3-dev libghc-zlib-dev libghc-zlib-prof golang-1.19-go shellcheck
