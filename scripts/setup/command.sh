#!/usr/bin/env bash
# What the tests of the `accmon` command need.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../lib.sh"

need chromium chromium fonts-dejavu-core
# `script` gives the command a terminal.
need script bsdutils
