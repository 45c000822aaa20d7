# shellcheck shell=bash
# Shared by every script: where things are, and installing what is missing.

set -euo pipefail

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# Tools that Debian does not package are kept here, outside the checkout.
TOOLS=${ACCMON_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/accelerate-monitor}
export ROOT TOOLS

die() {
    echo "error: $*" >&2
    exit 1
}

have() { command -v "$1" >/dev/null; }

is_installed() { [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]; }

apt_get() {
    local as_root=()
    if ((EUID != 0)); then
        have sudo || die "as root, run: apt-get $*"
        as_root=(sudo)
    fi
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600 "$@"
}

# need COMMAND PACKAGE...: installs Debian's packages unless COMMAND is on the PATH.
need() {
    have "$1" || need_packages "${@:2}"
}

# need_packages PACKAGE...: installs those that are missing. Elsewhere than on Debian it lists them.
need_packages() {
    if ! have apt-get; then
        [[ ${ACCMON_ASSUME_INSTALLED:-} ]] && return
        die "install what Debian calls: $*; then run this again, with ACCMON_ASSUME_INSTALLED=1 if it still asks"
    fi
    local package missing=()
    for package; do
        is_installed "$package" || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    echo "installing ${missing[*]}" >&2
    apt_get update
    apt_get install -y --no-install-recommends "${missing[@]}" >/dev/null
}

rust_is_recent() {
    local wanted
    wanted=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' "$ROOT/Cargo.toml")
    have cargo && printf '%s\n' "$wanted" "$(rustc --version | cut -d' ' -f2)" | sort -CV
}

# A C++ compiler, and a Rust that is recent enough. In Debian's stable releases that is `rustc-web`.
need_rust() {
    need c++ g++
    [[ -d $HOME/.cargo/bin ]] && ! have cargo && PATH=$HOME/.cargo/bin:$PATH
    rust_is_recent && return
    local flavour=
    if have apt-get && apt_get update && [[ $(apt-cache search --names-only '^rustc-web$') ]]; then flavour=-web; fi
    need_packages ca-certificates rustc$flavour cargo$flavour
    rust_is_recent || die "the rustc on the PATH is older than Cargo.toml's rust-version: update it"
}
pip() {
    python3 -m pip --version &>/dev/null || need_packages ca-certificates python3-pip
    python3 -m pip --quiet --disable-pip-version-check "$@"
}

# need_wheel NAME VERSION [PIP FLAG...]: installs a package of PyPI as $TOOLS/NAME-VERSION.
need_wheel() {
    local home=$TOOLS/$1-$2
    [[ -d $home ]] && return
    echo "installing $1 $2 as $home" >&2
    PIP_ROOT_USER_ACTION=ignore pip install --only-binary :all: --target "$home.$$" "${@:3}" "$1==$2"
    mv -T "$home.$$" "$home"
}
