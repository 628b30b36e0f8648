/* What a program says: results on standard output, messages on standard error, and files. */
#include "common/output.h"

#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

void say(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s: ", program_invocation_short_name);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
}

void *or_exit(void *allocated) {
    if (allocated) return allocated;
    say("out of memory on the host; use less data or a smaller batch");
    exit(EXIT_FAILURE);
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
    FILE *file = fopen(path, "w");
    if (!file) say("cannot write %s: %s", path, strerror(errno));
    return file;
}

bool close_file(FILE *file, const char *path) {
    bool damaged = ferror(file);
    if (fclose(file) != 0 || damaged) return failure("cannot write %s: %s", path, strerror(errno));
    return true;
}

int exit_status(bool succeeded) {
    bool written = close_file(stdout, "the results to standard output");
    return succeeded && written ? EXIT_SUCCESS : EXIT_FAILURE;
}
