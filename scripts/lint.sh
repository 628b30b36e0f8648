#!/usr/bin/env bash
# Runs every formatter's check and every linter, and fails if any does. `./run lint` installs them and builds first.
#   lint.sh BUILD_FOLDER
set -uo pipefail
build=$(realpath "${1:?usage: lint.sh BUILD_FOLDER}")
cd "$(dirname "$0")/.." || exit

sources() {
    local pattern
    for pattern; do find docs include lib tools examples tests bench scripts -type f -name "$pattern"; done
}

# Only what this build compiles: without the CUDA headers, the GPU back end cannot be read.
compiled_sources() {
    sources '*.c' | while read -r file; do
        if grep -qF "/$file\"" "$build/compile_commands.json"; then echo "$file"; fi
    done
}

# Debian 12 has no ruff, so both Python linters come from PyPI, at the versions that the code was written for.
python_linters=$build/python-linters
install_python_linters() {
    [ -x "$python_linters/bin/python" ] || python3 -m venv "$python_linters"
    "$python_linters/bin/pip" install --quiet --disable-pip-version-check ruff==0.17.8 mypy==2.5.0 numpy==2.4.6
}

failed=()
check() {
    echo "== $1" >&2
    "${@:2}" || failed+=("$1")
}

check clang-format xargs clang-format --dry-run --Werror < <(sources '*.c' '*.h' '*.cuh' '*.cpp' '*.hpp')
check shellcheck xargs shellcheck run .ci/run < <(sources '*.sh')
check "installing ruff and mypy" install_python_linters
check "ruff check" "$python_linters/bin/ruff" check
check "ruff format" "$python_linters/bin/ruff" format --check
check mypy xargs "$python_linters/bin/mypy" < <(sources '*.py')
check clang-tidy xargs -n 4 -P "$(nproc)" clang-tidy --quiet -p "$build" < <(compiled_sources) \
    2> >(grep -v ' warnings\? generated\.$' >&2)

if ((${#failed[@]})); then
    printf 'lint: %s failed\n' "${failed[@]}" >&2
    exit 1
fi
