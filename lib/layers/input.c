/* An input. The model loads its rows, so it has no ops of its own. */
#include "layers/layer.h"

struct input_opts {
    size_t size_;
    const char *name;
    wick_dtype dtype;
    wick_shape shape;
};

static wick_status shape(const struct wick_layer *layer, const wick_shape *in, wick_shape *out) {
    const struct input_opts *opts = layer->opts;
    (void)in;
    if (!layer->name) return fail(WICK_INVALID, "it needs a name, by which data finds it");
    *out = opts->shape;
    return WICK_OK;
}

static const char *const dtype_names[] = {"f32", "i32", NULL};

static const struct option options[] = {
    OPTION(struct input_opts, shape, OPTION_SHAPE, .required = true),
    OPTION(struct input_opts, dtype, OPTION_CHOICE, .choices = dtype_names),
    {0},
};

const struct layer_type input_layer = {"input", options, sizeof(struct input_opts), .shape = shape};

wick_node wick_input(wick_model *model, const char *name, wick_dtype type, wick_shape shape) {
    /* An array of bytes becomes floats on the way in, so that is what an input of pixels holds. */
    return new_layer(model, &input_layer, &(struct input_opts){0, name, type == WICK_U8 ? WICK_F32 : type, shape});
}
