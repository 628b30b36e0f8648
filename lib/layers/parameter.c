/* A weight on its own. */
#include "layers/layer.h"

static wick_status shape(const struct wick_layer *layer, const wick_shape *in, wick_shape *out) {
    const wick_parameter_opts *opts = layer->opts;
    (void)in;
    *out = opts->shape;
    return has_any_axis(*out) ? fail(WICK_INVALID, "`shape` is %s, and needs fixed sizes", shape_phrase(*out).text)
                              : WICK_OK;
}

static void declare_weights(struct wick_layer *layer) {
    const wick_parameter_opts *opts = layer->opts;
    wick_shape shape = opts->shape.rank ? opts->shape : WICK_SHAPE(1);
    declare_weight(layer, (struct weight){"value", shape, .value = opts->value, .spread = opts->spread});
}

/* The copy for each row is pruned if only functions read it, as they read the weight itself. */
static void lower(const struct lowering *l) {
    l->out->constant = l->weights[0];
    l->out->tensor = lower_function(l, copy_function, l->weights[0], 0, 0);
}

static const struct option options[] = {
    OPTION(wick_parameter_opts, shape, OPTION_SHAPE),   OPTION(wick_parameter_opts, value, OPTION_NUMBER),
    OPTION(wick_parameter_opts, spread, OPTION_AMOUNT), OPTION(wick_parameter_opts, non_negative, OPTION_FLAG),
    OPTION(wick_parameter_opts, frozen, OPTION_FLAG),   {0},
};

const struct layer_type parameter_layer = {
    .name = "parameter",
    .options = options,
    .opts_bytes = sizeof(wick_parameter_opts),
    .shape = shape,
    .declare_weights = declare_weights,
    .lower = lower,
};

wick_node wick_parameter_with(wick_model *model, const wick_parameter_opts *opts) {
    return new_layer(model, &parameter_layer, opts);
}
