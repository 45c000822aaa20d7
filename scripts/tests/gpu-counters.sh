#!/usr/bin/env bash
# The Haskell API of the device counters, on the stand-in for NVML.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../lib.sh"
# shellcheck source=scripts/haskell-lib.sh
source "$ROOT/scripts/haskell-lib.sh"

build_package
nvml=$HASKELL_BUILD/libfake-nvml.so
cc -shared -fPIC -Wall -Werror -isystem "$TOOLS/cuda13/include" "$ROOT/tests/c/device_counters/fake_nvml.c" -o "$nvml"
compile "$HASKELL_BUILD/gpu-counters" -threaded "$ROOT/haskell/test/gpu/Counters.hs"
env -u CUDA_VISIBLE_DEVICES ACCMON_NVML_LIBRARY="$nvml" ACCMON_CUDA_LIBRARY="$nvml" \
    ACCMON_SYSFS=/nonexistent ACCMON_LEVEL_ZERO_LIBRARY=/nonexistent "$HASKELL_BUILD/gpu-counters"
