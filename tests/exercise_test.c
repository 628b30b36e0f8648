/* The exercise of docs/internals/8-a-layer.md: a gated linear unit, beside the three layers that it stands for. */
#include "support.h"

enum { FEATURES = 3, UNITS = 5, ROWS = 6, LENGTH = 4, WEIGHTS = 4 };

static const char *const glu_names[WEIGHTS] = {"y/kernel", "y/bias", "y/gate_kernel", "y/gate_bias"};
static const char *const part_names[WEIGHTS] = {"value/kernel", "value/bias", "gate/kernel", "gate/bias"};

static wick_device *device;

typedef wick_node unit_builder(wick_model *m, wick_node x);

static wick_node one_layer(wick_model *m, wick_node x) {
#ifdef wick_glu
    return wick_glu(m, x, .name = "y", .units = UNITS);
#else
    (void)m, (void)x;
    fail_msg("wick.h has no wick_glu() yet; docs/internals/8-a-layer.md says how to add it");
#endif
}

static wick_node three_layers(wick_model *m, wick_node x) {
    wick_node value = wick_dense(m, x, .name = "value", .units = UNITS);
    wick_node gate = wick_dense(m, x, .name = "gate", .units = UNITS, .activation = WICK_SIGMOID);
    return wick_multiply(m, value, gate, .name = "y");
}

/* A `masked` input is a frozen embedding, so that the unit's weights are the only ones with gradients. */
struct setting {
    wick_shape shape;
    bool masked;
    wick_loss loss;
};

static wick_model *build(unit_builder *unit, struct setting setting) {
    wick_model *m = wick_model_new(device, NULL);
    wick_node x = wick_input(m, "x", setting.masked ? WICK_I32 : WICK_F32, setting.shape);
    if (setting.masked)
        x = wick_embedding(m, x, .name = "words", .vocabulary = 9, .units = FEATURES, .mask_zero = true,
                           .frozen = true);
    wick_output(m, unit(m, x), .loss = setting.loss);
    assert_ok(wick_compile(m));
    return m;
}

/* The biases keep each output between 0 and 1, as a cross-entropy wants. */
static void set_weights(wick_model *m, const char *const names[WEIGHTS]) {
    for (int i = 0; i < WEIGHTS; i++) {
        float values[FEATURES * UNITS];
        for (int j = 0; j < FEATURES * UNITS; j++)
            values[j] = (float)((j * 5 + i * 3) % 7 - 3) / 40 + (i % 2 ? 0.7F : 0);
        wick_array bias = WICK_ARRAY(names[i], values, UNITS), kernel = WICK_ARRAY(names[i], values, FEATURES, UNITS);
        assert_ok(wick_set_weights(m, i % 2 ? &bias : &kernel, 1));
    }
}

static void assert_same_gradients(wick_model *glu, wick_model *parts, const wick_data *data) {
    wick_arrays *got = wick_gradients(glu, NULL, data), *want = wick_gradients(parts, NULL, data);
    assert_made(got && want);
    for (int i = 0; i < WEIGHTS; i++) {
        double error = relative_error(wick_arrays_find(got, glu_names[i]), wick_arrays_find(want, part_names[i]));
        if (!(error < 1e-4)) fail_msg("the gradient of %s is off by %g of its size", glu_names[i], error);
    }
    wick_arrays_free(got);
    wick_arrays_free(want);
}

static void assert_same_as_three_layers(struct setting setting) {
    wick_model *glu = build(one_layer, setting), *parts = build(three_layers, setting);
    set_weights(glu, glu_names);
    set_weights(parts, part_names);
    struct sample *sample = sample_new(parts, ROWS, LENGTH, 1);
    if (!setting.masked) /* At a masked step, a multiply layer has values of its own, which no loss sees. */
        assert_close_and_free(wick_predict(glu, &sample->data), wick_predict(parts, &sample->data), 1e-5);
    assert_same_gradients(glu, parts, &sample->data);
    sample_free(sample);
    wick_model_free(glu);
    wick_model_free(parts);
}

static void has_its_shape_and_weights(void **state) {
    (void)state;
    wick_model *m = build(one_layer, (struct setting){WICK_SHAPE(FEATURES), .loss = WICK_MSE});
    assert_memory_equal(wick_info(m)->outputs[0].shape.size, (int[]){UNITS}, sizeof(int));
    assert_int_equal(wick_info(m)->parameters, 2 * (FEATURES + 1) * UNITS);
    set_weights(m, glu_names);
    wick_model_free(m);
}

static void refuses_a_last_axis_that_varies(void **state) {
    (void)state;
    wick_model *m = wick_model_new(device, NULL);
    assert_refused(!one_layer(m, wick_input(m, "x", WICK_F32, WICK_SHAPE(WICK_ANY))), "glu", "last axis");
    wick_model_free(m);
}

static void predicts_and_learns_on_a_vector(void **state) {
    (void)state;
    assert_same_as_three_layers((struct setting){WICK_SHAPE(FEATURES), .loss = WICK_MSE});
}

static void takes_each_step_of_a_sequence(void **state) {
    (void)state;
    assert_same_as_three_layers((struct setting){WICK_SHAPE(WICK_ANY, FEATURES), .loss = WICK_MSE});
}

static void passes_a_mask_on(void **state) {
    (void)state;
    assert_same_as_three_layers((struct setting){WICK_SHAPE(LENGTH), .masked = true, .loss = WICK_MSE});
}

static void does_not_end_with_its_sigmoid(void **state) {
    (void)state;
    assert_same_as_three_layers((struct setting){WICK_SHAPE(FEATURES), .loss = WICK_BINARY_CROSSENTROPY});
}

static void is_saved_and_loaded(void **state) {
    (void)state;
    const char *path = scratch_path("glu.safetensors");
    wick_model *m = build(one_layer, (struct setting){WICK_SHAPE(FEATURES), .loss = WICK_MSE});
    assert_ok(wick_save(m, path));
    wick_model *loaded = wick_load(device, path, NULL);
    assert_made(loaded);
    assert_models_agree(loaded, m, ROWS, LENGTH, 1);
    wick_model_free(loaded);
    wick_model_free(m);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(has_its_shape_and_weights),
        cmocka_unit_test(refuses_a_last_axis_that_varies),
        cmocka_unit_test(predicts_and_learns_on_a_vector),
        cmocka_unit_test(takes_each_step_of_a_sequence),
        cmocka_unit_test(passes_a_mask_on),
        cmocka_unit_test(does_not_end_with_its_sigmoid),
        cmocka_unit_test(is_saved_and_loaded),
    };
    device = open_device((wick_device_opts){0});
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    wick_close(device);
    return failures;
}
