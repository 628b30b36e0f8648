/* A device, and what the rest of wick asks of its back end. */
#pragma once

#include "device/timeline.h"
#include "memory/pool.h"
#include "ranks/ranks.h"

#include <stdatomic.h>

enum { MAX_THREADS = 1024 };

/* The caller's options, with the environment and the defaults filled in. */
struct settings {
    enum { WANT_AUTO, WANT_CPU, WANT_GPU } want;
    int card;            /* -1: the back end chooses */
    size_t memory_limit; /* 0: none */
    double memory_share; /* 0: none */
    bool has_headroom;   /* false: the back end chooses */
    size_t headroom;
    double headroom_share;
    wick_kernels kernels;
    bool tf32, tune;
    int threads; /* 0: the back end chooses */
    char *cache; /* NULL: there is no folder to keep one in */
    wick_log *log;
    void *log_user;
};

struct wick_device {
    const struct backend *backend;
    struct settings settings;
    struct pool *pool;
    atomic_int users; /* the caller, and each model */

    struct ranks *ranks;  /* NULL: this process trains alone */
    const char *carrier;  /* what takes the gradients to the others, and why */
    size_t carrier_bytes; /* of the device's memory, which count towards the limit */

    /* Set by the back end when it opens. */
    void *state;
    char name[16];
    char description[256]; /* for the line that says what was chosen: "NVIDIA H100 (79.2 GiB, 78.7 GiB free)" */
    size_t total_memory;
    struct page_source pages;
};

/* One model's way to the device: its streams, handles and buffers. Each back end has its own struct, which starts with
 * this one. Work runs in the order in which it was queued. */
struct queue {
    wick_device *device;
};

/* Some steps of one program. Every pointer but `feeds` itself is an address on the device. */
struct job {
    int steps;
    struct timeline *timeline; /* with one, on the host, it runs one stage at a time and ends a lap after each */

    /* Row r of step s is at place first + s * rows + r. That is row order[place] of each feed, or with no order, row
     * `place`. The step's scales start at scales[s * output_count]. */
    const struct feed *feeds;
    const int *order;
    int first;
    const struct loss_scale *scales;
    struct draws draws;

    /* The sums are zero before a step and after it. With `partial`, the one step only accumulates, and leaves its sums
     * for the next job to add to: that is how a batch is split, and how gradients are read. */
    bool partial;
    float *sums;               /* TALLY_COUNT + trainable; NULL when predicting, as `scales` and `progress` are */
    struct progress *progress; /* evaluating only adds to its totals, and never faults */

    /* Optional: the processes whose sums are added to these before the update, and which have just met. One that has no
     * share of the batch is idle: it runs some row, to take part in every exchange, but adds only zeros. */
    struct ranks *ranks;
    bool is_idle;

    float *weights;
    float *moments;
    struct optimizer optimizer;
    void *arena;        /* arena_bytes of undefined bytes, which other programs use between jobs */
    bool arena_is_kept; /* it is as this program's last job left it, and no weight has changed since that began */
};

struct backend {
    /* Whether kernels can read and write the caller's memory, so that data needs no copy. */
    bool shares_host_memory;

    /* Fills in the device's last group of fields. If it fails it leaves nothing to close. */
    wick_status (*open)(wick_device *device);
    void (*close)(wick_device *device);

    /* Optional: all processes call it together, and it may choose another carrier than MPI. `close` undoes it. */
    wick_status (*connect)(wick_device *device);

    struct queue *(*open_queue)(wick_device *device);
    void (*close_queue)(struct queue *queue);

    /* Rewrites the program, chooses its kernels and plans its arena. It keeps no memory from the pool. `release` undoes
     * it, also after a failure; the queue is idle by then. */
    wick_status (*prepare)(struct queue *queue, struct program *program);
    void (*release)(struct queue *queue, struct program *program);

    /* Queues a job. Unless `seen` is NULL, it may get a recent copy of the progress, though not by draining the queue:
     * it can lag by a job or two, or stay as it was. */
    wick_status (*run)(struct queue *queue, struct program *program, const struct job *job, struct progress *seen);

    /* `write` and `zero` are queued, and `from` may be reused at once. `read` and `wait` return when the queue is idle.
     */
    wick_status (*write)(struct queue *queue, void *to, const void *from, size_t bytes);
    wick_status (*zero)(struct queue *queue, void *at, size_t bytes);
    wick_status (*read)(struct queue *queue, void *to, const void *from, size_t bytes);
    wick_status (*wait)(struct queue *queue);
};

extern const struct backend cpu_backend, cuda_backend;

/* Prints the kernels of a newly lowered program, for the device's card or else an H100. `which` is the number of a
 * stage, or the name of a layer or an op. It needs no driver, and compiles nothing. */
wick_status print_kernel_source(wick_device *device, struct program *program, const char *which, FILE *to);

/* The most that wick may hold there, or SIZE_MAX. */
size_t memory_limit(const wick_device *device);

/* Sends a line to the caller's sink, on the first process. */
void device_log(const wick_device *device, wick_log_kind kind, const char *format, ...) PRINTF_LIKE(3);

/* Sends a note on any process, for news that is its own. */
void device_log_own(const wick_device *device, const char *format, ...) PRINTF_LIKE(2);
