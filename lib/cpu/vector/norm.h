/* Layer norm and batch norm. */
#pragma once

#include "cpu/vector/elementwise.h"
#include "math/norm.h"

static void run_normalize(const struct call *call) {
    int width = call->op->width, positions = extent(call, call->op->out[0]) / width;
    float *x = call->in[0], *y = call->out[0], *scales = call->out[1];
    for (int i = 0; i < positions; i++) {
        float scale = normalize(x + i * width, y + i * width, width, call->op->norm.epsilon);
        if (scales) scales[i] = scale;
    }
}

static void run_normalize_backward(const struct call *call) {
    int width = call->op->width, positions = extent(call, call->op->out[0]) / width;
    float *dy = call->in[0], *y = call->in[1], *scales = call->in[2], *dx = call->out[0];
    for (int i = 0; i < positions; i++)
        normalize_backward(dy + i * width, y + i * width, scales[i], dx + i * width, width);
}

/* Adds the positions from `first` up to `end`, in up to a vector of channels, to one part's moments. */
TEMPLATE void add_moments(const struct call *call, int first, int end, int channel, int columns, double *part,
                          int parts) {
    int width = call->op->width;
    const float *a = (float *)call->in[0] + channel, *b = (float *)call->in[1] + channel, *mask = call->in[2];
    vector first_a = load_some(a + first * width, columns), first_b = load_some(b + first * width, columns);
    vector sum_a = {0}, sum_b = {0}, product = {0};
    int count = 0;
    for (int i = first; i < end; i++) {
        if (mask && mask[i] == 0) continue;
        vector from_a = load_some(a + i * width, columns) - first_a,
               from_b = load_some(b + i * width, columns) - first_b;
        sum_a += from_a, sum_b += from_b, product += from_a * from_b;
        count++;
    }
    for (int k = 0; k < columns; k++) {
        struct shifted_sums s = {first_a[k], first_b[k], sum_a[k], sum_b[k], product[k], (float)count};
        part[(channel + k) * parts] += sum_of_a(s);
        part[(width + channel + k) * parts] += sum_of_products(s);
    }
    if (!channel) part[2 * width * parts] += count;
}

static void run_moments(const struct call *call) {
    enum { BLOCK_POSITIONS = 128 }; /* which stay in cache from one vector of channels to the next */
    int width = call->op->width, parts = moment_parts(call->program, call->op->out[0], width);
    size_t positions = (size_t)(extent(call, call->op->in[0]) / width);
    struct range mine = my_share(call, (size_t)parts, 1);
    for (int p = (int)mine.begin; p < (int)mine.end; p++) {
        double *part = (double *)call->out[0] + p;
        struct range some = share_of(positions, 1, p, parts);
        for (int line = 0; line <= 2 * width; line++) part[line * parts] = 0;
        for (int first = (int)some.begin; first < (int)some.end; first += BLOCK_POSITIONS) {
            int end = MIN(first + BLOCK_POSITIONS, (int)some.end), channel = 0;
            for (; channel + LANES <= width; channel += LANES)
                add_moments(call, first, end, channel, LANES, part, parts);
            if (channel < width) add_moments(call, first, end, channel, width - channel, part, parts);
        }
    }
}

static void run_statistics(const struct call *call) {
    const struct op *op = call->op;
    bool back = op->kind == OP_STATISTICS_BACKWARD;
    int parts = moment_parts(call->program, op->in[0], op->width);
    struct batch_norm n = {{call->in[0], op->width, parts},
                           {call->in[2], op->width, parts},
                           call->in[1],
                           call->in[2],
                           call->in[3],
                           call->in[4],
                           call->out[0],
                           call->out[1],
                           call->out[2],
                           call->out[3],
                           op->norm.epsilon,
                           op->norm.pull};
    struct range mine = my_share(call, (size_t)op->width, LINE_FLOATS);
    for (int channel = (int)mine.begin; channel < (int)mine.end; channel++)
        if (back)
            find_statistics_gradient(n, channel);
        else
            find_scale_and_shift(n, channel);
}
