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

/* What a pass is asked to do. */
struct errand {
    const wick_data *data;
    enum mode mode;
    int batch;      /* 0: the default */
    bool repeats;   /* it will run more than once, so its data is worth keeping on the device */
    bool shuffles;  /* by the number of the epoch */
    float held_out; /* the share of the rows, from the end, that training leaves out and evaluating takes */
};

/* A batch that the caller's callback fills. */
struct filling {
    wick_data data;
    int *rows;
    uint64_t *seeds;
};

struct pass {
    wick_model *model;
    struct pass *next; /* among the model's */
    enum mode mode;
    struct ranks *ranks; /* those that share each batch; every process predicts on its own */
    int batch;
    bool shuffles;
    bool gradients_only; /* nothing is applied, and the model's `sums` are left holding the gradients */

    /* The data. With a callback, the dataset is only the batch at hand, and otherwise it is all the rows. */
    const wick_data *source;
    int first_row, rows;
    struct dataset set;
    struct filling *filling;
    int *order; /* of the dataset's rows, or NULL */

    /* Optional: is called before each job that starts a batch, with that batch's number and the device's progress. It
     * may set the next two fields. Returning false pauses the pass. */
    bool (*steer)(void *helm, struct pass *pass, int batch, const struct progress *seen);
    void *helm;
    int most_steps;
    float learning_rate;

    int epoch;     /* of wick_fit()'s training, or 0 */
    FILE *profile; /* optional: the first job's stages are timed, and printed here */
    FILE *trace;   /* likewise, as a timeline, in the first run only */

    /* The plan. It only ever gets smaller. */
    enum supply supply;
    bool frugal, has_shrunk;
    int part;      /* the most rows that go through the ops together; below `batch`, batches are split */
    int job_steps; /* the most steps in a job */

    bool is_running; /* the model's sums and progress are in use */

    struct holding data; /* the copies of the columns, if there are any, and of a job's order and scales */
    bool is_uploaded;
    char *staging; /* the same on the host */
    size_t staging_bytes;
};

/* Close the pass even if this fails. */
wick_status pass_open(struct pass *pass, wick_model *model, struct errand errand);
void pass_close(struct pass *pass);

/* Runs the rows after those that `tally` has, adds them to it, and waits for the device. Fewer than all are done if the
 * pass was paused. At a fault it fails with WICK_DIVERGED. */
wick_status pass_run(struct pass *pass, struct tally *tally);

void tally_metrics(const wick_model *model, const struct tally *tally, wick_metrics *metrics);

/* The two ends of training on the device: zeroing the sums and setting the progress; and waiting for what has become of
 * them, which is a failure at a fault. */
wick_status start_progress(wick_model *model, const struct tally *tally);
wick_status finish_progress(wick_model *model, enum mode mode, struct tally *tally);

/* Queues the job, after giving it the model's memory. `seen` may be NULL. */
wick_status run_job(wick_model *model, struct program *program, struct job *job, struct progress *seen);

/* ---- source.c ---- */

/* Binds the errand's arrays, or gets ready to call its callback. Sets the pass's rows and batch. */
wick_status source_open(struct pass *pass, struct errand errand);
void source_close(struct pass *pass);

/* Makes the dataset and its order hold the row at that place of the pass, and gives its place among them. */
wick_status source_reach(struct pass *pass, int place, int *place_in_set);

/* ---- together.c ---- */

/* Fails unless all processes are about to make the same pass, from that row on. */
wick_status compare_passes(const struct pass *pass, int first_row);

/* ---- supply.c ---- */

/* The rows of one job: `rows` of them from place `first` of the order, and as many of each later step's batch. */
struct slice {
    const int *order;
    int first, steps, rows;
    bool is_whole;   /* they are all of this process's share of a full batch */
    bool ends_batch; /* they are the last of its share */
    bool is_idle;    /* it has no share, and the one row only stands in */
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

/* Sets the plan to the fastest, for a pass whose source is open. */
void first_plan(struct pass *pass, bool repeats);

/* Takes what a program needs whatever the batch size. */
wick_status hold_state(wick_model *model, const struct program *program, bool updates);

/* Finds the largest job from place `first` on for which there is memory, and takes that memory. */
wick_status make_room(struct pass *pass, int first, struct booking *booking);

/* Finds the first job likewise, but takes nothing. If none fits, it gives the smallest. */
wick_status foresee_room(struct pass *pass, struct booking *booking);
bool booking_fits(const wick_model *model, const struct booking *booking);

/* The bytes of the pool that the model could have, counting those that it has. */
size_t model_room(const wick_model *model);

/* What the plan gives up: "kernels use small workspaces, the data stays on the host". */
struct phrase plan_phrase(const struct pass *pass);
