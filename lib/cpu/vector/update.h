/* The loops of combine and apply. */
#pragma once

#include "cpu/vector/elementwise.h"

static void combine(float *sums, float *part, size_t count) {
    INDEPENDENT
    for (size_t i = 0; i < count; i++) {
        sums[i] += part[i];
        part[i] = 0;
    }
}

/* The count is a multiple of the widest vector. */
static double squares(const float *sums, size_t count) {
    vector totals[4] = {0}; /* so that the additions overlap */
    float total = 0;
    size_t i = 0;
    for (; i + 4 * LANES <= count; i += 4 * LANES)
        EACH (j, 4) totals[j] += load(sums + i + j * LANES) * load(sums + i + j * LANES);
    for (; i < count; i += LANES) totals[0] += load(sums + i) * load(sums + i);
    vector all = (totals[0] + totals[1]) + (totals[2] + totals[3]);
    EACH (lane, LANES) total += all[lane];
    return total;
}

TEMPLATE void apply_as(int kind, const struct job *job, size_t trainable, float rate, float clip, size_t begin,
                       size_t end) {
    struct optimizer optimizer = job->optimizer;
    float *restrict weights = job->weights, *restrict gradients = job->sums + TALLY_COUNT,
                    *restrict moments = job->moments;
    optimizer.kind = kind;
    INDEPENDENT
    for (size_t i = begin; i < MIN(end, (size_t)optimizer.first_average); i++) {
        weights[i] = update_weight(optimizer, rate, weights[i], gradients[i] * clip, moments, (long long)trainable,
                                   (long long)i);
        gradients[i] = 0;
    }
    for (size_t i = MAX(begin, (size_t)optimizer.first_non_negative); i < end; i++) {
        weights[i] = update_special(optimizer, weights[i], gradients[i], (long long)i);
        gradients[i] = 0;
    }
}

static void apply(const struct job *job, size_t trainable, float rate, float clip, size_t begin, size_t end) {
    switch (job->optimizer.kind) {
    case OPTIMIZER_ADAM: apply_as(OPTIMIZER_ADAM, job, trainable, rate, clip, begin, end); break;
    case OPTIMIZER_RMSPROP: apply_as(OPTIMIZER_RMSPROP, job, trainable, rate, clip, begin, end); break;
    default: apply_as(OPTIMIZER_SGD, job, trainable, rate, clip, begin, end); break;
    }
}
