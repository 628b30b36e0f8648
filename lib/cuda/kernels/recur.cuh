/* The recurrence of a small LSTM. Its steps must follow one another, so what counts is how long one step takes, and the
 * plain kernel spends that time loading the recurrent matrix again and again. Here a block loads it once, and keeps it
 * for all steps of all its rows. Four neighbouring threads share a unit, one for each gate, and meet by shuffles; that
 * leaves one barrier a step. What a step needs from global memory is asked for a step ahead. */
#pragma once

#include "cuda/kernels/plain.cuh"

/* A thread's UNITS weights. The first KEPT stay in registers, and the rest in shared memory, a vector to each thread.
 */
template <int UNITS, int KEPT> struct held_weights { float kept[KEPT], *rest; };

/* get(v, four) reads the thread's vth vector of weights. */
template <int UNITS, int KEPT, class Get> OP void hold(held_weights<UNITS, KEPT> &held, float *shared, Get get) {
    held.rest = shared + 4 * thread();
    EACH (v, KEPT / 4) get(v, held.kept + 4 * v);
    EACH (v, (whole_vectors(UNITS) - KEPT) / 4) {
        float four[4];
        get(KEPT / 4 + v, four);
        store(held.rest + 4 * v * THREADS, four, 4);
    }
}

/* Their product with vectors that lie `step` floats apart. Four sums are four chains of additions that can overlap. */
template <int UNITS, int KEPT> OP float dot(const held_weights<UNITS, KEPT> &held, const float *vectors, int step) {
    float sum[4] = {0};
    EACH (v, whole_vectors(UNITS) / 4) {
        float x[4], w[4];
        load(x, vectors + v * step, 4);
        if (4 * v >= KEPT) load(w, held.rest + (4 * v - KEPT) * THREADS, 4);
        EACH (j, 4) sum[j] += x[j] * (4 * v < KEPT ? held.kept[4 * v % KEPT + j] : w[j]);
    }
    return (sum[0] + sum[1]) + (sum[2] + sum[3]);
}

OP gates share_gates(float mine) {
    return {__shfl_sync(ALL_LANES, mine, 0, 4), __shfl_sync(ALL_LANES, mine, 1, 4), __shfl_sync(ALL_LANES, mine, 2, 4),
            __shfl_sync(ALL_LANES, mine, 3, 4)};
}

OP float own_gate(gates g, int gate) {
    float early = gate == 0 ? g.input : g.forget, late = gate == 2 ? g.candidate : g.output;
    return gate < 2 ? early : late;
}

OP int live_steps(recurrence r, int row) {
    return r.last_step ? __float_as_int(r.last_step[row]) + 1 : r.steps;
}

/* Shared memory starts with what the threads tell each other, twice over: while slow ones still read one step's, fast
 * ones write the next. A branch would lengthen every step, so a unit's four threads all finish it, and threads that
 * only fill the last warp repeat the last unit. They then store the same values to the same places. */
template <int UNITS, int KEPT> OP void recur(recurrence r, float *shared) {
    const int span = whole_vectors(UNITS), gate = thread() % 4, unit = min(thread() / 4, UNITS - 1);
    const int column = gate * UNITS + unit;
    const bool stores_cell = gate % 2 && r.cells;
    float *const state = (stores_cell ? r.cells : r.h) + unit;
    held_weights<UNITS, KEPT> held;
    hold(held, shared + 8 * span, [&](int v, float *four) {
        EACH (j, 4) four[j] = 4 * v + j < UNITS ? r.recurrent[(4 * v + j) * 4 * UNITS + column] : 0;
    });
    for (int row = blockIdx.x; row < r.rows; row += gridDim.x) {
        int at = row * r.steps, live = live_steps(r, row);
        float cell = 0, next = r.z[at * 4 * UNITS + column];
        __syncthreads();
        clear(shared, 2 * span);
        for (int t = 0; t < live; t++, at++) {
            float z = next;
            if (t + 1 < live) next = r.z[(at + 1) * 4 * UNITS + column];
            __syncthreads();
            gates g = activate_gates(share_gates(z + dot(held, shared + (t & 1) * span, 4)));
            cell = next_cell(g, cell);
            float h = shared[(~t & 1) * span + unit] = cell_output(g, cell);
            state[at * UNITS] = stores_cell ? cell : h;
            if (r.gates) r.gates[at * 4 * UNITS + column] = own_gate(g, gate);
        }
    }
}

/* Going back, a unit needs its own row of the matrix times all of dz. Its four threads take that row's vectors in turn,
 * so that they read neighbouring addresses. */
template <int UNITS, int KEPT> OP void recur_backward(recurrence r, float *shared) {
    const int span = whole_vectors(UNITS), gate = thread() % 4, unit = min(thread() / 4, UNITS - 1);
    const int column = gate * UNITS + unit;
    held_weights<UNITS, KEPT> held;
    hold(held, shared + 8 * span, [&](int v, float *four) {
        EACH (j, 4) four[j] = 0;
        if (4 * v + 3 < UNITS || 4 * v + gate < UNITS) load(four, r.recurrent + (unit * UNITS + 4 * v + gate) * 4, 4);
    });
    clear(shared, 8 * span);
    for (int row = blockIdx.x; row < r.rows; row += gridDim.x) {
        int live = live_steps(r, row), t = live - 1, at = row * r.steps + t;
        clear(r.z + (at + 1) * 4 * UNITS, (r.steps - live) * 4 * UNITS);
        SHARE (i, r.h_before ? (r.steps - live) * UNITS : 0) r.h_before[(at + 1) * UNITS + i] = 0;
        if (!live) continue;
        float mine = r.gates[at * 4 * UNITS + column], dh = r.h[at * UNITS + unit], d_cell = 0;
        float cell = r.cells[at * UNITS + unit], before = t ? r.cells[(at - 1) * UNITS + unit] : 0;
        if (r.h_before) r.h_before[(at - t) * UNITS + unit] = 0;
        __syncthreads();
        for (; t >= 0; t--, at--) {
            float next = t ? r.gates[(at - 1) * 4 * UNITS + column] : 0, next_dh = t ? r.h[(at - 1) * UNITS + unit] : 0;
            float earlier = t > 1 ? r.cells[(at - 2) * UNITS + unit] : 0, *all_dz = shared + (t & 1) * 4 * span;
            gates g = share_gates(mine);
            float dz = own_gate(gates_gradient(g, cell, before, dh, &d_cell), gate), h = cell_output(g, cell);
            r.z[at * 4 * UNITS + column] = all_dz[column] = dz;
            if (r.h_before && t + 1 < live) r.h_before[(at + 1) * UNITS + unit] = h;
            __syncthreads();
            dh = dot(held, all_dz + 4 * gate, 16);
            dh += __shfl_xor_sync(ALL_LANES, dh, 1);
            dh += __shfl_xor_sync(ALL_LANES, dh, 2);
            dh += next_dh, mine = next, cell = before, before = earlier;
        }
    }
}
