/* Convolution, and its transpose. A transposed convolution is the data direction of the convolution that would take
 * its output back to its input, and its filter has that convolution's layout. */
#include "layers/window.h"

static struct window window_of(const wick_conv2d_opts *opts) {
    return (struct window){opts->kernel, opts->stride, opts->dilation, opts->padding};
}

static wick_status shape(const struct wick_layer *layer, const wick_shape *in, wick_shape *out) {
    const wick_conv2d_opts *opts = layer->opts;
    if (opts->stride[0] * opts->stride[1] > 1 && opts->dilation[0] * opts->dilation[1] > 1)
        return fail(WICK_INVALID, "it has both a stride and a dilation above 1; use one or the other");
    return window_shape(window_of(opts), layer->type == &conv2d_transpose_layer, in[0], opts->filters, out);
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

static void lower_direction(const struct lowering *l, enum op_kind kind, wick_shape x, wick_shape y) {
    const wick_conv2d_opts *opts = l->opts;
    struct op op = {kind, .in = {l->in->tensor, l->weights[0]}, .conv = window_conv(window_of(opts), x, y)};
    lower_activation(l, program_result(l->program, wick_elements(l->out->shape), op), l->weights[1], opts->activation);
}

static void lower(const struct lowering *l) {
    lower_direction(l, OP_CONV_FORWARD, l->in->shape, l->out->shape);
}

static void lower_transposed(const struct lowering *l) {
    lower_direction(l, OP_CONV_DATA, l->out->shape, l->in->shape);
}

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
