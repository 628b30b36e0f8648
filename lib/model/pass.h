/* A pass takes a dataset through a model once, as a series of jobs that fit the memory there is. */
#pragma once

#include "model/dataset.h"

enum { MOST_JOB_STEPS = 256 };

/* How the data gets to the device. */
enum supply {
    SUPPLY_IN_PLACE, /* the device reads the caller's memory */
    SUPPLY_RESIDENT, /* all of it is copied once */
    SUPPLY_STREAMED, /* each job's rows are copied before it */
};

struct pass {
    wick_model *model;
    struct pass *next; /* among the model's */
    struct dataset set;
    enum mode mode;
    int batch;
    bool gradients_only; /* nothing is applied, and the model's `sums` are left holding the gradients */

    /* Optional: hears of the device's progress between jobs. */
    void (*watch)(void *watcher, const struct progress *seen);
    void *watcher;

    FILE *profile; /* optional: the first job's stages are timed, and printed here */

    /* The plan. It only ever gets smaller. */
    enum supply supply;
    bool frugal, has_shrunk;
    int part;      /* the most rows that go through the ops together; below `batch`, batches are split */
    int job_steps; /* the most steps in a job */

    int pace; /* the steps in the next job: few while they are slow, so that a watcher hears often */

    struct holding data; /* the copies of the columns, if there are any, and of a job's order and scales */
    bool is_uploaded;
    char *staging; /* the same on the host */
    size_t staging_bytes;
};

/* `repeats` says that it will run more than once, so that its data is worth keeping on the device. Close the pass even
 * if this fails. */
wick_status pass_open(struct pass *pass, wick_model *model, const wick_data *data, enum mode mode, int batch,
                      bool repeats);
void pass_close(struct pass *pass);

/* Runs the rows in that order, or with NULL in their own, and waits for them. It stops early at a fault. Unless it is
 * predicting, `progress` gets the totals. */
wick_status pass_run(struct pass *pass, const int *order, struct progress *progress);

/* What the tallies of a whole pass mean. */
void pass_metrics(const struct pass *pass, const double *totals, wick_metrics *metrics);

/* ---- supply.c ---- */

/* The rows of one job: `steps` times `rows` of them, from place `first` of the order. */
struct slice {
    const int *order;
    int first, steps, rows;
};

/* The device memory that the slice's data needs, and taking it. */
size_t supply_bytes(const struct pass *pass, struct slice slice);
wick_status supply_hold(struct pass *pass, struct slice slice);

/* Gets the slice's data to the device, and points the job and its feeds at it. */
wick_status supply_send(struct pass *pass, struct slice slice, struct job *job, struct feed *feeds);

/* Brings the slice's predictions back. */
wick_status supply_fetch(struct pass *pass, struct slice slice, const struct feed *feeds);

/* The bytes of one row of every column. */
size_t supply_row_bytes(const struct pass *pass);

/* ---- room.c ---- */

/* A job's rows, its program, and the bytes of the pool that it needs. */
struct booking {
    struct slice slice;
    struct program *program;
    size_t weights, optimizer, arena, data; /* the optimizer's are its state and the gradients */
};

/* Sets the plan to the fastest, for a pass whose dataset is open. A batch of 0 is the default. */
void first_plan(struct pass *pass, int batch, bool repeats);

/* Finds the largest job from place `first` on for which there is memory, and takes that memory. */
wick_status make_room(struct pass *pass, const int *order, int first, struct booking *booking);

/* Finds the first job likewise, but takes nothing. If none fits, it gives the smallest. */
wick_status foresee_room(struct pass *pass, struct booking *booking);
bool booking_fits(const wick_model *model, const struct booking *booking);

/* The bytes of the pool that the model could have, counting those that it has. */
size_t model_room(const wick_model *model);

/* What the plan gives up: "kernels use small workspaces, the data stays on the host". */
struct phrase plan_phrase(const struct pass *pass);
