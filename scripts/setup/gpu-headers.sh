#!/usr/bin/env bash
# The vendors' own headers, which the test drivers are compiled against, and the real HIP runtime
# and Level Zero loader. None of it is needed to build or use the library.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../lib.sh"

# wheel_headers NAME REQUIREMENT...: gathers the headers of NVIDIA's wheels in $TOOLS/NAME/include.
wheel_headers() {
    local destination=$TOOLS/$1 wheel
    shift
    [[ $(cat "$destination/wheels" 2>/dev/null) == "$*" ]] && return
    python3 -m pip --version &>/dev/null || need_packages ca-certificates python3-pip
    need unzip unzip
    echo "fetching the headers of $*" >&2
    rm -rf "$destination"
    python3 -m pip download --quiet --disable-pip-version-check --no-deps --only-binary :all: \
        --dest "$destination/unpacked" "$@"
    for wheel in "$destination"/unpacked/*.whl; do
        unzip -qo "$wheel" '*/include/*' -d "$destination/unpacked"
    done
    mkdir "$destination/include"
    cp -r "$destination"/unpacked/nvidia/*/include/. "$destination/include"
    rm -r "$destination/unpacked"
    echo "$*" >"$destination/wheels"
}

# Debian's loader is too old for its validation layer to notice a use after destroy, or a leak.
level_zero_loader() {
    local destination=$TOOLS/level-zero
    [[ -e $destination/lib/libze_validation_layer.so.1 ]] && return
    need_wheel py-rattler 0.28.0
    echo "fetching the Level Zero loader from conda-forge" >&2
    PYTHONPATH=$TOOLS/py-rattler-0.28.0 python3 - "$destination" <<'PYTHON'
import asyncio, sys, rattler
async def main() -> None:
    machine = rattler.VirtualPackage.detect()
    packages = await rattler.solve(["conda-forge"], ["level-zero=1.33"], virtual_packages=machine)
    await rattler.install(packages, sys.argv[1], show_progress=False)
asyncio.run(main())
PYTHON
}

mkdir -p "$TOOLS"
wheel_headers cuda13 nvidia-cuda-runtime==13.0.96 nvidia-cuda-crt==13.0.88 nvidia-cuda-cupti==13.0.85 \
    nvidia-nvml-dev==13.0.87
wheel_headers cuda12 nvidia-cuda-runtime-cu12==12.8.90 nvidia-cuda-nvcc-cu12==12.8.93 \
    nvidia-cuda-cupti-cu12==12.8.90
[[ ${1:-} == cuda ]] && exit

need_packages libamdhip64-dev libze-dev
level_zero_loader
