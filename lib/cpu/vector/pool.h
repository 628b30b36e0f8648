/* Max pooling, a pixel at a time with vectors along its channels. */
#pragma once

#include "cpu/vector/elementwise.h"

/* The taps of output `out` that fall inside the image. */
static struct range real_taps(struct conv_axis a, int out) {
    int first = out * a.stride - a.pad;
    return (struct range){(size_t)MAX(-first, 0), (size_t)MIN(a.taps, a.in - first)};
}

/* Where tap (r, s) of pixel (p, q) lies in x. */
static int tap_place(struct conv c, int p, int q, int r, int s) {
    return ((p * c.down.stride - c.down.pad + r) * c.across.in + q * c.across.stride - c.across.pad + s) * c.channels;
}

TEMPLATE void pool_pixel(struct conv c, int p, int q, const float *x, float *y, float *chosen, int count) {
    struct range down = real_taps(c.down, p), across = real_taps(c.across, q);
    vector best = load_some(x + tap_place(c, p, q, (int)down.begin, (int)across.begin), count);
    vector place = (vector){0} + (float)((int)down.begin * c.across.taps + (int)across.begin);
    for (int r = (int)down.begin; r < (int)down.end; r++)
        for (int s = (int)across.begin; s < (int)across.end; s++) {
            vector value = load_some(x + tap_place(c, p, q, r, s), count);
            lane_mask better = value > best;
            best = choose(better, value, best);
            place = choose(better, (vector){0} + (float)(r * c.across.taps + s), place);
        }
    store_some(y, best, count);
    if (chosen) store_some(chosen, place, count);
}

TEMPLATE void unpool_pixel(struct conv c, int p, int q, float *dx, const float *dy, const float *chosen, int count) {
    struct range down = real_taps(c.down, p), across = real_taps(c.across, q);
    vector gradient = load_some(dy, count), place = load_some(chosen, count);
    for (int r = (int)down.begin; r < (int)down.end; r++)
        for (int s = (int)across.begin; s < (int)across.end; s++) {
            float *to = dx + tap_place(c, p, q, r, s);
            store_some(to, load_some(to, count) + keep_where(place == (float)(r * c.across.taps + s), gradient), count);
        }
}

TEMPLATE void pool_row(struct conv c, bool backward, float *x, float *y, float *chosen) {
    for (int p = 0, at = 0; p < c.down.out; p++)
        for (int q = 0; q < c.across.out; q++, at += c.channels)
            for (int k = 0; k < c.channels; k += LANES)
                if (backward)
                    unpool_pixel(c, p, q, x + k, y + at + k, chosen + at + k, c.channels - k);
                else
                    pool_pixel(c, p, q, x + k, y + at + k, chosen ? chosen + at + k : NULL, c.channels - k);
}

static void run_max_pool(const struct call *call) {
    struct conv c = call->op->conv;
    float *x = call->in[0], *y = call->out[0], *chosen = call->out[1];
    for (int row = 0; row < call->rows; row++)
        pool_row(c, false, x + row * conv_x_size(c), y + row * conv_y_size(c),
                 chosen ? chosen + row * conv_y_size(c) : NULL);
}

static void run_max_pool_backward(const struct call *call) {
    struct conv c = call->op->conv;
    float *dy = call->in[0], *chosen = call->in[1], *dx = call->out[0];
    for (int row = 0; row < call->rows; row++, dx += conv_x_size(c)) {
        memset(dx, 0, (size_t)conv_x_size(c) * sizeof *dx);
        pool_row(c, true, dx, dy + row * conv_y_size(c), chosen + row * conv_y_size(c));
    }
}
