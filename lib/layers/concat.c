/* Joining tensors along their last axis. */
#include "layers/layer.h"

#include <limits.h>

/* Whether the shapes can be the same, apart from the last axis. A fixed size in `other` replaces a WICK_ANY. */
static bool unify(wick_shape *shape, wick_shape other) {
    if (shape->rank != other.rank) return false;
    for (int axis = 0; axis < shape->rank - 1; axis++) {
        if (shape->size[axis] == WICK_ANY) shape->size[axis] = other.size[axis];
        if (other.size[axis] != WICK_ANY && other.size[axis] != shape->size[axis]) return false;
    }
    return true;
}

static wick_status shape(const struct wick_layer *layer, const wick_shape *in, wick_shape *out) {
    int64_t width = 0;
    *out = in[0];
    for (int i = 0; i < layer->input_count; i++) {
        TRY(need_last_axis(in[i]));
        if (!unify(out, in[i]))
            return fail(WICK_INVALID, "its inputs may differ only in the last axis, but one is %s and another %s",
                        shape_phrase(*out).text, shape_phrase(in[i]).text);
        width += last_size(in[i]);
    }
    if (width > INT_MAX) return fail(WICK_INVALID, "its last axis would be longer than the limit of 2^31 - 1");
    *out = with_last(without_last(*out), (int)width);
    return WICK_OK;
}

/* An op has only so many inputs, so a full one's result becomes the first input of the next. */
static void lower(const struct lowering *l) {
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

/* A position is live if it is live in any input, and an input without a mask is live everywhere. */
static mask_set mask(const struct wick_layer *layer) {
    mask_set any = 0;
    for (int i = 0; i < layer->input_count; i++) {
        if (!layer->inputs[i]->mask) return 0;
        any |= layer->inputs[i]->mask;
    }
    return any;
}

static const struct option options[] = {{0}};

const struct layer_type concat_layer = {
    .name = "concat",
    .options = options,
    .opts_bytes = sizeof(wick_concat_opts),
    .input_slots = WICK_MAX_PORTS,
    .shape = shape,
    .lower = lower,
    .mask = mask,
};

wick_node wick_concat_with(wick_model *model, const wick_concat_opts *opts) {
    return add_layer(model, &concat_layer, opts);
}
