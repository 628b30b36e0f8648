#include "small_models.h"

#include <math.h>

wick_model *line_model(wick_device *device, wick_compile_opts opts) {
    wick_model *m = opts.model = wick_model_new(device, NULL);
    wick_node x = wick_input(m, "x", WICK_F32, WICK_SHAPE(1));
    wick_output(m, wick_dense(m, x, .name = "y", .units = 1, .no_bias = true), .loss = WICK_MSE);
    assert_ok(wick_compile_with(&opts));
    assert_ok(wick_set_weights(m, &WICK_ARRAY("y/kernel", (float[]){1}, 1, 1), 1));
    return m;
}

wick_model *text_model(wick_device *device, uint64_t seed, wick_compile_opts opts) {
    wick_model *m = opts.model = wick_model_new(device, &(wick_model_opts){.seed = seed});
    wick_node x = wick_input(m, "ids", WICK_I32, WICK_SHAPE(WICK_ANY));
    x = wick_embedding(m, x, .vocabulary = 5, .units = 2, .mask_zero = true);
    x = wick_lstm(m, x, .units = 3, .bidirectional = true);
    wick_output(m, wick_dense(m, x, .name = "class", .units = 3, .activation = WICK_SOFTMAX),
                .loss = WICK_SPARSE_CATEGORICAL_CROSSENTROPY);
    assert_ok(wick_compile_with(&opts));
    return m;
}

float weight_at(wick_model *model, const char *name, int place) {
    wick_arrays *weights = wick_get_weights(model);
    const wick_array *weight = wick_arrays_find(weights, name);
    assert_made(weight);
    float value = ((const float *)weight->values)[place];
    wick_arrays_free(weights);
    return value;
}

void assert_weights(wick_model *model, const wick_arrays *want) {
    wick_arrays *got = wick_get_weights(model);
    assert_close(got, want, 0);
    wick_arrays_free(got);
}

void assert_same_weights(wick_model *model, wick_model *reference) {
    wick_arrays *want = wick_get_weights(reference);
    assert_weights(model, want);
    wick_arrays_free(want);
}

void check_near(double got, double want, const char *file, int line) {
    if (!(fabs(got - want) <= 1e-5 * fabs(want) + 1e-7)) fail_msg("%s:%d: %.8g should be %.8g", file, line, got, want);
}
