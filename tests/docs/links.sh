#!/usr/bin/env bash
# Checks that the pages' relative links lead to a file and a heading, and that the source paths they name exist.
#   links.sh PAGE...     relative paths are from the checkout's root
# shellcheck disable=SC2016 # the backticks are Markdown's
set -uo pipefail
cd "$(dirname "$0")/../.." || exit
folders='include|lib|tools|examples|tests|bench|scripts|cmake|docs|\.ci'

prose() { awk '/^ *```/ { fenced = !fenced; next } !fenced' "$1"; }

# The anchors that GitHub gives to a page's headings.
anchors() { prose "$1" | sed -nE 's/^#+ +//p' | sed -E 's/\]\([^)]*\)//g; s/[^[:alnum:] _-]//g; s/ /-/g; s/.*/\L&/'; }

broken_links() {
    local link file
    prose "$1" | sed 's/`[^`]*`//g' | grep -oP '(\]\(|src=")\K[^)" ]+' | grep -vE '^[a-z]+:' | while read -r link; do
        file=$(dirname "$1")/${link%%#*}
        [[ $link != \#* ]] || file=$1
        if [ ! -e "$file" ]; then
            echo "$1: the link $link leads to no file"
        elif [[ $link == *\#* && $file == *.md ]] && ! grep -qxF -- "${link#*#}" <(anchors "$file"); then
            echo "$1: the link $link leads to no heading"
        fi
    done
}

# A path from the root may have wildcards, and one in backticks may leave out its first folders, as `model/fit.c` does.
# A word in capitals, as in examples/NAME, stands for any.
missing_paths() {
    local path
    {
        grep -oP "(?<![\\w/.-])($folders)/[\\w./*-]*[\\w/*]" "$1"
        grep -oP '(?<=`)[a-z]\w*(/\w+)+\.(c|h|cuh)(?=`)' "$1"
    } | grep -vP '\b[A-Z]{2,}\b' | sort -u | while read -r path; do
        compgen -G "$path" >/dev/null || [ -n "$(find lib tools examples tests -path "*/$path" -print -quit)" ] ||
            echo "$1: there is no $path"
    done
}

problems=$(for page; do
    broken_links "$page"
    missing_paths "$page"
done 2>&1)
echo "${problems:-$# pages are in order}"
[ -z "$problems" ]
