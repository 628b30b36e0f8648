#include "layers/window.h"

#include <limits.h>

const char *const padding_names[] = {"valid", "same", NULL};

static int span_of(struct window window, int axis) {
    return (window.taps[axis] - 1) * window.dilation[axis] + 1;
}

static int64_t output_size(struct window window, bool transposed, int axis, int64_t in) {
    int span = span_of(window, axis), stride = window.stride[axis];
    if (transposed) return in * stride + (window.padding == WICK_SAME ? 0 : MAX(span - stride, 0));
    if (window.padding != WICK_VALID) return (in + stride - 1) / stride;
    return in < span ? 0 : (in - span) / stride + 1;
}

wick_status window_shape(struct window window, bool transposed, wick_shape in, int channels, wick_shape *out) {
    TRY(need_axes(in, 3, "[height, width, channels]"));
    *out = WICK_SHAPE(WICK_ANY, WICK_ANY, channels);
    for (int axis = 0; axis < 2; axis++) {
        if (in.size[axis] == WICK_ANY) continue;
        int64_t size = output_size(window, transposed, axis, in.size[axis]);
        if (size == 0)
            return fail(WICK_INVALID,
                        "it spans %d x %d, more than its input, %s; make it smaller, or use `same` padding",
                        span_of(window, 0), span_of(window, 1), shape_phrase(in).text);
        if (MAX(size, in.size[axis]) > INT_MAX / 2)
            return fail(WICK_INVALID, "its input, %s, gives it an axis longer than the limit of 2^30 - 1",
                        shape_phrase(in).text);
        out->size[axis] = (int)size;
    }
    return WICK_OK;
}

/* The padding is whatever the last output reaches beyond the input, with the odd cell at the end. */
static struct conv_axis make_axis(struct window window, int axis, wick_shape x, wick_shape y) {
    int beyond = (y.size[axis] - 1) * window.stride[axis] + span_of(window, axis) - x.size[axis];
    int pad = window.padding == WICK_CAUSAL ? span_of(window, axis) - 1 : MAX(beyond, 0) / 2;
    return (struct conv_axis){x.size[axis],        y.size[axis],          window.taps[axis],
                              window.stride[axis], window.dilation[axis], pad};
}

struct conv window_conv(struct window window, wick_shape x, wick_shape y) {
    return (struct conv){make_axis(window, 0, x, y), make_axis(window, 1, x, y), last_size(x), last_size(y), 1};
}
