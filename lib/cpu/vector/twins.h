/* A product whose x was looked up in a table takes each id once. The first position with an id stands for the later
 * ones, its twins: going forward they copy its result, and going back it gets their gradients. */
#pragma once

#include "cpu/vector/conv.h"

/* The forward op's scratch, which those going back read. Positions are counted through all the rows. */
struct twins {
    int *counts;     /* of firsts, and of twins */
    int *firsts;     /* rising */
    int (*pairs)[2]; /* a twin, and its first */
    int (*seen)[2];  /* a hash table of ids and their firsts, with room for twice the positions */
};

static int row_positions(const struct call *call) {
    return call->op->conv.down.out * call->op->conv.across.out;
}

static struct twins twins_in(const struct call *call, int *scratch) {
    int positions = call->rows * row_positions(call), *firsts = scratch + 2;
    return (struct twins){scratch, firsts, (int(*)[2])(firsts + positions), (int(*)[2])(firsts + 3 * positions)};
}

static int id_at(const struct call *call, int row, int step) {
    const int *ids = call->in[IN_IDS], *map = call->in[IN_ID_MAP];
    int place = map ? map[row * row_positions(call) + step] : step;
    return place < 0 ? -1 : ids[row * (int)size_of(call->program, call->op->in[IN_IDS]) + place];
}

static void find_twins(const struct call *call, struct twins t) {
    int steps = row_positions(call), room = 2 * call->rows * steps, firsts = 0, twins = 0;
    memset(t.seen, -1, (size_t)room * sizeof *t.seen);
    for (int row = 0; row < call->rows; row++)
        for (int step = 0, live = live_steps(call, row, steps); step < live; step++) {
            int id = id_at(call, row, step), position = row * steps + step;
            int at = (int)((uint64_t)((uint32_t)id * 2654435761U) * (uint64_t)room >> 32);
            while (t.seen[at][1] >= 0 && t.seen[at][0] != id) at = at + 1 < room ? at + 1 : 0;
            if (t.seen[at][1] < 0) {
                t.seen[at][0] = id;
                t.seen[at][1] = t.firsts[firsts++] = position;
            } else {
                t.pairs[twins][0] = position;
                t.pairs[twins++][1] = t.seen[at][1];
            }
        }
    t.counts[0] = firsts;
    t.counts[1] = twins;
}

/* Does to each twin's `width` values what the op's direction asks. Members divide the columns. */
static void settle_twins(const struct call *call, struct twins t, float *values, int width) {
    struct range mine = my_share(call, (size_t)width, LINE_FLOATS);
    for (int n = 0; n < t.counts[1]; n++) {
        float *twin = values + t.pairs[n][0] * width, *first = values + t.pairs[n][1] * width;
        for (int i = (int)mine.begin; i < (int)mine.end; i += LANES) {
            int count = width - i;
            if (call->op->kind == OP_CONV_FILTER)
                store_some(first + i, load_some(first + i, count) + load_some(twin + i, count), count);
            store_some(twin + i, call->op->kind == OP_CONV_FORWARD ? load_some(first + i, count) : (vector){0}, count);
        }
    }
}

/* The filter's op moves the twins' gradients within its input, where the data direction then finds them. */
static void run_conv_by_id(const struct call *call) {
    const struct op *op = call->op;
    struct twins t = twins_in(call, op->kind == OP_CONV_FORWARD ? call->out[OUT_SCRATCH] : call->in[IN_TWINS]);
    if (op->kind == OP_CONV_FORWARD && !call->member) find_twins(call, t);
    if (op->kind == OP_CONV_FILTER) settle_twins(call, t, call->in[1], op->conv.filters);
    if (op->kind == OP_CONV_DATA) settle_twins(call, t, call->out[0], op->conv.channels);
    team_barrier(call);

    struct call firsts = *call;
    firsts.pixels = t.firsts;
    firsts.pixel_count = t.counts[0];
    (op->kind == OP_CONV_FILTER ? run_conv_filter : run_conv)(&firsts);
    if (op->kind != OP_CONV_FORWARD) return;
    team_barrier(call);
    settle_twins(call, t, call->out[0], op->conv.filters);
}
