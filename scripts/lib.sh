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

promised_rust() { sed -n 's/^rust-version = "\(.*\)"/\1/p' "$ROOT/Cargo.toml"; }

rust_is_recent() {
    have cargo && printf '%s\n' "$(promised_rust)" "$(rustc --version | cut -d' ' -f2)" | sort -CV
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

# empty_library PATH FUNCTION...: makes something to link against, where the real library is not installed.
empty_library() {
    mkdir -p "$(dirname "$1")"
    printf 'void %s(void) {}\n' "${@:2}" | cc -shared -xc - -Wl,-soname,"$(basename "$1")" -o "$1"
}

commit_folder() {
    git -C "$1" init -q
    git -C "$1" add .
    git -C "$1" -c user.name=test -c user.email=test@localhost commit -qm "Everything"
}

# commit_working_tree FOLDER: makes a repository whose one commit holds the files as they are now.
commit_working_tree() {
    mkdir "$1"
    git -C "$ROOT" ls-files -z --cached --others --exclude-standard |
        tar -C "$ROOT" --null --ignore-failed-read -T - -c | tar -C "$1" -x
    commit_folder "$1"
}

# build_variant CARGO_ARGUMENT...: makes $VARIANT, a development build of the archive with other
# features or flags. It has a folder of its own, so that the usual build stays current.
export VARIANT=$ROOT/target/variant/debug/libaccmon.a
build_variant() (
    cd "$ROOT"
    CARGO_INCREMENTAL=0 cargo rustc --quiet --locked --lib --crate-type staticlib --no-default-features \
        --target-dir target/variant "$@"
)
