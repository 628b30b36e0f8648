/* Staging a machine for the `wick` command. A process loads a library only once, so each broken install needs its own.
 *
 * Commands run in the test's own temporary folder, whose lib/ comes first on the library path. They can name the
 * folders $SIM, $TOOLKIT (of the real libraries), $CASES and $MODELS. */
#pragma once

#include "support.h"

/* The folder is also the cache of a wick in this process. */
int stage_open(void **state);
int stage_close(void **state);
#define STAGED(test) cmocka_unit_test_setup_teardown(test, stage_open, stage_close)

/* These run a shell command, keep all that it prints, and fail the test unless it ends with that status. `wick` in it
 * is the command on the simulated card; `real_wick` has the machine's own libraries behind lib/ instead. */
__attribute__((format(printf, 2, 3))) void expect_status(int status, const char *format, ...);
#define succeeds(...) expect_status(0, __VA_ARGS__)
#define fails(...) expect_status(1, __VA_ARGS__)

/* Fails the test unless that many lines of the last command's output match an extended regular expression. */
__attribute__((format(printf, 2, 3))) void expect_lines(int count, const char *format, ...);
enum { SOME = -1 };
#define says(...) expect_lines(SOME, __VA_ARGS__)
#define says_once(...) expect_lines(1, __VA_ARGS__)
#define never_says(...) expect_lines(0, __VA_ARGS__)

/* One of the simulated card's counters, as the last `wick` left it. */
long sim_counter(const char *name);
