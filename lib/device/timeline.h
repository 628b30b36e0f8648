/* When each op of a timed job ran, and on which thread. */
#pragma once

#include "program/program.h"

struct timeline;

/* An empty one whose first laps start now, or NULL. free() releases it. */
struct timeline *timeline_new(const struct program *program);

/* Ends the thread's lap, which it spent on the stage that `op` begins, or with NULL on the update. With a NULL timeline
 * it does nothing. Threads may call it at once. */
void timeline_lap(struct timeline *timeline, int thread, const struct op *op);

/* Starts every thread's lap anew. */
void timeline_restart(struct timeline *timeline);

/* A table of the first thread's time in each stage, for one of those steps. */
void timeline_print(const struct timeline *timeline, int steps, FILE *to);

/* The first laps, in the JSON of Chrome's trace events, which Perfetto opens. */
wick_status timeline_write(const struct timeline *timeline, const char *device, FILE *to);
