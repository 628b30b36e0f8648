/* Convolution, and its transpose. A transposed convolution is the data direction of the convolution that would take
 * its output back to its input, and its filter has that convolution's layout. */
#include "layers/layer.h"

#include <limits.h>

static int dilated_taps(const wick_conv2d_opts *opts, int axis) {
    return (opts->kernel[axis] - 1) * opts->dilation[axis] + 1;
}

static int64_t output_size(const wick_conv2d_opts *opts, bool transposed, int axis, int64_t in) {
    int span = dilated_taps(opts, axis), stride = opts->stride[axis];
    if (transposed) return in * stride + (opts->padding == WICK_SAME ? 0 : MAX(span - stride, 0));
    if (opts->padding == WICK_SAME) return (in + stride - 1) / stride;
    return in < span ? 0 : (in - span) / stride + 1;
}

static wick_status shape(const struct wick_layer *layer, const wick_shape *in, wick_shape *out) {
    const wick_conv2d_opts *opts = layer->opts;
    TRY(need_axes(in[0], 3, "[height, width, channels]"));
    if (opts->stride[0] * opts->stride[1] > 1 && opts->dilation[0] * opts->dilation[1] > 1)
        return fail(WICK_INVALID, "it has both a stride and a dilation above 1; use one or the other");

    *out = WICK_SHAPE(WICK_ANY, WICK_ANY, opts->filters);
    for (int axis = 0; axis < 2; axis++) {
        if (in->size[axis] == WICK_ANY) continue;
        int64_t size = output_size(opts, layer->type == &conv2d_transpose_layer, axis, in->size[axis]);
        if (size == 0)
            return fail(WICK_INVALID,
                        "its kernel spans %d x %d, more than its input, %s; use a smaller one, or "
                        "`same` padding",
                        dilated_taps(opts, 0), dilated_taps(opts, 1), shape_phrase(in[0]).text);
        if (MAX(size, in->size[axis]) > INT_MAX / 2)
            return fail(WICK_INVALID, "its input, %s, gives it an axis longer than the limit of 2^30 - 1",
                        shape_phrase(in[0]).text);
        out->size[axis] = (int)size;
    }
    return WICK_OK;
}

static void declare_weights(struct wick_layer *layer) {
    const wick_conv2d_opts *opts = layer->opts;
    int channels = last_size(opts->input->shape);
    wick_shape kernel = layer->type == &conv2d_transpose_layer
                            ? WICK_SHAPE(opts->kernel[0], opts->kernel[1], opts->filters, channels)
                            : WICK_SHAPE(opts->kernel[0], opts->kernel[1], channels, opts->filters);
    declare_weight(layer, "kernel", kernel, INIT_GLOROT, opts->frozen);
    if (!opts->no_bias) declare_weight(layer, "bias", WICK_SHAPE(opts->filters), INIT_ZEROS, opts->frozen);
}

/* The padding is whatever the last output reaches beyond the input, with the odd cell at the end. */
static struct conv_axis make_axis(const wick_conv2d_opts *opts, int axis, wick_shape x, wick_shape y) {
    int beyond = (y.size[axis] - 1) * opts->stride[axis] + dilated_taps(opts, axis) - x.size[axis];
    return (struct conv_axis){x.size[axis],       y.size[axis],         opts->kernel[axis],
                              opts->stride[axis], opts->dilation[axis], MAX(beyond, 0) / 2};
}

static void lower_direction(const struct lowering *l, enum op_kind kind, wick_shape x, wick_shape y) {
    const wick_conv2d_opts *opts = l->opts;
    struct op op = {kind, .in = {l->in->tensor, l->weights[0]},
                    .conv = {make_axis(opts, 0, x, y), make_axis(opts, 1, x, y), last_size(x), last_size(y)}};
    lower_activation(l, program_result(l->program, wick_elements(l->out->shape), op), l->weights[1], opts->activation);
}

static void lower(const struct lowering *l) {
    lower_direction(l, OP_CONV_FORWARD, l->in->shape, l->out->shape);
}

static void lower_transposed(const struct lowering *l) {
    lower_direction(l, OP_CONV_DATA, l->out->shape, l->in->shape);
}

static const char *const padding_names[] = {"valid", "same", NULL};

static const struct option options[] = {
    OPTION(wick_conv2d_opts, filters, OPTION_COUNT, .required = true),
    OPTION(wick_conv2d_opts, kernel, OPTION_PAIR, .required = true),
    OPTION(wick_conv2d_opts, stride, OPTION_PAIR),
    OPTION(wick_conv2d_opts, dilation, OPTION_PAIR),
    OPTION(wick_conv2d_opts, padding, OPTION_CHOICE, .choices = padding_names),
    OPTION(wick_conv2d_opts, activation, OPTION_CHOICE, .choices = activation_names),
    OPTION(wick_conv2d_opts, no_bias, OPTION_FLAG),
    OPTION(wick_conv2d_opts, frozen, OPTION_FLAG),
    {0},
};

const struct layer_type conv2d_layer = {
    .name = "conv2d",
    .options = options,
    .opts_bytes = sizeof(wick_conv2d_opts),
    .input_slots = 1,
    .shape = shape,
    .declare_weights = declare_weights,
    .lower = lower,
};

const struct layer_type conv2d_transpose_layer = {
    .name = "conv2d_transpose",
    .options = options,
    .opts_bytes = sizeof(wick_conv2d_opts),
    .input_slots = 1,
    .shape = shape,
    .declare_weights = declare_weights,
    .lower = lower_transposed,
};

wick_node wick_conv2d_with(wick_model *model, const wick_conv2d_opts *opts) {
    return add_layer(model, &conv2d_layer, opts);
}

wick_node wick_conv2d_transpose_with(wick_model *model, const wick_conv2d_opts *opts) {
    return add_layer(model, &conv2d_transpose_layer, opts);
}
