#!/usr/bin/env bash
# hlint, on what hsc2hs makes too. GHC's own warnings are errors wherever the tests compile Haskell.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../lib.sh"

need hlint hlint
need hsc2hs ghc
cd "$ROOT"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

while read -r file; do
    hsc2hs -Iinclude -Ihaskell/cbits "$file" -o "$work/${file//\//-}.hs"
done < <(git ls-files '*.hsc')
git ls-files -z '*.hs' | xargs -0 hlint --cpp-simple
# These are about the lambdas and brackets that hsc2hs itself writes.
hlint --cpp-simple -i "Avoid lambda using \`infix\`" -i "Redundant bracket" -i "Redundant lambda" "$work"
