#!/usr/bin/env bash
# What the test of installing needs.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../lib.sh"

need pkg-config pkgconf
