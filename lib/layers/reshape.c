/* Flatten and reshape. Tensors have no shape of their own, so neither needs an op. */
#include "layers/layer.h"

static wick_status flatten_shape(const struct wick_layer *layer, const wick_shape *in, wick_shape *out) {
    (void)layer;
    *out = WICK_SHAPE(has_any_axis(in[0]) ? WICK_ANY : (int)wick_elements(in[0]));
    return WICK_OK;
}

static wick_status reshape_shape(const struct wick_layer *layer, const wick_shape *in, wick_shape *out) {
    const wick_reshape_opts *opts = layer->opts;
    int *open = NULL;
    *out = opts->shape;
    for (int *size = out->size; size < out->size + out->rank; size++) {
        if (*size != WICK_ANY) continue;
        if (open) return fail(WICK_INVALID, "only one size in `shape` may be -1");
        *(open = size) = 1;
    }
    size_t given = wick_elements(*out), elements = has_any_axis(in[0]) ? 0 : wick_elements(in[0]);
    if (open && elements % given)
        return fail(WICK_INVALID,
                    "its input, %s, has %zu elements, which the other sizes in `shape`, %zu in all, do not divide",
                    shape_phrase(in[0]).text, elements, given);
    if (open) *open = elements ? (int)(elements / given) : WICK_ANY;
    if (open || !elements || elements == given) return WICK_OK;
    return fail(WICK_INVALID, "its input, %s, has %zu elements, but `shape`, %s, has %zu", shape_phrase(in[0]).text,
                elements, shape_phrase(*out).text, given);
}

static void lower(const struct lowering *l) {
    l->out->tensor = l->in->tensor;
}

static const struct option reshape_options[] = {
    OPTION(wick_reshape_opts, shape, OPTION_SHAPE, .required = true, .fallback = -1), {0}};

const struct layer_type flatten_layer = {
    .name = "flatten",
    .options = no_options,
    .opts_bytes = sizeof(wick_layer_opts),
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

wick_node wick_flatten_with(wick_model *model, const wick_layer_opts *opts) {
    return new_layer(model, &flatten_layer, opts);
}

wick_node wick_reshape_with(wick_model *model, const wick_reshape_opts *opts) {
    return new_layer(model, &reshape_layer, opts);
}
