# shellcheck shell=bash
# Shared by the tests that act as a user in a project of their own. Source scripts/lib.sh first, and
# haskell-lib.sh for cabal.

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
log=$work/log

logged() { grep -qF -- "$1" "$log" || die "'$1' is not in: $(cat "$log")"; }

# says TEXT COMMAND...: the command succeeds and prints TEXT.
says() {
    "${@:2}" >"$log" 2>&1 || die "${*:2} failed: $(cat "$log")"
    logged "$1"
}

# refuses TEXT COMMAND...: the command fails and prints TEXT.
refuses() {
    if "${@:2}" >"$log" 2>&1; then die "${*:2} did not fail"; fi
    logged "$1"
}

# project PACKAGE NAME: enters a new copy of a package, whose cabal.project continues with standard input.
project() {
    echo "-- $2"
    mkdir -p "$work/$2" && cd "$work/$2" || return
    cp -r "$1"/. .
    { echo "packages: ." && cat; } >cabal.project
}

# git_stanza REPOSITORY FOLDER...: how cabal.project asks for the packages in those folders.
git_stanza() {
    cat <<EOF
source-repository-package
  type: git
  location: file://$1
  tag: $(git -C "$1" rev-parse HEAD)
  subdir: ${*:2}
EOF
}

build() { offline_cabal build "$@" >"$log" 2>&1 || die "$(cat "$log")"; }
program() { find dist-newstyle -type f -name "$1"; }
