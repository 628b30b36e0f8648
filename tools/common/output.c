/* What a program says: results on standard output, messages on standard error, and files. */
#include "common/output.h"

#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

/* What any process but the first would have said last. If it then fails, that is why. */
static char unsaid[2048] = "it has failed";

bool is_first_process(void) {
    return wick_rank(NULL) == 0;
}

void say(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (is_first_process()) {
        fprintf(stderr, "%s: ", program_invocation_short_name);
        vfprintf(stderr, format, arguments);
        fputc('\n', stderr);
    } else {
        vsnprintf(unsaid, sizeof unsaid, format, arguments);
    }
    va_end(arguments);
}

bool all_did(bool succeeded) {
    if (wick_ranks(NULL) == 1) return succeeded;
    wick_status status = wick_agree(NULL, succeeded ? NULL : unsaid);
    if (status == WICK_DEVICE_ERROR && !succeeded && !is_first_process()) /* the first may not have heard */
        fprintf(stderr, "%s: process %d: %s\n", program_invocation_short_name, wick_rank(NULL), unsaid);
    return succeeded && wick_did(status == WICK_OK);
}

void *or_exit(void *allocated) {
    if (allocated) return allocated;
    say("out of memory on the host; use less data or a smaller batch");
    exit(exit_status(false));
}

void *zeroed(size_t count, size_t size) {
    return or_exit(calloc(count ? count : 1, size ? size : 1));
}

char *formatted(const char *format, ...) {
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return or_exit(length < 0 ? NULL : text);
}

void *grown(void *items, size_t count, size_t size) {
    /* The room doubles, so an array is full just when its count is zero or a power of two. */
    bool full = (count & (count - 1)) == 0;
    return full ? or_exit(reallocarray(items, count ? 2 * count : 1, size)) : items;
}

json_t *json_number(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *json_text(const char *text) {
    json_t *string = json_string(text);
    if (string) return string;

    char *ascii = formatted("%s", text);
    for (char *c = ascii; *c; c++)
        if ((unsigned char)*c > 127) *c = '?';
    string = json_string(ascii);
    free(ascii);
    return string;
}

void print_json(json_t *object) {
    json_dumpf(or_exit(object), stdout, JSON_REAL_PRECISION(7));
    json_decref(object);
    putchar('\n');
    fflush(stdout);
}

FILE *create_file(const char *path) {
    FILE *file = fopen(is_first_process() ? path : "/dev/null", "w");
    if (!file) say("cannot write %s: %s", path, strerror(errno));
    return file;
}

bool close_file(FILE *file, const char *path) {
    bool damaged = ferror(file);
    if (fclose(file) != 0 || damaged) return failure("cannot write %s: %s", path, strerror(errno));
    return true;
}

void silence_other_processes(void) {
    if (!is_first_process() && !freopen("/dev/null", "w", stdout)) exit(EXIT_FAILURE);
}

static bool close_results(void) {
    return close_file(stdout, "the results to standard output");
}

void exit_after_help(void) {
    exit(close_results() ? EXIT_SUCCESS : EXIT_FAILURE);
}

int exit_status(bool succeeded) {
    bool written = close_results();
    return all_did(succeeded && written) ? EXIT_SUCCESS : EXIT_FAILURE;
}
