/* What a compiled model is made of: its names, its first weights, and its summary. */
#include "support.h"

#include "base/arrays.h"

#include <math.h>
#include <string.h>

static wick_device *device;

static wick_model *ticket_model(uint64_t seed, bool body_first) {
    wick_model *m = wick_model_new(device, &(wick_model_opts){.seed = seed});
    wick_node texts[2];
    for (int i = 0; i < 2; i++) {
        int is_body = i != body_first;
        wick_node ids = wick_input(m, is_body ? "body" : "title", WICK_I32, WICK_SHAPE(WICK_ANY));
        texts[is_body] =
            wick_lstm(m, wick_embedding(m, ids, .vocabulary = 2000, .units = 64), .units = is_body ? 32 : 128);
    }
    wick_node features = wick_concat(m, texts[0], texts[1], wick_input(m, "tag", WICK_F32, WICK_SHAPE(12)));
    wick_output(m, wick_dense(m, features, .name = "priority", .units = 1));
    wick_output(m, wick_dense(m, features, .name = "d\xC3\xA9partement", .units = 4, .frozen = true));
    assert_ok(wick_compile(m));
    return m;
}

static wick_arrays *weights_of(wick_model *model) {
    wick_arrays *weights = wick_get_weights(model);
    assert_made(weights);
    wick_model_free(model);
    return weights;
}

static const float *values_of(const wick_arrays *weights, const char *name, wick_shape shape) {
    const wick_array *array = wick_arrays_find(weights, name);
    assert_made(array);
    assert_true(same_shape(array->shape, shape));
    return array->values;
}

static void the_summary_counts_the_parameters(void **state) {
    char text[2048] = "";
    FILE *file = fmemopen(text, sizeof text, "w");
    wick_model *model = ticket_model(0, false);
    (void)state;
    assert_int_equal(wick_info(model)->parameters, 368097);
    assert_int_equal(wick_info(model)->inputs[1].id_limit, 2000);
    assert_ok(wick_summary(model, file));
    fclose(file);
    assert_string_equal(text, "layer        type       output     parameters  inputs\n"
                              "title        input      [any]               0\n"
                              "body         input      [any]               0\n"
                              "tag          input      [12]                0\n"
                              "embedding    embedding  [any, 64]     128,000  title\n"
                              "lstm         lstm       [128]          98,816  embedding\n"
                              "embedding_1  embedding  [any, 64]     128,000  body\n"
                              "lstm_1       lstm       [32]           12,416  embedding_1\n"
                              "concat       concat     [172]               0  lstm, lstm_1, tag\n"
                              "priority     dense      [1]               173  concat\n"
                              "d\xC3\xA9partement  dense      [4]               692  concat\n"
                              "368,097 parameters (1.4 MiB), of which 367,405 are trainable\n");
    file = fmemopen(text, 16, "w");
    assert_refused(wick_summary(model, file), "cannot write the summary");
    fclose(file);
    wick_model_free(model);
}

static void weights_follow_the_seed_and_not_the_order_of_calls(void **state) {
    wick_arrays *first = weights_of(ticket_model(1, false)), *swapped = weights_of(ticket_model(1, true));
    wick_arrays *other = weights_of(ticket_model(2, false));
    (void)state;
    assert_close(swapped, first, 0);
    assert_true(relative_error(&other->items[0], &first->items[0]) > 1);
    assert_true(relative_error(wick_arrays_find(first, "embedding_1/embeddings"), &first->items[0]) > 1);
    wick_arrays_free(first);
    wick_arrays_free(swapped);
    wick_arrays_free(other);
}

static void automatic_names_avoid_given_ones_and_unused_layers(void **state) {
    wick_model *m = wick_model_new(device, NULL);
    wick_node x = wick_input(m, "dense", WICK_F32, WICK_SHAPE(1));
    (void)state;
    wick_dense(m, x, .name = "spare", .units = 7);
    wick_output(m, wick_dense(m, wick_dense(m, x, .units = 1), .units = 1));
    assert_ok(wick_compile(m));
    assert_string_equal(wick_info(m)->outputs[0].name, "dense_2");
    assert_int_equal(wick_info(m)->parameters, 4);
    assert_non_null(strstr(logged(), "layer \"spare\" (dense) leads to no output"));
    wick_model_free(m);
}

/* The bounds on the mean and the variance are five standard errors. */
static void assert_uniform(const wick_arrays *weights, const char *name, wick_shape shape, double limit) {
    const float *values = values_of(weights, name, shape);
    double count = (double)wick_elements(shape), sum = 0, squares = 0, most = 0;
    for (size_t i = 0; i < wick_elements(shape); i++) {
        sum += values[i] / limit;
        squares += pow(values[i] / limit, 2);
        most = fmax(most, fabs(values[i] / limit));
    }
    assert_true(most > 0.99 && most < 1 + 1e-6);
    assert_true(fabs(sum / count) < 5 * sqrt(1. / 3 / count));
    assert_true(fabs(squares / count - 1. / 3) < 5 * sqrt(4. / 45 / count));
}

static void kernels_start_as_in_keras(void **state) {
    wick_model *m = wick_model_new(device, NULL);
    wick_node x = wick_conv2d(m, wick_input(m, "x", WICK_F32, WICK_SHAPE(8, 8, 16)), .filters = 40, .kernel = {3, 5});
    (void)state;
    wick_output(m, wick_dense(m, wick_conv2d_transpose(m, x, .filters = 30, .kernel = {2}), .units = 200));
    assert_ok(wick_compile(m));
    wick_arrays *weights = weights_of(m);
    assert_uniform(weights, "conv2d/kernel", WICK_SHAPE(3, 5, 16, 40), sqrt(6. / (15 * (16 + 40))));
    assert_uniform(weights, "conv2d_transpose/kernel", WICK_SHAPE(2, 2, 30, 40), sqrt(6. / (4 * (30 + 40))));
    assert_uniform(weights, "dense/kernel", WICK_SHAPE(30, 200), sqrt(6. / (30 + 200)));
    assert_memory_equal(values_of(weights, "conv2d/bias", WICK_SHAPE(40)), (float[40]){0}, sizeof(float[40]));
    wick_arrays_free(weights);
}

static void lstms_and_embeddings_start_as_in_keras(void **state) {
    wick_arrays *weights = weights_of(ticket_model(3, false));
    const float *bias = values_of(weights, "lstm/bias", WICK_SHAPE(512));
    const float *rows = values_of(weights, "lstm/recurrent_kernel", WICK_SHAPE(128, 512));
    (void)state;
    assert_uniform(weights, "embedding/embeddings", WICK_SHAPE(2000, 64), 0.05);
    assert_uniform(weights, "lstm/kernel", WICK_SHAPE(64, 512), sqrt(6. / (64 + 512)));
    for (int i = 0; i < 512; i++) assert_true(bias[i] == (i / 128 == 1));
    for (int a = 0; a < 128; a++)
        for (int b = 0; b <= a; b++) {
            double dot = 0;
            for (int i = 0; i < 512; i++) dot += (double)rows[a * 512 + i] * rows[b * 512 + i];
            assert_true(fabs(dot - (a == b)) < 1e-5);
        }
    wick_arrays_free(weights);
}

static void a_wrong_weight_changes_none(void **state) {
    wick_model *model = ticket_model(0, false);
    wick_arrays *before = wick_get_weights(model);
    float values[172] = {1, 2, NAN};
    wick_array pair[] = {WICK_ARRAY("priority/bias", values, 1), WICK_ARRAY("priority/weight", values, 1)};
    (void)state;
    assert_refused(wick_set_weights(model, pair, 2), "no weight named \"priority/weight\"");
    pair[1] = WICK_ARRAY("priority/kernel", values, 1, 172);
    assert_refused(wick_set_weights(model, pair, 2), "[1, 172]", "[172, 1]");
    pair[1] = WICK_ARRAY("priority/kernel", (int32_t[172]){0}, 172, 1);
    assert_refused(wick_set_weights(model, pair, 2), "float32");
    pair[1] = WICK_ARRAY("priority/kernel", values, 172, 1);
    assert_refused(wick_set_weights(model, pair, 2), "nan at element 2");
    assert_refused(wick_set_weights(model, NULL, 1), "NULL");
    assert_refused(wick_set_weights(model, pair, -1), "-1");
    wick_arrays *after = weights_of(model);
    assert_close(after, before, 0);
    wick_arrays_free(before);
    wick_arrays_free(after);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_summary_counts_the_parameters),
        cmocka_unit_test(weights_follow_the_seed_and_not_the_order_of_calls),
        cmocka_unit_test(automatic_names_avoid_given_ones_and_unused_layers),
        cmocka_unit_test(kernels_start_as_in_keras),
        cmocka_unit_test(lstms_and_embeddings_start_as_in_keras),
        cmocka_unit_test(a_wrong_weight_changes_none),
    };
    device = open_device((wick_device_opts){.name = "cpu"});
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    wick_close(device);
    return failed;
}
