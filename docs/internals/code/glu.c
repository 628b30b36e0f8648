/* A gated linear unit: two dense products of one input, of which one says how much of the other passes. */
#include "layers/layer.h"

static wick_status shape(const struct wick_layer *layer, const wick_shape *in, wick_shape *out) {
    const wick_glu_opts *opts = layer->opts;
    TRY(need_last_axis(in[0]));
    *out = with_last(without_last(in[0]), opts->units);
    return WICK_OK;
}

static void declare_weights(struct wick_layer *layer) {
    const wick_glu_opts *opts = layer->opts;
    wick_shape kernel = WICK_SHAPE(last_size(opts->input->shape), opts->units), bias = WICK_SHAPE(opts->units);
    declare_weight(layer, (struct weight){"kernel", kernel, .initializer = INIT_GLOROT});
    declare_weight(layer, (struct weight){"bias", bias, .value = 0});
    declare_weight(layer, (struct weight){"gate_kernel", kernel, .initializer = INIT_GLOROT});
    declare_weight(layer, (struct weight){"gate_bias", bias, .value = 0});
}

static tensor_id lower_dense(const struct lowering *l, tensor_id kernel, tensor_id bias) {
    int positions = (int)wick_elements(without_last(l->in->shape)), units = last_size(l->out->shape);
    struct conv product = product_conv(positions, last_size(l->in->shape), units);
    tensor_id y = lower_op(l, (struct op){OP_CONV_FORWARD, .in = {l->in->tensor, kernel}, .conv = product});
    return lower_op(l, (struct op){OP_ACTIVATE, .in = {y, [IN_BIAS] = bias}, .width = units});
}

/* lower_activation() would tell a cross-entropy that the layer ends with the sigmoid, so the gate does without it. */
static void lower(const struct lowering *l) {
    tensor_id value = lower_dense(l, l->weights[0], l->weights[1]), gate = lower_dense(l, l->weights[2], l->weights[3]);
    gate = lower_op(l, (struct op){OP_ACTIVATE, .in = {gate}, .width = 1, .activation = SIGMOID});
    l->out->tensor = lower_function(l, multiply_function, value, gate, 0);
}

static const struct option options[] = {
    OPTION(wick_glu_opts, units, OPTION_COUNT, .required = true),
    WEIGHT_OPTIONS(wick_glu_opts),
    {0},
};

const struct layer_type glu_layer = {
    .name = "glu",
    .options = options,
    .opts_bytes = sizeof(wick_glu_opts),
    .input_slots = 1,
    .shape = shape,
    .declare_weights = declare_weights,
    .lower = lower,
    .mask = pass_mask,
};

wick_node wick_glu_with(wick_model *model, const wick_glu_opts *opts) {
    return new_layer(model, &glu_layer, opts);
}
