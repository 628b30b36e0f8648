#!/usr/bin/env bash
# Runs the commands of the course as a reader would, checks what the chapters say that they print, and copies the
# pictures that they draw to docs/internals.
#   draw-internals.sh BUILD_FOLDER [--check]     --check copies nothing, and skips what this machine cannot run
#
# The commands are the lines that start with "$ " in `console` blocks. The lines below one must be in its output, but
# for their spacing, and "..." stands for anything.
set -uo pipefail
shopt -s nullglob
root=$(realpath "$(dirname "$0")/..")
build=$(realpath "${1:?usage: draw-internals.sh BUILD_FOLDER [--check]}")
only_check=${2:-}
course=$root/docs/internals
failed=0

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch" || exit
ln -s "$root/docs" "$root/bench" .
ln -s "$build" build
unset CUDA_VISIBLE_DEVICES "${!WICK_@}"
export TMPDIR=$scratch WICK_CACHE=$scratch/cache WICK_THREADS=1

squeeze() { tr -s ' \n' '  ' | sed 's/^ //; s/ $//'; }

can_run() {
    case $1 in
        *simulated\ * | *--source*) [ -d build/sim ] ;;
        *wick\ plot*) command -v dot >/dev/null ;;
    esac
}

# try PAGE COMMAND SHOWN: it may fail only where the chapter shows its status.
try() {
    local rest part
    if [ -n "$only_check" ] && ! can_run "$2"; then
        echo "$1: skipped $2"
        return
    fi
    echo "$1: $2"
    eval "$2" </dev/null >output 2>&1 || failed=1
    rest=$(squeeze <output)
    while read -r -d $'\f' part; do
        [[ $rest == *"$part"* ]] || { failed=1 && printf 'It does not print: %s\n' "$part" >&2; }
        rest=${rest#*"$part"}
    done < <(squeeze <<<"${3//.../$'\f'}"$'\f')
    ((!failed)) || { cat output >&2 && exit 1; }
}

# A line for each command: the command, a tab, and the lines below it.
commands() {
    awk '/^```/ { inside = $0 == "```console"; next }
        inside && /^\$ / { printf "%s%s\t", count++ ? "\n" : "", substr($0, 3); next }
        inside { printf " %s", $0 }
        END { if (count) print "" }' "$1"
}

for page in "$course/README.md" "$course"/[0-9]*.md; do
    while IFS=$'\t' read -r command shown; do try "${page##*/}" "$command" "$shown"; done < <(commands "$page")
done
[ -n "$only_check" ] || cp out/*.png out/*.svg "$course"
