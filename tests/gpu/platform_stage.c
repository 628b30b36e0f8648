#include "platform_stage.h"

#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

static char folder[256];
static char output[1 << 16];

static const char preamble[] =
    "exec 2>&1\n"
    "SIM='" SIM_FOLDER "' TOOLKIT='" TOOLKIT_LIBRARIES "' CASES='" WICK_SOURCE "/tests/conformance/core'\n"
    "MODELS='" WICK_SOURCE "/bench/models' program='" WICK_COMMAND "'\n"
    "unset CUDA_VISIBLE_DEVICES WICK_DEVICE WICK_KERNELS WICK_CUDA_ROOT WICK_MEMORY_LIMIT WICK_MEMORY_HEADROOM\n"
    "export WICK_CACHE=$PWD/cache WICK_SIM_REPORT=$PWD/report\n"
    "wick() { WICK_CUDA_ROOT=${ROOT:-$PWD} LD_LIBRARY_PATH=$PWD/lib:$SIM:$LD_LIBRARY_PATH \"$program\" \"$@\"; }\n"
    "real_wick() { LD_LIBRARY_PATH=$PWD/lib:$TOOLKIT:$LD_LIBRARY_PATH \"$program\" \"$@\"; }\n";

int stage_open(void **state) {
    const char *temporary = getenv("TMPDIR");
    snprintf(folder, sizeof folder, "%s/wick-stage-XXXXXX", temporary ? temporary : "/tmp");
    *state = mkdtemp(folder);
    if (!*state || setenv("WICK_CACHE", folder, true)) return -1;
    succeeds("mkdir lib");
    return 0;
}

int stage_close(void **state) {
    succeeds("cd / && chmod -R u+w '%s' && rm -r '%s'", (char *)*state, (char *)*state);
    return 0;
}

void expect_status(int status, const char *format, ...) {
    char command[2048], script[sizeof preamble + sizeof command + 2 * sizeof folder];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(command, sizeof command, format, arguments);
    va_end(arguments);
    snprintf(script, sizeof script, "cd '%s' || exit 99\n%s%s", folder, preamble, command);

    FILE *shell = popen(script, "r"); // NOLINT(cert-env33-c): running commands is the purpose
    assert_non_null(shell);
    output[fread(output, 1, sizeof output - 1, shell)] = '\0';
    int ending = pclose(shell);
    if (WIFEXITED(ending) && WEXITSTATUS(ending) == status) return;
    fputs(output, stderr);
    fail_msg("`%s` ended with %d, not %d", command, WIFEXITED(ending) ? WEXITSTATUS(ending) : -1, status);
}

void expect_lines(int count, const char *format, ...) {
    char pattern[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(pattern, sizeof pattern, format, arguments);
    va_end(arguments);

    regex_t compiled;
    regmatch_t match;
    int found = 0;
    assert_int_equal(regcomp(&compiled, pattern, REG_EXTENDED | REG_NEWLINE), 0);
    for (const char *rest = output; rest && regexec(&compiled, rest, 1, &match, 0) == 0; found++)
        rest = strchr(rest + match.rm_eo, '\n');
    regfree(&compiled);
    if (count == SOME ? found > 0 : found == count) return;
    fputs(output, stderr);
    fail_msg("%d lines match /%s/", found, pattern);
}

long sim_counter(const char *name) {
    succeeds("grep '^%s ' report", name);
    return strtol(output + strlen(name), NULL, 10);
}
