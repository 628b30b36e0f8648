/* Seeded graphs: one or two branches, each of images, sequences or vectors, with an output on each and on their join.
 */
#include "support.h"

#include "base/arrays.h"
#include "base/random.h"
#include "layers/layer.h"

#include <string.h>

/* Draws are statements of their own, as the order in which arguments are evaluated depends on the compiler. */
struct maker {
    wick_model *model;
    uint64_t key, draws;
    int scale;
    bool smooth;
};

static int draw(struct maker *m, int least, int most) {
    return least + random_below(m->key, m->draws++, most - least + 1);
}

static bool chance(struct maker *m, int one_in) {
    return draw(m, 1, one_in) == 1;
}

/* Widths that fill vectors exactly, and those just beside them, matter most. */
static int draw_width(struct maker *m) {
    static const int edges[] = {1, 2, 3, 4, 7, 8, 9, 16, 17, 24, 32, 33, 48, 64, 65};
    int edge = edges[draw(m, 0, MIN(3 + 3 * m->scale, COUNT_OF(edges) - 1))];
    return chance(m, 3) ? draw(m, 1, 6 * m->scale) : edge;
}

static wick_activation_kind draw_activation(struct maker *m) {
    wick_activation_kind kind = (wick_activation_kind)draw(m, WICK_LINEAR, WICK_SILU);
    if (chance(m, 3)) kind = WICK_RELU;
    return m->smooth && (kind == WICK_RELU || kind == WICK_LEAKY_RELU) ? WICK_TANH : kind;
}

static wick_node add_dense(struct maker *m, wick_node x) {
    wick_dense_opts opts = {.input = x, .units = draw_width(m)};
    opts.activation = draw_activation(m);
    opts.no_bias = chance(m, 5);
    opts.frozen = chance(m, 8);
    return wick_dense_with(m->model, &opts);
}

static wick_node add_conv(struct maker *m, wick_node x, bool keeps_size) {
    wick_conv2d_opts opts = {.input = x, .filters = draw_width(m)};
    bool dilates = chance(m, 5), is_small = x->shape.size[0] * x->shape.size[1] <= 20 * m->scale, fits = true;
    bool transposes = chance(m, 2) && (is_small || keeps_size);
    for (int axis = 0; axis < 2; axis++) {
        opts.kernel[axis] = chance(m, 2) ? 3 : draw(m, 1, MIN(3 + m->scale, 9));
        opts.stride[axis] = dilates || keeps_size ? 1 : draw(m, 1, chance(m, 4) ? 4 : 2);
        opts.dilation[axis] = dilates ? draw(m, 1, 3) : 1;
        fits &= (opts.kernel[axis] - 1) * opts.dilation[axis] < x->shape.size[axis];
    }
    opts.padding = chance(m, 2) && !keeps_size && (fits || transposes) ? WICK_VALID : WICK_SAME;
    opts.activation = draw_activation(m);
    opts.no_bias = chance(m, 5);
    return transposes ? wick_conv2d_transpose_with(m->model, &opts) : wick_conv2d_with(m->model, &opts);
}

static wick_node add_pool(struct maker *m, wick_node x) {
    wick_pool2d_opts opts = {.input = x, .padding = chance(m, 2) ? WICK_VALID : WICK_SAME};
    for (int axis = 0; axis < 2; axis++) {
        opts.window[axis] = draw(m, 1, 4);
        opts.stride[axis] = draw(m, 1, 3);
        if (opts.window[axis] > x->shape.size[axis]) opts.padding = WICK_SAME;
    }
    return wick_max_pool2d_with(m->model, &opts);
}

static wick_node add_lstm(struct maker *m, wick_node x, bool sequences) {
    wick_lstm_opts opts = {.input = x, .units = draw_width(m), .return_sequences = sequences};
    opts.bidirectional = chance(m, 4);
    opts.frozen = chance(m, 8);
    return wick_lstm_with(m->model, &opts);
}

static wick_node image_branch(struct maker *m, const char *name, bool any) {
    wick_shape shape = {3, {WICK_ANY, WICK_ANY, draw_width(m)}};
    for (int axis = 0; axis < 2 && !any; axis++) shape.size[axis] = draw(m, 1, 8 * m->scale);
    wick_node x = wick_input(m->model, name, WICK_F32, shape);
    for (int layers = draw(m, 1, 3); layers; layers--) {
        x = chance(m, 5) ? wick_concat(m->model, add_conv(m, x, true), x) : add_conv(m, x, false);
        if (!m->smooth && chance(m, 4)) x = add_pool(m, x);
    }
    return x;
}

static wick_node sequence_branch(struct maker *m, const char *name, bool any) {
    int steps = any ? WICK_ANY : draw(m, 1, 5 * m->scale), width = draw_width(m),
        vocabulary = draw(m, 2, 12 * m->scale);
    bool masks = chance(m, 2);
    wick_node x = chance(m, 3) ? wick_input(m->model, name, WICK_F32, WICK_SHAPE(steps, width))
                               : wick_embedding(m->model, wick_input(m->model, name, WICK_I32, WICK_SHAPE(steps)),
                                                .vocabulary = vocabulary, .units = width, .mask_zero = masks);
    if (chance(m, 4)) x = add_dense(m, x);
    if (chance(m, 3)) x = add_lstm(m, x, true);
    return add_lstm(m, x, chance(m, 2));
}

static wick_node vector_branch(struct maker *m, const char *name) {
    int width = draw_width(m);
    wick_node x = add_dense(m, wick_input(m->model, name, WICK_F32, WICK_SHAPE(width)));
    wick_activation_kind kind = chance(m, 3) ? WICK_SOFTMAX : draw_activation(m);
    return chance(m, 2) ? add_dense(m, x)
                        : wick_concat(m->model, x, wick_activation(m->model, x, .activation = kind), x);
}

static void add_head(struct maker *m, wick_node x) {
    wick_loss loss = (wick_loss)draw(m, WICK_MSE, WICK_SPARSE_CATEGORICAL_CROSSENTROPY);
    int units = draw(m, 1, 4 * m->scale) + (loss >= WICK_CATEGORICAL_CROSSENTROPY);
    float weight = (float)draw(m, 1, 8) / 4;
    if (m->smooth && loss == WICK_MAE) loss = WICK_MSE;
    wick_activation_kind kind = loss <= WICK_MAE ? draw_activation(m) : WICK_SIGMOID;
    if (loss >= WICK_CATEGORICAL_CROSSENTROPY && !chance(m, 4)) kind = WICK_SOFTMAX;
    x = wick_dense(m->model, x, .units = units, .activation = kind);
    if (chance(m, 5)) x = wick_activation(m->model, x, .activation = WICK_LINEAR); /* hides the logits */
    wick_output(m->model, x, .loss = loss, .weight = weight);
}

static void disturb_weights(struct maker *m) {
    wick_arrays *weights = wick_get_weights(m->model);
    assert_made(weights);
    for (const wick_array *weight = weights->items; weight < weights->items + weights->count; weight++) {
        float size = weight->shape.rank == 1 || strstr(weight->name, "embeddings") ? 1 : 0.01F;
        for (size_t i = 0; i < wick_elements(weight->shape); i++)
            ((float *)weight->values)[i] += size * (random_unit(m->key, m->draws++) - 0.5F);
    }
    assert_ok(wick_set_weights(m->model, weights->items, weights->count));
    wick_arrays_free(weights);
}

wick_model *random_model(wick_device *device, uint64_t seed, int scale, bool smooth) {
    struct maker m = {wick_model_new(device, &(wick_model_opts){.seed = seed}), random_key(seed, "model"), 0, scale,
                      smooth};
    wick_merge_opts join = {0};
    int branches = draw(&m, 1, 2), joined = 0;
    for (int i = 0; i < branches; i++) {
        const char *name = i ? "b" : "a";
        bool any = chance(&m, 4);
        int kind = draw(&m, 0, 4);
        wick_node x = kind < 2   ? image_branch(&m, name, any)
                      : kind < 4 ? sequence_branch(&m, name, any)
                                 : vector_branch(&m, name);
        assert_made(x);
        bool joins = branches == 2 && !has_any_axis(x->shape) && wick_elements(x->shape) < 1000;
        if (!joins || chance(&m, 2)) add_head(&m, x);
        if (joins) join.inputs[joined++] = wick_flatten(m.model, x);
    }
    if (joined) add_head(&m, joined == 2 ? wick_concat_with(m.model, &join) : join.inputs[0]);

    /* With the usual epsilon, a gradient that is only rounding noise would get a step of full size. */
    wick_compile_opts opts = {
        .model = m.model, .optimizer = (wick_optimizer)draw(&m, WICK_RMSPROP, WICK_ADAM), .learning_rate = 0.01F};
    opts.epsilon = opts.optimizer == WICK_SGD ? 0 : 1e-3F;
    opts.momentum = opts.optimizer == WICK_SGD && chance(&m, 2) ? 0.8F : 0;
    opts.clip_norm = chance(&m, 4) ? 0.2F : 0;
    opts.weight_decay = chance(&m, 4) ? 0.1F : 0;
    assert_ok(wick_compile_with(&opts));
    disturb_weights(&m);
    return m.model;
}
