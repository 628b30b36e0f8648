/* How the work of wick's own convolutions and recurrences is cut up. None of it depends on the rows, or on a size that
 * varies, so none of it leads to another compile. */
#pragma once

#include "cuda/kernels/layout.h"
#include "program/program.h"

enum { TILE_THREADS = 256 };

/* The template arguments of convolve() or correlate() in narrow.cuh, and a guess at how long a block then takes. */
struct blocking {
    int rows, wide, unrolled;
    int taps, run, teams;
    int scratch_floats;
    long cycles;
};

/* `spare_floats` of shared memory are there for a filter gradient's scratch. */
struct blocking block_conv(enum op_kind kind, struct conv c, int threads, int spare_floats);

struct card_tiling {
    struct conv tile;
    struct blocking blocking;
    int shared_floats;
};

/* False if even the smallest tile needs more than `shared_floats`. */
bool tile_conv(const struct program *program, const struct op *op, int shared_floats, struct card_tiling *tiling);

/* Where recur.cuh holds the recurrent matrix. */
struct residence {
    int threads, kept, shared_floats;
    int resident; /* blocks for which a multiprocessor has registers */
};

struct residence hold_recurrent(int units);

/* The multiplications in one row of a convolution, in any direction. */
static inline long conv_work(struct conv c) {
    return (long)c.down.out * c.across.out * conv_w_size(c);
}
