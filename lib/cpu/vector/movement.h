/* The ops that only move values. */
#pragma once

#include "cpu/vector/elementwise.h"

static char *feed_row(const struct call *call, int row) {
    const struct feed *feed = &call->job->feeds[call->op->feed.index];
    int place = call->place + row;
    return feed->at + (size_t)(call->job->order ? call->job->order[place] : place) * feed->row_bytes;
}

static void run_load(const struct call *call) {
    int size = (int)size_of(call->program, call->op->out[0]), type = call->op->feed.type;
    for (int row = 0; row < call->rows; row++) {
        const char *from = feed_row(call, row);
        float *floats = (float *)call->out[0] + row * size;
        int *ids = (int *)call->out[0] + row * size;
        if (call->op->feed.as_ids)
            for (int i = 0; i < size; i++) ids[i] = feed_id(type, from, i);
        else
            for (int i = 0; i < size; i++) floats[i] = feed_float(type, from, i);
    }
}

static void run_store(const struct call *call) {
    size_t bytes = size_of(call->program, call->op->in[0]) * sizeof(float);
    for (int row = 0; row < call->rows; row++)
        memcpy(feed_row(call, row), (char *)call->in[0] + (size_t)row * bytes, bytes);
}

/* For short runs, where a call to memcpy would cost more than the copy. */
TEMPLATE void copy_floats(float *to, const float *from, int count) {
    int i = 0;
    for (; i + LANES <= count; i += LANES) store(to + i, load(from + i));
    if (i < count) store_few(to + i, load_few(from + i, count - i), count - i);
}

/* Members divide the positions. */
static void copy_columns(const struct call *call, float *to, int to_pitch, const float *from, int from_pitch,
                         int positions, int columns) {
    struct range mine = my_share(call, (size_t)positions, 1);
    for (int i = (int)mine.begin; i < (int)mine.end; i++)
        copy_floats(to + i * to_pitch, from + i * from_pitch, columns);
}

static void run_concat(const struct call *call) {
    int width = call->op->width, positions = extent(call, call->op->out[0]) / width;
    for (int slot = 0, column = 0; slot < OP_INPUTS && call->in[slot]; slot++) {
        int columns = extent(call, call->op->in[slot]) / positions;
        copy_columns(call, (float *)call->out[0] + column, width, call->in[slot], columns, positions, columns);
        column += columns;
    }
}

static void run_slice(const struct call *call) {
    int width = call->op->width, positions = extent(call, call->op->in[0]) / width;
    int columns = extent(call, call->op->out[0]) / positions;
    copy_columns(call, call->out[0], columns, (float *)call->in[0] + call->op->first_column, width, positions, columns);
}

/* From one row's table to the next: nothing, if all share a weight. */
static int table_pitch(const struct call *call, tensor_id table) {
    return call->program->tensors[table].kind == TENSOR_ROWS ? (int)size_of(call->program, table) : 0;
}

static void run_gather(const struct call *call) {
    int width = call->op->width, count = (int)size_of(call->program, call->op->in[1]);
    const int *index = call->in[1];
    float *out = call->out[0];
    for (int row = 0; row < call->rows; row++) {
        const float *table = (float *)call->in[0] + row * table_pitch(call, call->op->in[0]);
        for (int i = 0; i < count; i++, index++, out += width)
            if (*index < 0)
                memset(out, 0, (size_t)width * sizeof *out);
            else
                copy_floats(out, table + *index * width, width);
    }
}

static void run_scatter(const struct call *call) {
    int width = call->op->width, count = (int)size_of(call->program, call->op->in[1]);
    int pitch = table_pitch(call, call->op->out[0]);
    struct range mine = pitch ? (struct range){0, (size_t)width} : my_share(call, (size_t)width, LANES);
    const int *index = call->in[1];
    const float *entry = call->in[0];
    memset(call->out[0], 0, (size_t)call->rows * (size_t)pitch * sizeof(float));
    for (int row = 0; row < call->rows; row++)
        for (int i = 0; i < count; i++, index++, entry += width) {
            if (*index < 0) continue;
            float *sum = (float *)call->out[0] + row * pitch + *index * width;
            INDEPENDENT
            for (size_t k = mine.begin; k < mine.end; k++) sum[k] += entry[k];
        }
}

static void run_map_steps(const struct call *call) {
    int steps = call->op->map.steps, size = (int)size_of(call->program, call->op->out[0]);
    const float *mask = call->in[0];
    for (int row = 0; row < call->rows; row++)
        map_steps(call->op->map.kind, call->op->map.reversed, mask ? mask + row * steps : NULL, steps,
                  (int *)call->out[0] + row * size);
}
