/* One unit of an LSTM for one step, and the index maps that let a plain LSTM serve masks and both directions. */
#pragma once

#include "math/scalar.h"

/* In memory the four gates are whole vectors one after another, in this order, as in Keras. */
struct gates {
    float input, forget, candidate, output;
};

SCALAR struct gates load_gates(const float *all, int units, int unit) {
    struct gates g = {all[unit], all[units + unit], all[2 * units + unit], all[3 * units + unit]};
    return g;
}

SCALAR void store_gates(float *all, int units, int unit, struct gates g) {
    all[unit] = g.input;
    all[units + unit] = g.forget;
    all[2 * units + unit] = g.candidate;
    all[3 * units + unit] = g.output;
}

SCALAR struct gates activate_gates(struct gates z) {
    struct gates g = {valve_of(z.input), valve_of(z.forget), tanh_of(z.candidate), valve_of(z.output)};
    return g;
}

SCALAR float next_cell(struct gates g, float cell_before) {
    return g.forget * cell_before + g.input * g.candidate;
}

SCALAR float cell_output(struct gates g, float cell) {
    return g.output * tanh_of(cell);
}

/* The gradient of the gates before their activations. `d_cell` comes in as the gradient that the next step sends to
 * this cell, and leaves as the one for the cell before. */
SCALAR struct gates gates_gradient(struct gates g, float cell, float cell_before, float d_output, float *d_cell) {
    float squashed = tanh_of(cell), d = *d_cell + d_output * g.output * slope(TANH, squashed);
    struct gates dz = {d * g.candidate * slope(SIGMOID, g.input), d * cell_before * slope(SIGMOID, g.forget),
                       d * g.input * slope(TANH, g.candidate), d_output * squashed * slope(SIGMOID, g.output)};
    *d_cell = d * g.forget;
    return dz;
}

/* A row's live steps are packed at the front, a plain LSTM runs over them, and its outputs are moved back. */
enum step_map {
    MAP_PACK,   /* for each slot, the step that goes there */
    MAP_LAST,   /* the one slot that holds the last live step */
    MAP_HOLD,   /* for each step, its slot; a masked step repeats the slot before */
    MAP_SPREAD, /* for each step, its slot; a masked step has none */
};

/* Fills one row's map, with -1 for "none". A NULL mask has every step live. `reversed` packs the last step first. */
SCALAR void map_steps(int kind, bool reversed, const float *mask, int steps, int *map) {
    int live = 0;
    for (int i = 0; i < steps; i++) {
        int step = reversed ? steps - 1 - i : i;
        bool is_live = !mask || mask[step] != 0;
        if (kind == MAP_PACK && is_live) map[live] = step;
        live += is_live;
        if (kind == MAP_HOLD || kind == MAP_SPREAD) map[step] = is_live || kind == MAP_HOLD ? live - 1 : -1;
    }
    if (kind == MAP_LAST) map[0] = live - 1;
    for (int slot = live; kind == MAP_PACK && slot < steps; slot++) map[slot] = -1;
}
