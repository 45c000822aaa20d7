# shellcheck shell=bash
# The formatters and linters of C, C++, JavaScript and Python. Each is installed when it is first
# called, at one version, since another version formats differently.

# tracked PATTERN...: our own files of that kind, new ones included.
tracked() {
    git -C "$ROOT" ls-files --cached --others --exclude-standard -- "$@" ':!include/accmon.h' ':!*/vendor/*'
}

C_FILES=('*.c' '*.h' '*.cpp' '*.cu')
WEB_FILES=('*.js' '*.mjs' '*.css')
export C_FILES WEB_FILES

clang_format() {
    need clang-format-19 clang-format-19
    clang-format-19 "$@"
}

biome() {
    local version=2.3.8
    local home=$TOOLS/biome-$version
    if [[ ! -x $home/node_modules/.bin/biome ]]; then
        need npm npm
        npm install --silent --no-audit --no-fund --prefix "$home" "@biomejs/biome@$version"
    fi
    "$home/node_modules/.bin/biome" "$@"
}

ruff() {
    need_wheel ruff 0.14.8
    "$TOOLS/ruff-0.14.8/bin/ruff" "$@" --no-cache
}

mypy() {
    need_wheel mypy 1.18.2
    PYTHONPATH=$TOOLS/mypy-1.18.2 python3 -m mypy --cache-dir "$ROOT/target/mypy" "$@"
}
