#!/usr/bin/env bash
# Compiles and runs every C block of the pages. CONTRIBUTING.md says how a block names its context.
#   COMPILE='cc FLAGS' LINK='LIBRARIES' snippets.sh PAGE...     relative paths are from the checkout's root
set -uo pipefail
cd "$(dirname "$0")/../.." || exit
root=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
failed=0

complain() {
    echo "$1" >&2
    failed=1
}

# split PAGE FOLDER: writes each block to FOLDER/LINE, and prints a line for it: LINE, then "whole", "in CONTEXT" or
# "from SOURCE".
split() {
    awk -v folder="$2" '
        /^ *```/ && fenced { fenced = 0; block = ""; mark = ""; next }
        /^ *```/ { fenced = 1 }
        /^ *```[cC] *$/ { block = folder "/" NR; printf "" >block; print NR, mark ? mark : "whole"; next }
        block { print >block; next }
        /^ *<!-- (in|from): [^ ]+ -->$/ { mark = substr($2, 1, length($2) - 1) " " $3; next }
        NF { mark = "" }' "$1"
}

# Prints a block so that the compiler's messages point into the page.
located() { echo "#line $(($1 + 1)) \"$page\"" && cat "$blocks/$1"; }

# run SOURCE FOLDER_OF_BLOCKS WHERE: the programs of a page share a folder, so one may read what another wrote.
run() {
    # shellcheck disable=SC2086 # one word for each flag
    if ! $COMPILE -I"$2" "$1" $LINK -o "$blocks/program"; then
        complain "$3 does not compile; CONTRIBUTING.md says how to mark a fragment"
    elif ! (cd "$blocks/work" && ../program) </dev/null >"$blocks/output" 2>&1; then
        cat "$blocks/output" >&2
        complain "$3 fails when it is run"
    fi
}

squeeze() { tr -s ' \n' '  ' | sed 's/^ //; s/ $//'; }

# check_excerpt LINE SOURCE: the block's parts, between lines of "...", must be in the source in their order.
check_excerpt() {
    local rest part
    rest=$(squeeze <"$2")
    while read -r -d $'\f' part; do
        [[ $rest == *"$part"* ]] || complain "$page:$1: this is not in $2: $part"
        rest=${rest#*"$part"}
    done < <(sed -E 's@^ *(\.\.\.|/\* \.\.\. \*/) *$@\f@; $a\\f' "$blocks/$1" | squeeze)
}

# check_context NAME: all of the page's blocks in that context make one program.
check_context() {
    local context=$root/tests/docs/contexts/$1.c count=0 line
    mkdir "$blocks/$1.in"
    while read -r line; do
        count=$((count + 1))
        located "$line" >"$blocks/$1.in/block$count"
        grep -qx " *#include \"block$count\"" "$context" || complain "$page:$line: $context does not include block$count"
    done < <(awk -v name="$1" '$2 == "in" && $3 == name { print $1 }' "$blocks/list")
    run "$context" "$blocks/$1.in" "$page: the context $1"
}

for page; do
    blocks=$(mktemp -d -p "$scratch")
    mkdir "$blocks/work"
    split "$page" "$blocks" >"$blocks/list" || complain "$page cannot be read"
    while read -r line kind name; do
        echo "$page:$line $kind $name"
        case $kind in
            whole) located "$line" >"$blocks/whole.c" && run "$blocks/whole.c" "$blocks" "$page:$line" ;;
            in) [ -d "$blocks/$name.in" ] || check_context "$name" ;;
            from) check_excerpt "$line" "$name" ;;
        esac
    done <"$blocks/list"
done
exit $failed
