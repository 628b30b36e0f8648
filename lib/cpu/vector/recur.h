/* An LSTM's recurrence. Each step is one product over the call's rows, and then the gates of each row. */
#pragma once

#include "cpu/vector/conv.h"

static void tiled_product(const struct call *call, const float *in, int pitch, float *out) {
    const struct tiling *tiling = plan_of(call)->tiling;
    int row_at[BLOCK_PIXELS], out_at[BLOCK_PIXELS];
    struct product p = {
        .row_at = row_at, .depth_at = tiling->phases->source_at, .depth = tiling->phases->depth, .out_at = out_at};
    count_by(pitch, MIN(call->rows, BLOCK_PIXELS), row_at);
    count_by(tiling->columns, MIN(call->rows, BLOCK_PIXELS), out_at);
    for (int row = 0; row < call->rows; row += p.rows) {
        p.rows = MIN(call->rows - row, BLOCK_PIXELS);
        p.source = in + row * pitch;
        for (int first = 0; first < tiling->columns; first += PANEL) {
            p.panel = call->workspace + (size_t)first * (size_t)p.depth;
            p.columns = MIN(tiling->columns - first, PANEL);
            p.out = out + row * tiling->columns + first;
            multiply(&p);
        }
    }
}

/* Two loops, each short enough for the processor to overlap the long latencies of several rounds. */
static void step_forward(int units, const float *z, const float *mixed, float *gates, float *cell, float *h) {
    INDEPENDENT
    for (int i = 0; i < units; i++) {
        struct gates a = load_gates(z, units, i), b = load_gates(mixed, units, i);
        struct gates sum = {a.input + b.input, a.forget + b.forget, a.candidate + b.candidate, a.output + b.output};
        store_gates(gates, units, i, activate_gates(sum));
    }
    INDEPENDENT
    for (int i = 0; i < units; i++) {
        cell[i] = next_cell(load_gates(gates, units, i), cell[i]);
        h[i] = cell_output(load_gates(gates, units, i), cell[i]);
    }
}

static void run_recur(const struct call *call) {
    int steps = call->op->lstm.steps, units = call->op->lstm.units, width = 4 * units;
    const float *z = call->in[0];
    float *gates = call->out[0], *cells = call->out[1], *h = call->out[2];
    float *mixed = call->out[OUT_SCRATCH], *cell = mixed + call->rows * width; /* h recurrent, and the latest cell */
    memset(mixed, 0, (size_t)call->rows * 5 * (size_t)units * sizeof(float));
    for (int t = 0; t < steps; t++) {
        if (t) plan_of(call)->product(call, h + (t - 1) * units, steps * units, mixed);
        for (int row = 0; row < call->rows; row++) {
            int at = row * steps + t;
            float *row_mixed = mixed + row * width;
            step_forward(units, z + at * width, row_mixed, gates ? gates + at * width : row_mixed, cell + row * units,
                         h + at * units);
            if (cells) copy_floats(cells + at * units, cell + row * units, units);
        }
    }
}

/* The output is worked out again here, which costs one multiplication and saves keeping it. */
static void step_backward(int units, const float *gates, const float *cell, const float *cell_before, const float *dh,
                          const float *dh_later, float *d_cell, float *dz, float *h) {
    INDEPENDENT
    for (int i = 0; i < units; i++) {
        struct gates g = load_gates(gates, units, i);
        float carried = d_cell[i], output = cell_output(g, cell[i]);
        struct gates d = gates_gradient(g, cell[i], cell_before[i], dh[i] + dh_later[i], &carried);
        store_gates(dz, units, i, d);
        d_cell[i] = carried;
        h[i] = output;
    }
}

static void run_recur_backward(const struct call *call) {
    int steps = call->op->lstm.steps, units = call->op->lstm.units, width = 4 * units, all = call->rows * units;
    const float *gates = call->in[0], *cells = call->in[2], *dh = call->in[3];
    float *dz = call->out[0], *h_before = call->out[1];
    float *dh_later = call->out[OUT_SCRATCH], *d_cell = dh_later + all, *zeros = d_cell + all, *unwanted = zeros + all;
    memset(dh_later, 0, 3 * (size_t)all * sizeof(float));
    for (int t = steps - 1; t >= 0; t--) {
        for (int row = 0; row < call->rows; row++) {
            int at = row * steps + t;
            step_backward(units, gates + at * width, cells + at * units, t ? cells + (at - 1) * units : zeros,
                          dh + at * units, dh_later + row * units, d_cell + row * units, dz + at * width,
                          h_before && t + 1 < steps ? h_before + (at + 1) * units : unwanted);
            if (h_before && !t) copy_floats(h_before + at * units, zeros, units);
        }
        if (t) plan_of(call)->product(call, dz + t * width, steps * width, dh_later);
    }
}
