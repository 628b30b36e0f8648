#!/usr/bin/env bash
# The checks of the pages pass what is right, and name what is wrong.
# shellcheck disable=SC2016 # the backticks are Markdown's
set -u
here=$(dirname "$(realpath "$0")")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
failed=0

# expect CHECKER COMPLAINT LINE...: the checker makes that complaint about a page of these lines, or none if it is "".
expect() {
    local said status
    printf '%s\n' "${@:3}" >"$scratch/page.md"
    said=$("$here/$1.sh" "$scratch/page.md" 2>&1)
    status=$?
    if [ $status -ne $((${#2} > 0)) ] || [[ $said != *"$2"* ]]; then
        printf 'expected "%s" of:\n%s\nbut got status %d and:\n%s\n\n' "$2" "$(cat "$scratch/page.md")" $status "$said"
        failed=1
    fi
}

expect links '' '## The `first` step' '[a](page.md#the-first-step) [b](#the-first-step) [c](https://example.org)'
expect links '' '`lib/version.c`, `model/fit.c`, `lib/*/*.c`, `examples/NAME/main.c`, /usr/lib/absent and `f[i](x)`.'
expect links 'leads to no file' '![a picture](absent.png)'
expect links 'leads to no heading' '# Here' '[`there`](page.md#there)'
expect links 'there is no lib/absent.c' '```sh' 'cat lib/absent.c' '```'
expect links 'there is no model/absent.c' 'See `model/absent.c`.'

expect snippets '' '```c' 'int main(void) { return 0; }' '```' '```sh' 'not C' '```'
expect snippets 'fails when it is run' '```c' 'int main(void) { return 1; }' '```'
expect snippets 'page.md:3:' '' '```c' 'not C' '```'
expect snippets 'does not compile' '<!-- in: absent -->' '```c' 'int x;' '```'
expect snippets '' '<!-- from: lib/version.c -->' '```c' '#include <wick.h>' '...' 'return WICK_VERSION;' '}' '```'
expect snippets 'is not in lib/version.c' '<!-- from: lib/version.c -->' '```c' 'return 1;' '```'
expect snippets 'is not in lib/version.c' '<!-- from: lib/version.c -->' '```c' 'return' '...' '#include' '```'
exit $failed
