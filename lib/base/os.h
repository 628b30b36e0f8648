/* Files, clocks and pages: what wick asks of the operating system. */
#pragma once

#include "base/error.h"

#include <stdatomic.h>

/* Seconds on a clock that never goes back. */
double os_seconds(void);

/* Seconds for which the calling thread has had a core. */
double os_busy_seconds(void);

/* An environment variable, or NULL if it is unset or empty. */
const char *os_variable(const char *name);

/* This process's number, which a fork changes. */
int os_process(void);

/* Sleeps if the word still has that value, until it is woken or for no reason. */
void os_sleep_while(atomic_int *word, int value);
void os_wake_all(atomic_int *word);

/* Sleeps, or with 0 only lets another thread have the core. */
void os_pause(double seconds);

void os_machine_name(char *name, size_t bytes);
int os_cores(void);

bool os_is_terminal(FILE *stream);
bool os_exists(const char *path);

/* The machine's memory in bytes. */
size_t os_total_memory(void);

/* Addresses without memory behind them, and putting memory there or taking it away. NULL or false if refused. */
void *os_reserve(size_t bytes);
void os_unreserve(void *at, size_t bytes);
bool os_commit(void *at, size_t bytes);
void os_decommit(void *at, size_t bytes);

/* Opens a regular file for reading, and gives its size. */
wick_status os_open_file(const char *path, FILE **file, size_t *bytes);

/* Has `write` fill a new file that then takes the place of `path` in one step, so that readers, and a crash, find
 * either the old file or the whole new one. `write` need not check its writes. With no `write`, only tries whether it
 * could be done. */
wick_status os_replace_file(const char *path, void (*write)(FILE *file, const void *content), const void *content);
