/* The one product that every convolution, dense layer and recurrence comes down to. A tile of the result stays in
 * registers while the depth goes by: at each step, one vector load for each of its columns and one broadcast for each
 * of its rows feed rows x columns multiply-adds. */
#pragma once

#include "cpu/vector/vector.h"

/* Six rows of a whole panel fill the registers. A tile one vector wide needs eight to keep the multipliers busy. */
enum { TILE_ROWS = 6, NARROW_TILE_ROWS = 8 };

/* out[out_at[i] + j] = sum over d of source[row_at[i] + depth_at[d]] * panel[d][j], for up to PANEL columns j. */
struct product {
    const float *source;
    const int *row_at, *depth_at;
    const float *panel; /* each of its rows is whole vectors */
    int rows, depth, columns;

    float *out;
    const int *out_at;
    bool adds;          /* to what `out` holds */
    const float *bias;  /* by column, or NULL */
    bool rectifies;     /* ReLU is applied here, the one activation that is cheap enough for a second pass to matter */
    const float *saved; /* laid out as `out`, or NULL: ReLU's slope there is applied */
};

TEMPLATE void multiply_tile(const struct product *p, int first, int rows, int vectors) {
    vector sums[NARROW_TILE_ROWS][PANEL_VECTORS];
    const float *source[NARROW_TILE_ROWS], *panel = p->panel;
    int last = p->columns - (vectors - 1) * LANES; /* only the last vector can be short */
#define COUNT(v) ((v) < vectors - 1 ? LANES : last)
    EACH (v, vectors) {
        vector bias = p->bias ? load_some(p->bias + v * LANES, COUNT(v)) : (vector){0};
        EACH (i, rows) sums[i][v] = bias;
    }
    EACH (i, rows) source[i] = p->source + p->row_at[first + i];

    for (const int *at = p->depth_at, *end = at + p->depth; at < end; at++, panel += vectors * LANES) {
        ptrdiff_t offset = *at;
        vector weights[PANEL_VECTORS];
        EACH (v, vectors) weights[v] = load(panel + v * LANES);
        EACH (i, rows)
            EACH (v, vectors) sums[i][v] += source[i][offset] * weights[v];
    }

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
#undef COUNT
}

/* Tiles of `rows` rows each, from `first` to `end`. The loops only turn the two sizes into constants. */
static void multiply_tiles(const struct product *product, int first, int end, int rows) {
    const struct product p = *product; /* a copy, which the compiler knows that no store changes */
    int vectors = (p.columns + LANES - 1) / LANES;
    EACH (v, PANEL_VECTORS)
        EACH (r, NARROW_TILE_ROWS)
            if (vectors == v + 1 && rows == r + 1 && (!v || r < TILE_ROWS))
                for (; first < end; first += r + 1) multiply_tile(&p, first, r + 1, v + 1);
}

/* The rows are dealt out evenly: 16 go as 6, 5 and 5, since a tile of few rows is slow. */
static void multiply(const struct product *p) {
    int most = p->columns <= LANES ? NARROW_TILE_ROWS : TILE_ROWS, tiles = (p->rows + most - 1) / most;
    if (!tiles) return;
    int rows = p->rows / tiles, in_larger = p->rows % tiles * (rows + 1);
    if (in_larger) multiply_tiles(p, 0, in_larger, rows + 1);
    multiply_tiles(p, in_larger, p->rows, rows);
}

/* The form for a few columns: one column of the product, with vectors along the depth. `panel` is [depth] vectors. */
static void multiply_by_dots(const struct product *p) {
    for (int first = 0; first < p->rows; first += NARROW_TILE_ROWS) {
        vector sums[NARROW_TILE_ROWS] = {0};
        const float *source[NARROW_TILE_ROWS];
        EACH (i, NARROW_TILE_ROWS) source[i] = p->source + p->row_at[MIN(first + i, p->rows - 1)];
        for (int d = 0; d < p->depth; d++) {
            ptrdiff_t offset = p->depth_at[d];
            vector weights = load(p->panel + d * LANES);
            EACH (i, NARROW_TILE_ROWS) sums[i] += load(source[i] + offset) * weights;
        }
        EACH (i, NARROW_TILE_ROWS)
            if (first + i < p->rows) p->out[p->out_at[first + i]] = sum_of_lanes(sums[i]);
    }
}
