/* Flatten and reshape. Tensors have no shape of their own, so neither needs an op. */
#include "layers/layer.h"

static wick_status flatten_shape(const struct wick_layer *layer, const wick_shape *in, wick_shape *out) {
    (void)layer;
    *out = WICK_SHAPE(has_any_axis(in[0]) ? WICK_ANY : (int)wick_elements(in[0]));
    return WICK_OK;
}

static wick_status reshape_shape(const struct wick_layer *layer, const wick_shape *in, wick_shape *out) {
    const wick_reshape_opts *opts = layer->opts;
    *out = opts->shape;
    if (has_any_axis(*out)) return fail(WICK_INVALID, "`shape` is %s, and needs fixed sizes", shape_phrase(*out).text);
    if (has_any_axis(in[0]) || wick_elements(in[0]) == wick_elements(*out)) return WICK_OK;
    return fail(WICK_INVALID, "its input, %s, has %zu elements, but `shape`, %s, has %zu", shape_phrase(in[0]).text,
                wick_elements(in[0]), shape_phrase(*out).text, wick_elements(*out));
}

static void lower(const struct lowering *l) {
    l->out->tensor = l->in->tensor;
}

static const struct option flatten_options[] = {{0}};
static const struct option reshape_options[] = {OPTION(wick_reshape_opts, shape, OPTION_SHAPE, .required = true), {0}};

const struct layer_type flatten_layer = {
    .name = "flatten",
    .options = flatten_options,
    .opts_bytes = sizeof(wick_flatten_opts),
    .input_slots = 1,
    .takes = TAKES_EITHER,
    .shape = flatten_shape,
    .lower = lower,
};

const struct layer_type reshape_layer = {
    .name = "reshape",
    .options = reshape_options,
    .opts_bytes = sizeof(wick_reshape_opts),
    .input_slots = 1,
    .takes = TAKES_EITHER,
    .shape = reshape_shape,
    .lower = lower,
};

wick_node wick_flatten_with(wick_model *model, const wick_flatten_opts *opts) {
    return add_layer(model, &flatten_layer, opts);
}

wick_node wick_reshape_with(wick_model *model, const wick_reshape_opts *opts) {
    return add_layer(model, &reshape_layer, opts);
}
