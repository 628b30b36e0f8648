/* The one product that every convolution, dense layer and recurrence comes down to. A tile of the result stays in
 * registers while the depth goes by: at each step, one vector load for each of its columns and one broadcast for each
 * of its rows feed rows x columns multiply-adds. */
#pragma once

#include "cpu/vector/vector.h"

/* Six rows of a whole panel fill the registers. A tile one vector wide needs eight to keep the multipliers busy, and
 * even so waits on loads. So one vector that is left over joins the panel before it, in tiles of four rows. */
enum { TILE_ROWS = 6, NARROW_TILE_ROWS = 8, WIDE_TILE_ROWS = 4 };
enum { PANEL = LANES * PANEL_VECTORS, MOST_VECTORS = PANEL_VECTORS + 1, WIDE_PANEL = LANES * MOST_VECTORS };

/* out[out_at[i] + j] = sum over d of source[row_at[i] + depth_at[d]] * panel[d][j], for the columns j of a panel. */
struct product {
    const float *source;
    const int *row_at, *depth_at;
    const float *panel; /* each of its rows is whole vectors */
    int rows, depth, columns;
    enum form form; /* with DOTS, each lane counts as a column here */

    float *out;
    const int *out_at;
    bool adds;          /* to what `out` holds */
    const float *bias;  /* by column, or NULL */
    bool rectifies;     /* ReLU is applied here, the one activation that is cheap enough for a second pass to matter */
    const float *saved; /* laid out as `out`, or NULL: ReLU's slope there is applied */
    float *totals;      /* for DOTS, or NULL: gets the sum of each vector's lanes, in place of `out` */
};

/* Of a row's vectors, only the last can be short, and has `last` columns. */
#define COUNT(v) ((v) < vectors - 1 ? LANES : last)

TEMPLATE void finish_tile(const struct product *p, vector sums[][MOST_VECTORS], int first, int rows, int vectors,
                          int last) {
    const int *out_at = p->out_at + first;
    const float *saved = p->saved;
    float *out = p->out;
    if (p->adds)
        EACH (i, rows)
            EACH (v, vectors) sums[i][v] += load_some(out + out_at[i] + v * LANES, COUNT(v));
    if (p->rectifies)
        EACH (i, rows)
            EACH (v, vectors) sums[i][v] = keep_where(~(sums[i][v] < 0), sums[i][v]);
    if (saved)
        EACH (i, rows)
            EACH (v, vectors)
                sums[i][v] = keep_where(load_some(saved + out_at[i] + v * LANES, COUNT(v)) > 0, sums[i][v]);
    EACH (i, rows) {
        float *row = out + out_at[i];
        EACH (v, vectors) store_some(row + v * LANES, sums[i][v], COUNT(v));
    }
}

/* In a filter's gradient, the two lanes of a pair belong to two rows. `out_at` has both, or -1 for a gap. */
TEMPLATE void finish_pairs(const struct product *p, vector sums[][MOST_VECTORS], int first, int rows, int width,
                           int vectors, int last) {
    EACH (i, rows)
        EACH (second, 2) {
            int at = p->out_at[2 * (first + i) + second];
            if (at < 0) continue;
            EACH (v, vectors) {
                float *out = p->out + at + v * LANES;
                vector half = half_of_pairs(sums[i][2 * v], sums[i][MIN(2 * v + 1, width - 1)], second);
                store_some(out, load_some(out, COUNT(v)) + half, COUNT(v));
            }
        }
}

/* Stores the total of each vector, with no gaps. It may write up to seven more. */
TEMPLATE void finish_dots(vector sums[][MOST_VECTORS], int rows, int width, float *out) {
    EACH (n, (rows * width + 7) / 8) {
        vector eight[8];
        EACH (k, 8) eight[k] = 8 * n + k < rows * width ? sums[(8 * n + k) / width][(8 * n + k) % width] : (vector){0};
        sum_lanes_of_eight(eight, out + 8 * n);
    }
}

/* What all the vectors of a row are multiplied by, unless each has its own. */
TEMPLATE vector read_shared(enum form form, const float *source) {
    if (form == DOTS) return load(source);
    return form == PAIRS ? load_pair(source) : repeat(*source);
}

/* The tile is `width` vectors wide, and gives `vectors` in each row: half as many, if its columns take pairs. */
TEMPLATE void multiply_tile(const struct product *p, enum form form, int first, int rows, int width, int vectors,
                            int last) {
    vector sums[NARROW_TILE_ROWS][MOST_VECTORS], bias[MOST_VECTORS];
    const float *source[NARROW_TILE_ROWS], *panel = p->panel;
    EACH (v, vectors) bias[v] = p->bias ? load_some(p->bias + v * LANES, COUNT(v)) : (vector){0};
    EACH (i, rows) {
        source[i] = p->source + p->row_at[first + i];
        EACH (v, width) sums[i][v] = form == PAIRS ? (vector){0} : bias[v];
    }

    for (const int *at = p->depth_at, *end = at + p->depth; at < end; at++, panel += width * LANES) {
        ptrdiff_t offset = *at;
        vector weights[MOST_VECTORS];
        EACH (v, width) weights[v] = load(panel + v * LANES);
        EACH (i, rows) {
            const float *from = source[i] + offset;
            vector shared = read_shared(form, from);
            if (form == DOTS && width > 1) KEEP_IN_REGISTER(shared);
            EACH (v, width)
                sums[i][v] += weights[v] * (form == LANEWISE ? load_some(from + v * LANES, COUNT(v)) : shared);
        }
    }

    if (form == PAIRS && p->adds) {
        finish_pairs(p, sums, first, rows, width, vectors, last);
        return;
    }
    if (form == PAIRS)
        EACH (i, rows)
            EACH (v, vectors) sums[i][v] = sum_pairs(sums[i][2 * v], sums[i][MIN(2 * v + 1, width - 1)]) + bias[v];
    if (form == DOTS && p->totals)
        finish_dots(sums, rows, width, p->totals + first * width);
    else
        finish_tile(p, sums, first, rows, vectors, last);
}
#undef COUNT

TEMPLATE void multiply_tiles(const struct product *p, enum form form, int first, int end, int rows, int width) {
    int vectors = form == PAIRS ? (width + 1) / 2 : width;
    if (form == DOTS || ((form != PAIRS || width % 2 == 0) && p->columns == vectors * LANES))
        for (; first < end; first += rows) multiply_tile(p, form, first, rows, width, vectors, LANES);
    else
        for (; first < end; first += rows) multiply_tile(p, form, first, rows, width, vectors, p->columns % LANES);
}

/* Each size of tile is a function of its own. Inlined into one, they would leave its pointers no registers. */
typedef void tile_function(const struct product *p, int first, int end);

#define TILE_FUNCTION(form, rows, width)                                                          \
    static void tiles_##form##_##rows##_by_##width(const struct product *p, int first, int end) { \
        multiply_tiles(p, form, first, end, rows, width);                                         \
    }
#define TILE_ENTRY(form, rows, width) [form][(width)-1][(rows)-1] = tiles_##form##_##rows##_by_##width,

#define FORMS(X, rows, width) \
    X(BROADCAST, rows, width) X(PAIRS, rows, width) X(DOTS, rows, width) X(LANEWISE, rows, width)
#define UP_TO_4(X, width) FORMS(X, 1, width) FORMS(X, 2, width) FORMS(X, 3, width) FORMS(X, 4, width)
#define UP_TO_6(X, width) UP_TO_4(X, width) FORMS(X, 5, width) FORMS(X, 6, width)
#define UP_TO_8(X, width) UP_TO_6(X, width) FORMS(X, 7, width) FORMS(X, 8, width)
#ifdef __AVX512F__
#define EACH_TILE(X) UP_TO_8(X, 1) UP_TO_6(X, 2) UP_TO_6(X, 3) UP_TO_6(X, 4) UP_TO_4(X, 5)
#else
#define EACH_TILE(X) UP_TO_8(X, 1) UP_TO_6(X, 2) UP_TO_4(X, 3)
#endif

EACH_TILE(TILE_FUNCTION)
static tile_function *const tile_functions[][MOST_VECTORS][NARROW_TILE_ROWS] = {EACH_TILE(TILE_ENTRY)};

/* The rows are dealt out evenly: 16 go as 6, 5 and 5, since a tile of few rows is slow. */
static void multiply(const struct product *p) {
    int lanes = p->form == PAIRS ? 2 * p->columns : p->columns;
    int most = lanes <= LANES ? NARROW_TILE_ROWS : lanes <= PANEL ? TILE_ROWS : WIDE_TILE_ROWS;
    int tiles = (p->rows + most - 1) / most;
    if (!tiles) return;
    int rows = p->rows / tiles, in_larger = p->rows % tiles * (rows + 1);
    tile_function *const *by_height = tile_functions[p->form][(lanes - 1) / LANES];
    if (in_larger) by_height[rows](p, 0, in_larger);
    by_height[rows - 1](p, in_larger, p->rows);
}
