/* An LSTM's recurrence. Each step is one product over the rows that are still live, copied side by side, and then
 * the gates of each of them. */
#pragma once

#include "cpu/vector/conv.h"

/* Several whole panels at once. With one or two rows, a tile of one panel has too few sums to keep the multipliers
 * busy. */
TEMPLATE void multiply_panels(const float *in, int rows, int depth, const float *packed, int panels, float *out,
                              int columns) {
    vector sums[2][4 * PANEL_VECTORS] = {0};
    for (int d = 0; d < depth; d++)
        EACH (v, panels * PANEL_VECTORS) {
            vector weights = load(packed + (v / PANEL_VECTORS * depth + d) * PANEL + v % PANEL_VECTORS * LANES);
            EACH (i, rows) sums[i][v] += weights * in[i * depth + d];
        }
    EACH (i, rows)
        EACH (v, panels * PANEL_VECTORS) store(out + i * columns + v * LANES, sums[i][v]);
}

/* Returns how many of the panels it took. */
static int multiply_few_rows(const struct call *call, const float *in, int rows, float *out) {
    const struct tiling *tiling = plan_of(call)->tiling;
    int depth = tiling->channels, columns = tiling->columns, done = 0;
    int whole = count_panels(tiling) - (columns != count_panels(tiling) * PANEL);
    while (rows <= 2 && tiling->form == BROADCAST && whole - done >= 2) {
        const float *packed = call->packed + done * PANEL * depth;
        int panels = MIN(whole - done, rows == 1 ? 4 : 2);
        if (rows == 2)
            multiply_panels(in, 2, depth, packed, 2, out + done * PANEL, columns);
        else if (panels == 2)
            multiply_panels(in, 1, depth, packed, 2, out + done * PANEL, columns);
        else if (panels == 3)
            multiply_panels(in, 1, depth, packed, 3, out + done * PANEL, columns);
        else
            multiply_panels(in, 1, depth, packed, 4, out + done * PANEL, columns);
        done += panels;
    }
    return done;
}

static void tiled_product(const struct call *call, const float *in, int rows, float *out) {
    const struct tiling *tiling = plan_of(call)->tiling;
    int pitch = tiling->channels, first_panel = multiply_few_rows(call, in, rows, out);
    int row_at[BLOCK_PIXELS], out_at[BLOCK_PIXELS];
    struct product p = {.row_at = row_at,
                        .depth_at = tiling->phases->source_at,
                        .depth = tiling->phases->depth,
                        .form = tiling->form,
                        .out_at = out_at};
    count_by(pitch, MIN(rows, BLOCK_PIXELS), row_at);
    count_by(tiling->columns, MIN(rows, BLOCK_PIXELS), out_at);
    for (int row = 0; row < rows; row += p.rows) {
        p.rows = MIN(rows - row, BLOCK_PIXELS);
        p.source = in + row * pitch;
        for (int number = first_panel; number < count_panels(tiling); number++) {
            struct panel panel = find_panel(tiling, number);
            p.panel = packed_weights(call, tiling->phases, panel);
            p.columns = panel.columns;
            p.out = out + row * tiling->columns + panel.first;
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

/* Starts from a kept state. A row with no live step keeps it. */
static void resume_state(const struct call *call, float *mixed, float *cell, float *live_h) {
    int units = call->op->lstm.units, going_on = 0;
    memcpy(call->out[3], call->in[2], (size_t)extent(call, call->op->in[2]) * sizeof(float));
    for (int row = 0; row < call->rows; row++) {
        const float *state = (float *)call->in[2] + row * 2 * units;
        copy_floats(cell + row * units, state + units, units);
        if (live_steps(call, row, call->op->lstm.steps)) copy_floats(live_h + going_on++ * units, state, units);
    }
    if (going_on) plan_of(call)->product(call, live_h, going_on, mixed);
}

static void run_recur(const struct call *call) {
    int steps = call->op->lstm.steps, units = call->op->lstm.units, width = 4 * units, all = call->rows * units;
    const float *z = call->in[0];
    float *gates = call->out[0], *cells = call->out[1], *h = call->out[2];
    float *mixed = call->out[OUT_SCRATCH], *cell = mixed + 4 * all, *live_h = cell + all; /* mixed is h recurrent */
    float *state = call->out[3];
    memset(mixed, 0, 5 * (size_t)all * sizeof(float));
    if (state) resume_state(call, mixed, cell, live_h);
    for (int t = 0, going_on = 1; going_on; t++) {
        float *next_mixed = mixed;
        going_on = 0;
        for (int row = 0; row < call->rows; row++) {
            int at = row * steps + t, live = live_steps(call, row, steps);
            if (t >= live) continue;
            step_forward(units, z + at * width, next_mixed, gates ? gates + at * width : next_mixed, cell + row * units,
                         h + at * units);
            next_mixed += width;
            if (cells) copy_floats(cells + at * units, cell + row * units, units);
            if (t + 1 < live) copy_floats(live_h + going_on++ * units, h + at * units, units);
            if (t + 1 < live || !state) continue;
            copy_floats(state + row * 2 * units, h + at * units, units);
            copy_floats(state + row * 2 * units + units, cell + row * units, units);
        }
        if (going_on) plan_of(call)->product(call, live_h, going_on, mixed);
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

/* Zeros for the first step's h_before, and for everything beyond a row's last live step. Returns the most live steps.
 */
static int clear_dead_steps(const struct call *call, float *dz, float *h_before) {
    size_t steps = (size_t)call->op->lstm.steps, units = (size_t)call->op->lstm.units, most = 0;
    for (size_t row = 0; row < (size_t)call->rows; row++) {
        size_t live = (size_t)live_steps(call, (int)row, (int)steps),
               dead_bytes = (steps - live) * units * sizeof(float);
        most = MAX(most, live);
        memset(dz + (row * steps + live) * 4 * units, 0, 4 * dead_bytes);
        if (!h_before) continue;
        memset(h_before + row * steps * units, 0, units * sizeof(float));
        memset(h_before + (row * steps + live) * units, 0, dead_bytes);
    }
    return (int)most;
}

static void run_recur_backward(const struct call *call) {
    int steps = call->op->lstm.steps, units = call->op->lstm.units, width = 4 * units, all = call->rows * units;
    const float *gates = call->in[0], *cells = call->in[2], *dh = call->in[3];
    float *dz = call->out[0], *h_before = call->out[1];
    float *d_cell = call->out[OUT_SCRATCH], *zeros = d_cell + all, *unwanted = zeros + all, *dh_later = unwanted + all;
    float *live_dz = dh_later + all;
    memset(d_cell, 0, 2 * (size_t)all * sizeof(float));
    for (int t = clear_dead_steps(call, dz, h_before) - 1; t >= 0; t--) {
        const float *next_later = dh_later;
        int count = 0;
        for (int row = 0; row < call->rows; row++) {
            int at = row * steps + t, live = live_steps(call, row, steps);
            bool is_last = t + 1 == live;
            if (t >= live) continue;
            step_backward(units, gates + at * width, cells + at * units, t ? cells + (at - 1) * units : zeros,
                          dh + at * units, is_last ? zeros : next_later, d_cell + row * units, dz + at * width,
                          h_before && !is_last ? h_before + (at + 1) * units : unwanted);
            next_later += is_last ? 0 : units;
            copy_floats(live_dz + count++ * width, dz + at * width, width);
        }
        if (t) plan_of(call)->product(call, live_dz, count, dh_later);
    }
}
