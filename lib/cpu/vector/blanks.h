/* Winograd's planes leave rounding noise where a pixel sees only zeros, as on a black background. A ReLU or a tied
 * maximum would then pass gradients that it should not, so such pixels are found afterwards, and made exactly zero. */
#pragma once

#include "cpu/vector/vector.h"

/* The cells of the source that reach one of the target, with no dilation. */
struct reach {
    int first, count;
};

TEMPLATE struct reach reach_of(struct conv_axis a, bool to_x, int cell) {
    int first = to_x ? MAX(cell + a.pad - a.taps + a.stride, 0) / a.stride : MAX(cell * a.stride - a.pad, 0);
    int end = to_x ? MIN((cell + a.pad) / a.stride + 1, a.out) : MIN(cell * a.stride - a.pad + a.taps, a.in);
    return (struct reach){first, end - first};
}

/* Whether `count` runs of that length are all zeros. */
TEMPLATE bool are_zeros(const float *values, int count, int pitch, int length) {
    for (int i = 0; i < count; i++)
        for (int at = 0; at < length; at += LANES)
            if (!is_zero(load_some(values + i * pitch + at, length - at))) return false;
    return true;
}

/* A quick look, which rules out most lines. */
static bool may_have_blanks(const float *line, int pixels, int channels) {
    bool found = false;
    for (int j = 0; j < pixels; j++) found |= is_zero(load_some(line + j * channels, channels));
    return found;
}

/* Members divide the lines of the result. */
static void clear_blanks(const struct call *call) {
    struct conv c = call->op->conv;
    bool to_x = call->op->kind == OP_CONV_DATA;
    int height = to_x ? c.down.in : c.down.out, width = to_x ? c.across.in : c.across.out;
    int source_height = to_x ? c.down.out : c.down.in, source_width = to_x ? c.across.out : c.across.in;
    int columns = to_x ? c.channels : c.filters, channels = to_x ? c.filters : c.channels,
        pitch = source_width * channels;
    struct range mine = my_share(call, (size_t)call->rows * (size_t)height, 1);
    for (int line = (int)mine.begin; line < (int)mine.end; line++) {
        struct reach down = reach_of(c.down, to_x, line % height);
        if (down.count <= 0) continue; /* between the taps of a larger stride, where the tiles leave exact zeros */
        const float *source = (float *)call->in[0] + (line / height * source_height + down.first) * pitch;
        if (!may_have_blanks(source, source_width, channels)) continue;
        for (int j = 0; j < width; j++) {
            struct reach across = reach_of(c.across, to_x, j);
            if (are_zeros(source + across.first * channels, down.count, pitch, across.count * channels))
                memset((float *)call->out[0] + (line * width + j) * columns, 0, (size_t)columns * sizeof(float));
        }
    }
}
