/* Runs the programs from a shell, on the CPU, in a temporary folder. */
#include "harness.h"

#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static char *folder, *output, *errors;
static json_t *lines;

static int shell(char *script) {
    pid_t child = 0;
    int status = 0;
    assert_int_equal(posix_spawnp(&child, "sh", NULL, NULL, (char *[]){"sh", "-c", script, NULL}, environ), 0);
    assert_int_equal(waitpid(child, &status, 0), child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

static char *read_text(const char *path) {
    FILE *file = or_exit(fopen(path, "r"));
    char *text = NULL;
    size_t size = 0;
    bool empty = getdelim(&text, &size, '\0', file) < 0;
    fclose(file);
    if (!empty) return text;
    free(text);
    return zeroed(1, 1);
}

void write_text(const char *path, const char *text) {
    FILE *file = or_exit(fopen(path, "w"));
    fputs(text, file);
    assert_true(close_file(file, path));
}

static void forget_command(void) {
    free(output);
    free(errors);
    json_decref(lines);
    output = errors = NULL;
    lines = NULL;
}

int enter_folder(void **state) {
    (void)state;
    const char *temporary = getenv("TMPDIR");
    folder = formatted("%s/wick-test-XXXXXX", temporary ? temporary : "/tmp");
    return !mkdtemp(folder) || chdir(folder) || setenv("FOLDER", folder, 1) || setenv("PROGRAMS", PROGRAMS, 1) ||
           setenv("SOURCE", SOURCE, 1) || setenv("WICK_DEVICE", "cpu", 1);
}

int leave_folder(void **state) {
    (void)state;
    forget_command();
    free(folder);
    return chdir("/") || shell("rm -r \"$FOLDER\"");
}

void run(int status, const char *format, ...) {
    char command[1024];
    va_list arguments;
    va_start(arguments, format);
    assert_in_range(vsnprintf(command, sizeof command, format, arguments), 1, sizeof command - 1);
    va_end(arguments);

    char *script = formatted("PATH=$PROGRAMS:$PATH; (%s) >.output 2>.errors </dev/null", command);
    int got = shell(script);
    free(script);
    forget_command();
    output = read_text(".output");
    errors = read_text(".errors");

    /* A sanitizer exits with 1, as a program that fails properly does. */
    if (got != status || strstr(errors, "Sanitizer") || strstr(errors, "runtime error"))
        fail_msg("`%s` exited with %d, and should with %d:\n%s%s", command, got, status, errors, output);
}

void assert_said(const char *text) {
    if (!strstr(errors, text)) fail_msg("'%s' is not in:\n%s", text, errors);
}

void assert_printed(const char *text) {
    if (!strstr(output, text)) fail_msg("'%s' is not in:\n%s", text, output);
}

size_t printed_lines(void) {
    if (lines) return json_array_size(lines);
    lines = json_array();
    for (const char *line = output; *line;) {
        size_t length = strcspn(line, "\n");
        if (json_array_append_new(lines, json_loadb(line, length, 0, NULL)) != 0) fail_msg("not JSON:\n%s", line);
        line += length + (line[length] != '\0');
    }
    return json_array_size(lines);
}

json_t *printed(size_t line, const char *key) {
    json_t *value = line < printed_lines() ? json_object_get(json_array_get(lines, line), key) : NULL;
    if (!value) fail_msg("line %zu has no '%s' in:\n%s", line, key, output);
    return value;
}

double printed_number(size_t line, const char *key) {
    assert_true(json_is_number(printed(line, key)));
    return json_number_value(printed(line, key));
}
