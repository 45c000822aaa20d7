#!/bin/sh
# merge.sh ARCHIVE OBJECT [SYMBOL]: makes one object of libaccmon.a, in which only the C ABI and
# SYMBOL are global. A program may then also hold another Rust standard library or Tracy client.
set -eu
archive=$1 object=$2
public="^(accmon_.*|__total_bytes_.*|__num_evictions|__num_remote_gcs${3:+|$3})\$"
list=$object.symbols
trap 'rm -f "$list"' EXIT

globals() {
    readelf --syms --wide "$1" | awk '$5 ~ /^(GLOBAL|WEAK|UNIQUE)$/ && $7 != "UND" { print $8 }'
}

if ! globals "$archive" | grep -E "$public" >"$list"; then
    echo "$archive is not libaccmon.a" >&2
    exit 1
fi

# Groups are dissolved, or the final link would drop our private copy of an inline function in
# favour of someone else's. Only GNU's own linker can do that.
# shellcheck disable=SC2046
"$(command -v ld.bfd || echo ld)" --relocatable --gc-sections --force-group-allocation --strip-debug \
    $(sed 's/^/--undefined=/' "$list") "$archive" -o "$object"
objcopy --remove-section=.llvmbc --remove-section=.llvmcmd --keep-global-symbols="$list" "$object"

# ld keeps the undefined names of the sections that it dropped, and makes the weak ones strong. A
# shared library would then need functions that only a newer C library has.
for name in $({ readelf --relocs --wide "$object" | awk '{ print "used", $5 }' && readelf --syms --wide "$object"; } |
    awk '$1 == "used" { used[$2] } $5 == "GLOBAL" && $7 == "UND" && !($8 in used) { print $8 }'); do
    unused="${unused:-} --strip-symbol=$name"
done
# shellcheck disable=SC2086
objcopy ${unused:-} "$object"

# C++'s "unique" symbols can be made local only by way of weak. Before binutils 2.39 they cannot at
# all, so they are renamed as well.
unique=$(globals "$object" | grep -vE "$public") || exit 0
for name in $unique; do
    objcopy --redefine-sym="$name=accmon_private$name" --weaken-symbol="accmon_private$name" "$object"
done
objcopy --keep-global-symbols="$list" "$object"
