/* Every direction of a convolution as one kind of product:
 *
 *     target[pixel's offset + column] = sum over d of source[pixel's offset + source_at[d]] * w[weight_at[d] + ...]
 *
 * The source gets a border of zeros, so no tap needs a bounds check. Going forward, the source is x and d runs over
 * taps and channels. In the data direction it is y, and the pixels of x fall into one phase for each remainder by the
 * stride, each reached by its own few taps. A filter's gradient is either of these with the pixels as the sum.
 * Groups are such products side by side, each on its own channels of the source. */
#pragma once

#include "program/program.h"

/* The offset of pixel (row, i, j) is origin + row * per_row + i * down + j * across. */
struct lattice {
    int origin, per_row, down, across;
};

struct phase {
    int height, width;
    struct lattice source, target;
    int depth;
    int *source_at, *weight_at;
    size_t packed_at;
};

/* The source image, and where it lies in its bordered copy. */
struct border {
    int height, width, channels;
    int top, left, full_height, full_width, full_channels;
    int *channel_at; /* for each channel of the copy, the source's; NULL if they are the same */
};

/* What a vector of the source holds. */
enum form {
    BROADCAST, /* one value, for all the columns */

    /* Where the columns fill vectors badly, each column takes two lanes, or a whole vector, for that many neighbours in
     * the depth. Each source_at then starts such a run, and weight_at has an entry for each of its lanes, -1 where the
     * lane falls between taps. The lanes are added up at the end, but in a filter's gradient each is an element. */
    PAIRS,
    DOTS,

    /* A value for each column, so that a vector can span many small groups, which then count as one. A depthwise
     * convolution's source is like that already. Any other's copy is [a group's channels, columns] in each pixel. */
    LANEWISE,
};

struct tiling {
    enum form form;
    int run; /* the lanes that a column takes */
    bool from_y;
    int groups;
    int channels, columns; /* of one group: what it reads at each tap, and what it writes */
    int *column_at;        /* in w, for the columns of all the groups */
    bool columns_adjoin;   /* in w, within a group */

    struct border border;
    size_t copy_floats; /* of one row's bordered copy; 0 if the source can be read as it is */
    size_t packed_floats;
    int phase_count;
    struct phase phases[];
};

/* The floats in one row's bordered copy of the larger side, at most. */
size_t bordered_floats(struct conv conv);

/* About how long the cheapest tiling of an ungrouped convolution takes for each row, in multiplications of vectors. */
double tiling_cost(enum op_kind direction, struct conv conv, int lanes, int rows);

/* The cheapest tiling of that direction when it runs on `rows` rows, or NULL. A recurrence's is never DOTS, and needs
 * no copy. */
struct tiling *tiling_new(enum op_kind direction, struct conv conv, int lanes, int rows, bool is_recurrence);
void tiling_free(struct tiling *tiling);
