#!/usr/bin/env bash
# Runs the C programs of the tests again, with the library and themselves under AddressSanitizer.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../lib.sh"
cd "$ROOT"

# The flag is unstable, and the variable lets a stable compiler take it. The runtime is the C compiler's.
RUSTC_BOOTSTRAP=accmon CFLAGS=-fsanitize=address CXXFLAGS=-fsanitize=address build_variant -- -Zsanitizer=address
nm "$VARIANT" 2>/dev/null | grep __asan_report_store >/dev/null || die "the library is not instrumented"

# Tests that measure memory are left out: the sanitizer takes its own.
export ACCMON_SANITIZED_ARCHIVE=$VARIANT
cargo test --locked --test hooks -- --skip costs_at_most
# Tracy keeps pointers in memory that it maps itself, where the leak checker does not look.
ASAN_OPTIONS=detect_leaks=0 cargo test --locked --test tracy -- pools:: timeline::
