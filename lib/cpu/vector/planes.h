/* The convolutions of winograd.h: moving lines to planes and back, around the register tiles. */
#pragma once

#include "cpu/vector/blanks.h"
#include "cpu/vector/conv.h"

enum motion { SPREAD, GATHER, GATHER_ADDING };

/* Line t of a strand is offset + t * step beyond the tensor's first line. */
struct strand {
    const float (*weights)[MOST_PAIRS];
    int first_pair;
    int first, end; /* of the lines that are inside the tensor */
    ptrdiff_t offset, step;
    size_t plane_pitch;
};

TEMPLATE void spread_vector(struct strand s, int pairs, const float *piece, float *plane, int count) {
    vector sums[2][MOST_PAIRS] = {0}; /* of the even lines, and of the odd */
    EACH (parity, 2)
        for (int t = s.first + ((s.first ^ parity) & 1); t < s.end; t += 2) {
            vector value = load_some(piece + (s.offset + t * s.step), count);
            EACH (p, pairs) sums[parity][p] += s.weights[t][s.first_pair + p] * value;
        }
    EACH (p, pairs) {
        store_some(plane + 2 * p * s.plane_pitch, sums[0][p] + sums[1][p], count);
        store_some(plane + (2 * p + 1) * s.plane_pitch, sums[0][p] - sums[1][p], count);
    }
}

/* Its transpose. */
TEMPLATE void gather_vector(struct strand s, int pairs, bool adds, float *piece, const float *plane, int count) {
    vector sums[2][MOST_PAIRS];
    EACH (p, pairs) {
        vector positive = load_some(plane + 2 * p * s.plane_pitch, count);
        vector negative = load_some(plane + (2 * p + 1) * s.plane_pitch, count);
        sums[0][p] = positive + negative;
        sums[1][p] = positive - negative;
    }
    EACH (parity, 2)
        for (int t = s.first + ((s.first ^ parity) & 1); t < s.end; t += 2) {
            float *at = piece + (s.offset + t * s.step);
            vector value = adds ? load_some(at, count) : (vector){0};
            EACH (p, pairs) value += s.weights[t][p] * sums[parity][p];
            store_some(at, value, count);
        }
}

TEMPLATE void move_vector(struct strand s, int pairs, enum motion motion, float *line, float *plane, int count) {
    if (motion == SPREAD)
        spread_vector(s, pairs, line, plane, count);
    else
        gather_vector(s, pairs, motion == GATHER_ADDING, line, plane, count);
}

/* What moves between a tensor and its planes. */
struct move {
    enum motion motion;
    const struct sheet *sheet;
    float *tensor, *planes;
    int first_pair, pairs;
    struct range floats; /* of each piece */
};

/* A short vector is slow, so unless it adds, the last one overlaps the one before. */
TEMPLATE void move_pieces(const struct move *m, struct strand s, int pairs, enum motion motion, float *line,
                          float *plane) {
    const struct sheet *sheet = m->sheet;
    int begin = (int)m->floats.begin, end = (int)m->floats.end, rest = (end - begin) % LANES;
    bool overlaps = motion != GATHER_ADDING && end - begin > LANES;
    for (int piece = 0; piece < sheet->pieces; piece++, line += sheet->piece_pitch, plane += sheet->piece) {
        for (int at = begin; at < end - (overlaps ? 0 : rest); at += LANES)
            move_vector(s, pairs, motion, line + MIN(at, end - LANES), plane + MIN(at, end - LANES), LANES);
        if (rest && !overlaps) move_vector(s, pairs, motion, line + end - rest, plane + end - rest, rest);
    }
}

typedef void strand_mover(const struct move *m, struct strand s, float *line, float *plane);

#define MOVER(motion, pairs)                                                                                \
    static void move_##motion##_##pairs(const struct move *m, struct strand s, float *line, float *plane) { \
        move_pieces(m, s, pairs, motion, line, plane);                                                      \
    }
#define MOVER_ENTRY(motion, pairs) [motion][pairs] = move_##motion##_##pairs,
#define FROM_2_TO_6(X, motion) X(motion, 2) X(motion, 3) X(motion, 4) X(motion, 5) X(motion, 6)
#define EACH_MOVER(X) X(SPREAD, 1) FROM_2_TO_6(X, SPREAD) FROM_2_TO_6(X, GATHER) FROM_2_TO_6(X, GATHER_ADDING)

EACH_MOVER(MOVER)
static strand_mover *const strand_movers[][MOST_PAIRS + 1] = {EACH_MOVER(MOVER_ENTRY)};

static bool has_line(const struct sheet *sheet, int line) {
    return line >= 0 && line < sheet->lines;
}

static void move_tile(const struct move *m, float *row, int tile, float *planes) {
    const struct sheet *sheet = m->sheet;
    for (int number = 0; number < sheet->strands; number++, planes += sheet->strand_pitch) {
        int line = sheet->first[number] + tile * sheet->advance;
        struct strand s = {sheet->weights,
                           m->first_pair,
                           0,
                           sheet->length,
                           (ptrdiff_t)line * sheet->line_pitch,
                           (ptrdiff_t)sheet->step * sheet->line_pitch,
                           sheet->plane_pitch};
        while (s.first < s.end && !has_line(sheet, line + s.first * sheet->step)) s.first++;
        while (s.first < s.end && !has_line(sheet, line + (s.end - 1) * sheet->step)) s.end--;
        strand_movers[m->motion][m->pairs](m, s, row, planes);
    }
}

static struct move whole_move(const struct winograd *plan, enum motion motion, const struct sheet *sheet, float *tensor,
                              float *planes) {
    return (struct move){motion, sheet, tensor, planes, 0, plan->form.pairs, {0, (size_t)sheet->piece}};
}

/* Tiles are counted through all the rows. */
static void move_band(const struct winograd *plan, const struct move *m, struct range band) {
    const struct sheet *sheet = m->sheet;
    int row_floats = sheet->lines * sheet->pieces * sheet->piece;
    for (int tile = (int)band.begin; tile < (int)band.end; tile++)
        move_tile(m, m->tensor + tile / plan->form.tiles * row_floats, tile % plan->form.tiles,
                  m->planes + sheet->origin + (tile - (int)band.begin) * sheet->tile_pitch);
}

/* Zeros between the strands, which spreading then leaves alone. */
static void clear_borders(const struct move *m, int tiles) {
    const struct sheet *sheet = m->sheet;
    int line = sheet->pieces * sheet->piece;
    for (int k = 0; k < 2 * m->pairs && sheet->tile_pitch > sheet->strands * line; k++) {
        float *plane = m->planes + (size_t)k * sheet->plane_pitch, *from = plane;
        for (int i = 0; i < tiles * sheet->strands; i++) {
            float *next = plane + sheet->origin + i / sheet->strands * sheet->tile_pitch +
                          i % sheet->strands * sheet->strand_pitch;
            memset(from, 0, (size_t)(next - from) * sizeof *from);
            from = next + line;
        }
        memset(from, 0, (size_t)(plane + tiles * sheet->tile_pitch - from) * sizeof *from);
    }
}

/* Members divide the pairs. */
static void pack_planes(const struct call *call) {
    const struct winograd *plan = plan_of(call)->winograd;
    struct move w = whole_move(plan, SPREAD, &plan->w, call->in[1], call->workspace);
    struct range mine = my_share(call, (size_t)w.pairs, 1);
    struct call inner = *call;
    inner.member = 0;
    inner.members = w.pairs = 1;
    for (size_t k = 2 * mine.begin; k < 2 * mine.end; k++) {
        w.first_pair = (int)k / 2;
        if (k % 2 == 0) move_tile(&w, w.tensor, 0, w.planes);
        inner.in[1] = w.planes + k % 2 * plan->w.plane_pitch;
        inner.packed = call->packed + k * plan->tiling->packed_floats;
        pack(&inner);
    }
}

/* The inner convolution of each plane. A filter's gradient is added to its planes in `sums`. */
static void convolve_planes(struct call inner, const struct move *source, const struct move *other, float *sums) {
    const struct winograd *plan = plan_of(&inner)->winograd;
    for (size_t k = 0; k < 2 * (size_t)plan->form.pairs; k++) {
        float *from = source->planes + k * source->sheet->plane_pitch,
              *to = other->planes + k * other->sheet->plane_pitch;
        if (inner.op->kind == OP_CONV_FILTER) {
            inner.in[!plan->tiling->from_y] = to;
            sum_filter_part(&inner, from, sums + k * plan->w.plane_pitch, 0, 1);
        } else {
            inner.out[0] = to;
            convolve_bordered(&inner, from);
            inner.packed += plan->tiling->packed_floats;
        }
    }
}

/* Takes some tiles through the planes, a band at a time. */
static void run_bands(const struct call *call, struct range tiles, float *sums) {
    const struct winograd *plan = plan_of(call)->winograd;
    bool is_filter = call->op->kind == OP_CONV_FILTER, from_y = plan->tiling->from_y;
    const struct sheet *sheets[] = {&plan->x, &plan->y};
    struct move source = whole_move(plan, SPREAD, sheets[from_y], call->in[is_filter && from_y], call->workspace);
    struct move other =
        whole_move(plan, is_filter ? SPREAD : GATHER, sheets[!from_y], is_filter ? call->in[!from_y] : call->out[0],
                   call->workspace + planes_floats(plan, source.sheet));
    struct call inner = *call;
    inner.member = 0;
    inner.members = 1;

    int count = (int)(tiles.end - tiles.begin), bands = (int)divide_up((size_t)count, (size_t)plan->band);
    clear_borders(&source, MIN(count, plan->band));
    for (int number = 0; number < bands; number++) {
        struct range band = share_of((size_t)count, 1, number, bands);
        band = (struct range){tiles.begin + band.begin, tiles.begin + band.end};
        inner.rows = (int)(band.end - band.begin);
        move_band(plan, &source, band);
        if (is_filter) move_band(plan, &other, band);
        convolve_planes(inner, &source, &other, sums);
        if (!is_filter) move_band(plan, &other, band);
    }
}

/* Members take parts of the tiles, each with planes of its own, and then divide the gathering. */
static void sum_in_planes(const struct call *call, size_t tiles) {
    const struct winograd *plan = plan_of(call)->winograd;
    struct move w = whole_move(plan, GATHER_ADDING, &plan->w, call->out[0], call->out[OUT_PARTS]);
    size_t pitch = planes_floats(plan, &plan->w);
    int parts = (int)(size_of(call->program, call->op->out[OUT_PARTS]) / pitch);
    for (int part = call->member; part < parts; part += call->members) {
        float *sums = memset(w.planes + (size_t)part * pitch, 0, pitch * sizeof(float));
        run_bands(call, share_of(tiles, 1, part, parts), sums);
    }
    team_barrier(call);
    w.floats = my_share(call, w.floats.end, LINE_FLOATS);
    for (int part = 0; part < parts; part++) move_tile(&w, w.tensor, 0, w.planes + (size_t)part * pitch);
}

static void run_winograd(const struct call *call) {
    size_t tiles = (size_t)call->rows * (size_t)plan_of(call)->winograd->form.tiles;
    if (call->op->kind == OP_CONV_FILTER) {
        sum_in_planes(call, tiles);
        return;
    }
    run_bands(call, my_share(call, tiles, 1), NULL);
    if (call->op->goes_back) return;
    team_barrier(call);
    clear_blanks(call);
}
