/* Convolutions and dense layers on the register-tiled product, as laid out by tiling.c. */
#pragma once

#include "cpu/vector/movement.h"
#include "cpu/vector/tile.h"

/* Pixels go a block at a time, so that their offsets fit on the stack and their source stays in cache across panels. */
enum { BLOCK_PIXELS = 192, PANEL_FLOATS = 4096 };

static int panel_width(int columns, int first) {
    return (int)round_up((size_t)MIN(columns - first, PANEL), LANES);
}

static void pack_dots(const struct tiling *tiling, const struct phase *phase, const float *w, float *packed) {
    for (int column = 0; column < tiling->columns; column++)
        for (int i = 0; i < phase->depth * LANES; i++)
            *packed++ = phase->weight_at[i] < 0 ? 0 : w[phase->weight_at[i] + column * tiling->column_step];
}

static void pack_panel(const struct tiling *tiling, const struct phase *phase, const float *w, int first,
                       float *packed) {
    int width = panel_width(tiling->columns, first), columns = MIN(tiling->columns - first, PANEL),
        step = tiling->column_step;
    for (int d = 0; d < phase->depth; d++, packed += width) {
        const float *from = w + phase->weight_at[d] + first * step;
        if (step == 1)
            for (int i = 0; i < width; i += LANES) store(packed + i, load_some(from + i, columns - i));
        else if (columns == PANEL)
            EACH (i, PANEL) packed[i] = from[i * step];
        else
            for (int i = 0; i < width; i++) packed[i] = i < columns ? from[i * step] : 0;
    }
}

/* Lays the weights out in the order in which the tiles read them: [phase][panel][depth][the panel's columns]. */
static void pack(const struct call *call) {
    const struct tiling *tiling = plan_of(call)->tiling;
    int panels = (int)divide_up((size_t)tiling->columns, PANEL);
    struct range mine = my_share(call, (size_t)tiling->phase_count * (size_t)panels, 1);
    for (int item = (int)mine.begin; item < (int)mine.end; item++) {
        const struct phase *phase = &tiling->phases[item / panels];
        int first = item % panels * PANEL;
        float *packed = call->workspace + phase->packed_at;
        if (tiling->dots)
            pack_dots(tiling, phase, call->in[1], packed);
        else
            pack_panel(tiling, phase, call->in[1], first, packed + (size_t)first * (size_t)phase->depth);
    }
}

/* The source with its border, copied into the op's scratch if it needs one. */
static const float *bordered(const struct call *call, const float *source) {
    const struct tiling *tiling = plan_of(call)->tiling;
    const struct border *b = &tiling->border;
    if (!tiling->copy_floats) return source;
    size_t line = (size_t)b->width * (size_t)b->channels, full_line = (size_t)b->full_width * (size_t)b->channels;
    struct range mine = my_share(call, (size_t)call->rows, 1);
    for (size_t row = mine.begin; row < mine.end; row++) {
        float *copy = (float *)call->out[OUT_SCRATCH] + row * tiling->copy_floats;
        size_t done = 0, start = (size_t)b->top * full_line + (size_t)b->left * (size_t)b->channels;
        for (size_t i = 0; i < (size_t)b->height; i++, start += full_line) {
            memset(copy + done, 0, (start - done) * sizeof *copy);
            memcpy(copy + start, source + (row * (size_t)b->height + i) * line, line * sizeof *copy);
            done = start + line;
        }
        memset(copy + done, 0, (tiling->copy_floats - done) * sizeof *copy);
    }
    team_barrier(call);
    return call->out[OUT_SCRATCH];
}

/* Of the `steps` that a row has, how many a masked LSTM needs. */
static int live_steps(const struct call *call, int row, int steps) {
    const int *last = call->in[IN_LAST_STEP];
    return last ? last[row] + 1 : steps;
}

static size_t count_pixels(const struct call *call, const struct phase *phase) {
    size_t pixels = 0;
    for (int row = 0; row < call->rows; row++)
        pixels += (size_t)phase->height * (size_t)live_steps(call, row, phase->width);
    return pixels;
}

/* A place among a phase's pixels. */
struct cursor {
    int row, i, j;
};

static struct cursor seek_pixel(const struct call *call, const struct phase *phase, int number) {
    for (int row = 0;; row++) {
        int width = live_steps(call, row, phase->width);
        if (number < phase->height * width) return (struct cursor){row, number / width, number % width};
        number -= phase->height * width;
    }
}

/* Lists the offsets of the next `count` pixels, and returns the place after them. It may write up to LANES more. */
static struct cursor list_pixels(const struct call *call, const struct phase *phase, struct cursor from, int count,
                                 int *source_at, int *target_at) {
    typedef unsigned offsets __attribute__((vector_size(sizeof(lane_mask)), aligned(sizeof(int)), may_alias));
    const struct lattice s = phase->source, t = phase->target;
    offsets lanes;
    EACH (lane, LANES) lanes[lane] = (unsigned)lane;
    for (int done = 0; done < count;) {
        int width = live_steps(call, from.row, phase->width), run = MIN(width - from.j, count - done);
        offsets source = (unsigned)(s.origin + from.row * s.per_row + from.i * s.down) +
                         (lanes + (unsigned)from.j) * (unsigned)s.across;
        offsets target = (unsigned)(t.origin + from.row * t.per_row + from.i * t.down) +
                         (lanes + (unsigned)from.j) * (unsigned)t.across;
        for (int k = done; k < done + run;
             k += LANES, source += LANES * (unsigned)s.across, target += LANES * (unsigned)t.across) {
            *(offsets *)(source_at + k) = source;
            *(offsets *)(target_at + k) = target;
        }
        done += run;
        from.j += run;
        if (from.j == width)
            from = from.i + 1 < phase->height ? (struct cursor){from.row, from.i + 1, 0}
                                              : (struct cursor){from.row + 1, 0, 0};
    }
    return from;
}

static void count_by(int step, int count, int *at) {
    for (int i = 0; i < count; i++) at[i] = i * step;
}

/* For what a tile cannot finish in its registers: the block goes through a buffer, where finish_all() takes it. */
static void multiply_then_finish(const struct call *call, struct product p, const float *saved) {
    float values[2 * BLOCK_PIXELS * PANEL], *out = p.out;
    int dense_at[BLOCK_PIXELS], count = p.rows * p.columns;
    const int *out_at = p.out_at;
    bool is_dense = out_at[p.rows - 1] - out_at[0] == count - p.columns;
    count_by(p.columns, (int)round_up((size_t)p.rows, NARROW_TILE_ROWS), dense_at);
    p.out_at = dense_at;
    p.out = values;
    if (plan_of(call)->tiling->dots)
        for (int column = 0; column < p.columns; column++) multiply_by_dots(&p, column);
    else
        multiply(&p);

    if (is_dense) {
        finish_all(call->op->activation, values, saved ? saved + *out_at : NULL, out + *out_at, count);
        return;
    }
    float *dense_saved = values + count;
    for (int i = 0; saved && i < p.rows; i++) copy_floats(dense_saved + dense_at[i], saved + out_at[i], p.columns);
    finish_all(call->op->activation, values, saved ? dense_saved : NULL, values, count);
    for (int i = 0; i < p.rows; i++) copy_floats(out + out_at[i], values + dense_at[i], p.columns);
}

static void run_panel(const struct call *call, const struct phase *phase, struct product p, int first) {
    const struct tiling *tiling = plan_of(call)->tiling;
    const float *saved = call->in[IN_SAVED] ? (float *)call->in[IN_SAVED] + first : NULL;
    p.panel = call->workspace + phase->packed_at + (size_t)first * (size_t)phase->depth;
    p.columns = MIN(tiling->columns - first, PANEL);
    p.out = (float *)call->out[0] + first;
    p.bias = call->in[IN_BIAS] ? (float *)call->in[IN_BIAS] + first : NULL;
    if (tiling->dots || call->op->activation > RELU) {
        multiply_then_finish(call, p, saved);
        return;
    }
    p.saved = saved;
    p.rectifies = call->op->activation == RELU && !saved;
    multiply(&p);
}

/* Members divide the pixels, or the panels if there are more of those to go round. */
static void run_conv(const struct call *call) {
    const struct tiling *tiling = plan_of(call)->tiling;
    int row_at[BLOCK_PIXELS + LANES], out_at[BLOCK_PIXELS + LANES];
    struct product p = {bordered(call, call->in[0]), row_at, .out_at = out_at};
    for (const struct phase *phase = tiling->phases; phase < tiling->phases + tiling->phase_count; phase++) {
        struct range pixels = {0, count_pixels(call, phase)};
        struct range columns = {0, (size_t)tiling->columns};
        if (columns.end > pixels.end && columns.end >= (size_t)call->members * PANEL)
            columns = my_share(call, columns.end, PANEL);
        else
            pixels = my_share(call, pixels.end, 1);
        if (pixels.begin == pixels.end) continue;
        struct cursor next = seek_pixel(call, phase, (int)pixels.begin);
        p.depth_at = phase->source_at;
        p.depth = phase->depth;
        for (int first = (int)pixels.begin; first < (int)pixels.end; first += p.rows) {
            int left = (int)pixels.end - first;
            p.rows = left > BLOCK_PIXELS && left < BLOCK_PIXELS * 3 / 2 ? BLOCK_PIXELS / 2 : MIN(left, BLOCK_PIXELS);
            next = list_pixels(call, phase, next, p.rows, row_at, out_at);
            for (int i = p.rows; i % NARROW_TILE_ROWS; i++) row_at[i] = row_at[0];
            for (size_t column = columns.begin; column < columns.end; column += PANEL)
                run_panel(call, phase, p, (int)column);
        }
    }
}

/* A gradient whose columns are not next to each other in w goes through a buffer, and is added one by one. */
static void multiply_transposed(struct product p, int column_step) {
    float values[BLOCK_PIXELS * PANEL], *out = p.out;
    int dense_at[BLOCK_PIXELS], rows = p.rows;
    const int *out_at = p.out_at;
    count_by(PANEL, MIN(rows, BLOCK_PIXELS), dense_at);
    p.out_at = dense_at;
    p.out = values;
    for (int first = 0; first < rows; first += p.rows, p.row_at += p.rows) {
        p.rows = MIN(rows - first, BLOCK_PIXELS);
        multiply(&p);
        for (int column = 0; column < p.columns; column++)
            for (int i = 0; i < p.rows; i++)
                out[out_at[first + i] + column * column_step] += values[i * PANEL + column];
    }
}

/* Rows of `other` as a panel. Those that are one already are used where they are. */
static const float *make_panel(const float *other, const int *at, int count, int columns, float *panel) {
    int width = panel_width(columns, 0);
    if (columns == width && at[count - 1] - at[0] == (count - 1) * width) return other + at[0];
    if (columns == PANEL)
        for (int d = 0; d < count; d++)
            EACH (v, PANEL_VECTORS) store(panel + d * PANEL + v * LANES, load(other + at[d] + v * LANES));
    else
        for (int d = 0; d < count; d++)
            for (int i = 0; i < width; i += LANES)
                store(panel + d * width + i, load_some(other + at[d] + i, columns - i));
    return panel;
}

/* The same product with the two kinds of offset swapped: the taps are its rows, and the pixels its depth. */
static void run_conv_filter(const struct call *call) {
    enum { MOST_PIXELS = PANEL_FLOATS / PANEL };
    const struct tiling *tiling = plan_of(call)->tiling;
    const float *other = call->in[!tiling->from_y];
    _Alignas(sizeof(vector)) float panel[PANEL_FLOATS];
    int source_at[MOST_PIXELS + LANES], other_at[MOST_PIXELS + LANES];
    struct product p = {bordered(call, call->in[tiling->from_y]), .depth_at = source_at,
                        .adds = tiling->column_step == 1};
    for (const struct phase *phase = tiling->phases; phase < tiling->phases + tiling->phase_count; phase++) {
        struct range taps = my_share(call, (size_t)phase->depth, TILE_ROWS);
        size_t pixels = count_pixels(call, phase);
        struct cursor next = {0};
        int blocks = (int)divide_up(pixels, MOST_PIXELS);
        p.row_at = phase->source_at + taps.begin;
        p.out_at = phase->weight_at + taps.begin;
        p.rows = (int)(taps.end - taps.begin);
        for (int block = 0; p.rows && block < blocks; block++) {
            struct range some = share_of(pixels, 1, block, blocks);
            p.depth = (int)(some.end - some.begin);
            next = list_pixels(call, phase, next, p.depth, source_at, other_at);
            for (int first = 0; first < tiling->columns; first += PANEL) {
                p.columns = MIN(tiling->columns - first, PANEL);
                p.panel = make_panel(other + first, other_at, p.depth, p.columns, panel);
                p.out = (float *)call->out[0] + first * tiling->column_step;
                if (p.adds)
                    multiply(&p);
                else
                    multiply_transposed(p, tiling->column_step);
            }
        }
    }
}
