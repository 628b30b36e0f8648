/* Laying out what the tiles read: the weights in panels, and the source with a border. */
#pragma once

#include "cpu/vector/movement.h"
#include "cpu/vector/tile.h"

/* The columns that a tile takes at once. */
struct panel {
    int first, columns; /* among those of all the groups */
    int source_at;      /* where its channels begin in a pixel */
    size_t packed_at;   /* for each step of the depth */
};

static int whole_vectors(int lanes) {
    return (int)round_up((size_t)lanes, LANES);
}

static int group_panels(const struct tiling *tiling) {
    return MAX((tiling->columns * tiling->run - LANES + PANEL - 1) / PANEL, 1);
}

static int count_panels(const struct tiling *tiling) {
    return tiling->groups * group_panels(tiling);
}

TEMPLATE struct panel find_panel(const struct tiling *tiling, int number) {
    int panels = group_panels(tiling), group = number < panels ? 0 : number / panels, nth = number - group * panels;
    int columns = PANEL >> __builtin_ctz((unsigned)tiling->run), first = nth * columns;
    return (struct panel){group * tiling->columns + first, nth + 1 < panels ? columns : tiling->columns - first,
                          tiling->form == LANEWISE ? first : group * tiling->channels,
                          (size_t)(group * whole_vectors(tiling->columns * tiling->run) + nth * PANEL)};
}

static float *packed_weights(const struct call *call, const struct phase *phase, struct panel panel) {
    return call->packed + phase->packed_at + panel.packed_at * (size_t)phase->depth;
}

TEMPLATE void pack_runs(const struct phase *phase, const float *w, const int *column_at, int columns, int run,
                        float *packed) {
    int width = whole_vectors(columns * run);
    memset(packed, 0, (size_t)phase->depth * (size_t)width * sizeof *packed);
    for (int d = 0; d < phase->depth * run; d++) {
        float *to = packed + d / run * width + d % run;
        for (int i = 0, at = phase->weight_at[d]; at >= 0 && i < columns; i++) to[i * run] = w[at + column_at[i]];
    }
}

/* Copies the adjoining columns at each of `count` offsets, to whole vectors. */
static void pack_adjoining(const float *from, const int *at, int count, int columns, float *packed) {
    if (columns == PANEL)
        for (int d = 0; d < count; d++)
            EACH (v, PANEL_VECTORS) store(packed + d * PANEL + v * LANES, load(from + at[d] + v * LANES));
    else
        for (int d = 0; d < count; d++)
            for (int i = 0; i < columns; i += LANES, packed += LANES)
                store(packed, load_some(from + at[d] + i, columns - i));
}

/* The same, with each value twice. */
static void pack_doubled(const float *from, const int *at, int count, int columns, float *packed) {
    for (int i = 0, width = whole_vectors(2 * columns); i < columns; i += LANES / 2)
        for (int d = 0; d < count; d++) {
            vector values = load_few(from + at[d] + i, MIN(columns - i, LANES / 2)), doubled = {0};
            EACH (lane, LANES) doubled[lane] = values[lane / 2];
            store(packed + d * width + 2 * i, doubled);
        }
}

/* The same, with a whole vector for each value. */
static void pack_repeated(const float *from, const int *at, int count, int columns, float *packed) {
    for (int d = 0; d < count; d++)
        for (int i = 0; i < columns; i++, packed += LANES) store(packed, repeat(from[at[d] + i]));
}

static void pack_scattered(const struct phase *phase, const float *w, const int *column_at, int columns,
                           float *packed) {
    for (int d = 0, width = whole_vectors(columns); d < phase->depth; d++, packed += width) {
        const float *from = w + phase->weight_at[d];
        if (columns == PANEL)
            EACH (i, PANEL) packed[i] = from[column_at[i]];
        else
            for (int i = 0; i < width; i++) packed[i] = i < columns ? from[column_at[i]] : 0;
    }
}

/* Lays the weights out in the order in which the tiles read them: [phase][panel][depth][the panel's columns]. */
static void pack(const struct call *call) {
    const struct tiling *tiling = plan_of(call)->tiling;
    const float *w = call->in[1];
    int panels = count_panels(tiling);
    struct range mine = my_share(call, (size_t)tiling->phase_count * (size_t)panels, 1);
    for (int item = (int)mine.begin; item < (int)mine.end; item++) {
        const struct phase *phase = &tiling->phases[item / panels];
        struct panel panel = find_panel(tiling, item % panels);
        const int *column_at = tiling->column_at + panel.first;
        float *packed = packed_weights(call, phase, panel);
        if (tiling->form == DOTS)
            pack_runs(phase, w, column_at, panel.columns, LANES, packed);
        else if (tiling->form == PAIRS)
            pack_runs(phase, w, column_at, panel.columns, 2, packed);
        else if (tiling->columns_adjoin)
            pack_adjoining(w + *column_at, phase->weight_at, phase->depth, panel.columns, packed);
        else
            pack_scattered(phase, w, column_at, panel.columns, packed);
    }
}

static void copy_line(const struct border *b, const float *restrict from, float *restrict to) {
    if (!b->channel_at) {
        memcpy(to, from, (size_t)b->width * (size_t)b->channels * sizeof *to);
        return;
    }
    for (int j = 0; j < b->width; j++, from += b->channels, to += b->full_channels)
        for (int k = 0; k < b->full_channels; k++) to[k] = from[b->channel_at[k]];
}

/* The source with its border, copied into the op's scratch if it needs one. Members divide the lines. */
static const float *bordered(const struct call *call, const float *source) {
    const struct tiling *tiling = plan_of(call)->tiling;
    const struct border *b = &tiling->border;
    if (!tiling->copy_floats) return source;
    size_t height = (size_t)b->height, pixel = (size_t)b->full_channels, line = (size_t)b->width * pixel;
    size_t pitch = (size_t)b->full_width * pixel, origin = (size_t)b->top * pitch + (size_t)b->left * pixel;
    struct range mine = my_share(call, (size_t)call->rows * height, 1);
    float *copy = (float *)call->out[OUT_SCRATCH] + mine.begin / height * tiling->copy_floats;
    for (size_t at = mine.begin, i = at % height; at < mine.end; at++) {
        size_t start = origin + i * pitch, end = ++i < height ? start + pitch : tiling->copy_floats;
        if (start == origin) memset(copy, 0, origin * sizeof *copy);
        copy_line(b, source + at * (size_t)b->width * (size_t)b->channels, copy + start);
        memset(copy + start + line, 0, (end - start - line) * sizeof *copy);
        if (i == height) i = 0, copy += tiling->copy_floats;
    }
    team_barrier(call);
    return call->out[OUT_SCRATCH];
}
