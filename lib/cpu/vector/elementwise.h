/* The ops that work element by element or position by position. They are plain loops over the functions in math/, which
 * the compiler vectorises once the activation or the loss is a constant. */
#pragma once

#include "cpu/vector/vector.h"

/* A result may lie exactly on an input, which the compiler could not otherwise rule harmless. */
#define INDEPENDENT _Pragma("omp simd")

/* The elements of a tensor over the call's rows. */
static int extent(const struct call *call, tensor_id id) {
    return call->rows * (int)size_of(call->program, id);
}

static void add_bias(const float *in, const float *bias, int width, float *out, int count) {
    for (int at = 0; at < count; at += width) {
        INDEPENDENT
        for (int i = 0; i < width; i++) out[at + i] = in[at + i] + bias[i];
    }
}

TEMPLATE void finish_as(int activation, const float *in, const float *saved, float *out, int count) {
    if (saved) {
        INDEPENDENT
        for (int i = 0; i < count; i++) out[i] = in[i] * slope(activation, saved[i]);
    } else if (activation != LINEAR || in != out) {
        INDEPENDENT
        for (int i = 0; i < count; i++) out[i] = activate(activation, in[i]);
    }
}

/* finish(), once any bias has been added, over `count` elements. */
static void finish_all(enum activation activation, const float *in, const float *saved, float *out, int count) {
    switch (activation) {
    case LINEAR: finish_as(LINEAR, in, saved, out, count); break;
    case RELU: finish_as(RELU, in, saved, out, count); break;
    case LEAKY_RELU: finish_as(LEAKY_RELU, in, saved, out, count); break;
    case SIGMOID: finish_as(SIGMOID, in, saved, out, count); break;
    case TANH: finish_as(TANH, in, saved, out, count); break;
    case GELU: finish_as(GELU, in, saved, out, count); break;
    case SILU: finish_as(SILU, in, saved, out, count); break;
    }
}

/* The tensor from element `at` on, if there is one. */
static float *from_element(void *tensor, size_t at) {
    return tensor ? (float *)tensor + at : NULL;
}

static void run_activate(const struct call *call) {
    const float *bias = call->in[IN_BIAS];
    struct range mine =
        my_share(call, (size_t)extent(call, call->op->out[0]), bias ? (size_t)call->op->width : LINE_FLOATS);
    float *in = from_element(call->in[0], mine.begin), *out = from_element(call->out[0], mine.begin);
    int count = (int)(mine.end - mine.begin);
    if (bias) add_bias(in, bias, call->op->width, out, count);
    finish_all(call->op->activation, bias ? out : in, from_element(call->in[IN_SAVED], mine.begin), out, count);
}

/* Sums a strip of columns down the positions, four positions at a time so that the additions overlap. */
TEMPLATE vector sum_strip(const float *x, int pitch, int positions, int columns) {
    vector sums[4] = {0};
    int i = 0;
    for (; i + 4 <= positions; i += 4)
        EACH (j, 4) sums[j] += load_some(x + (i + j) * pitch, columns);
    for (; i < positions; i++) sums[0] += load_some(x + i * pitch, columns);
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

static void run_sum(const struct call *call) {
    enum { BLOCK_FLOATS = 4096 }; /* of x, which then stays in cache from one strip to the next */
    const float *x = call->in[0];
    float *out = call->out[0];
    int width = call->op->width, count = extent(call, call->op->in[0]);
    int span = width < LANES ? LANES / width * width : width,
        whole = count / span; /* several narrow positions a vector */
    int block = MAX(BLOCK_FLOATS / span, 16);
    struct range mine = my_share(call, (size_t)span, LANES);
    for (int first = 0; first < whole; first += block)
        for (int at = (int)mine.begin; at < (int)mine.end; at += LANES) {
            int columns = MIN(span - at, LANES), positions = MIN(block, whole - first);
            const float *strip = x + first * span + at;
            vector sum = columns == LANES ? sum_strip(strip, span, positions, LANES)
                                          : sum_strip(strip, span, positions, columns);
            if (span == width)
                store_some(out + at, load_some(out + at, columns) + sum, columns);
            else
                for (int lane = 0; lane < span; lane++) out[lane % width] += sum[lane];
        }
    for (int i = whole * span; mine.begin < mine.end && i < count; i++) out[i % width] += x[i];
}

static void run_softmax(const struct call *call) {
    int width = call->op->width, count = extent(call, call->op->out[0]);
    for (int at = 0; at < count; at += width) softmax((float *)call->in[0] + at, (float *)call->out[0] + at, width);
}

static void run_softmax_backward(const struct call *call) {
    int width = call->op->width, count = extent(call, call->op->out[0]);
    for (int at = 0; at < count; at += width)
        softmax_backward((float *)call->in[0] + at, (float *)call->in[1] + at, (float *)call->out[0] + at, width);
}

TEMPLATE void score_elements_as(int kind, const struct call *call, struct loss_scale scale, int count) {
    const float *y = call->in[0], *target = call->in[1];
    float *losses = call->out[1], *hits = call->out[2];
    float *gradient = call->out[0] ? call->out[0] : losses; /* if it is not wanted, it is written and overwritten */
    INDEPENDENT
    for (int i = 0; i < count; i++) {
        struct score score = element_loss(kind, y[i], target[i], &gradient[i]);
        gradient[i] *= scale.gradient;
        losses[i] = score.loss * scale.loss;
        if (kind >= LOSS_BINARY) hits[i] = score.hit;
    }
}

static void score_classes(const struct call *call, struct loss_scale scale, int count) {
    int width = call->op->width;
    float *gradient = call->out[0], *losses = call->out[1], *hits = call->out[2];
    for (int i = 0; i < count; i++) {
        struct class_target target = {.label = call->op->loss.sparse ? ((int *)call->in[1])[i] : 0};
        if (!call->op->loss.sparse) target.weights = (float *)call->in[1] + i * width;
        struct score score = classes_loss(call->op->loss.kind, (float *)call->in[0] + i * width, target, width,
                                          scale.gradient, gradient ? gradient + i * width : NULL);
        losses[i] = score.loss * scale.loss;
        hits[i] = score.hit;
    }
}

static void clear_masked(const struct call *call) {
    const float *mask = call->in[2];
    int positions = extent(call, call->op->in[2]);
    for (int slot = 0; slot < 3; slot++) {
        int width = extent(call, call->op->out[slot]) / positions;
        for (int i = 0; width && i < positions; i++)
            if (mask[i] == 0) memset((float *)call->out[slot] + i * width, 0, (size_t)width * sizeof(float));
    }
}

static void weigh_rows(const struct call *call) {
    const float *weights = call->in[3];
    for (int slot = 0; slot < 2; slot++) {
        int size = (int)size_of(call->program, call->op->out[slot]);
        float *values = call->out[slot];
        for (int row = 0; row < call->rows; row++)
            for (int i = 0; i < size; i++) *values++ *= weights[row];
    }
}

static void run_loss(const struct call *call) {
    struct loss_scale scale = call->scales[call->op->loss.output];
    int count = extent(call, call->op->out[1]);
    switch (call->op->loss.kind) {
    case LOSS_ITSELF: score_elements_as(LOSS_ITSELF, call, scale, count); break;
    case LOSS_SQUARED: score_elements_as(LOSS_SQUARED, call, scale, count); break;
    case LOSS_ABSOLUTE: score_elements_as(LOSS_ABSOLUTE, call, scale, count); break;
    case LOSS_BINARY: score_elements_as(LOSS_BINARY, call, scale, count); break;
    case LOSS_BINARY_LOGITS: score_elements_as(LOSS_BINARY_LOGITS, call, scale, count); break;
    default: score_classes(call, scale, count); break;
    }
    if (call->in[2]) clear_masked(call);
    if (call->in[3]) weigh_rows(call);
}
