/* The table of layer types, and what they have in common. */
#include "layers/layer.h"
#include "base/random.h"

#define LIST_TYPE(name) &name##_layer,
static const struct layer_type *const layer_types[] = {EACH_LAYER_TYPE(LIST_TYPE)};

const struct option no_options[] = {{0}};

int layer_type_place(const struct layer_type *type) {
    int place = 0;
    while (layer_types[place] != type) place++;
    return place;
}

wick_status find_layer_type(const char *name, const struct layer_type **type) {
    const char *names[LAYER_TYPES + 1] = {0};
    int place = 0;
    for (int i = 0; i < LAYER_TYPES; i++) names[i] = layer_types[i]->name;
    TRY(find_choice(names, "layer type", name, &place));
    *type = layer_types[place];
    return WICK_OK;
}

void *layer_option(const struct wick_layer *layer, const char *key) {
    const struct option *option = find_option(layer->type->options, key);
    return option ? option_in(option, layer->opts) : NULL;
}

void declare_weight(struct wick_layer *layer, struct weight weight) {
    layer->weights[layer->weight_count++] = weight;
}

wick_status need_last_axis(wick_shape in) {
    if (in.rank && last_size(in) != WICK_ANY) return WICK_OK;
    return fail(WICK_INVALID,
                "it needs an input whose last axis has a fixed size, and got %s; give the input one, or reshape it",
                shape_phrase(in).text);
}

wick_status need_axes(wick_shape in, int rank, const char *axes) {
    if (in.rank == rank) return need_last_axis(in);
    return fail(WICK_INVALID, "it needs an input of %s, and got %s; a reshape can change the axes", axes,
                shape_phrase(in).text);
}

mask_set pass_mask(const struct wick_layer *layer) {
    return layer->inputs[0]->mask;
}

mask_set merge_masks(const struct wick_layer *layer) {
    mask_set any = 0;
    for (int i = 0; i < layer->input_count; i++) {
        if (!layer->inputs[i]->mask) return 0;
        any |= layer->inputs[i]->mask;
    }
    return any;
}

wick_status pass_shape(const struct wick_layer *layer, const wick_shape *in, wick_shape *out) {
    (void)layer;
    *out = in[0];
    return WICK_OK;
}

bool unify_shapes(wick_shape *shape, wick_shape other) {
    if (other.rank > shape->rank) return false;
    int *sizes = shape->size + shape->rank - other.rank;
    for (int axis = 0; axis < other.rank; axis++) {
        if (sizes[axis] == WICK_ANY) sizes[axis] = other.size[axis];
        if (other.size[axis] != WICK_ANY && other.size[axis] != sizes[axis]) return false;
    }
    return true;
}

tensor_id lower_op(const struct lowering *l, struct op op) {
    op.out[0] = program_tensor(l->program,
                               (struct tensor){TENSOR_ROWS, wick_elements(l->out->shape), .varies = l->out->varies});
    program_add(l->program, op);
    return op.out[0];
}

tensor_id lower_function(const struct lowering *l, struct function function, tensor_id a, tensor_id b, tensor_id c) {
    struct op op = {OP_FUNCTION, .in = {a, b, c}, .width = 1, .function = function};
    for (int i = 0; i < 3; i++)
        if (op.in[i] && l->program->tensors[op.in[i]].kind != TENSOR_ROWS)
            op.width = (int)size_of(l->program, op.in[i]);
    return lower_op(l, op);
}

/* By its name, so that its draws stay the same in a part of the model, or when another layer is added. */
int random_stream(const struct lowering *l) {
    return (int)(random_key(0, l->program->layer) >> 33);
}
