#!/usr/bin/env bash
# Debian's prometheus and promtool, for the tests of the metrics endpoint.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../lib.sh"

BIN=$TOOLS/prometheus/bin

[[ -x $BIN/prometheus && -x $BIN/promtool ]] && exit 0
have prometheus && have promtool && exit 0
have apt-get || die "put prometheus and promtool on the PATH, then run this again"

# Installing the package would start a service on every interface, so it is only unpacked.
echo "unpacking Debian's prometheus into $BIN" >&2
mkdir -p "$BIN"
download=$(mktemp -d "$TOOLS/prometheus/download.XXXXXX")
trap 'rm -rf "$download"' EXIT
cd "$download" || exit
fetch() { apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$1"; }
# From Debian 13, promtool is a package of its own.
for program in prometheus promtool; do
    [[ -e unpacked/usr/bin/$program ]] && continue
    fetch $program 2>/dev/null || { apt_get update && fetch $program; }
    dpkg-deb --extract "$program"_*.deb unpacked
done
mv unpacked/usr/bin/{prometheus,promtool} "$BIN"
