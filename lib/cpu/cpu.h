/* The CPU back end's own types.
 *
 * Threads form teams. Each team takes its share of a step's rows through all the ops, a few rows at a time so that they
 * stay in cache, and has its own arena and its own sums. Usually every thread is a team, and nothing waits until the
 * sums are combined. Where that would leave threads idle or copy large weights, all are one team and share each op. */
#pragma once

#include "cpu/barrier.h"
#include "cpu/pace.h"
#include "cpu/winograd.h"
#include "device/device.h"

enum { LINE_FLOATS = 16 }; /* a cache line */

enum { IN_TWINS = IN_ID_MAP + 1 }; /* of a product that runs once an id, going back: the forward op's scratch */
enum { OUT_PARTS = 1 };            /* of a filter's gradient: one for each of the plan's threads */

/* One op on some rows, as one member of a team sees it. */
struct call {
    const struct program *program;
    const struct job *job;
    const struct op *op;
    void *in[OP_INPUTS], *out[OP_OUTPUTS];
    int rows;
    int place; /* of the first row, in the job's order */
    const struct loss_scale *scales;
    struct draws draws; /* of this step, from that row on */
    int member, members;
    struct barrier *barrier;
    float *packed;     /* the op's weights */
    float *workspace;  /* this thread's own */
    const int *pixels; /* if not NULL, a product takes only these of its positions */
    int pixel_count;
};

typedef void kernel(const struct call *call);

/* `out` = `in` times a recurrence's matrix or, going back, its transpose. */
typedef void step_product(const struct call *call, const float *in, int rows, float *out);

enum { RECURRENCE_SCRATCH = 8 }; /* floats for each unit of each row */
enum { TWINS_SCRATCH = 9 };      /* ints for each position */

struct op_plan {
    kernel *run;
    bool shares_itself; /* all members get all rows, and the kernel divides the work; otherwise the rows are divided */
    step_product *product;
    struct tiling *tiling;
    struct winograd *winograd; /* if so, the tiling is that of its planes */
    kernel *pack;              /* if it reads its weights repacked, after each change */
    size_t packed_at;          /* in floats, from the start of the job's arena */
};

/* The kernels that are built once for each instruction set. */
struct vector_kernels {
    const char *name;
    int lanes; /* floats in a vector */
    kernel *ops[OP_LOSS + 1];
    step_product *product;
    kernel *pack, *conv_by_id, *winograd, *pack_planes;

    /* Moves `part`'s elements into `sums`. */
    void (*combine)(float *sums, float *part, size_t count);
    /* The sum of the squares, which is not finite unless every element is sound. */
    double (*squares)(const float *sums, size_t count);
    /* Updates that range of the weights, and zeroes its gradients. */
    void (*apply)(const struct job *job, size_t trainable, float rate, float clip, size_t begin, size_t end);
};

extern const struct vector_kernels baseline_kernels, avx2_kernels, avx512_kernels;

struct processor {
    const struct vector_kernels *kernels;
    int threads;
};

enum { MOST_LARGE_WEIGHTS = 32 };

/* The job's arena holds each team's arena, then each team's sums but the first's, then the ops' packed weights, and
 * then each thread's workspace. */
struct program_plan {
    const struct vector_kernels *kernels;
    int threads, teams;
    struct pace pace;
    size_t cuts[2 * MOST_LARGE_WEIGHTS + 2]; /* rising, from 0 to the end of the trainable weights; see cut_weights() */
    int cut_count;
    size_t arena_floats, sums_floats;
    size_t workspaces_at, workspace_floats;
    struct op_plan ops[];
};

struct range {
    size_t begin, end;
};

/* Share `index` of `shares` equal ones, in multiples of `unit`. None is larger than the first. */
static inline struct range share_of(size_t count, size_t unit, int index, int shares) {
    if (shares == 1) return (struct range){0, count};
    size_t units = divide_up(count, unit);
    size_t begin = divide_up(units * (size_t)index, (size_t)shares);
    size_t end = divide_up(units * ((size_t)index + 1), (size_t)shares);
    return (struct range){MIN(begin * unit, count), MIN(end * unit, count)};
}

static inline struct range my_share(const struct call *call, size_t count, size_t unit) {
    return share_of(count, unit, call->member, call->members);
}

static inline const struct op_plan *plan_of(const struct call *call) {
    return call->op->plan;
}

/* Waits for the other members of the team. */
static inline void team_barrier(const struct call *call) {
    barrier_wait(call->barrier, call->members);
}

wick_status cpu_prepare(struct queue *queue, struct program *program);
void cpu_release(struct queue *queue, struct program *program);
wick_status cpu_run(struct queue *queue, struct program *program, const struct job *job, struct progress *seen);

/* lookup.c; once the kernels have been chosen */
wick_status cpu_take_ids_once(struct program *program);

/* plain.c */
kernel plain_conv;
step_product plain_product;

/* blas.c */
kernel blas_conv;
step_product blas_product;
size_t blas_workspace(const struct op *op); /* floats, for each thread */
bool blas_suits_threads(void);
