/* A function of the user's, applied to each element. */
#include "layers/layer.h"

static wick_status shape(const struct wick_layer *layer, const wick_shape *in, wick_shape *out) {
    const wick_function *function = layer->function;
    if (layer->input_count > WICK_MAX_OPERANDS)
        return fail(WICK_INVALID, "a function may have at most %d inputs", WICK_MAX_OPERANDS);
    if (function->run && layer->input_count != function->input_count)
        return fail(WICK_INVALID, "its function, %.200s, takes %d input%s, and was given %d", function->name,
                    function->input_count, function->input_count == 1 ? "" : "s", layer->input_count);
    *out = in[0];
    for (int i = 1; i < layer->input_count; i++) *out = in[i].rank > out->rank ? in[i] : *out;
    for (int i = 0; i < layer->input_count; i++)
        if (!unify_shapes(out, in[i]))
            return fail(WICK_INVALID,
                        "each input must have its output's shape, %s, or the last axes of that, but one is %s",
                        shape_phrase(*out).text, shape_phrase(in[i]).text);
    return WICK_OK;
}

/* Parameters of one size repeat as the op reads them. Any other small input is written out in full first. */
static void lower(const struct lowering *l) {
    const wick_apply_opts *opts = l->opts;
    struct program *program = l->program;
    struct op op = {OP_FUNCTION, .function = {opts->function, .constant = opts->constant, .stream = random_stream(l)}};
    if (!opts->function->run)
        program_refuse(program,
                       "layer \"%s\" needs the function \"%.200s\", which a model file only names; "
                       "define it with WICK_FUNCTION, and list it in `functions` for wick_load",
                       program->layer, opts->function->name);
    tensor_id like = program_tensor(program, (struct tensor){TENSOR_ROWS, .varies = l->out->varies});
    for (int i = 0; i < l->input_count; i++) {
        size_t size = wick_elements(l->in[i].shape);
        if (l->in[i].constant && (!op.width || op.width == (int)size)) {
            op.in[i] = l->in[i].constant;
            op.width = (int)size;
        } else {
            op.in[i] = program_repeat(program, l->in[i].tensor, size, wick_elements(l->out->shape) / size, like);
        }
    }
    op.width = MAX(op.width, 1);
    l->out->tensor = lower_op(l, op);
}

/* Inputs that repeat have no positions of their own, and a parameter repeats in every row. */
static mask_set mask(const struct wick_layer *layer) {
    wick_node whole[WICK_MAX_OPERANDS];
    struct wick_layer of_whole = {.inputs = whole};
    for (const wick_node *input = layer->inputs; input < layer->inputs + layer->input_count; input++)
        if ((*input)->shape.rank == layer->shape.rank && (*input)->type != &parameter_layer)
            whole[of_whole.input_count++] = *input;
    return merge_masks(&of_whole);
}

static const struct option options[] = {
    OPTION(wick_apply_opts, function, OPTION_FUNCTION, .required = true),
    OPTION(wick_apply_opts, constant, OPTION_NUMBER),
    {0},
};

const struct layer_type function_layer = {
    .name = "function",
    .options = options,
    .opts_bytes = sizeof(wick_apply_opts),
    .input_slots = WICK_MAX_PORTS,
    .shape = shape,
    .lower = lower,
    .mask = mask,
};

wick_node wick_apply_with(wick_model *model, const wick_apply_opts *opts) {
    return new_layer(model, &function_layer, opts);
}
