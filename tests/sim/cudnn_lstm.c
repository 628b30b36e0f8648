/* An LSTM's arithmetic, a row at a time. */
#include "cudnn_lstm.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The reserve starts with the pass that last wrote it. Then, for each step of each row, come the four gates, which the
   backward pass turns into their gradients, and the cell. */
enum { STAMP = 4, KEPT = GATES + 1 };
enum { AFTER_FORWARD = 1, AFTER_BACKWARD = 2 };

static int64_t layer_size(const struct cudnnRNNStruct *rnn, int id) {
    return (int64_t)rnn->units * ((id < GATES ? rnn->features : rnn->units) + rnn->has_bias[id / GATES]);
}

/* Not the real order, so that only a caller that asks finds the weights. */
struct layer layer_in(const struct cudnnRNNStruct *rnn, float *space, int id) {
    for (int other = rnn->persistent; other != id; other = (other + 3) % (2 * GATES)) space += layer_size(rnn, other);
    const int width = id < GATES ? rnn->features : rnn->units;
    return (struct layer){space, rnn->has_bias[id / GATES] ? space + (int64_t)rnn->units * width : NULL, width};
}

size_t weight_bytes(const struct cudnnRNNStruct *rnn) {
    return GATES * (layer_size(rnn, 0) + layer_size(rnn, GATES)) * sizeof(float);
}

size_t work_bytes(const struct cudnnRNNStruct *rnn, int64_t places) {
    return places * rnn->units * (rnn->persistent ? GATES : KEPT) * sizeof(float);
}

size_t reserve_bytes(const struct cudnnRNNStruct *rnn, int64_t places) {
    return (STAMP + places * rnn->units * KEPT) * sizeof(float);
}

/* Which vector of x or y belongs to this step of this row. */
static int64_t place_of(const struct pass *p, int row, int step) {
    if (p->layout == CUDNN_RNN_DATA_LAYOUT_BATCH_MAJOR_UNPACKED) return (int64_t)row * p->steps + step;
    if (p->layout == CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_UNPACKED || p->lengths[p->rows - 1] >= step)
        return (int64_t)step * p->rows + row;
    int64_t place = row;
    for (int other = 0; other < p->rows; other++) place += p->lengths[other] < step ? p->lengths[other] : step;
    return place;
}

static float *kept_at(const struct pass *p, int row, int step) {
    return p->reserve + STAMP + ((int64_t)row * p->steps + step) * KEPT * p->rnn.units;
}

static void begin(const struct pass *p, int stage) {
    const int64_t all = (int64_t)p->rows * p->steps;
    const int64_t places = p->layout == CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED ? place_of(p, 0, p->steps) : all;
    const float *states[] = {p->hx, p->cx, p->dhy, p->dcy, p->h_out, p->c_out};
    const size_t state_bytes = p->rnn.units * sizeof(float);
    for (int i = 0; i < COUNT(states); i++)
        if (states[i]) sim_touch(states[i], p->rows * state_bytes, "an LSTM's state");
    if (p->card_lengths) sim_touch(p->card_lengths, p->rows * sizeof(int32_t), "the lengths");
    if (p->dy) sim_touch(p->dy, places * state_bytes, "dy");
    sim_touch(p->x, places * p->rnn.features * sizeof(float), "x");
    sim_touch(p->y, places * state_bytes, "y");
    sim_touch(p->weights, weight_bytes(&p->rnn), "the weight space");
    if (p->training) sim_touch(p->reserve, reserve_bytes(&p->rnn, all), "the reserve");
    sim_scribble(p->work, work_bytes(&p->rnn, all));
    if (stage && *p->reserve != (float)stage)
        sim_fault(CUDA_ERROR_LAUNCH_FAILED, "an LSTM's reserve is not as the pass before this one left it");
}

static void end(const struct pass *p, int stage) {
    if (p->training) *p->reserve = (float)stage;
    sim_scribble(p->work, work_bytes(&p->rnn, (int64_t)p->rows * p->steps));
}

/* A copy of a row of `from`, rounded if `tf32`. Zeros if there is no `from`. */
static float *row_of(const float *from, int64_t row, int64_t width, bool tf32) {
    float *copy = sim_alloc(width * sizeof *copy);
    for (int64_t i = 0; from && i < width; i++)
        copy[i] = tf32 ? sim_tf32(from[row * width + i]) : from[row * width + i];
    return copy;
}

/* Hands a row's last h and c, or first dh and dc, to the caller. */
static void give_states(const struct pass *p, int64_t row, float *h, float *c) {
    if (p->h_out) memcpy(p->h_out + row * p->rnn.units, h, p->rnn.units * sizeof *h);
    if (p->c_out) memcpy(p->c_out + row * p->rnn.units, c, p->rnn.units * sizeof *c);
    free(h);
    free(c);
}

static float *rounded_weights(const struct pass *p) {
    return row_of(p->weights, 0, (int64_t)(weight_bytes(&p->rnn) / sizeof(float)), p->rnn.tf32);
}

static void find_gates(const struct pass *p, float *weights, const float *x, const float *h, float *gates) {
    const int64_t units = p->rnn.units;
    for (int gate = 0; gate < GATES; gate++) {
        const struct layer in = layer_in(&p->rnn, weights, gate), back = layer_in(&p->rnn, weights, GATES + gate);
        for (int64_t j = 0; j < units; j++) {
            double z = sim_dot(in.matrix + j * in.width, x, in.width) + sim_dot(back.matrix + j * units, h, units);
            if (in.bias) z += p->weights[in.bias - weights + j]; /* A bias is not rounded. */
            if (back.bias) z += p->weights[back.bias - weights + j];
            gates[gate * units + j] = (float)(gate == 2 ? tanh(z) : 1 / (1 + exp(-z)));
        }
    }
}

static void pad_row(const struct pass *p, int row, float *sequence, int width, float value) {
    if (p->layout == CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED) return;
    for (int step = p->lengths[row]; step < p->steps; step++)
        for (int i = 0; i < width; i++) sequence[place_of(p, row, step) * width + i] = value;
}

void lstm_forward(void *job) {
    const struct pass *p = job;
    const int64_t units = p->rnn.units;
    begin(p, 0);
    float *weights = rounded_weights(p);
    for (int row = 0; row < p->rows; row++) {
        float *h = row_of(p->hx, row, units, false), *c = row_of(p->cx, row, units, false);
        for (int step = 0; step < p->lengths[row]; step++) {
            const int64_t place = place_of(p, row, step);
            float *x = row_of(p->x, place, p->rnn.features, p->rnn.tf32), *before = row_of(h, 0, units, p->rnn.tf32);
            float *gates = p->training ? kept_at(p, row, step) : p->work;
            find_gates(p, weights, x, before, gates);
            for (int64_t j = 0; j < units; j++) {
                c[j] = gates[units + j] * c[j] + gates[j] * gates[2 * units + j];
                h[j] = p->y[place * units + j] = gates[3 * units + j] * tanhf(c[j]) * p->scale;
                if (p->training) gates[GATES * units + j] = c[j];
            }
            free(x);
            free(before);
        }
        pad_row(p, row, p->y, p->rnn.units, p->fills ? p->fill : NAN);
        give_states(p, row, h, c);
    }
    free(weights);
    end(p, AFTER_FORWARD);
}

/* Turns a step's gates into their gradients, and takes dc a step back. */
static void back_through_gates(const struct pass *p, int row, int step, const float *dh, float *dc) {
    const int64_t units = p->rnn.units;
    const float *dy = p->dy + place_of(p, row, step) * units, *first = p->cx ? p->cx + row * units : NULL;
    const float *before = step ? kept_at(p, row, step - 1) + GATES * units : first;
    for (int64_t j = 0; j < units; j++) {
        float *z = kept_at(p, row, step) + j;
        const float i = z[0], f = z[units], g = z[2 * units], o = z[3 * units], squashed = tanhf(z[GATES * units]);
        const float total = dh[j] + dy[j], cell = dc[j] + total * o * (1 - squashed * squashed);
        z[0] = cell * g * i * (1 - i);
        z[units] = cell * (before ? before[j] : 0) * f * (1 - f);
        z[2 * units] = cell * i * (1 - g * g);
        z[3 * units] = total * squashed * o * (1 - o);
        dc[j] = cell * f;
    }
}

static void add_scaled(float *to, const float *from, float scale, int count) {
    for (int i = 0; i < count; i++) to[i] += scale * from[i];
}

void lstm_backward_data(void *job) {
    const struct pass *p = job;
    const int64_t units = p->rnn.units;
    begin(p, AFTER_FORWARD);
    float *weights = rounded_weights(p);
    for (int row = 0; row < p->rows; row++) {
        float *dh = row_of(p->dhy, row, units, false), *dc = row_of(p->dcy, row, units, false);
        for (int step = p->lengths[row] - 1; step >= 0; step--) {
            float *dx = p->x + place_of(p, row, step) * p->rnn.features;
            back_through_gates(p, row, step, dh, dc);
            memset(dx, 0, p->rnn.features * sizeof *dx);
            memset(dh, 0, units * sizeof *dh);
            for (int id = 0; id < 2 * GATES; id++) {
                const struct layer layer = layer_in(&p->rnn, weights, id);
                const float *dz = kept_at(p, row, step) + id % GATES * units;
                for (int64_t j = 0; j < units; j++)
                    add_scaled(id < GATES ? dx : dh, layer.matrix + j * layer.width, dz[j], layer.width);
            }
        }
        pad_row(p, row, p->x, p->rnn.features, 0);
        give_states(p, row, dh, dc);
    }
    free(weights);
    end(p, AFTER_BACKWARD);
}

static void add_step_gradients(const struct pass *p, int row, int step) {
    const int64_t units = p->rnn.units;
    const float *first = p->hx ? p->hx + row * units : NULL;
    const float *inputs[] = {p->x + place_of(p, row, step) * p->rnn.features,
                             step ? p->y + place_of(p, row, step - 1) * units : first};
    for (int id = 0; id < 2 * GATES; id++) {
        const struct layer layer = layer_in(&p->rnn, p->weights, id);
        const float *dz = kept_at(p, row, step) + id % GATES * units, *input = inputs[id / GATES];
        if (p->rnn.has_bias[id / GATES]) add_scaled(layer.bias, dz, 1, p->rnn.units);
        for (int64_t j = 0; input && j < units; j++)
            add_scaled(layer.matrix + j * layer.width, input, dz[j], layer.width);
    }
}

void lstm_backward_weights(void *job) {
    const struct pass *p = job;
    begin(p, AFTER_BACKWARD);
    for (int row = 0; row < p->rows; row++)
        for (int step = 0; step < p->lengths[row]; step++) add_step_gradients(p, row, step);
    end(p, AFTER_BACKWARD);
}
