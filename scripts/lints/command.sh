#!/usr/bin/env bash
# The fuzz targets are a package of their own, which the other linters do not see.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../lib.sh"
cd "$ROOT"

[[ -f fuzz/Cargo.lock ]] || cp Cargo.lock fuzz/
cargo fmt --check --manifest-path fuzz/Cargo.toml
# libFuzzer itself is not needed for this, and is slow to build.
CUSTOM_LIBFUZZER_PATH=/unused/libfuzzer.a cargo clippy --manifest-path fuzz/Cargo.toml --examples \
    --target-dir target -- -D warnings
