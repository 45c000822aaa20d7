#!/usr/bin/env bash
# JavaScript and CSS: their format, and Biome's recommended rules.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../lib.sh"
# shellcheck source=scripts/formatters.sh
source "$ROOT/scripts/formatters.sh"
cd "$ROOT"

mapfile -t files < <(tracked "${WEB_FILES[@]}")
biome check --error-on-warnings "${files[@]}"
