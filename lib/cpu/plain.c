/* Convolutions straight from their definition, as the explanation and the test of the faster kernels. */
#include "cpu/cpu.h"

void plain_conv(const struct call *call) {
    struct conv conv = call->op->conv;
    const float *a = call->in[0], *b = call->in[1];
    float *out = call->out[0];
    int x_size = conv_x_size(conv), y_size = conv_y_size(conv);
    struct range mine = my_share(call, size_of(call->program, call->op->out[0]), 1);
    for (int row = 0; row < call->rows; row++)
        for (int at = (int)mine.begin; at < (int)mine.end; at++)
            if (call->op->kind == OP_CONV_FORWARD)
                out[row * y_size + at] = conv_forward_element(conv, a + row * x_size, b, at);
            else if (call->op->kind == OP_CONV_DATA)
                out[row * x_size + at] = conv_data_element(conv, a + row * y_size, b, at);
            else
                out[at] += conv_filter_element(conv, a + row * x_size, b + row * y_size, at);
}

void plain_product(const struct call *call, const float *in, int rows, float *out) {
    struct conv conv = product_conv(1, call->op->lstm.units, 4 * call->op->lstm.units);
    bool forward = call->op->kind == OP_RECUR;
    int columns = forward ? conv.filters : conv.channels;
    for (int row = 0; row < rows; row++, in += forward ? conv.channels : conv.filters)
        for (int at = 0; at < columns; at++)
            *out++ = forward ? conv_forward_element(conv, in, call->in[1], at)
                             : conv_data_element(conv, in, call->in[1], at);
}
