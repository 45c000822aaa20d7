#!/usr/bin/env bash
# GPU timing from Haskell, in both runtimes, and the GPU example, all on the test drivers.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../lib.sh"
# shellcheck source=scripts/haskell-lib.sh
source "$ROOT/scripts/haskell-lib.sh"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$ROOT"
loader=$TOOLS/level-zero/lib

# build_rig VENDOR LINK_FLAG...
build_rig() {
    local cc=(cc -O1 -Wall -Wextra -Werror -D_GNU_SOURCE -D__HIP_PLATFORM_AMD__ -shared -fPIC -Iinclude -Itests/c
        -isystem "$TOOLS/cuda13/include")
    mkdir "$work/$1"
    "${cc[@]}" -Wl,-Bsymbolic tests/c/gpu_timing/drivers/{"$1",sim}.c -o "$work/$1/driver.so"
    "${cc[@]}" "-DRIG_${1^^}" tests/c/gpu_timing/haskell_rig.c "${@:2}" "$work/$1/driver.so" -o "$work/$1/librig.so"
}

build_rig cuda
build_rig hip
build_rig level_zero -lze_loader
export ACCMON_CUDA_LIBRARY=$work/cuda/driver.so ACCMON_HIP_LIBRARY=$work/hip/driver.so
export ZE_ENABLE_ALT_DRIVERS=$work/level_zero/driver.so

build_package
for runtime in "" -threaded; do
    rm -f "$HASKELL_BUILD/gpu-timing"
    compile "$HASKELL_BUILD/gpu-timing" ${runtime:+"$runtime"} test/gpu/Timing.hs -L"$work/cuda" -lrig
    for vendor in cuda hip level_zero; do
        LD_LIBRARY_PATH=$work/$vendor:$loader timeout 300 "$HASKELL_BUILD/gpu-timing" --hide-successes
        LD_LIBRARY_PATH=$work/$vendor:$loader timeout 300 "$HASKELL_BUILD/gpu-timing" exit
    done
    LD_LIBRARY_PATH=$work/cuda "$HASKELL_BUILD/gpu-timing" descriptors
done

scripts/gpu-timing --build-only --output "$work/bundle"
EXAMPLE_ELEMENTS=1000 "$work/bundle/run" example
