/* Convolutions and recurrences the plain way: a thread for each result, and everything in global memory. They work for
 * any shape, and they are what the fast kernels must agree with. Read these first.
 *
 * They are slow because each multiplication waits for two loads. The fast ones keep their inputs in shared memory, and
 * give a thread many results, so that a value is loaded once and used many times. */
#pragma once

#include "cuda/kernels/block.cuh"
#include "math/lstm.h"

OP void plain_convolve(bool back, conv c, int activation, view from, const float *w, const float *bias, view saved,
                       view to) {
    for (int i = worker(); i < to.size; i += workers()) {
        float sum = back ? conv_data_element(c, from.at, w, i) : conv_forward_element(c, from.at, w, i);
        to.at[i] = finish(activation, sum, bias, i % (back ? c.channels : c.filters), saved.at, i);
    }
}

/* One thread has a weight to itself, so it adds the rows in order. */
OP void plain_filter(conv c, int rows, const float *x, const float *y, float *sums) {
    int i = blockIdx.x * THREADS + thread();
    if (i >= conv_w_size(c)) return;
    float sum = 0;
    for (int row = 0; row < rows; row++)
        sum += conv_filter_element(c, x + row * conv_x_size(c), y + row * conv_y_size(c), i);
    sums[i] += sum;
}

/* The slots of OP_RECUR and OP_RECUR_BACKWARD, for all rows. Going back, `z` is dz, `h` is dh, and they swap roles. */
struct recurrence {
    int rows, steps;
    const float *recurrent;
    float *z, *gates, *cells, *h, *h_before;
    const float *last_step; /* IN_LAST_STEP, as the bits of ints */
};

/* A block takes one row through time, with a barrier at each step: every unit needs all of the h before. */
OP void plain_recur(int units, recurrence r, const float *state, float *next_state, float *cell) {
    int last = r.last_step ? __float_as_int(r.last_step[blockIdx.x]) : r.steps - 1;
    if (state) state += blockIdx.x * 2 * units, next_state += blockIdx.x * 2 * units;
    SHARE (unit, units) cell[unit] = state ? state[units + unit] : 0;
    SHARE (i, state && last < 0 ? 2 * units : 0) next_state[i] = state[i];
    for (int t = 0, at = blockIdx.x * r.steps; t < r.steps; t++, at++) {
        const float *before = t ? r.h + (at - 1) * units : state;
        SHARE (unit, units) {
            gates z = load_gates(r.z + at * 4 * units, units, unit);
            for (int i = 0; before && i < units; i++) {
                gates w = load_gates(r.recurrent + i * 4 * units, units, unit);
                z.input += before[i] * w.input, z.forget += before[i] * w.forget;
                z.candidate += before[i] * w.candidate, z.output += before[i] * w.output;
            }
            gates g = activate_gates(z);
            cell[unit] = next_cell(g, cell[unit]);
            r.h[at * units + unit] = cell_output(g, cell[unit]);
            if (r.gates) store_gates(r.gates + at * 4 * units, units, unit, g);
            if (r.cells) r.cells[at * units + unit] = cell[unit];
            if (state && t == last) next_state[unit] = r.h[at * units + unit], next_state[units + unit] = cell[unit];
        }
        __syncthreads();
    }
}

OP void plain_recur_backward(int units, recurrence r, float *d_cell) {
    SHARE (unit, units) d_cell[unit] = 0;
    for (int t = r.steps - 1, at = blockIdx.x * r.steps + t; t >= 0; t--, at--) {
        SHARE (unit, units) {
            gates g = load_gates(r.gates + at * 4 * units, units, unit);
            float cell = r.cells[at * units + unit], before = t ? r.cells[(at - 1) * units + unit] : 0;
            float dh = r.h[at * units + unit];
            for (int j = 0; t + 1 < r.steps && j < 4 * units; j++)
                dh += r.z[(at + 1) * 4 * units + j] * r.recurrent[unit * 4 * units + j];
            store_gates(r.z + at * 4 * units, units, unit, gates_gradient(g, cell, before, dh, &d_cell[unit]));
            if (r.h_before && t + 1 < r.steps) r.h_before[(at + 1) * units + unit] = cell_output(g, cell);
            if (r.h_before && t == 0) r.h_before[at * units + unit] = 0;
        }
        __syncthreads();
    }
}
