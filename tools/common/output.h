/* What a program says: results on standard output, messages on standard error, and files. */
#ifndef COMMON_OUTPUT_H
#define COMMON_OUTPUT_H

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>
#include <wick.h>

/* Of the processes that a launcher starts, only the first prints and writes files. The others drop their results. */
bool is_first_process(void);
void silence_other_processes(void);

/* Whether every process succeeded. All must ask, and the first says why another did not. */
bool all_did(bool succeeded);

/* Prints one line on standard error, after the program's name. */
__attribute__((format(printf, 1, 2))) void say(const char *format, ...);

/* A function that fails says why and returns false:  return failure("%s is empty", path). */
#define failure(...) (say(__VA_ARGS__), false)

/* Passes on whether a call of wick succeeded, and says why if it did not. */
static inline bool wick_did(bool succeeded) {
    if (!succeeded) say("%s", wick_error());
    return succeeded;
}

/* A program has nothing better to do without memory than to say so and exit, so these never return NULL. */
__attribute__((returns_nonnull)) void *or_exit(void *allocated);
__attribute__((returns_nonnull)) void *zeroed(size_t count, size_t size);
__attribute__((returns_nonnull, format(printf, 1, 2))) char *formatted(const char *format, ...);

/* Makes room for one more item in an array of `count` items, which only this function has allocated. */
__attribute__((returns_nonnull)) void *grown(void *items, size_t count, size_t size);

/* JSON has no NaN and holds only UTF-8. A number that is not finite becomes null, and other text becomes ASCII. */
json_t *json_number(double value);
json_t *json_text(const char *text);

/* Prints the object as one line of standard output, and frees it. */
void print_json(json_t *object);

/* fopen() for writing and fclose(), each of which says what went wrong. */
FILE *create_file(const char *path);
bool close_file(FILE *file, const char *path);

/* The status for main() to return. Results that could not be written are a failure too. */
int exit_status(bool succeeded);

/* After --help or --version, which do not start MPI: a launch can do so only once. */
__attribute__((noreturn)) void exit_after_help(void);

#endif
