/* Max pooling. */
#include "layers/window.h"

static struct window window_of(const wick_max_pool2d_opts *opts) {
    static const int no_dilation[2] = {1, 1};
    return (struct window){opts->window, opts->stride, no_dilation, opts->padding};
}

static wick_status shape(const struct wick_layer *layer, const wick_shape *in, wick_shape *out) {
    return window_shape(window_of(layer->opts), false, in[0], last_size(in[0]), out);
}

static void lower(const struct lowering *l) {
    struct op op = {OP_MAX_POOL, .in = {l->in->tensor},
                    .conv = window_conv(window_of(l->opts), l->in->shape, l->out->shape)};
    l->out->tensor = program_result(l->program, wick_elements(l->out->shape), op);
}

static const struct option options[] = {
    OPTION(wick_max_pool2d_opts, window, OPTION_PAIR, .required = true),
    OPTION(wick_max_pool2d_opts, stride, OPTION_PAIR, .follows = &options[0]),
    OPTION(wick_max_pool2d_opts, padding, OPTION_CHOICE, .choices = padding_names),
    {0},
};

const struct layer_type max_pool2d_layer = {
    .name = "max_pool2d",
    .options = options,
    .opts_bytes = sizeof(wick_max_pool2d_opts),
    .input_slots = 1,
    .shape = shape,
    .lower = lower,
};

wick_node wick_max_pool2d_with(wick_model *model, const wick_max_pool2d_opts *opts) {
    return add_layer(model, &max_pool2d_layer, opts);
}
