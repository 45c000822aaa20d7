#!/bin/sh
# Cargo runs rustc through this. Rust cannot hide a symbol of a static library, and Tracy's own
# functions must not link: they would bypass the ledger. So a release build's archive is merged.
set -eu

case " $* " in
*" --crate-name accmon "*" --crate-type staticlib "*" --emit="*link*" -C opt-level="*) "$@" ;;
*) exec "$@" ;;
esac

previous='' suffix=''
for argument; do
    [ "$previous" != --out-dir ] || folder=$argument
    case $argument in extra-filename=*) suffix=${argument#*=} ;; esac
    previous=$argument
done
archive=$folder/libaccmon$suffix.a

sh "$(dirname "$0")/merge.sh" "$archive" "$folder/accmon$suffix.o" InitializeInjection
rm "$archive"
ar rcsD "$archive" "$folder/accmon$suffix.o"
rm "$folder/accmon$suffix.o"
