#!/usr/bin/env bash
# The compilers' warnings are errors wherever the tests compile C or C++.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../lib.sh"
# shellcheck source=scripts/formatters.sh
source "$ROOT/scripts/formatters.sh"
cd "$ROOT"

mapfile -t files < <(tracked "${C_FILES[@]}")
clang_format --dry-run -Werror "${files[@]}"
