/* Activations, as a layer of their own and as the end of others. */
#include "layers/layer.h"

const char *const activation_names[] = {"linear", "relu", "leaky_relu", "sigmoid", "tanh",
                                        "gelu",   "silu", "softmax",    NULL};

_Static_assert((int)SILU == (int)WICK_SILU, "scalar.h numbers the activations as wick.h does");

/* The bias and the activation are two ops. They are fused later, unless something needs the value between them. */
void lower_activation(const struct lowering *l, tensor_id x, tensor_id bias, wick_activation_kind activation) {
    size_t size = wick_elements(l->out->shape);
    int width = last_size(l->out->shape);
    if (bias)
        x = program_result(l->program, size, (struct op){OP_ACTIVATE, .in = {x, [IN_BIAS] = bias}, .width = width});
    l->out->logits = x;
    l->out->activation = activation;
    if (activation == WICK_SOFTMAX)
        x = program_result(l->program, size, (struct op){OP_SOFTMAX, .in = {x}, .width = width});
    else if (activation != WICK_LINEAR)
        x = program_result(l->program, size,
                           (struct op){OP_ACTIVATE, .in = {x}, .width = 1, .activation = (enum activation)activation});
    l->out->tensor = x;
}

static wick_status shape(const struct wick_layer *layer, const wick_shape *in, wick_shape *out) {
    const wick_activation_opts *opts = layer->opts;
    *out = in[0];
    return opts->activation == WICK_SOFTMAX ? need_last_axis(in[0]) : WICK_OK;
}

static void lower(const struct lowering *l) {
    const wick_activation_opts *opts = l->opts;
    lower_activation(l, l->in->tensor, 0, opts->activation);
}

static const struct option options[] = {
    OPTION(wick_activation_opts, activation, OPTION_CHOICE, .required = true, .choices = activation_names),
    {0},
};

const struct layer_type activation_layer = {
    .name = "activation",
    .options = options,
    .opts_bytes = sizeof(wick_activation_opts),
    .input_slots = 1,
    .shape = shape,
    .lower = lower,
    .mask = pass_mask,
};

wick_node wick_activation_with(wick_model *model, const wick_activation_opts *opts) {
    return new_layer(model, &activation_layer, opts);
}
