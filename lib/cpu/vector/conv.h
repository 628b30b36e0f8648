/* Convolutions and dense layers on the register-tiled product, as laid out by tiling.c. */
#pragma once

#include "cpu/vector/panel.h"

/* Pixels go a block at a time, so that their offsets fit on the stack and their source stays in cache across panels. */
enum { BLOCK_PIXELS = 192, FILTER_PIXELS = 4096 / PANEL };

/* Of the `steps` that a row has, how many a masked LSTM needs. */
static int live_steps(const struct call *call, int row, int steps) {
    const int *last = call->in[IN_LAST_STEP];
    return last ? last[row] + 1 : steps;
}

static size_t count_pixels(const struct call *call, const struct phase *phase) {
    if (call->pixels) return (size_t)call->pixel_count;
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
    if (call->pixels) return (struct cursor){.j = number};
    for (int row = 0;; row++) {
        int width = live_steps(call, row, phase->width);
        if (number < phase->height * width) return (struct cursor){row, number / width, number % width};
        number -= phase->height * width;
    }
}

static unsigned offset_of(struct lattice lattice, struct cursor at) {
    return (unsigned)(lattice.origin + at.row * lattice.per_row + at.i * lattice.down + at.j * lattice.across);
}

/* Lists the offsets of the next `count` pixels, and moves `next` past them. It may write up to LANES more. */
static void list_pixels(const struct call *call, const struct phase *phase, struct cursor *next, int count,
                        int *source_at, int *target_at) {
    typedef unsigned offsets __attribute__((vector_size(sizeof(lane_mask)), aligned(sizeof(int)), may_alias));
    const struct lattice s = phase->source, t = phase->target;
    struct cursor from = *next;
    if (call->pixels) {
        for (int k = 0; k < count; k++) {
            source_at[k] = call->pixels[from.j + k] * s.across;
            target_at[k] = call->pixels[from.j + k] * t.across;
        }
        next->j += count;
        return;
    }
    offsets lanes;
    EACH (lane, LANES) lanes[lane] = (unsigned)lane;
    const offsets source_lanes = lanes * (unsigned)s.across, target_lanes = lanes * (unsigned)t.across;
    for (int done = 0; done < count;) {
        int width = live_steps(call, from.row, phase->width), run = MIN(width - from.j, count - done);
        offsets source = source_lanes + offset_of(s, from), target = target_lanes + offset_of(t, from);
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
    *next = from;
}

static void count_by(int step, int count, int *at) {
    for (int i = 0; i < count; i++) at[i] = i * step;
}

/* Leaves the product in `values`, with no gaps between its rows. */
static void multiply_densely(struct product p, float *values) {
    int dense_at[BLOCK_PIXELS];
    count_by(p.columns, p.rows, dense_at);
    p.out_at = dense_at;
    p.out = values;
    multiply(&p);
}

/* The same for DOTS, where a column's bias starts in its first lane. */
static void multiply_dots(struct product p, float *values) {
    float bias[WIDE_PANEL] = {0};
    for (int i = 0; p.bias && i < p.columns; i++) bias[i * LANES] = p.bias[i];
    p.bias = bias;
    p.columns *= LANES;
    p.totals = values;
    multiply(&p);
}

/* For what a tile cannot finish in its registers: the block goes through a buffer, where finish_all() takes it. */
static void multiply_then_finish(const struct call *call, struct product p, const float *saved) {
    _Alignas(sizeof(vector)) float values[2 * BLOCK_PIXELS * WIDE_PANEL];
    float *out = p.out;
    int count = p.rows * p.columns;
    const int *out_at = p.out_at;
    bool is_dense = out_at[p.rows - 1] - out_at[0] == count - p.columns;
    (p.form == DOTS ? multiply_dots : multiply_densely)(p, values);

    if (is_dense) {
        finish_all(call->op->activation, values, saved ? saved + *out_at : NULL, out + *out_at, count);
        return;
    }
    float *dense_saved = values + count;
    for (int i = 0; saved && i < p.rows; i++) copy_floats(dense_saved + i * p.columns, saved + out_at[i], p.columns);
    finish_all(call->op->activation, values, saved ? dense_saved : NULL, values, count);
    for (int i = 0; i < p.rows; i++) copy_floats(out + out_at[i], values + i * p.columns, p.columns);
}

/* The product goes by address: a copy of what has just been written field by field stalls the processor. */
static void run_panel(const struct call *call, const struct phase *phase, const float *source, struct product *p,
                      int number) {
    const struct tiling *tiling = plan_of(call)->tiling;
    struct panel panel = find_panel(tiling, number);
    const float *saved = from_element(call->in[IN_SAVED], (size_t)panel.first);
    p->source = source + panel.source_at;
    p->panel = packed_weights(call, phase, panel);
    p->columns = panel.columns;
    p->out = (float *)call->out[0] + panel.first;
    p->bias = from_element(call->in[IN_BIAS], (size_t)panel.first);
    if (tiling->form == DOTS || call->op->activation > RELU) {
        multiply_then_finish(call, *p, saved);
        return;
    }
    p->saved = saved;
    p->rectifies = call->op->activation == RELU && !saved;
    multiply(p);
}

/* Whether members can divide that many panels with little left over. */
static bool go_round(const struct call *call, int panels) {
    return 8 * round_up((size_t)panels, (size_t)call->members) <= 9 * (size_t)panels;
}

/* Members divide the pixels, or the panels if the weights are the larger part. */
static void convolve_bordered(const struct call *call, const float *source) {
    const struct tiling *tiling = plan_of(call)->tiling;
    int row_at[BLOCK_PIXELS + LANES], out_at[BLOCK_PIXELS + LANES];
    struct product p = {.row_at = row_at, .form = tiling->form, .out_at = out_at};
    for (const struct phase *phase = tiling->phases; phase < tiling->phases + tiling->phase_count; phase++) {
        struct range pixels = {0, count_pixels(call, phase)}, panels = {0, (size_t)count_panels(tiling)};
        if (pixels.end < (size_t)call->members * TILE_ROWS
                ? panels.end >= (size_t)call->members
                : pixels.end < (size_t)tiling->columns && go_round(call, (int)panels.end))
            panels = my_share(call, panels.end, 1);
        else
            pixels = my_share(call, pixels.end, 1);
        if (pixels.begin == pixels.end) continue;
        struct cursor next = seek_pixel(call, phase, (int)pixels.begin);
        p.depth_at = phase->source_at;
        p.depth = phase->depth;
        for (int first = (int)pixels.begin; first < (int)pixels.end; first += p.rows) {
            int left = (int)pixels.end - first;
            p.rows = left > BLOCK_PIXELS && left < BLOCK_PIXELS * 3 / 2 ? BLOCK_PIXELS / 2 : MIN(left, BLOCK_PIXELS);
            list_pixels(call, phase, &next, p.rows, row_at, out_at);
            for (size_t number = panels.begin; number < panels.end; number++)
                run_panel(call, phase, source, &p, (int)number);
        }
    }
}

static void run_conv(const struct call *call) {
    convolve_bordered(call, bordered(call, call->in[0]));
}

/* A gradient whose lanes are not next to each other in w goes through a buffer, and is added one by one. */
TEMPLATE void multiply_scattered(struct product p, const int *column_at, int run) {
    float values[BLOCK_PIXELS * WIDE_PANEL];
    for (int left = p.rows; left; left -= p.rows, p.row_at += p.rows, p.out_at += p.rows * run) {
        p.rows = MIN(left, BLOCK_PIXELS);
        multiply_densely(p, values);
        for (int column = 0; column < p.columns / run; column++)
            for (int i = 0; i < p.rows * run; i++)
                if (run == 1 || p.out_at[i] >= 0)
                    p.out[p.out_at[i] + column_at[column]] += values[i / run * p.columns + column * run + i % run];
    }
}

/* The side that is not the source takes the weights' place. It is used where it is if it is laid out as a panel. */
static void run_filter_panel(const struct call *call, struct product p, const int *other_at, int number) {
    const struct tiling *tiling = plan_of(call)->tiling;
    struct panel panel = find_panel(tiling, number);
    _Alignas(sizeof(vector)) float packed[FILTER_PIXELS * WIDE_PANEL];
    const float *other = (float *)call->in[!tiling->from_y] + panel.first;
    p.source += panel.source_at;
    p.panel = packed;
    p.columns = panel.columns * (p.form == DOTS ? LANES : 1);
    p.out += p.adds ? tiling->column_at[panel.first] : 0;
    if (p.form == DOTS)
        pack_repeated(other, other_at, p.depth, panel.columns, packed);
    else if (p.form == PAIRS)
        pack_doubled(other, other_at, p.depth, panel.columns, packed);
    else if (p.columns % LANES == 0 && other_at[p.depth - 1] - *other_at == (p.depth - 1) * p.columns)
        p.panel = other + *other_at;
    else
        pack_adjoining(other, other_at, p.depth, p.columns, packed);

    if (p.adds)
        multiply(&p);
    else if (p.form == DOTS)
        multiply_scattered(p, tiling->column_at + panel.first, LANES);
    else
        multiply_scattered(p, tiling->column_at + panel.first, 1);
}

/* Adds the gradient from one part of the pixels to `out`. Members that all come here divide the panels if they can, and
 * otherwise the taps. */
static void sum_filter_part(const struct call *call, const float *source, float *out, int part, int parts) {
    const struct tiling *tiling = plan_of(call)->tiling;
    int source_at[FILTER_PIXELS + LANES], other_at[FILTER_PIXELS + LANES];
    struct product p = {source, .depth_at = source_at, .form = tiling->form, .out = out,
                        .adds = tiling->columns_adjoin && tiling->form != DOTS};
    for (const struct phase *phase = tiling->phases; phase < tiling->phases + tiling->phase_count; phase++) {
        struct range taps = {0, (size_t)phase->depth}, panels = {0, (size_t)count_panels(tiling)};
        struct range pixels = share_of(count_pixels(call, phase), 1, part, parts);
        if (parts == 1 && go_round(call, (int)panels.end))
            panels = my_share(call, panels.end, 1);
        else if (parts == 1)
            taps = my_share(call, taps.end, 1);
        p.row_at = phase->source_at + taps.begin;
        p.out_at = phase->weight_at + taps.begin * (size_t)tiling->run;
        p.rows = (int)(taps.end - taps.begin);
        if (!p.rows || pixels.begin == pixels.end) continue;

        struct cursor next = seek_pixel(call, phase, (int)pixels.begin);
        int blocks = (int)divide_up(pixels.end - pixels.begin, FILTER_PIXELS);
        for (int block = 0; block < blocks; block++) {
            struct range some = share_of(pixels.end - pixels.begin, 1, block, blocks);
            p.depth = (int)(some.end - some.begin);
            list_pixels(call, phase, &next, p.depth, source_at, other_at);
            for (size_t number = panels.begin; number < panels.end; number++)
                run_filter_panel(call, p, other_at, (int)number);
        }
    }
}

/* The same product with the two kinds of offset swapped: the taps are its rows, and the pixels its depth. */
static void run_conv_filter(const struct call *call) {
    const float *source = bordered(call, call->in[plan_of(call)->tiling->from_y]);
    float *parts = call->out[OUT_PARTS];
    if (!parts) {
        sum_filter_part(call, source, call->out[0], 0, 1);
        return;
    }
    size_t size = (size_t)conv_w_size(call->op->conv), pitch = round_up(size, LINE_FLOATS);
    int count = (int)(size_of(call->program, call->op->out[OUT_PARTS]) / pitch);
    for (int part = call->member; part < count; part += call->members)
        sum_filter_part(call, source, memset(parts + (size_t)part * pitch, 0, size * sizeof *parts), part, count);
    team_barrier(call);
    struct range mine = my_share(call, size, LINE_FLOATS);
    for (int part = 0; part < count; part++, parts += pitch)
        for (size_t i = mine.begin; i < mine.end; i++) ((float *)call->out[0])[i] += parts[i];
}
