/* The table of layer types, and what they have in common. */
#include "layers/layer.h"

static const struct layer_type *const layer_types[] = {
    &input_layer,  &dense_layer,   &conv2d_layer,  &conv2d_transpose_layer, &embedding_layer,  &lstm_layer,
    &concat_layer, &flatten_layer, &reshape_layer, &activation_layer,       &max_pool2d_layer,
};

wick_status find_layer_type(const char *name, const struct layer_type **type) {
    const char *names[COUNT_OF(layer_types) + 1] = {0}; // NOLINT(bugprone-sizeof-expression)
    int place = 0;
    for (int i = 0; i < COUNT_OF(names) - 1; i++) names[i] = layer_types[i]->name;
    TRY(find_choice(names, "layer type", name, &place));
    *type = layer_types[place];
    return WICK_OK;
}

void declare_weight(struct wick_layer *layer, const char *name, wick_shape shape, enum initializer initializer,
                    bool frozen) {
    layer->weights[layer->weight_count++] =
        (struct weight){.name = name, .shape = shape, .initializer = initializer, .frozen = frozen};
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
