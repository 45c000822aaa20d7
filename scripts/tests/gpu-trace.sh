#!/usr/bin/env bash
# The Haskell API of CUDA tracing, against the test CUPTI.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../lib.sh"
# shellcheck source=scripts/haskell-lib.sh
source "$ROOT/scripts/haskell-lib.sh"

build_package
cupti=$HASKELL_BUILD/test-cupti/libcupti.so.13
mkdir -p "$(dirname "$cupti")"
cc -Wall -Wextra -Werror -shared -fPIC -isystem "$TOOLS/cuda13/include" \
    "$ROOT"/tests/c/gpu_trace/{strict_cupti,device}.c -o "$cupti"
compile "$HASKELL_BUILD/gpu-trace" -threaded "$ROOT/haskell/test/gpu/Trace.hs" \
    -optl-Wl,--no-as-needed "-optl$cupti"
ACCMON_CUDA_LIBRARY=$cupti "$HASKELL_BUILD/gpu-trace"
