#!/usr/bin/env bash
# The terminal in which the tests try `accmon top`.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../lib.sh"

need tmux tmux
