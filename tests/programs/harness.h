/* Runs the programs from a shell, on the CPU, in a temporary folder. */
#ifndef PROGRAMS_HARNESS_H
#define PROGRAMS_HARNESS_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/output.h"

/* A test that runs in an empty folder of its own. */
#define PROGRAM_TEST(name) cmocka_unit_test_setup_teardown(name, enter_folder, leave_folder)
int enter_folder(void **state);
int leave_folder(void **state);

/* Runs a shell command, and fails the test unless it exits with `status`. $SOURCE is the project's folder. */
__attribute__((format(printf, 2, 3))) void run(int status, const char *format, ...);
#define succeeds(...) run(0, __VA_ARGS__)

/* The command must fail, or be a wrong command line, with a message that holds `cause`. */
#define fails(cause, ...) (run(1, __VA_ARGS__), assert_said(cause))
#define is_wrong_usage(cause, ...) (run(2, __VA_ARGS__), assert_said(cause))

/* The latest command's standard error, or its standard output, must hold the text. */
void assert_said(const char *text);
void assert_printed(const char *text);

/* The latest command's standard output as JSON lines. Lines count from 0, and the key must be there. */
size_t printed_lines(void);
json_t *printed(size_t line, const char *key);
double printed_number(size_t line, const char *key);

void write_text(const char *path, const char *text);

#endif
