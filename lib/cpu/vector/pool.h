/* The pools, a pixel at a time with vectors along its channels. Members divide the lines of the result. */
#pragma once

#include "cpu/vector/elementwise.h"
#include "math/pool.h"

TEMPLATE void pool_pixel(struct conv c, int p, int q, const float *x, float *y, float *chosen, int count) {
    struct span down = window_span(c.down, p), across = window_span(c.across, q);
    vector best = load_some(x + (down.first * c.across.in + across.first) * c.channels, count);
    vector place = (vector){0} + tap_number(c, p, q, down.first, across.first);
    for (int i = down.first; i < down.end; i++)
        for (int j = across.first; j < across.end; j++) {
            vector value = load_some(x + (i * c.across.in + j) * c.channels, count);
            lane_mask better = value > best;
            best = choose(better, value, best);
            place = choose(better, (vector){0} + tap_number(c, p, q, i, j), place);
        }
    store_some(y, best, count);
    if (chosen) store_some(chosen, place, count);
}

TEMPLATE void unpool_pixel(struct conv c, int p, int q, float *dx, const float *dy, const float *chosen, int count) {
    struct span down = window_span(c.down, p), across = window_span(c.across, q);
    vector gradient = load_some(dy, count), place = load_some(chosen, count);
    for (int i = down.first; i < down.end; i++)
        for (int j = across.first; j < across.end; j++) {
            float *to = dx + (i * c.across.in + j) * c.channels;
            store_some(to, load_some(to, count) + keep_where(place == tap_number(c, p, q, i, j), gradient), count);
        }
}

/* `line` counts y's, through all the rows. */
TEMPLATE void pool_line(struct conv c, bool backward, int line, float *x, float *y, float *chosen) {
    int p = line % c.down.out, at = line * c.across.out * c.channels;
    x += line / c.down.out * conv_x_size(c);
    for (int q = 0; q < c.across.out; q++, at += c.channels)
        for (int k = 0; k < c.channels; k += LANES)
            if (backward)
                unpool_pixel(c, p, q, x + k, y + at + k, chosen + at + k, c.channels - k);
            else
                pool_pixel(c, p, q, x + k, y + at + k, chosen ? chosen + at + k : NULL, c.channels - k);
}

static void run_max_pool(const struct call *call) {
    struct conv c = call->op->conv;
    struct range mine = my_share(call, (size_t)call->rows * (size_t)c.down.out, 1);
    for (int line = (int)mine.begin; line < (int)mine.end; line++)
        if (call->out[1])
            pool_line(c, false, line, call->in[0], call->out[0], call->out[1]);
        else
            pool_line(c, false, line, call->in[0], call->out[0], NULL);
}

/* Windows may overlap, so here members divide the rows. */
static void run_max_pool_backward(const struct call *call) {
    struct conv c = call->op->conv;
    float *dx = call->out[0];
    for (int line = 0; line < call->rows * c.down.out; line++) {
        if (line % c.down.out == 0)
            memset(dx + line / c.down.out * conv_x_size(c), 0, (size_t)conv_x_size(c) * sizeof *dx);
        pool_line(c, true, line, dx, call->in[0], call->in[1]);
    }
}

/* ---- Sums of windows. In either direction, a pixel is the sum of a rectangle of the other image ---- */

struct rectangle {
    struct span down, across;
    int pitch;       /* pixels in a line of that image */
    bool has_shares; /* each pixel is a mean, of which only one cell's share counts */
    float scale;
};

/* Each line is summed on its own, as one running sum over a whole photo would be off by a percent. */
TEMPLATE void sum_rectangle(struct conv c, struct rectangle r, const float *from, float *to, int vectors, int count) {
    vector sums[4] = {0};
    for (int i = r.down.first; i < r.down.end; i++) {
        vector line[4] = {0};
        for (int j = r.across.first; j < r.across.end; j++) {
            float share = r.has_shares ? cell_share(c, i, j) : r.scale;
            EACH (v, vectors) line[v] += share * load_some(from + (i * r.pitch + j) * c.channels + v * LANES, count);
        }
        EACH (v, vectors) sums[v] += line[v];
    }
    EACH (v, vectors) store_some(to + v * LANES, sums[v], count);
}

TEMPLATE void sum_windows(const struct call *call, bool back, bool averages) {
    struct conv c = call->op->conv;
    int height = back ? c.down.in : c.down.out, width = back ? c.across.in : c.across.out;
    struct range mine = my_share(call, (size_t)call->rows * (size_t)height, 1);
    struct span above = {0, 0};
    for (int line = (int)mine.begin; line < (int)mine.end; line++) {
        const float *from = (float *)call->in[0] + line / height * (back ? conv_y_size(c) : conv_x_size(c));
        float *to = (float *)call->out[0] + line * width * c.channels;
        struct rectangle r = {.down = back ? covering_span(c.down, line % height) : window_span(c.down, line % height),
                              .pitch = back ? c.across.out : c.across.in,
                              .has_shares = averages && back};
        bool repeats =
            line > (int)mine.begin && line % height && r.down.first == above.first && r.down.end == above.end;
        above = r.down;
        if (repeats) { /* as most lines do in upsampling, and in the gradient of a mean */
            memcpy(to, to - width * c.channels, (size_t)(width * c.channels) * sizeof *to);
            continue;
        }
        for (int column = 0, k; column < width; column++, to += c.channels) {
            r.across = back ? covering_span(c.across, column) : window_span(c.across, column);
            r.scale = averages && !back ? cell_share(c, line % height, column) : 1;
            for (k = 0; k + 4 * LANES <= c.channels; k += 4 * LANES) sum_rectangle(c, r, from + k, to + k, 4, LANES);
            for (; k < c.channels; k += LANES) sum_rectangle(c, r, from + k, to + k, 1, c.channels - k);
        }
    }
}

static void run_sum_pool(const struct call *call) {
    sum_windows(call, false, call->op->averages);
}

static void run_spread(const struct call *call) {
    sum_windows(call, true, call->op->averages);
}
