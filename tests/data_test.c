/* The forms that data may take, the refusal of wrong data, and what is measured on it. WICK_DEVICE picks the device. */
#include "small_models.h"

#include "base/arrays.h"

#include <math.h>

static wick_device *device;

/* A model whose output is its input, so that a test chooses the predictions. */
static wick_model *echo_model(wick_shape shape, wick_loss loss) {
    wick_model *m = wick_model_new(device, NULL);
    wick_output(m, wick_input(m, "x", WICK_F32, shape), .loss = loss);
    assert_ok(wick_compile(m));
    return m;
}

static void assert_predicts(wick_model *model, wick_array x, wick_array want) {
    wick_arrays *got = wick_predict(model, &(wick_data){.x = {x}}, .batch_size = 2);
    assert_close(got, &(wick_arrays){1, &want}, 1e-5);
    wick_arrays_free(got);
}

static wick_metrics evaluate(wick_model *model, wick_array x, wick_array y, int batch) {
    wick_metrics metrics;
    assert_ok(wick_evaluate(model, &metrics, (&(wick_data){.x = {x}, .y = {y}}), .batch_size = batch));
    return metrics;
}

static void bad_ids_and_labels_change_no_weight(void **state) {
    wick_model *model = text_model(device, 0, (wick_compile_opts){0});
    wick_arrays *before = wick_get_weights(model);
    int32_t ids[] = {1, 2, 3, 4, 1, 5}, labels[] = {0, 1, 3};
    wick_data data = {.x = {WICK_ARRAY(NULL, ids, 3, 2)}, .y = {WICK_ARRAY(NULL, labels, 3)}};
    (void)state;
    assert_refused(wick_fit(model, &data, .batch_size = 1), "input \"ids\"", "row 2 holds the id 5", "0 to 4");
    ids[5] = -1;
    assert_refused(!wick_predict(model, &data), "row 2 holds the id -1");
    ids[5] = 0;
    assert_refused(wick_fit(model, &data, .batch_size = 1), "\"class\"", "row 2 holds the label 3", "0 to 2");
    wick_data good = {.x = {WICK_ARRAY(NULL, ids, 2, 2)}, .y = {WICK_ARRAY(NULL, labels, 2)}};
    assert_refused(wick_fit(model, &good, .validation = &data), "the validation data", "label 3");
    data.x[0].type = WICK_F32;
    assert_refused(wick_fit(model, &data), "each id must be an integer");
    assert_weights(model, before);
    assert_int_equal(wick_info(model)->steps, 0);
    wick_arrays_free(before);
    wick_model_free(model);
}

static void a_nan_is_traced_to_its_row(void **state) {
    wick_model *model = echo_model(WICK_SHAPE(2), WICK_MSE);
    float x[] = {0, 0, 0, NAN, 0, 0}, y[] = {0, 0, 0, 0, -INFINITY, 0};
    wick_data data = {.x = {WICK_ARRAY("x", x, 3, 2)}, .y = {WICK_ARRAY("x", y, 3, 2)}};
    (void)state;
    assert_refused(wick_fit(model, &data), "the input \"x\"", "row 1 holds a NaN, at element 1");
    x[3] = 0;
    assert_refused(wick_fit(model, &data), "the target of \"x\"", "row 2 holds an infinity");
    wick_model_free(model);
}

static void arrays_must_match_the_model_and_each_other(void **state) {
    wick_model *m = wick_model_new(device, NULL);
    wick_node a = wick_input(m, "a", WICK_F32, WICK_SHAPE(WICK_ANY, 1));
    wick_node b = wick_input(m, "b", WICK_F32, WICK_SHAPE(WICK_ANY, 1));
    wick_output(m, wick_concat(m, a, b, .name = "y"), .loss = WICK_MSE);
    assert_ok(wick_compile(m));
    float v[32] = {0};
    wick_array as = WICK_ARRAY("a", v, 4, 3), bs = WICK_ARRAY("b", v, 4, 3, 1), ys = WICK_ARRAY("y", v, 4, 3, 2);
    const struct {
        wick_array a, b, y;
        const char *words[2];
    } cases[] = {
        {as, WICK_ARRAY("b", v, 5, 3), ys, {"\"b\": the array has 5 rows", "\"a\" has 4"}},
        {as, bs, WICK_ARRAY("y", v, 2, 3, 2), {"\"y\": the array has 2 rows", "\"a\" has 4"}},
        {as, bs, WICK_ARRAY("y", v, 4, 3, 1), {"[4, 3, 1]", "[rows, 3, 2]"}},
        {as, bs, WICK_ARRAY("y", v, 4, 2), {"[4, 2]", "[rows, 3, 2]"}},
        {as, WICK_ARRAY("b", v, 4, 2), ys, {"layer \"y\" (concat)", "[3, 1] and another [2, 1]"}},
        {WICK_ARRAY("a", v, 4, 0), bs, ys, {"[4, 0]", "[rows, any, 1]"}},
        {WICK_ARRAY("a", v, 0, 3), bs, ys, {"\"a\"", "no rows"}},
        {WICK_ARRAY("a", v, 4, WICK_ANY), bs, ys, {"[4, any]", "real sizes"}},
        {WICK_ARRAY("a", (float *)NULL, 4, 3), bs, ys, {"\"a\"", "NULL"}},
        {WICK_ARRAY("c", v, 4, 3), bs, ys, {"\"c\"", "it has a, b"}},
        {WICK_ARRAY(NULL, v, 4, 3), bs, ys, {"needs a name", "a, b"}},
        {as, as, ys, {"\"a\"", "twice"}},
        {as, {0}, ys, {"no array", "\"b\""}},
        {as, bs, {0}, {"no array", "\"y\""}},
    };
    (void)state;
    for (int i = 0; i < COUNT_OF(cases); i++) {
        wick_data data = {.x = {cases[i].a, cases[i].b}, .y = {cases[i].y}};
        assert_refused(wick_fit(m, &data), cases[i].words[0], cases[i].words[1]);
    }
    wick_data data = {.x = {bs, as}, .y = {ys}};
    assert_refused(wick_fit(m, NULL), "the data is NULL");
    assert_refused(wick_fit(m, &data, .batch_size = -1), "`batch_size` is -1");
    assert_refused(wick_fit(m, &data, .epochs = -1), "`epochs` is -1");
    assert_ok(wick_fit(m, &data));
    wick_model_free(m);
}

static void bytes_are_pixels_and_integers_keep_their_values(void **state) {
    wick_model *model = echo_model(WICK_SHAPE(1), WICK_MAE);
    uint8_t bytes[] = {0, 51, 255};
    float scaled[] = {0, 0.2F, 1}, whole[] = {-2, 0, 300};
    (void)state;
    assert_predicts(model, WICK_ARRAY("x", bytes, 3), WICK_ARRAY("x", scaled, 3, 1));
    assert_predicts(model, WICK_ARRAY("x", ((int32_t[]){-2, 0, 300}), 3), WICK_ARRAY("x", whole, 3, 1));
    assert_near(evaluate(model, WICK_ARRAY("x", (float[3]){0}, 3), WICK_ARRAY("x", bytes, 3), 2).loss, 0.4);
    wick_model_free(model);

    model = echo_model(WICK_SHAPE(1), WICK_BINARY_CROSSENTROPY);
    wick_data flags = {.x = {WICK_ARRAY("x", scaled, 3)}, .y = {WICK_ARRAY("x", ((uint8_t[]){0, 1, 1}), 3)}};
    assert_refused(wick_fit(model, &flags), "bytes of 0 and 1", "1/255");
    flags.y[0].values = bytes;
    assert_ok(wick_fit(model, &flags));
    wick_model_free(model);
}

static void rows_may_overlap_or_lie_apart(void **state) {
    wick_model *model = echo_model(WICK_SHAPE(2), WICK_MSE);
    float series[] = {1, 2, 3, 4, 5}, apart[] = {1, 2, NAN, 2, 3, NAN, 3, 4}, windows[] = {1, 2, 2, 3, 3, 4};
    wick_array x = {"x", series, WICK_F32, {2, {3, 2}}, 1}, y = {"x", apart, WICK_F32, {2, {3, 2}}, 3};
    (void)state;
    assert_predicts(model, x, WICK_ARRAY("x", windows, 3, 2));
    assert_predicts(model, y, WICK_ARRAY("x", windows, 3, 2));
    wick_model_free(model);

    wick_model *strided = line_model(device, (wick_compile_opts){0}),
               *packed = line_model(device, (wick_compile_opts){0});
    y.shape = x.shape = WICK_SHAPE(3);
    y.values = apart + 1;
    y.name = "y";
    assert_ok(wick_fit(strided, (&(wick_data){.x = {x}, .y = {y}}), .epochs = 2, .batch_size = 2));
    assert_ok(wick_fit(packed, (&(wick_data){.x = {x}, .y = {WICK_ARRAY("y", series + 1, 3)}}), .epochs = 2,
                       .batch_size = 2));
    assert_same_weights(strided, packed);
    wick_model_free(strided);
    wick_model_free(packed);
}

/* Masked steps count for nothing, in either direction, so every padding of a text has the same answer. */
static void lengths_may_change_between_calls(void **state) {
    wick_model *model = text_model(device, 1, (wick_compile_opts){0});
    wick_arrays *want = wick_predict(model, &(wick_data){.x = {WICK_ARRAY("ids", ((uint8_t[]){3, 1, 4}), 1, 3)}});
    (void)state;
    assert_made(want);
    for (int length = 24; length >= 3; length--) {
        int32_t ids[24] = {0};
        ids[length % 2 && length > 3] = 3;
        ids[length / 2] = 1;
        ids[length - 1] = 4;
        assert_predicts(model, WICK_ARRAY("ids", ids, 1, length), want->items[0]);
    }
    wick_arrays_free(want);
    wick_model_free(model);
}

static void accuracy_is_the_share_of_right_answers(void **state) {
    float p[] = {0.9F, 0.1F, 0.4F, 0.6F, 0.8F, 0.2F}, hot[] = {1, 0, 1, 0, 1, 0};
    wick_array x = WICK_ARRAY("x", p, 3, 2), y = WICK_ARRAY("x", hot, 3, 2);
    (void)state;
    for (wick_loss loss = WICK_MAE; loss <= WICK_SPARSE_CATEGORICAL_CROSSENTROPY; loss++) {
        wick_model *model = echo_model(WICK_SHAPE(2), loss);
        bool sparse = loss == WICK_SPARSE_CATEGORICAL_CROSSENTROPY;
        wick_metrics metrics = evaluate(model, x, sparse ? WICK_ARRAY("x", (int32_t[3]){0}, 3) : y, 2);
        assert_near(metrics.loss, loss == WICK_MAE ? 0.3 : -log(0.9 * 0.4 * 0.8) / 3);
        if (loss == WICK_MAE)
            assert_true(isnan(metrics.outputs[0].accuracy));
        else
            assert_near(metrics.outputs[0].accuracy, 2. / 3);
        wick_model_free(model);
    }
}

/* Id n has the loss n * n. A batch's loss is the mean over its live positions, and counts by its rows. */
static void masked_losses_over_several_batches(void **state) {
    wick_model *m = wick_model_new(device, NULL);
    wick_node x = wick_input(m, "ids", WICK_I32, WICK_SHAPE(2));
    wick_output(m, wick_embedding(m, x, .name = "y", .vocabulary = 4, .units = 1, .mask_zero = true), .loss = WICK_MSE,
                .weight = 0.5F);
    assert_ok(wick_compile(m));
    assert_ok(wick_set_weights(m, &WICK_ARRAY("y/embeddings", ((float[]){100, 1, 2, 3}), 4, 1), 1));
    int32_t ids[] = {1, 2, 0, 2, 0, 0, 0, 0, 3, 0};
    wick_array inputs = WICK_ARRAY("ids", ids, 5, 2), targets = WICK_ARRAY("y", (float[10]){0}, 5, 2);
    (void)state;
    assert_near(evaluate(m, inputs, targets, 5).outputs[0].loss, (1 + 4 + 4 + 9) / 4.);
    assert_near(evaluate(m, inputs, targets, 2).outputs[0].loss, (2 * 3 + 2 * 0 + 1 * 9) / 5.);
    assert_near(evaluate(m, inputs, targets, 2).loss, 1.5);
    wick_model_free(m);
}

static void a_model_without_a_loss_only_predicts(void **state) {
    wick_model *model = echo_model(WICK_SHAPE(1), WICK_NO_LOSS);
    wick_array x = WICK_ARRAY("x", (float[]){7}, 1, 1);
    (void)state;
    assert_refused(wick_fit(model, &(wick_data){.x = {x}}), "can only predict");
    assert_predicts(model, x, x);
    wick_model_free(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_ids_and_labels_change_no_weight),
        cmocka_unit_test(a_nan_is_traced_to_its_row),
        cmocka_unit_test(arrays_must_match_the_model_and_each_other),
        cmocka_unit_test(bytes_are_pixels_and_integers_keep_their_values),
        cmocka_unit_test(rows_may_overlap_or_lie_apart),
        cmocka_unit_test(lengths_may_change_between_calls),
        cmocka_unit_test(accuracy_is_the_share_of_right_answers),
        cmocka_unit_test(masked_losses_over_several_batches),
        cmocka_unit_test(a_model_without_a_loss_only_predicts),
    };
    device = open_device((wick_device_opts){0});
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    wick_close(device);
    return failed;
}
