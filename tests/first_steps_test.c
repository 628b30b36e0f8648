/* The mistakes and the surprises of a first program. */
#include "support.h"

#include "base/random.h"

#include <string.h>
#include <sys/stat.h>

static wick_device *device;

static wick_model *classifier(int units, wick_activation_kind activation, wick_loss loss) {
    wick_model *m = wick_model_new(device, NULL);
    wick_node x = wick_batch_norm(m, wick_input(m, "x", WICK_F32, WICK_SHAPE(2)), .name = "n");
    wick_output(m, wick_dense(m, x, .name = "y", .units = units, .activation = activation), .loss = loss);
    forget_log();
    assert_ok(wick_compile(m));
    return m;
}

static void opening_without_a_card_leaves_no_error(void **state) {
    (void)state;
    assert_refused(!wick_load(device, scratch_path("absent"), NULL), "absent");
    wick_close(open_device((wick_device_opts){.name = "auto"}));
    assert_refused(true, "absent");
}

static void inputs_keep_the_order_of_their_calls(void **state) {
    (void)state;
    wick_model *m = wick_model_new(device, NULL);
    wick_node a = wick_input(m, "a", WICK_F32, WICK_SHAPE(1));
    wick_node b = wick_input(m, "b", WICK_F32, WICK_SHAPE(2));
    wick_output(m, wick_concat(m, b, a));
    assert_ok(wick_compile(m));
    float y[3];
    assert_ok(wick_predict_one(m, .x = {(float[]){1}, (float[]){2, 3}}, .y = {y}));
    assert_memory_equal(y, ((float[]){2, 3, 1}), sizeof y);
    wick_model_free(m);
}

static void a_causal_network_follows_a_series_in_any_pieces(void **state) {
    (void)state;
    enum { STEPS = 12, CHANNELS = 3, UNITS = 2 };
    float x[STEPS][CHANNELS], whole[STEPS][UNITS], pieces[STEPS][UNITS];
    for (uint64_t i = 0; i < STEPS * CHANNELS; i++) x[i / CHANNELS][i % CHANNELS] = random_unit(1, i) - 0.5F;
    for (int stride = 1; stride <= 2; stride++) {
        wick_model *m = wick_model_new(device, NULL);
        wick_node y = wick_input(m, "x", WICK_F32, WICK_SHAPE(WICK_ANY, CHANNELS));
        y = wick_conv1d(m, y, .filters = 4, .kernel = 3, .dilation = 2, .padding = WICK_CAUSAL,
                        .activation = WICK_TANH);
        y = wick_conv1d(m, y, .filters = 4, .kernel = 1, .padding = WICK_CAUSAL);
        y = wick_lstm(m, y, .units = 5, .return_sequences = true);
        wick_output(m, wick_conv1d(m, y, .filters = UNITS, .kernel = 4, .stride = stride, .padding = WICK_CAUSAL));
        assert_ok(wick_compile(m));
        assert_ok(wick_predict_one(m, .x = {x}, .y = {whole[0]}, .shapes = &WICK_SHAPE(STEPS, CHANNELS)));
        for (int at = 0, length = 0; at < STEPS; at += length) {
            length = at == 2 ? 6 : stride;
            assert_ok(wick_predict_one(m, .x = {x[at]}, .y = {pieces[at / stride]},
                                       .shapes = &WICK_SHAPE(length, CHANNELS), .keep_state = true));
        }
        int count = STEPS / stride * UNITS;
        assert_true(relative_error(&WICK_ARRAY("y", pieces[0], count), &WICK_ARRAY("y", whole[0], count)) < 1e-5);
        if (stride > 1)
            assert_refused(
                wick_predict_one(m, .x = {x}, .y = {pieces[0]}, .shapes = &WICK_SHAPE(3, CHANNELS), .keep_state = true),
                "stride of 2", "got 3");
        wick_model_free(m);
    }
}

static void resuming_a_new_model_spares_the_checkpoint(void **state) {
    (void)state;
    wick_model *first = classifier(1, WICK_LINEAR, WICK_MSE), *second = classifier(1, WICK_LINEAR, WICK_MSE);
    struct sample *sample = sample_new(first, 4, 1, 0);
    wick_fit_opts opts = {.data = &sample->data, .epochs = 3, .checkpoint = scratch_path("run"), .resume = true};
    assert_ok(wick_fit_with(first, &opts));
    assert_refused(wick_fit_with(second, &opts), "run exists", "wick_load");
    wick_model *loaded = wick_load(device, opts.checkpoint, NULL);
    assert_ok(wick_fit_with(loaded, &opts));
    assert_int_equal(wick_info(loaded)->epochs, 3);
    sample_free(sample);
    wick_model_free(first);
    wick_model_free(second);
    wick_model_free(loaded);
}

static void outputs_that_cannot_learn_are_pointed_out(void **state) {
    (void)state;
    wick_model_free(classifier(3, WICK_LINEAR, WICK_CATEGORICAL_CROSSENTROPY));
    assert_non_null(strstr(logged(), "give it a softmax"));
    wick_model_free(classifier(1, WICK_SOFTMAX, WICK_BINARY_CROSSENTROPY));
    assert_non_null(strstr(logged(), "use a sigmoid"));
    wick_model_free(classifier(1, WICK_SIGMOID, WICK_BINARY_CROSSENTROPY));
    assert_string_equal(logged(), "");
}

static void wrong_arrays_get_their_remedy(void **state) {
    (void)state;
    const float x[6] = {0, -1};
    wick_model *dense = classifier(3, WICK_SOFTMAX, WICK_CATEGORICAL_CROSSENTROPY);
    wick_model *sparse = classifier(3, WICK_SOFTMAX, WICK_SPARSE_CATEGORICAL_CROSSENTROPY);
    wick_data data = {.x = {WICK_ARRAY("x", x, 2, 2)}, .y = {WICK_ARRAY("y", x, 2)}};
    assert_refused(wick_fit(dense, &data), "must be [rows, 3]; it suits sparse_categorical_crossentropy");
    data.y[0] = WICK_ARRAY("y", x, 2, 3);
    assert_refused(wick_fit(sparse, &data), "must be [rows]; it suits categorical_crossentropy");
    assert_refused(wick_set_weights(dense, &WICK_ARRAY("n/moving_variance", x, 2), 1), "holds -1 at element 1");
    wick_model_free(dense);
    wick_model_free(sparse);

    wick_model *m = wick_model_new(device, NULL);
    assert_refused(!wick_lstm(m, wick_lstm(m, wick_input(m, "x", WICK_F32, WICK_SHAPE(3, 2)), .units = 2), .units = 2),
                   "`return_sequences`");
    wick_model_free(m);
}

static void a_shuffled_list_keeps_each_label_with_its_image(void **state) {
    (void)state;
    char name[32];
    assert_int_equal(mkdir(scratch_path("all"), 0700) || mkdir(scratch_path("all/0"), 0700) ||
                         mkdir(scratch_path("all/1"), 0700),
                     0);
    for (int i = 0; i < 40; i++) {
        snprintf(name, sizeof name, "all/%d/%02d.png", i % 2, i);
        write_file(scratch_path(name), "", 0);
    }
    wick_image_list *list = wick_list_images(scratch_path("all"), .classes = true, .shuffle = true);
    assert_made(list);
    uint64_t seen = 0;
    int ones_at_the_end = 0;
    for (int i = 0; i < list->count; i++) {
        const char *file = strrchr(list->paths[i], '/');
        assert_int_equal(list->labels[i], file[-1] - '0');
        seen |= (uint64_t)1 << ((file[1] - '0') * 10 + file[2] - '0');
        ones_at_the_end += i >= 20 && list->labels[i];
    }
    assert_int_equal(seen, ((uint64_t)1 << 40) - 1);
    assert_in_range(ones_at_the_end, 5, 15);
    wick_image_list_free(list);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(opening_without_a_card_leaves_no_error),
        cmocka_unit_test(inputs_keep_the_order_of_their_calls),
        cmocka_unit_test(a_causal_network_follows_a_series_in_any_pieces),
        cmocka_unit_test(resuming_a_new_model_spares_the_checkpoint),
        cmocka_unit_test(outputs_that_cannot_learn_are_pointed_out),
        cmocka_unit_test(wrong_arrays_get_their_remedy),
        cmocka_unit_test(a_shuffled_list_keeps_each_label_with_its_image),
    };
    device = open_device((wick_device_opts){0});
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    wick_close(device);
    return failed;
}
