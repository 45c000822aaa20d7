#!/usr/bin/env bash
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../lib.sh"
# shellcheck source=scripts/formatters.sh
source "$ROOT/scripts/formatters.sh"
cd "$ROOT"

mapfile -t files < <(tracked '*.py')
ruff format --check --quiet "${files[@]}"
ruff check --quiet "${files[@]}"
# PyTorch is only on machines with a GPU.
mypy --strict --scripts-are-modules --ignore-missing-imports --no-error-summary "${files[@]}"
