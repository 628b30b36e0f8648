/* Batch norm and layer norm. */
#include "layers/layer.h"

enum { GAMMA, BETA, MEAN, VARIANCE };

static wick_status shape(const struct wick_layer *layer, const wick_shape *in, wick_shape *out) {
    const wick_norm_opts *opts = layer->opts;
    if (layer->type == &layer_norm_layer && opts->momentum != 0) return fail(WICK_INVALID, "it has no `momentum`");
    *out = in[0];
    return need_last_axis(in[0]);
}

static void declare_weights(struct wick_layer *layer) {
    const wick_norm_opts *opts = layer->opts;
    wick_shape channels = WICK_SHAPE(last_size(layer->shape));
    struct weight left_out = {.shape = WICK_SHAPE(0)};
    declare_weight(layer, opts->no_scale ? left_out : (struct weight){"gamma", channels, .value = 1});
    declare_weight(layer, opts->no_center ? left_out : (struct weight){"beta", channels, .value = 0});
    if (layer->type == &layer_norm_layer) return;
    declare_weight(layer, (struct weight){"moving_mean", channels, .role = WEIGHT_AVERAGE});
    declare_weight(layer, (struct weight){"moving_variance", channels, .value = 1, .role = WEIGHT_AVERAGE});
}

/* Layers that share the statistics move them in turn, so each one's pull fades by the momentum of those after it. */
static void lower_batch_norm(const struct lowering *l) {
    const wick_norm_opts *opts = l->opts;
    struct program *program = l->program;
    const tensor_id *w = l->weights, x = l->in->tensor;
    int width = last_size(l->out->shape);
    float pull = (1 - opts->momentum) * powf(opts->momentum, (float)l->later_uses);
    struct op op = {OP_STATISTICS, .in = {0, w[GAMMA], w[BETA], w[MEAN], w[VARIANCE]}, .width = width,
                    .norm = {opts->epsilon, pull}};
    for (int i = 0; i < 2; i++) {
        op.out[i] = program_tensor(program, (struct tensor){TENSOR_SCRATCH, .size = (size_t)width});
        op.out[2 + i] = program_sum_of(program, w[MEAN + i]);
    }
    if (op.out[2]) op.in[0] = program_moments(program, x, x, l->in->mask, width);
    program_add(program, op);
    l->out->tensor = lower_function(l, affine_function, x, op.out[0], op.out[1]);
}

static void lower_layer_norm(const struct lowering *l) {
    const wick_norm_opts *opts = l->opts;
    tensor_id gamma = l->weights[GAMMA], beta = l->weights[BETA];
    tensor_id y = lower_op(l, (struct op){OP_NORMALIZE, .in = {l->in->tensor}, .width = last_size(l->out->shape),
                                          .norm.epsilon = opts->epsilon});
    l->out->tensor = gamma || beta ? lower_function(l, beta ? affine_function : multiply_function, y, gamma, beta) : y;
}

#define NORM_OPTIONS                                                                                                   \
    OPTION(wick_norm_opts, epsilon, OPTION_AMOUNT, .fallback = 0.001F), OPTION(wick_norm_opts, no_scale, OPTION_FLAG), \
        OPTION(wick_norm_opts, no_center, OPTION_FLAG), WEIGHT_OPTIONS(wick_norm_opts)

static const struct option layer_options[] = {NORM_OPTIONS, {0}};
static const struct option batch_options[] = {
    OPTION(wick_norm_opts, momentum, OPTION_FRACTION, .fallback = 0.99F), NORM_OPTIONS, {0}};

const struct layer_type batch_norm_layer = {
    .name = "batch_norm",
    .options = batch_options,
    .opts_bytes = sizeof(wick_norm_opts),
    .input_slots = 1,
    .obeys_mask = true,
    .shape = shape,
    .declare_weights = declare_weights,
    .lower = lower_batch_norm,
    .mask = pass_mask,
};

const struct layer_type layer_norm_layer = {
    .name = "layer_norm",
    .options = layer_options,
    .opts_bytes = sizeof(wick_norm_opts),
    .input_slots = 1,
    .shape = shape,
    .declare_weights = declare_weights,
    .lower = lower_layer_norm,
    .mask = pass_mask,
};

wick_node wick_batch_norm_with(wick_model *model, const wick_norm_opts *opts) {
    return new_layer(model, &batch_norm_layer, opts);
}

wick_node wick_layer_norm_with(wick_model *model, const wick_norm_opts *opts) {
    return new_layer(model, &layer_norm_layer, opts);
}
