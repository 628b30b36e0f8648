/* Users' functions, parameters, shared weights and parts of a model; and networks that need them, which must learn. */
#include "support.h"

#include "base/random.h"
#include "math/loss.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static wick_device *device;

static wick_node floats(wick_model *m, const char *name, int size) {
    return wick_input(m, name, WICK_F32, WICK_SHAPE(size));
}

static void assert_values(wick_arrays *arrays, const char *name, const float *want, float tolerance) {
    const wick_array *got = arrays ? wick_arrays_find(arrays, name) : NULL;
    assert_made(got);
    for (size_t i = 0; i < wick_elements(got->shape); i++)
        assert_float_equal(((const float *)got->values)[i], want[i], tolerance);
    wick_arrays_free(arrays);
}

#define TWICE(x) (2 * (x))

WICK_FUNCTION(mix, 3, {
    slope[0] = x[1], slope[1] = x[0], slope[2] = 2;
    bool is_usual =
        x[0] < INFINITY && isfinite(x[0]) && !isinf(x[0]) && !isnan(x[0]) && isnan(NAN) && !signbit(HUGE_VALF);
    return x[0] * x[1] + TWICE(x[2]) + (training && is_usual ? 100 : constant);
});

static wick_model *mixing_model(void) {
    wick_model *m = wick_model_new(device, NULL);
    wick_node x = wick_input(m, "x", WICK_F32, WICK_SHAPE(WICK_ANY, 2));
    x = wick_apply(m, mix, x, floats(m, "row", 2), wick_parameter(m, .name = "p", .value = -1.5F), .name = "y",
                   .constant = -1);
    wick_output(m, x, .loss = WICK_MEAN);
    assert_ok(wick_compile(m));
    return m;
}

static const float mixed_x[] = {1, 2, 3, 4, 5, 6, 7, 8}, mixed_row[] = {1, 10, 0, -1};
static const float mixed_y[] = {-3, 16, -1, 36, -4, -10, -4, -12};

static wick_data mixed_data(void) {
    return (wick_data){.x = {WICK_ARRAY("x", mixed_x, 2, 2, 2), WICK_ARRAY("row", mixed_row, 2, 2)}};
}

static void a_function_repeats_small_inputs_and_knows_training(void **state) {
    (void)state;
    wick_model *m = mixing_model();
    wick_data data = mixed_data();
    wick_metrics metrics;
    assert_values(wick_predict(m, &data), "y", mixed_y, 0);
    assert_values(wick_gradients(m, &metrics, &data), "p/value", (float[]){2}, 1e-6F);
    assert_float_equal(metrics.loss, 18 / 8.0 + 101, 1e-4);
    wick_model_free(m);
}

static void a_file_only_names_a_function(void **state) {
    (void)state;
    wick_model *m = mixing_model();
    wick_data data = mixed_data();
    size_t bytes;
    assert_ok(wick_save(m, scratch_path("mix")));
    char *file = read_file(scratch_path("mix"), &bytes);
    assert_true(memmem(file, bytes, "mix", 3) && !memmem(file, bytes, "slope", 5));

    wick_model *bare = wick_load(device, scratch_path("mix"), NULL);
    assert_int_equal(wick_info(bare)->parameters, 1);
    assert_refused(!wick_predict(bare, &data), "layer \"y\"", "\"mix\"", "wick_load");
    wick_model *loaded =
        wick_load(device, scratch_path("mix"), &(wick_model_opts){.functions = (const wick_function *[]){&mix, NULL}});
    assert_values(wick_predict(loaded, &data), "y", mixed_y, 0);
    free(file);
    wick_model_free(m);
    wick_model_free(bare);
    wick_model_free(loaded);
}

#define assert_spoils(node, ...)                      \
    do {                                              \
        wick_model *m = wick_model_new(device, NULL); \
        wick_node x = floats(m, "x", 3);              \
        assert_refused(!(node), __VA_ARGS__);         \
        wick_model_free(m);                           \
    } while (0)

static void mistakes_are_named(void **state) {
    (void)state;
    assert_spoils(wick_apply(m, mix, x, x), "mix, takes 3 inputs, and was given 2");
    assert_spoils(wick_apply(m, mix, x, x, floats(m, "z", 2)), "[3]", "[2]");
    assert_spoils(wick_apply_with(m, &(wick_apply_opts){.inputs = {x}}), "needs `function`");
    assert_spoils(wick_dense(m, x, .units = 2, .weights_of = x), "(input)", "its own type");
    assert_spoils(wick_dense(m, x, .units = 2, .weights_of = wick_dense(m, x, .units = 4)), "[3, 2]", "[3, 4]");
    assert_spoils(wick_dense(m, x, .units = 2, .weights_of = wick_dense(m, x, .units = 2, .no_bias = true)),
                  "has a bias");
    assert_spoils(wick_dense(m, x, .units = 2, .frozen = true, .weights_of = wick_dense(m, x, .units = 2)),
                  "only that");
    wick_model *m = wick_model_new(device, NULL);
    wick_output(m, wick_parameter(m, .value = 1));
    assert_refused(wick_compile(m), "depends on an input");
    wick_model_free(m);
}

WICK_FUNCTION(squared_distance, 2, {
    slope[0] = 2 * (x[0] - x[1]);
    slope[1] = -slope[0];
    return (x[0] - x[1]) * (x[0] - x[1]);
});

static void a_parameter_learns_within_its_bound(void **state) {
    (void)state;
    wick_model *m = wick_model_new(device, NULL);
    wick_node p = wick_parameter(m, .name = "p", .shape = {1, {2}}, .value = 1, .non_negative = true);
    wick_output(m, wick_apply(m, squared_distance, p, floats(m, "x", 2)), .loss = WICK_MEAN);
    assert_ok(wick_compile(m, .optimizer = WICK_SGD, .learning_rate = 0.5F));
    assert_ok(wick_fit(m, &(wick_data){.x = {WICK_ARRAY("x", ((float[]){2, -1, 4, -3}), 2, 2)}}, .epochs = 20,
                       .quiet = true));
    assert_values(wick_get_weights(m), "p/value", (float[]){3, 0}, 1e-4F);
    wick_model_free(m);
}

static wick_model *model_of_places(void) {
    wick_model *m = wick_model_new(device, NULL);
    wick_node x = wick_embedding(m, wick_input(m, "x", WICK_I32, WICK_SHAPE(2)), .name = "words", .vocabulary = 2,
                                 .units = 1, .mask_zero = true);
    wick_node places = wick_parameter(m, .name = "places", .shape = {2, {2, 1}}, .value = 1);
    wick_output(m, wick_apply(m, squared_distance, x, places), .loss = WICK_MEAN);
    assert_ok(wick_compile(m));
    assert_ok(wick_set_weights(m, &WICK_ARRAY("words/embeddings", ((float[]){9, 3}), 2, 1), 1));
    return m;
}

static void a_parameter_for_each_step_keeps_the_mask(void **state) {
    (void)state;
    wick_model *m = model_of_places();
    wick_data padded = {.x = {WICK_ARRAY("x", ((int32_t[]){1, 0}), 1, 2)}};
    assert_values(wick_gradients(m, NULL, &padded), "places/value", (float[]){-4, 0}, 1e-6F);
    wick_model_free(m);
}

static void a_part_says_when_it_loses_a_mask(void **state) {
    (void)state;
    wick_model *m = model_of_places();
    forget_log();
    wick_model_free(wick_part(m, .outputs = {"words"}));
    assert_null(strstr(logged(), "mask"));
    wick_model_free(wick_part(m, .inputs = {"words"}));
    assert_non_null(strstr(logged(), "\"words\" has lost its mask"));
    wick_model_free(m);
}

static void weights_outlive_an_owner_that_is_left_out(void **state) {
    (void)state;
    wick_model *m = wick_model_new(device, NULL);
    wick_node owner = wick_dense(m, floats(m, "unused", 3), .units = 3, .frozen = true);
    wick_node heir = wick_dense(m, floats(m, "x", 3), .name = "heir", .units = 3, .weights_of = owner);
    wick_output(m, wick_dense(m, heir, .units = 3, .weights_of = owner));
    assert_ok(wick_compile(m));
    assert_ok(wick_save(m, scratch_path("heir")));
    wick_model *loaded = wick_load(device, scratch_path("heir"), NULL);
    const wick_model_info *info = wick_info(loaded);
    assert_made(info);
    assert_true(info->input_count == 1 && info->parameters == 12 && info->trainable_parameters == 0);
    assert_close_and_free(wick_get_weights(loaded), wick_get_weights(m), 0);
    wick_model_free(loaded);
    wick_model_free(m);
}

/* Cut anywhere, a model's two halves give what the whole does: after training too, and once the whole is gone. */
static void parts_add_up_to_the_whole(void **state) {
    (void)state;
    wick_model *m = wick_model_new(device, NULL);
    wick_node first = wick_dense(m, floats(m, "x", 4), .name = "first", .units = 4, .activation = WICK_TANH);
    wick_node x = wick_batch_norm(m, first, .name = "norm", .momentum = wick_exactly(0), .no_scale = true);
    x = wick_dense(m, x, .name = "again", .units = 4, .weights_of = first);
    wick_output(m, wick_dense(m, x, .name = "y", .units = 2), .loss = WICK_MSE);
    assert_ok(wick_compile(m));
    assert_refused(!wick_part(m, .outputs = {"second"}), "no layer named \"second\"");
    const char *cuts[] = {"first", "norm", "again"};
    wick_model *fronts[3], *backs[3];
    for (int i = 0; i < 3; i++) {
        fronts[i] = wick_part(m, .outputs = {cuts[i]});
        backs[i] = wick_part(m, .inputs = {cuts[i]});
    }
    struct sample *sample = sample_new(m, 9, 1, 0);
    wick_arrays_free(wick_predict(fronts[0], &sample->data));
    assert_ok(wick_fit(m, &sample->data, .epochs = 3, .quiet = true));
    wick_arrays *whole = wick_predict(m, &sample->data);
    wick_model_free(m);
    for (int i = 0; i < 3; i++) {
        assert_ok(wick_save(backs[i], scratch_path("back")));
        wick_model *loaded = wick_load(device, scratch_path("back"), NULL);
        wick_arrays *middle = wick_predict(fronts[i], &sample->data);
        assert_made(middle);
        wick_data rest = {.x = {middle->items[0]}};
        assert_values(wick_predict(backs[i], &rest), "y", whole->items->values, 1e-5F);
        assert_values(wick_predict(loaded, &rest), "y", whole->items->values, 1e-5F);
        assert_refused(wick_fit(backs[i], &rest), "only predict");
        wick_arrays_free(middle);
        wick_model_free(loaded);
        wick_model_free(fronts[i]);
        wick_model_free(backs[i]);
    }
    wick_arrays_free(whole);
    sample_free(sample);
}

/* ---- Networks. The data of the first two is points around four centres ---- */

enum { POINTS = 256, SIZE = 8 };

static void draw_point(int centre, uint64_t key, float *point) {
    for (uint64_t i = 0; i < SIZE; i++)
        point[i] = 4 * random_unit((uint64_t)centre, i) - 2 + 0.4F * (random_unit(key + 100, i) - 0.5F);
}

static void a_siamese_network_tells_like_from_unlike(void **state) {
    (void)state;
    static float left[2 * POINTS][SIZE], right[2 * POINTS][SIZE], alike[2 * POINTS];
    for (int i = 0; i < 2 * POINTS; i++) {
        int centre = i / 2 % 4;
        alike[i] = (float)(i % 2);
        draw_point(centre, 2 * (uint64_t)i, left[i]);
        draw_point(i % 2 ? centre : (centre + 1 + i / 8 % 3) % 4, 2 * (uint64_t)i + 1, right[i]);
    }
    wick_model *m = wick_model_new(device, NULL);
    wick_node a = wick_dense(m, floats(m, "left", SIZE), .units = 6, .activation = WICK_TANH);
    wick_node b = wick_dense(m, floats(m, "right", SIZE), .units = 6, .activation = WICK_TANH, .weights_of = a);
    wick_node y = wick_dense(m, wick_apply(m, squared_distance, a, b), .units = 1, .activation = WICK_SIGMOID);
    wick_output(m, y, .loss = WICK_BINARY_CROSSENTROPY);
    assert_ok(wick_compile(m, .optimizer = WICK_ADAM, .learning_rate = 0.05F));
    wick_data data[2];
    for (int i = 0; i < 2; i++)
        data[i] = (wick_data){.x = {WICK_ARRAY("left", left[i * POINTS], POINTS, SIZE),
                                    WICK_ARRAY("right", right[i * POINTS], POINTS, SIZE)},
                              .y = {WICK_ARRAY(NULL, alike + i * POINTS, POINTS)}};
    wick_metrics metrics;
    assert_ok(wick_fit(m, &data[0], .epochs = 6, .quiet = true));
    assert_ok(wick_evaluate(m, &metrics, &data[1]));
    assert_int_equal(wick_info(m)->parameters, 6 * (SIZE + 1) + 7);
    assert_true(metrics.outputs[0].accuracy > 0.98);
    wick_model_free(m);
}

/* Both take a mean and the logarithm of a variance. */
WICK_FUNCTION(sample, 2, {
    float noise = training ? expf(x[1] / 2) * normal : 0;
    slope[0] = 1, slope[1] = noise / 2;
    return x[0] + noise;
});

WICK_FUNCTION(divergence, 2, {
    slope[0] = x[0], slope[1] = (expf(x[1]) - 1) / 2;
    return (x[0] * x[0] + expf(x[1]) - 1 - x[1]) / 2;
});

static void a_variational_autoencoder_learns_a_code(void **state) {
    (void)state;
    static float points[POINTS][SIZE];
    for (int i = 0; i < POINTS; i++) draw_point(i % 4, (uint64_t)i, points[i]);
    wick_model *m = wick_model_new(device, NULL);
    wick_node x = floats(m, "x", SIZE), mean = wick_dense(m, x, .units = 2),
              spread = wick_dense(m, x, .name = "spread", .units = 2);
    x = wick_dense(m, wick_apply(m, sample, mean, spread), .units = 16, .activation = WICK_TANH);
    wick_output(m, wick_dense(m, x, .name = "y", .units = SIZE), .loss = WICK_MSE);
    wick_output(m, wick_apply(m, divergence, mean, spread), .loss = WICK_MEAN, .weight = 0.1F);
    assert_ok(wick_compile(m, .optimizer = WICK_ADAM, .learning_rate = 0.03F));
    wick_data data = {.x = {WICK_ARRAY("x", *points, POINTS, SIZE)}, .y = {WICK_ARRAY("y", *points, POINTS, SIZE)}};
    wick_metrics before, after;
    assert_ok(wick_evaluate(m, &before, &data));
    assert_ok(wick_fit(m, &data, .epochs = 15, .quiet = true));
    assert_ok(wick_evaluate(m, &after, &data));
    assert_true(before.outputs[0].loss > 1 && after.outputs[0].loss < 0.06);
    assert_true(after.outputs[1].loss > 0.5 && after.outputs[1].loss < 2); /* four centres need log 4 in two numbers */
    wick_model_free(m);
}

/* "ana" goes on in two ways, so the next letter takes a memory of four. */
static void a_character_generator_recites_its_text(void **state) {
    (void)state;
    static const char text[] = "a banana in a cabin.";
    enum { LENGTH = sizeof text - 2, LETTERS = 128 };
    const uint8_t *letters = (const uint8_t *)text;
    wick_model *m = wick_model_new(device, NULL);
    wick_node x =
        wick_embedding(m, wick_input(m, "x", WICK_I32, WICK_SHAPE(WICK_ANY)), .vocabulary = LETTERS, .units = 16);
    x = wick_lstm(m, wick_layer_norm(m, x), .units = 24, .return_sequences = true);
    wick_output(m, wick_dense(m, x, .units = LETTERS, .activation = WICK_SOFTMAX),
                .loss = WICK_SPARSE_CATEGORICAL_CROSSENTROPY);
    assert_ok(wick_compile(m, .optimizer = WICK_ADAM, .learning_rate = 0.02F));
    wick_data data = {.x = {WICK_ARRAY(NULL, letters, 1, LENGTH)}, .y = {WICK_ARRAY(NULL, letters + 1, 1, LENGTH)}};
    assert_ok(wick_fit(m, &data, .epochs = 500, .quiet = true));

    char recited[sizeof text] = "a";
    for (int i = 0; i < LENGTH; i++) {
        int32_t letter = (unsigned char)recited[i];
        float chances[LETTERS];
        assert_ok(wick_predict_one(m, .x = {&letter}, .y = {chances}, .shapes = &WICK_SHAPE(1), .keep_state = true));
        recited[i + 1] = (char)place_of_largest(chances, LETTERS);
    }
    assert_string_equal(recited, text);
    wick_model_free(m);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_function_repeats_small_inputs_and_knows_training),
        cmocka_unit_test(a_file_only_names_a_function),
        cmocka_unit_test(mistakes_are_named),
        cmocka_unit_test(a_parameter_learns_within_its_bound),
        cmocka_unit_test(a_parameter_for_each_step_keeps_the_mask),
        cmocka_unit_test(a_part_says_when_it_loses_a_mask),
        cmocka_unit_test(weights_outlive_an_owner_that_is_left_out),
        cmocka_unit_test(parts_add_up_to_the_whole),
        cmocka_unit_test(a_siamese_network_tells_like_from_unlike),
        cmocka_unit_test(a_variational_autoencoder_learns_a_code),
        cmocka_unit_test(a_character_generator_recites_its_text),
    };
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    device = open_device((wick_device_opts){0});
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    wick_close(device);
    return failed;
}
