/* The pools: the largest value or the mean of each window, and the mean of a whole image. */
#include "layers/window.h"

static const int ones[2] = {1, 1};

static struct window window_of(const wick_pool2d_opts *opts) {
    return (struct window){opts->window, opts->stride, ones, opts->padding};
}

static wick_status shape(const struct wick_layer *layer, const wick_shape *in, wick_shape *out) {
    return window_shape(window_of(layer->opts), false, in[0], last_size(in[0]), out);
}

static void lower_pool(const struct lowering *l, enum op_kind kind, struct window window, wick_shape y) {
    struct op op = {kind, .in = {l->in->tensor}, .averages = kind == OP_SUM_POOL,
                    .conv = window_conv(window, l->in->shape, y)};
    l->out->tensor = lower_op(l, op);
}

static void lower_max(const struct lowering *l) {
    lower_pool(l, OP_MAX_POOL, window_of(l->opts), l->out->shape);
}

static void lower_average(const struct lowering *l) {
    lower_pool(l, OP_SUM_POOL, window_of(l->opts), l->out->shape);
}

static wick_status global_shape(const struct wick_layer *layer, const wick_shape *in, wick_shape *out) {
    (void)layer;
    *out = WICK_SHAPE(last_size(in[0]));
    return need_axes(in[0], 3, "[height, width, channels]");
}

static void lower_global(const struct lowering *l) {
    struct window whole = {l->in->shape.size, ones, ones, WICK_VALID};
    lower_pool(l, OP_SUM_POOL, whole, WICK_SHAPE(1, 1, last_size(l->out->shape)));
}

static const struct option options[] = {
    OPTION(wick_pool2d_opts, window, OPTION_PAIR, .required = true),
    OPTION(wick_pool2d_opts, stride, OPTION_PAIR, .follows = &options[0]),
    OPTION(wick_pool2d_opts, padding, OPTION_CHOICE, .choices = padding_names),
    {0},
};

const struct layer_type max_pool2d_layer = {
    .name = "max_pool2d",
    .options = options,
    .opts_bytes = sizeof(wick_pool2d_opts),
    .input_slots = 1,
    .shape = shape,
    .lower = lower_max,
};

const struct layer_type avg_pool2d_layer = {
    .name = "avg_pool2d",
    .options = options,
    .opts_bytes = sizeof(wick_pool2d_opts),
    .input_slots = 1,
    .shape = shape,
    .lower = lower_average,
};

const struct layer_type global_avg_pool2d_layer = {
    .name = "global_avg_pool2d",
    .options = no_options,
    .opts_bytes = sizeof(wick_layer_opts),
    .input_slots = 1,
    .shape = global_shape,
    .lower = lower_global,
};

wick_node wick_max_pool2d_with(wick_model *model, const wick_pool2d_opts *opts) {
    return new_layer(model, &max_pool2d_layer, opts);
}

wick_node wick_avg_pool2d_with(wick_model *model, const wick_pool2d_opts *opts) {
    return new_layer(model, &avg_pool2d_layer, opts);
}

wick_node wick_global_avg_pool2d_with(wick_model *model, const wick_layer_opts *opts) {
    return new_layer(model, &global_avg_pool2d_layer, opts);
}
