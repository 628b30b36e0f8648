/* What the host and the kernels must agree on. Like the headers of lib/math/, this is compiled for both. */
#pragma once

#include "math/conv.h"
#include "math/step.h"

/* The job, on the card. Kernels find their rows through it, and the last kernel of a step moves it on. So a graph holds
 * nothing of any one job or step, and can be replayed for all of them. */
struct control {
    int place;   /* of this step's first row */
    int partial; /* the step only accumulates */
    const int *order;
    const struct loss_scale *scales; /* this step's */
    struct draws draws;              /* likewise */
    struct optimizer optimizer;
    float rate; /* this step's, from combine to apply */
    struct feed feeds[MAX_FEEDS];
};

/* One gradient or tally, for `combine`: `size` sums from `at`, and `copies` partial sums of each from `copies_at`. */
struct part {
    long long at, copies_at;
    int size, copies;
    int first_block, blocks;
};

enum { MAX_PARTS = 64, UPDATE_THREADS = 256 };

struct parts {
    struct part items[MAX_PARTS];
};

/* The threads that add up one sum. Four keep a warp on whole 32-byte sectors of each copy. */
SCALAR int combine_team(int copies) {
    return copies > 8 ? 4 : 1;
}

enum { SCATTER_THREADS = 512, SCATTER_COLUMNS = 64, PRODUCT_THREADS = 256 };

/* ---- Images in shared memory ---- */

/* Channels are loaded this many at a time, and padded with zeros to a whole number of such vectors. */
SCALAR int vector_of(int channels) {
    return channels < 3 ? channels : 4;
}

SCALAR int padded(int channels) {
    return channels < 3 ? channels : (channels + 3) / 4 * 4;
}

/* Floats from one pixel to the next. An odd number of vectors puts eight neighbouring pixels in different banks. */
SCALAR int pitch_of(int channels) {
    return channels < 3 ? channels : (padded(channels) / 4 | 1) * 4;
}

/* Whatever shared memory holds starts on a vector. */
SCALAR int whole_vectors(int floats) {
    return (floats + 3) / 4 * 4;
}

/* A filter in shared memory is [taps, padded channels, padded filters]. */
SCALAR int filter_floats(struct conv c) {
    return whole_vectors(c.down.taps * c.across.taps * padded(c.channels) * padded(c.filters));
}

/* The places along an axis that a convolution reads. Those outside the image are a border of zeros, so that the inner
 * loops check no bounds. */
struct reach {
    int first, count;
};

/* Going back, x is made in cells of one stride: every cell is reached by the same taps in the same way. */
SCALAR int cells_along(struct conv_axis a, bool back) {
    return back ? (a.in + a.stride - 1) / a.stride : a.out;
}

SCALAR struct reach reach_along(struct conv_axis a, bool back) {
    int span = (a.taps - 1) * a.dilation, before = span > a.pad ? (span - a.pad) / a.stride : 0;
    struct reach of_x = {-a.pad, (a.out - 1) * a.stride + span + 1};
    struct reach of_y = {-before, before + cells_along(a, true) + (a.pad + a.stride - 1) / a.stride};
    return back ? of_y : of_x;
}

/* The floats of all that a convolution reads of x, or going back, of y. */
SCALAR int window_floats(struct conv c, bool back) {
    int pixels = reach_along(c.down, back).count * reach_along(c.across, back).count;
    return whole_vectors(pixels * pitch_of(back ? c.filters : c.channels));
}

/* How many tiles of the shape `tile` cover an axis. Going back, they start `pad % stride` before the image, so that a
 * tile is the same convolution whatever the padding. */
SCALAR int tiles_along(struct conv_axis whole, struct conv_axis tile, bool back) {
    return back ? (whole.in + whole.pad % whole.stride + tile.in - 1) / tile.in : (whole.out + tile.out - 1) / tile.out;
}
