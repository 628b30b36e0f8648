/* Seeded tangles: graphs in which any layer may follow any others, so that shared weights, masks, parameters, functions
 * and WICK_ANY axes meet in ways that nobody planned. WICK_TEST_DRAWS multiplies their number. */
#include "support.h"

#include "base/random.h"
#include "model/model.h"

#include <math.h>
#include <string.h>

enum { WIDTH = 4, ROWS = 7, MOST_NODES = 24 };

static wick_device *device, *plain;
static uint64_t seed, draws;

WICK_FUNCTION(blend, 3, {
    float noise = training ? 1 + constant * uniform : 1, t = tanhf(x[0] * x[1]);
    slope[0] = noise * (1 - t * t) * x[1], slope[1] = noise * (1 - t * t) * x[0], slope[2] = cosf(x[2]);
    return noise * t + sinf(x[2]);
});

static int draw(int count) {
    return random_below(seed, draws++, count);
}

/* The latest of two, so that the graph gets deep. */
static wick_node draw_node(const wick_model *m) {
    int a = draw(m->layer_count), b = draw(m->layer_count);
    return m->layers[MAX(a, b)];
}

static wick_node draw_owner(const wick_model *m, const struct layer_type *type) {
    for (int tries = 0; tries < 8; tries++) {
        wick_node node = draw_node(m);
        if (node->type == type) return node;
    }
    return NULL;
}

/* A layer that does not suit its inputs is refused, and forgotten. */
static void try_layer(wick_model *m) {
    wick_node x = draw_node(m), y = draw_node(m), z = draw_node(m), ids = m->layers[draw(2)];
    bool a = draw(2), b = draw(2), frozen = !draw(5);
    const wick_shape shapes[] = {{0}, {1, {WIDTH}}, {2, {3, WIDTH}}, {2, {-1, WIDTH}}, {3, {-1, 1, WIDTH}}};
    wick_shape shape = shapes[draw(COUNT_OF(shapes))];
#define WEIGHTS(type) .frozen = frozen, .weights_of = draw_owner(m, &type##_layer)
    switch (draw(22)) {
    case 0:
    case 1: wick_embedding(m, ids, .vocabulary = 5, .units = WIDTH, .mask_zero = a || b, WEIGHTS(embedding)); break;
    case 2: wick_dense(m, x, .units = WIDTH, .activation = a ? WICK_TANH : WICK_GELU, WEIGHTS(dense)); break;
    case 3:
    case 4:
        wick_lstm(m, x, .units = a ? WIDTH / 2 : WIDTH, .bidirectional = a, .return_sequences = b, WEIGHTS(lstm));
        break;
    case 5:
    case 6: wick_batch_norm(m, x, .epsilon = 0.5F, .momentum = 0.5F, .no_scale = a && b, WEIGHTS(batch_norm)); break;
    case 7: wick_layer_norm(m, x, .epsilon = 0.5F, .no_center = a && b, WEIGHTS(layer_norm)); break;
    case 8: wick_conv1d(m, x, .filters = WIDTH, .kernel = 2, .padding = WICK_CAUSAL, WEIGHTS(conv1d)); break;
    case 9: wick_parameter(m, .shape = shape, .value = 0.5F, .spread = 0.4F, .frozen = frozen); break;
    case 10:
    case 11: wick_apply(m, blend, x, y, z, .constant = 0.2F); break;
    case 12: wick_add(m, x, y, a ? x : NULL); break;
    case 13: wick_multiply(m, x, y); break;
    case 14: wick_concat(m, x, y); break;
    case 15: wick_dropout(m, x, .rate = a ? 0.25F : 0); break;
    case 16: wick_reshape(m, x, .shape = shape); break;
    case 17: wick_activation(m, x, .activation = a ? WICK_SOFTMAX : WICK_SILU); break;
    case 18: wick_global_avg_pool2d(m, x); break;
    case 19: wick_avg_pool2d(m, x, .window = {2}, .padding = WICK_SAME); break;
    case 20: a ? wick_upsample2d(m, x) : wick_zero_pad2d(m, x, .padding = {{1, 0}, {0, 2}}); break;
    default: wick_gaussian_noise(m, x, .stddev = 0.1F);
    }
    m->error = (struct kept_error){0};
}

/* NULL if it has nothing to train, or if data of that length does not suit it. */
static wick_model *tangle(wick_device *on, int length) {
    wick_model *m = wick_model_new(on, &(wick_model_opts){.seed = seed});
    draws = 0;
    int steps = draw(2) ? WICK_ANY : 3;
    wick_input(m, "a", WICK_I32, WICK_SHAPE(steps));
    wick_input(m, "b", WICK_I32, draw(4) ? WICK_SHAPE(steps) : (wick_shape){0});
    wick_input(m, "c", WICK_F32, draw(2) ? WICK_SHAPE(steps, WIDTH) : WICK_SHAPE(steps, steps, WIDTH));
    while (m->layer_count < MOST_NODES) try_layer(m);
    for (int i = 0; i < 3; i++) {
        wick_output(m, i ? draw_node(m) : m->layers[MOST_NODES - 1],
                    .loss = i < 2 || seed % 2 ? WICK_MSE : WICK_NO_LOSS);
        m->error = (struct kept_error){0};
    }
    bool usable = !wick_compile(m, .optimizer = WICK_SGD, .momentum = 0.5F) && m->info.trainable_parameters &&
                  m->output_ports[0].loss;
    wick_shape inputs[3], outputs[3];
    for (int i = 0; usable && i < m->input_count; i++) {
        inputs[i] = m->input_ports[i].shape;
        for (int axis = 0; axis < inputs[i].rank; axis++)
            if (inputs[i].size[axis] == WICK_ANY) inputs[i].size[axis] = length;
    }
    if (usable && !wick_output_shapes(m, inputs, outputs)) return m;
    wick_model_free(m);
    return NULL;
}

static int length_now(void) {
    return 1 + (int)(seed % 5);
}

static void for_tangles(int count, void (*check)(wick_model *, const wick_data *)) {
    const char *factor = getenv("WICK_TEST_DRAWS");
    if (strcmp(wick_device_name(device), "cpu") != 0) count /= 50; /* A card compiles kernels for each. */
    count *= factor ? (int)strtol(factor, NULL, 10) : 1;
    for (seed = 0; count; seed++) {
        wick_model *m = tangle(device, length_now());
        if (!m) continue;
        struct sample *sample = sample_new(m, ROWS, length_now(), seed);
        check(m, &sample->data);
        sample_free(sample);
        wick_model_free(m);
        count--;
    }
}

static int name_the_seed(void **state) {
    (void)state;
    print_message("the last seed was %d\n", (int)seed);
    return 0;
}

/* The loss in training, with every trainable weight moved by `by` times a seeded direction. */
static double loss_along(wick_model *m, const wick_data *data, const wick_arrays *gradients, float by, double *slope) {
    wick_arrays *before = wick_get_weights(m), *moved = wick_get_weights(m);
    wick_metrics metrics;
    uint64_t place = 0;
    *slope = 0;
    for (const wick_array *g = gradients->items; g < gradients->items + gradients->count; g++)
        for (size_t i = 0; i < wick_elements(g->shape); i++) {
            float direction = 2 * random_unit(seed, place++) - 1;
            ((float *)wick_arrays_find(moved, g->name)->values)[i] += by * direction;
            *slope += (double)direction * ((const float *)g->values)[i];
        }
    assert_ok(wick_set_weights(m, moved->items, moved->count));
    wick_arrays_free(wick_gradients(m, &metrics, data));
    assert_ok(wick_set_weights(m, before->items, before->count));
    wick_arrays_free(before);
    wick_arrays_free(moved);
    return metrics.loss;
}

static void check_gradients(wick_model *m, const wick_data *data) {
    const float step = 0.004F;
    wick_metrics metrics;
    wick_arrays *g = wick_gradients(m, &metrics, data);
    assert_made(g);
    double slope, near = loss_along(m, data, g, step, &slope) - loss_along(m, data, g, -step, &slope);
    double far = loss_along(m, data, g, 2 * step, &slope) - loss_along(m, data, g, -2 * step, &slope);
    double measured = (8 * near - far) / (12 * step);
    if (!(fabs(measured - slope) <= 2e-3 * fabs(slope) + 2e-6 * metrics.loss / step))
        fail_msg("the gradients give a slope of %g, and differences give %g", slope, measured);
    wick_arrays_free(g);
}

static void check_against_plain(wick_model *m, const wick_data *data) {
    wick_model *reference = tangle(plain, length_now());
    assert_close_and_free(wick_predict(m, data, .batch_size = 3), wick_predict(reference, data), 1e-4);
    assert_ok(wick_fit(m, data, .batch_size = 3, .quiet = true));
    assert_ok(wick_fit(reference, data, .batch_size = 3, .quiet = true));
    assert_close_and_free(wick_predict(m, data, .batch_size = 3), wick_predict(reference, data), 1e-4);
    wick_model_free(reference);
}

static wick_model *saved_and_loaded(wick_model *m) {
    assert_ok(wick_save(m, scratch_path("tangle")));
    wick_model *loaded = wick_load(device, scratch_path("tangle"),
                                   &(wick_model_opts){.functions = (const wick_function *[]){&blend, NULL}});
    assert_made(loaded);
    return loaded;
}

/* It is paused before its first step, and stopped again after an epoch. */
static void check_resuming(wick_model *m, const wick_data *data) {
    wick_fit_opts opts = {.data = data, .batch_size = 2, .validation_split = 0.3F, .patience = 1, .quiet = true};
    wick_model *broken = tangle(device, length_now());
    opts.epochs = 3;
    assert_ok(wick_fit_with(m, &opts));
    for (int part = 0; part < 3; part++) {
        opts.pause = &(int){part == 0};
        opts.epochs = part + 1;
        opts.resume = true;
        assert_ok(wick_fit_with(broken, &opts));
        wick_model *loaded = saved_and_loaded(broken);
        wick_model_free(broken);
        broken = loaded;
    }
    assert_close_and_free(wick_get_weights(broken), wick_get_weights(m), 0);
    wick_model_free(broken);
}

static void check_own_loop(wick_model *m, const wick_data *data) {
    wick_model *stepped = tangle(device, length_now());
    for (int step = 0; step < 2; step++) {
        wick_arrays *gradients = wick_gradients(stepped, NULL, data);
        assert_made(gradients);
        assert_ok(wick_apply_gradients(stepped, gradients->items, gradients->count));
        assert_ok(wick_train_batch(m, NULL, data));
        wick_arrays_free(gradients);
    }
    assert_close_and_free(wick_get_weights(stepped), wick_get_weights(m), 1e-5);
    wick_model_free(stepped);
}

/* The part's predictions, from those of the arrays that it takes. */
static wick_arrays *predict_from(wick_model *part, const wick_data *data, wick_array more) {
    wick_data own = {0};
    for (int i = 0; i < part->input_count; i++) {
        const wick_array *array = data->x;
        while (array->name && strcmp(array->name, part->input_ports[i].name) != 0) array++;
        own.x[i] = array->name ? *array : more;
    }
    return wick_predict(part, &own);
}

static void check_parts(wick_model *m, const wick_data *data) {
    assert_ok(wick_train_batch(m, NULL, data));
    for (int i = m->input_count; i < m->layer_count; i++) {
        wick_node cut = m->layers[i];
        wick_model *front = cut->mask ? NULL : wick_part(m, .outputs = {cut->name});
        if (!front) continue; /* It gives ids, or follows from parameters alone. */
        wick_model *back = wick_part(m, .inputs = {cut->name}), *loaded = saved_and_loaded(back);
        wick_arrays *middle = predict_from(front, data, (wick_array){0});
        assert_made(middle);
        assert_close_and_free(predict_from(back, data, *middle->items), wick_predict(m, data), 1e-5);
        assert_close_and_free(predict_from(loaded, data, *middle->items), wick_predict(m, data), 1e-5);
        wick_arrays_free(middle);
        wick_model_free(front);
        wick_model_free(back);
        wick_model_free(loaded);
    }
}

static void gradients_match_finite_differences(void **state) {
    (void)state;
    for_tangles(200, check_gradients);
}

static void the_kernels_match_the_definition(void **state) {
    (void)state;
    for_tangles(200, check_against_plain);
}

static void a_resumed_run_has_the_same_bits(void **state) {
    (void)state;
    for_tangles(50, check_resuming);
}

static void applied_gradients_are_a_step(void **state) {
    (void)state;
    for_tangles(50, check_own_loop);
}

static void parts_add_up_to_the_whole(void **state) {
    (void)state;
    for_tangles(50, check_parts);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(gradients_match_finite_differences, name_the_seed),
        cmocka_unit_test_teardown(the_kernels_match_the_definition, name_the_seed),
        cmocka_unit_test_teardown(a_resumed_run_has_the_same_bits, name_the_seed),
        cmocka_unit_test_teardown(applied_gradients_are_a_step, name_the_seed),
        cmocka_unit_test_teardown(parts_add_up_to_the_whole, name_the_seed),
    };
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    device = open_device((wick_device_opts){0});
    plain = open_device((wick_device_opts){"cpu", .kernels = WICK_KERNELS_PLAIN, .threads = 1});
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    wick_close(plain);
    wick_close(device);
    return failed;
}
