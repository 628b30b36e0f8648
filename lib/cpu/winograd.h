/* A convolution with fewer multiplications, by Winograd's method along one axis.
 *
 * Take the lines of an image, and the taps of a filter, as the coefficients of two polynomials. Convolving them is
 * multiplying those, which at n points takes n products and gives n + 1 - taps lines of the result. So a tile of lines
 * is spread to n planes, each a weighted sum of the lines. Each plane goes through an inner convolution that keeps only
 * the other axis's taps, and the results are gathered. With 5 taps and 8 points, 4 lines take 8 products and not 20.
 *
 * A stride, or a filter too long for the points, is dealt into strands of fewer taps, which the inner convolution adds
 * up. The points come in pairs, p and -p, which share the sums of the even and of the odd lines. */
#pragma once

#include "cpu/tiling.h"

enum { MOST_PAIRS = 6, MOST_STRANDS = 16 };

struct winograd_form {
    int pairs;         /* 0 if the method does not pay */
    bool across;       /* the axis, or else down */
    int cuts, taps;    /* each remainder by the stride has `cuts` strands, of that many taps */
    int tiles;         /* in a row */
    struct conv inner; /* of one tile in one plane: strands go down, and the other axis across */
};

/* For each line of a strand, its weight in the plane of each positive point. */
typedef float line_weights[2 * MOST_PAIRS][MOST_PAIRS];

/* One of x, y and w, as lines. A line down an image is in one piece, and a line across it has a piece for each pixel.
 */
struct sheet {
    int lines, line_pitch, pieces, piece, piece_pitch;

    /* In tile i, strand s has `length` lines, `step` apart, from first[s] + i * advance. Those outside are zeros. */
    int strands, first[MOST_STRANDS], step, length, advance;
    line_weights weights;

    /* Where a band's strands lie in its planes. */
    int origin, strand_pitch, tile_pitch;
    size_t plane_pitch;
};

struct winograd {
    struct winograd_form form;
    int band; /* the tiles that go through the planes together */
    struct sheet x, y, w;
    struct tiling *tiling; /* of the inner convolution */
};

/* The fastest form for the op, in a step of that many rows. */
struct winograd_form winograd_choose(const struct op *op, int lanes, int rows, int threads);

/* The rows that make it worth going through the weights of all the planes. */
int winograd_least_rows(struct winograd_form form);

/* For a thread that takes about that many tiles, or NULL. The caller frees it, and its tiling. */
struct winograd *winograd_new(enum op_kind direction, struct conv conv, struct winograd_form form, int lanes,
                              int tiles);

static inline size_t planes_floats(const struct winograd *winograd, const struct sheet *sheet) {
    return 2 * (size_t)winograd->form.pairs * sheet->plane_pitch;
}

/* The floats that each thread needs for itself. */
size_t winograd_workspace(const struct winograd *winograd);
