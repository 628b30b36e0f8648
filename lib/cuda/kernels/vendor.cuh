/* Moves tensors between Keras's layouts and cuDNN's. */
#pragma once

#include "cuda/kernels/lstm_places.h"

#define EACH_ELEMENT(i, count) \
    for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < (unsigned)(count); i += gridDim.x * blockDim.x)

/* `from` is [outer, inner, width], and `to` is [inner, outer, width]. */
extern "C" __global__ void swap_axes(const float *from, float *to, int outer, int inner, int width, int add) {
    EACH_ELEMENT(i, outer * inner * width) {
        int column = i % width, a = i / width % outer, b = i / width / outer;
        float value = from[(a * inner + b) * width + column];
        to[i] = add ? to[i] + value : value;
    }
}

/* Copies an LSTM's weights into cuDNN's weight space or, with `add_back`, adds the gradients there to Keras's. The
 * three weights are taken as one matrix, [features + units + 1, 4 units]; cuDNN keeps each gate's block transposed. */
extern "C" __global__ void move_lstm_weights(float *kernel, float *recurrent, float *bias, float *space,
                                             struct lstm_places places, int features, int units, int add_back) {
    EACH_ELEMENT(i, (features + units + 1) * 4 * units) {
        int row = i / (4 * units), column = i % (4 * units), gate = column / units, unit = column % units;
        float *ours = bias + column, *theirs = space + places.bias[gate] + unit;
        if (row < features) {
            ours = kernel + i;
            theirs = space + places.kernel[gate] + unit * features + row;
        } else if (row < features + units) {
            ours = recurrent + (row - features) * 4 * units + column;
            theirs = space + places.recurrent[gate] + unit * units + (row - features);
        }
        if (add_back)
            *ours += *theirs;
        else
            *theirs = *ours;
    }
}
