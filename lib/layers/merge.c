/* The layers that merge several tensors: by joining them along their last axis, by adding, or by multiplying. */
#include "layers/layer.h"

#include <limits.h>

static wick_status concat_shape(const struct wick_layer *layer, const wick_shape *in, wick_shape *out) {
    int64_t width = 0;
    for (int i = 0; i < layer->input_count; i++) {
        TRY(need_last_axis(in[i]));
        if (!i) *out = without_last(in[0]);
        if (in[i].rank != in[0].rank || !unify_shapes(out, without_last(in[i])))
            return fail(WICK_INVALID, "its inputs may differ only in the last axis, but one is %s and another %s",
                        shape_phrase(with_last(*out, last_size(in[0]))).text, shape_phrase(in[i]).text);
        width += last_size(in[i]);
    }
    if (width > INT_MAX) return fail(WICK_INVALID, "its last axis would be longer than the limit of 2^31 - 1");
    *out = with_last(*out, (int)width);
    return WICK_OK;
}

static wick_status one_shape(const struct wick_layer *layer, const wick_shape *in, wick_shape *out) {
    *out = in[0];
    for (int i = 1; i < layer->input_count; i++)
        if (in[i].rank != out->rank || !unify_shapes(out, in[i]))
            return fail(WICK_INVALID, "its inputs must have one shape, but one is %s and another %s",
                        shape_phrase(*out).text, shape_phrase(in[i]).text);
    return WICK_OK;
}

/* An op has only so many inputs, so a full one's result becomes the first input of the next. */
static void lower_concat(const struct lowering *l) {
    size_t positions = wick_elements(without_last(l->out->shape));
    struct op op = {OP_CONCAT, .width = 0};
    for (int i = 0, slot = 0; i < l->input_count; i++) {
        op.in[slot++] = l->in[i].tensor;
        op.width += last_size(l->in[i].shape);
        if (slot < OP_INPUTS && i < l->input_count - 1) continue;
        l->out->tensor = program_result(l->program, positions * (size_t)op.width, op);
        op = (struct op){OP_CONCAT, .in = {l->out->tensor}, .width = op.width};
        slot = 1;
    }
}

static void lower_add(const struct lowering *l) {
    l->out->tensor = l->in->tensor;
    for (int i = 1; i < l->input_count; i++)
        l->out->tensor = lower_function(l, add_function, l->out->tensor, l->in[i].tensor, 0);
}

WICK_FUNCTION(live_or_one, 2, {
    slope[0] = x[1];
    return x[1] != 0 ? x[0] : 1;
});

WICK_FUNCTION(either, 2, { return x[0] + x[1] - x[0] * x[1]; });

/* A masked operand counts as 1, and the product is 0 where all are masked. */
static void lower_multiply(const struct lowering *l) {
    tensor_id product = 0, any_live = 0;
    bool all_masked = true;
    for (int i = 0; i < l->input_count; i++) {
        tensor_id x = l->in[i].tensor;
        all_masked &= l->in[i].mask != 0;
        if (l->in[i].mask) {
            tensor_id live = program_repeat(l->program, l->in[i].mask, 1, (size_t)last_size(l->out->shape), x);
            x = lower_function(l, (struct function){&live_or_one, .linear = 1}, x, live, 0);
            any_live = any_live ? lower_function(l, (struct function){.code = &either}, any_live, live, 0) : live;
        }
        product = i ? lower_function(l, multiply_function, product, x, 0) : x;
    }
    l->out->tensor = all_masked ? lower_function(l, multiply_function, product, any_live, 0) : product;
}

#define MERGES                                                                                                   \
    .options = no_options, .opts_bytes = sizeof(wick_merge_opts), .input_slots = WICK_MAX_PORTS, .merges = true, \
    .mask = merge_masks

const struct layer_type concat_layer = {"concat", MERGES, .shape = concat_shape, .lower = lower_concat};
const struct layer_type add_layer = {"add", MERGES, .shape = one_shape, .lower = lower_add};
const struct layer_type multiply_layer = {"multiply", MERGES, .obeys_mask = true, .shape = one_shape,
                                          .lower = lower_multiply};

wick_node wick_concat_with(wick_model *model, const wick_merge_opts *opts) {
    return new_layer(model, &concat_layer, opts);
}

wick_node wick_add_with(wick_model *model, const wick_merge_opts *opts) {
    return new_layer(model, &add_layer, opts);
}

wick_node wick_multiply_with(wick_model *model, const wick_merge_opts *opts) {
    return new_layer(model, &multiply_layer, opts);
}
