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
    bool smooth, couples_rows;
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

/* A bump of x[0], whose height is x[1] and whose width follows x[2]. It jitters in training. */
WICK_FUNCTION(bump, 3, {
    bool jitters = training;
    float u = x[0] + (jitters ? constant * (uniform + normal) : 0), e = expf(-u * u / (1 + x[2] * x[2]));
    slope[0] = x[1] * e * -2 * u / (1 + x[2] * x[2]);
    slope[1] = e;
    slope[2] = x[1] * e * u * u * 2 * x[2] / ((1 + x[2] * x[2]) * (1 + x[2] * x[2]));
    return x[1] * e;
});

const wick_function *const random_model_functions[] = {&bump, NULL};

static wick_node add_parameter(struct maker *m, wick_shape like) {
    wick_parameter_opts opts = {.value = 1, .spread = 0.3F, .non_negative = chance(m, 4)};
    if (chance(m, 2)) opts.shape = WICK_SHAPE(last_size(like));
    if (chance(m, 4) && !has_any_axis(like)) opts.shape = like;
    return wick_parameter_with(m->model, &opts);
}

static wick_node add_bump(struct maker *m, wick_node x) {
    wick_node height =
        x->shape.rank == 3 && chance(m, 2) ? wick_global_avg_pool2d(m->model, x) : add_parameter(m, x->shape);
    wick_node width = chance(m, 4) ? x : add_parameter(m, x->shape);
    return wick_apply(m->model, bump, x, height, width, .constant = 0.1F);
}

/* A norm cancels a bias before it, and a mean after it, and leaves gradients that are only rounding. So a tanh comes
 * between. */
static wick_node add_norm(struct maker *m, wick_node x) {
    wick_norm_opts opts = {.input = wick_activation(m->model, x, .activation = WICK_TANH), .epsilon = 0.1F};
    opts.no_scale = chance(m, 4);
    opts.no_center = chance(m, 4);
    if (chance(m, 3)) return wick_layer_norm_with(m->model, &opts);
    bool has_positions = !has_any_axis(x->shape) && wick_elements(without_last(x->shape)) >= 4;
    opts.frozen = chance(m, 4) || !has_positions || !m->couples_rows;
    opts.momentum = 0.7F;
    return wick_activation(m->model, wick_batch_norm_with(m->model, &opts), .activation = WICK_TANH);
}

/* The same weights twice, side by side or one after the other. */
static wick_node add_twins(struct maker *m, wick_node x) {
    wick_dense_opts opts = {
        .input = x, .units = last_size(x->shape), .activation = WICK_TANH, .non_negative = chance(m, 4)};
    wick_node first = wick_dense_with(m->model, &opts);
    opts.input = chance(m, 2) ? first : wick_activation(m->model, x, .activation = WICK_SIGMOID);
    opts.weights_of = first;
    wick_node second = wick_dense_with(m->model, &opts);
    return chance(m, 2) ? wick_add(m->model, first, second, x) : wick_multiply(m->model, first, second);
}

/* Now and then, one of the layers that keep the shape. */
static wick_node add_extra(struct maker *m, wick_node x) {
    switch (draw(m, 0, 13)) {
    case 0:
    case 1:
    case 2: return add_norm(m, x);
    case 3: return add_bump(m, x);
    case 4: return add_twins(m, x);
    case 5: return wick_dropout(m->model, x, .rate = 0.3F);
    case 6: return wick_gaussian_noise(m->model, x, .stddev = 0.2F);
    default: return x;
    }
}

static int draw_groups(struct maker *m, int channels) {
    int groups = chance(m, 4) ? draw(m, 1, 2 * channels) : 1;
    for (groups = MIN(groups, channels); channels % groups; groups--) continue;
    return groups;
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
    opts.groups = transposes ? 1 : draw_groups(m, last_size(x->shape));
    opts.filters = (int)round_up((size_t)opts.filters, (size_t)opts.groups);
    wick_node (*add)(wick_model *, const wick_conv2d_opts *) =
        transposes ? wick_conv2d_transpose_with : wick_conv2d_with;
    opts.weights_of = add(m->model, &opts);
    if (!chance(m, 8)) return opts.weights_of;
    opts.input = wick_activation(m->model, x, .activation = WICK_TANH);
    return wick_add(m->model, opts.weights_of, add(m->model, &opts));
}

static wick_node add_conv1d(struct maker *m, wick_node x) {
    wick_conv1d_opts opts = {.input = x, .groups = draw_groups(m, last_size(x->shape))};
    opts.filters = (int)round_up((size_t)draw_width(m), (size_t)opts.groups);
    opts.kernel = draw(m, 1, 5);
    *(chance(m, 2) ? &opts.stride : &opts.dilation) = 2;
    opts.padding = chance(m, 2) ? WICK_CAUSAL : WICK_SAME;
    opts.activation = draw_activation(m);
    return wick_conv1d_with(m->model, &opts);
}

static wick_node add_border(struct maker *m, wick_node x) {
    wick_zero_pad2d_opts opts = {.input = x};
    for (int side = 0; side < 4; side++) opts.padding[side / 2][side % 2] = draw(m, 0, 2);
    return wick_zero_pad2d_with(m->model, &opts);
}

static wick_node add_pool(struct maker *m, wick_node x) {
    wick_pool2d_opts opts = {.input = x, .padding = chance(m, 2) ? WICK_VALID : WICK_SAME};
    for (int axis = 0; axis < 2; axis++) {
        opts.window[axis] = draw(m, 1, 4);
        opts.stride[axis] = draw(m, 1, 3);
        if (opts.window[axis] > x->shape.size[axis]) opts.padding = WICK_SAME;
    }
    return m->smooth || chance(m, 2) ? wick_avg_pool2d_with(m->model, &opts) : wick_max_pool2d_with(m->model, &opts);
}

static wick_node add_lstm(struct maker *m, wick_node x, bool sequences) {
    wick_lstm_opts opts = {.input = x, .units = draw_width(m), .return_sequences = sequences};
    opts.bidirectional = chance(m, 4);
    opts.frozen = chance(m, 8);
    opts.weights_of = wick_lstm_with(m->model, &opts);
    if (!chance(m, 8)) return opts.weights_of;
    opts.input = wick_activation(m->model, x, .activation = WICK_TANH);
    return wick_multiply(m->model, opts.weights_of, wick_lstm_with(m->model, &opts));
}

static wick_node image_branch(struct maker *m, const char *name, bool any) {
    wick_shape shape = {3, {WICK_ANY, WICK_ANY, draw_width(m)}};
    for (int axis = 0; axis < 2 && !any; axis++) shape.size[axis] = draw(m, 1, 8 * m->scale);
    wick_node x = wick_input(m->model, name, WICK_F32, shape);
    for (int layers = draw(m, 1, 3); layers; layers--) {
        x = chance(m, 5) ? wick_concat(m->model, add_conv(m, x, true), x) : add_conv(m, x, false);
        x = add_extra(m, x);
        if (chance(m, 3)) x = add_pool(m, x);
        if (chance(m, 10)) x = add_border(m, x);
    }
    int factor = draw(m, 1, 3);
    if (chance(m, 8) && wick_elements(x->shape) < 1000) x = wick_upsample2d(m->model, x, .factor = {2, factor});
    return chance(m, 6) ? wick_global_avg_pool2d(m->model, x) : x;
}

static wick_node sequence_branch(struct maker *m, const char *name, bool any) {
    int steps = any ? WICK_ANY : draw(m, 1, 5 * m->scale), width = draw_width(m),
        vocabulary = draw(m, 2, 12 * m->scale);
    bool masks = chance(m, 2);
    wick_node x = chance(m, 3) ? wick_input(m->model, name, WICK_F32, WICK_SHAPE(steps, width))
                               : wick_embedding(m->model, wick_input(m->model, name, WICK_I32, WICK_SHAPE(steps)),
                                                .vocabulary = vocabulary, .units = width, .mask_zero = masks);
    if (chance(m, 4)) x = add_dense(m, x);
    if (chance(m, 6)) x = add_conv1d(m, x);
    x = add_extra(m, x);
    if (chance(m, 3)) x = add_extra(m, add_lstm(m, x, true));
    return add_lstm(m, x, chance(m, 2));
}

static wick_node vector_branch(struct maker *m, const char *name) {
    int width = draw_width(m);
    wick_node x = add_extra(m, add_dense(m, wick_input(m->model, name, WICK_F32, WICK_SHAPE(width))));
    wick_activation_kind kind = chance(m, 3) ? WICK_SOFTMAX : draw_activation(m);
    return chance(m, 2) ? add_dense(m, x)
                        : wick_concat(m->model, x, wick_activation(m->model, x, .activation = kind), x);
}

static void add_head(struct maker *m, wick_node x) {
    wick_loss loss = (wick_loss)draw(m, WICK_MEAN, WICK_SPARSE_CATEGORICAL_CROSSENTROPY);
    int units = draw(m, 1, 4 * m->scale) + (loss >= WICK_CATEGORICAL_CROSSENTROPY);
    float weight = (float)draw(m, 1, 8) / 4;
    if (m->smooth && loss == WICK_MAE) loss = WICK_MSE;
    wick_activation_kind kind = loss <= WICK_MAE ? draw_activation(m) : WICK_SIGMOID;
    if (loss == WICK_MEAN) kind = WICK_SIGMOID; /* so that the mean is not near zero */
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

static wick_model *make_model(wick_device *device, uint64_t seed, int scale, bool smooth, bool couples_rows) {
    struct maker m = {wick_model_new(device, &(wick_model_opts){.seed = seed}),
                      random_key(seed, "model"),
                      0,
                      scale,
                      smooth,
                      couples_rows};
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

wick_model *random_model(wick_device *device, uint64_t seed, int scale, bool smooth) {
    return make_model(device, seed, scale, smooth, false);
}

wick_model *random_coupled_model(wick_device *device, uint64_t seed, int scale, bool smooth) {
    return make_model(device, seed, scale, smooth, true);
}
