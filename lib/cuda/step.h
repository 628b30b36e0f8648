/* A prepared program: its ops in stages, each of which is one kernel or one call to a vendor library.
 *
 *   choose.c    decides what runs each op, and joins ops into stages
 *   chip.c      lays a joined stage out in shared memory
 *   blocking.c  shapes a narrow convolution's work: results for each thread, and tiles for each block
 *   generate/   writes each stage's kernel
 *   launch.c    launches the stages, then combine and apply
 *   exchange.c  adds the sums to those of other processes, through link.c
 *   graph.c     finds the stages that can run side by side, and captures steps as graphs
 *   source.c    prints the kernels, for `wick explain` */
#pragma once

#include "cuda/compiler.h"
#include "cuda/kernels/layout.h"
#include "cuda/queue.h"

enum method {
    BY_VENDOR,
    BY_ROW,   /* a list of calls on each row: rows.cuh and narrow.cuh */
    BY_PLAIN, /* plain.cuh */
    BY_TILES,
    BY_PRODUCT,
    BY_RECURRENCE,
    BY_COLUMN_SUMS,
    BY_MOMENTS,
    BY_TOTAL,
    BY_STATISTICS,
    BY_TABLE_SCATTER,
};

enum { OUT_BIAS = 1 }; /* of a small product for a filter's gradient: the sum of y, if it makes that too */

/* What a generated kernel is given. Addresses are known only when a job runs. */
struct argument {
    enum { ARG_NUMBER, ARG_SIZE, ARG_TENSOR, ARG_TRAY, ARG_CONTROL } kind;
    int value;      /* the number, or a tensor */
    int first_copy; /* a tray's */
};

enum { LANES = 1 + SIDE_STREAMS };

struct stage {
    struct op *ops;
    int op_count;
    enum method method;

    int threads, blocks[2], shared_floats;
    struct argument *arguments;
    int argument_count;
    struct module *module;
    CUfunction kernel;

    int lane, turn;   /* the stream that it is captured on, and its place there, from 1 */
    int after[LANES]; /* the latest turn on each lane that is over when it is */
};

/* The partial sums of one TENSOR_SUM, in the arena. */
struct copies {
    size_t offset;
    int count;
};

enum { LONG_GRAPH_STEPS = 16, MOST_BUCKETS = 8 };

/* A range of the sums that goes to the other processes in one piece. */
struct bucket {
    size_t begin, end;
    int first_part, part_count;
    int last_stage;         /* that adds to it */
    int own_totals, totals; /* the OP_TOTALs before that stage: here, and the most on any process */
};

struct exchanges {
    struct bucket buckets[MOST_BUCKETS];
    int bucket_count;
    int64_t recording; /* the number of the one that the graphs are from */
    struct step *next; /* of the link's */
};

struct step {
    struct cuda_queue *queue;
    struct program *program;
    bool is_sketch; /* it will never run, so the vendor's libraries are not asked */
    struct stage *stages;
    int stage_count;

    /* These follow the program's tensors in the arena. Offsets are in elements. */
    struct copies *copies; /* for each tensor */
    size_t control_offset, squares_offset;

    struct exchanges exchanges;
    struct part *parts; /* from the end of the sums */
    int part_count, combine_blocks;
    struct module *update;
    CUfunction combine, apply;

    bool has_run, missed_graph;
    CUgraphExec one_step, many_steps;
    struct job captured; /* whose addresses those hold */
};

static inline int shared_floats_of(const struct card *card) {
    return card->shared_bytes / (int)sizeof(float);
}

/* Rewrites and reorders the program's ops, and divides them into stages. */
wick_status choose_stages(struct step *step);
void free_stages(struct step *step);

/* The source of a stage's kernel, named "stage", which the caller frees. Also sets how to launch it, and marks the
 * tensors that stay on the chip. */
wick_status generate_stage(struct step *step, struct stage *stage, char **source);

/* Gets combine and apply ready, and adds what they need to the planned arena. */
wick_status prepare_update(struct step *step);

wick_status launch_stage(const struct step *step, const struct stage *stage, const struct job *job, CUstream stream);
wick_status launch_combine(const struct step *step, const struct job *job, const struct part *parts, int count,
                           bool checks, CUstream stream);
wick_status launch_update(const struct step *step, const struct job *job);

/* Gives each stage of the planned program a lane. */
void assign_lanes(struct step *step);

/* Queues the job's steps. Its control block must be on the card. */
wick_status run_steps(struct step *step, const struct job *job);
void forget_graphs(struct step *step);

/* ---- exchange.c, for a card with a link ---- */

void plan_exchanges(struct step *step);
void forget_exchanges(struct step *step);

struct launch_plan {
    int plain_steps; /* at the start of a job, which are launched kernel by kernel */
    bool is_stale;   /* the graphs must be recorded anew */
};

/* Changes this process's plan for a job into one that suits all. */
wick_status agree_on_launch(struct step *step, const struct job *job, struct launch_plan *plan);

/* What has been queued of one step's exchanges. A total follows its stage at once, and then any buckets that are due.
 */
struct exchanged {
    int totals, buckets;
};

wick_status exchange_total(const struct step *step, const struct stage *stage, const struct job *job,
                           struct exchanged *done, CUstream stream);
bool bucket_is_due(const struct step *step, const struct stage *latest, const struct exchanged *done);
wick_status exchange_bucket(const struct step *step, const struct job *job, struct exchanged *done, CUstream stream);
