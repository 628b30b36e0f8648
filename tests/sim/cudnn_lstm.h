/* The three passes of an LSTM, as queued work, and the spaces that they need. */
#ifndef SIM_CUDNN_LSTM_H
#define SIM_CUDNN_LSTM_H

#include "cudnn_sim.h"

enum { GATES = 4 };

struct cudnnRNNStruct {
    int features, units;
    bool has_bias[2]; /* beside the input's matrices, and beside the recurrent ones */
    bool persistent, padded, tf32;
};

/* One gate's weights for the input (ids 0 to 3) or for the state (4 to 7). */
struct layer {
    float *matrix, *bias;
    int width;
};

struct pass {
    struct cudnnRNNStruct rnn;
    cudnnRNNDataLayout_t layout;
    int steps, rows;
    bool training, fills;
    float fill, scale;
    const int32_t *card_lengths;
    const float *hx, *cx, *dy, *dhy, *dcy;
    float *x, *y;         /* x is dx in the backward pass for data */
    float *h_out, *c_out; /* hy and cy, or dhx and dcx */
    float *weights;       /* or their gradients */
    float *work, *reserve;
    int lengths[];
};

struct layer layer_in(const struct cudnnRNNStruct *rnn, float *space, int id);
size_t weight_bytes(const struct cudnnRNNStruct *rnn);
size_t work_bytes(const struct cudnnRNNStruct *rnn, int64_t places);
size_t reserve_bytes(const struct cudnnRNNStruct *rnn, int64_t places);

void lstm_forward(void *job);
void lstm_backward_data(void *job);
void lstm_backward_weights(void *job);

#endif
