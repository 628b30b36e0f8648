#include "workloads.h"

#include <string.h>

wick_model *bench_model(wick_device *device, const char *name) {
    char path[512];
    snprintf(path, sizeof path, "%s/bench/models/%s.json", WICK_SOURCE, name);
    wick_model *model = wick_load(device, path, NULL);
    assert_made(model);
    return model;
}

wick_model *tagger(wick_device *device) {
    wick_model *m = wick_model_new(device, NULL);
    wick_node x = wick_input(m, "words", WICK_I32, WICK_SHAPE(WICK_ANY));
    x = wick_embedding(m, x, .name = "vectors", .vocabulary = 20, .units = 256, .mask_zero = true);
    x = wick_lstm(m, x, .name = "reader", .units = 4, .return_sequences = true);
    wick_output(m, wick_dense(m, x, .name = "tags", .units = 3, .activation = WICK_SOFTMAX),
                .loss = WICK_SPARSE_CATEGORICAL_CROSSENTROPY);
    wick_output(m, wick_flatten(m, wick_input(m, "ballast", WICK_F32, WICK_SHAPE(1 << 15))));
    assert_ok(wick_compile(m, .optimizer = WICK_SGD, .learning_rate = 1, .momentum = 0.5F));
    return m;
}

wick_arrays *weight_changes(wick_model *model, wick_fit_opts opts) {
    wick_arrays *before = wick_get_weights(model);
    assert_made(before);
    opts.quiet = true;
    wick_arrays *changes = wick_fit_with(model, &opts) ? NULL : wick_get_weights(model);
    for (int i = 0; changes && i < changes->count; i++)
        for (size_t k = 0; k < wick_elements(changes->items[i].shape); k++)
            ((float *)changes->items[i].values)[k] -= ((const float *)before->items[i].values)[k];
    wick_arrays_free(before);
    return changes;
}

void assert_same_changes(wick_arrays *got, const wick_arrays *want) {
    assert_close(got, want, 1e-2);
    wick_arrays_free(got);
}

int times_logged(const char *text) {
    int times = 0;
    for (const char *at = logged(); (at = strstr(at, text)); at++) times++;
    return times;
}
