/* A dense layer is a convolution with one tap. */
#include "layers/layer.h"

static wick_status shape(const struct wick_layer *layer, const wick_shape *in, wick_shape *out) {
    const wick_dense_opts *opts = layer->opts;
    TRY(need_last_axis(in[0]));
    *out = with_last(without_last(in[0]), opts->units);
    return WICK_OK;
}

static void declare_weights(struct wick_layer *layer) {
    const wick_dense_opts *opts = layer->opts;
    declare_weight(layer, (struct weight){"kernel", WICK_SHAPE(last_size(opts->input->shape), opts->units),
                                          .initializer = INIT_GLOROT});
    if (!opts->no_bias) declare_weight(layer, (struct weight){"bias", WICK_SHAPE(opts->units), .value = 0});
}

static void lower(const struct lowering *l) {
    const wick_dense_opts *opts = l->opts;
    int positions = (int)wick_elements(without_last(l->in->shape));
    struct op product = {OP_CONV_FORWARD, .in = {l->in->tensor, l->weights[0]},
                         .conv = product_conv(positions, last_size(l->in->shape), opts->units)};
    tensor_id y = program_result(l->program, wick_elements(l->out->shape), product);
    lower_activation(l, y, l->weights[1], opts->activation);
}

static const struct option options[] = {
    OPTION(wick_dense_opts, units, OPTION_COUNT, .required = true),
    OPTION(wick_dense_opts, activation, OPTION_CHOICE, .choices = activation_names),
    OPTION(wick_dense_opts, no_bias, OPTION_FLAG),
    OPTION(wick_dense_opts, non_negative, OPTION_FLAG),
    WEIGHT_OPTIONS(wick_dense_opts),
    {0},
};

const struct layer_type dense_layer = {
    .name = "dense",
    .options = options,
    .opts_bytes = sizeof(wick_dense_opts),
    .input_slots = 1,
    .shape = shape,
    .declare_weights = declare_weights,
    .lower = lower,
    .mask = pass_mask,
};

wick_node wick_dense_with(wick_model *model, const wick_dense_opts *opts) {
    return new_layer(model, &dense_layer, opts);
}
