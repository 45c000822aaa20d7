#!/usr/bin/env bash
# What the tests of the library itself need.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../lib.sh"

need_rust
need nm binutils
need valgrind valgrind
need git git
