/* wick_fit(): its steps, its epochs, and what it reports. WICK_DEVICE picks the device. */
#include "small_models.h"

#include "base/arrays.h"

#include <limits.h>
#include <math.h>
#include <string.h>

static wick_device *device;
static const float ones[64] = {1, 1, 1, 1}, zeros[64];

static wick_data pairs(const float *x, const float *y, int rows) {
    return (wick_data){.x = {WICK_ARRAY("x", x, rows)}, .y = {WICK_ARRAY("y", y, rows)}};
}

struct record {
    wick_model *model;
    int calls, stop_at, epoch;
    double loss, validation_loss;
};

static bool keep_epoch(void *user, const wick_epoch *epoch) {
    struct record *record = user;
    record->epoch = epoch->epoch;
    record->loss = epoch->train->loss;
    record->validation_loss = epoch->validation ? epoch->validation->loss : -1;
    return ++record->calls != record->stop_at;
}

static void the_short_last_batch_counts_by_its_rows(void **state) {
    wick_model *model = line_model(device, (wick_compile_opts){.optimizer = WICK_SGD, .learning_rate = 0.125F});
    wick_data data = pairs(ones, (float[]){0, 2, -1}, 3); /* The first two gradients cancel. */
    struct record record = {0};
    (void)state;
    assert_ok(wick_fit(model, &data, .batch_size = 2, .no_shuffle = true, .on_epoch = keep_epoch, .user = &record));
    assert_near(record.loss, (1 + 1 + 4) / 3.);
    assert_near(record.validation_loss, -1);
    assert_near(weight_at(model, "y/kernel", 0), 1 - 0.125 * 4);
    assert_int_equal(wick_info(model)->steps, 2);
    wick_model_free(model);
}

/* The gradient of each step is twice the kernel. */
static void options_of_a_step(void **state) {
    const struct {
        wick_compile_opts opts;
        double kernel;
    } cases[] = {
        {{.optimizer = WICK_SGD}, 1 - 0.01 * 2},
        {{.optimizer = WICK_SGD, .learning_rate = wick_exactly(0)}, 1},
        {{.optimizer = WICK_SGD, .learning_rate = wick_exactly(0.25F)}, 0.5},
        {{.optimizer = WICK_SGD, .clip_norm = 0.5F}, 1 - 0.01 * 0.5},
        {{.optimizer = WICK_SGD, .clip_norm = 3}, 1 - 0.01 * 2},
        {{.optimizer = WICK_SGD, .clip_norm = 0.5F, .weight_decay = 3}, 1 - 0.01 * 3 - 0.01 * 0.5},
        {{.optimizer = WICK_ADAM, .learning_rate = 0.1F, .weight_decay = 2}, 1 - 0.1 * 2 - 0.1},
        {{.learning_rate = 0.1F}, 1 - 0.1 / sqrt(0.1)},
        {{.learning_rate = 0.1F, .rho = wick_exactly(0)}, 1 - 0.1},
    };
    wick_data data = pairs(ones, zeros, 1);
    (void)state;
    for (int i = 0; i < COUNT_OF(cases); i++) {
        wick_model *model = line_model(device, cases[i].opts);
        assert_ok(wick_fit(model, &data));
        assert_near(weight_at(model, "y/kernel", 0), cases[i].kernel);
        wick_model_free(model);
    }
}

static void frozen_layers_and_weightless_losses_move_nothing(void **state) {
    wick_model *m = wick_model_new(device, NULL);
    wick_node x = wick_dense(m, wick_input(m, "x", WICK_F32, WICK_SHAPE(1)), .name = "early", .units = 1);
    wick_output(m, wick_dense(m, x, .name = "y", .units = 1, .frozen = true), .loss = WICK_MSE);
    wick_output(m, wick_dense(m, x, .name = "z", .units = 1), .loss = WICK_MSE, .weight = wick_exactly(0));
    assert_ok(wick_compile(m, .optimizer = WICK_SGD, .weight_decay = 1));
    wick_data data = pairs(ones, zeros, 4);
    data.y[1] = WICK_ARRAY("z", ones, 4);
    float frozen = weight_at(m, "y/kernel", 0), idle = weight_at(m, "z/kernel", 0);
    (void)state;
    assert_ok(wick_fit(m, &data));
    assert_true(weight_at(m, "y/kernel", 0) == frozen && weight_at(m, "y/bias", 0) == 0);
    assert_true(weight_at(m, "early/bias", 0) != 0 && weight_at(m, "z/bias", 0) == 0);
    assert_near(weight_at(m, "z/kernel", 0), 0.99 * idle);
    wick_model_free(m);
}

static void an_absent_embedding_row_keeps_moving(void **state) {
    wick_model *m = wick_model_new(device, NULL);
    wick_node x = wick_input(m, "x", WICK_I32, WICK_SHAPE(1));
    wick_output(m, wick_embedding(m, x, .name = "y", .vocabulary = 2, .units = 1), .loss = WICK_MSE);
    assert_ok(wick_compile(m, .optimizer = WICK_SGD, .learning_rate = 0.1F, .momentum = 0.5F));
    assert_ok(wick_set_weights(m, &WICK_ARRAY("y/embeddings", ones, 2, 1), 1));
    wick_data data = {.x = {WICK_ARRAY("x", ((int32_t[]){0, 1, 1}), 3)}, .y = {WICK_ARRAY("y", zeros, 3, 1)}};
    (void)state;
    assert_ok(wick_fit(m, &data, .batch_size = 1, .no_shuffle = true));
    assert_near(weight_at(m, "y/embeddings", 0), 1 - 0.2 - 0.1 - 0.05);
    wick_model_free(m);
}

static void divergence_keeps_the_step_before(void **state) {
    wick_compile_opts adam = {.optimizer = WICK_ADAM};
    wick_model *model = line_model(device, adam), *twin = line_model(device, adam);
    float x[] = {1, 2, 1e30F, 3, 4};
    wick_data all = pairs(x, zeros, 5), sound = pairs(x, zeros, 2);
    (void)state;
    assert_ok(wick_fit(model, &sound, .batch_size = 1, .no_shuffle = true));
    assert_int_equal(wick_fit(model, &all, .epochs = 3, .batch_size = 1, .no_shuffle = true), WICK_DIVERGED);
    assert_refused(true, "epoch 2, at step 3", "lower learning rate");
    assert_ok(wick_fit(twin, &sound, .epochs = 2, .batch_size = 1, .no_shuffle = true));
    assert_same_weights(model, twin);
    assert_int_equal(wick_info(model)->steps, 4);

    /* They can only stay alike if the optimizer's state is alike too. */
    assert_ok(wick_fit(model, &sound, .batch_size = 1, .no_shuffle = true));
    assert_ok(wick_fit(twin, &sound, .batch_size = 1, .no_shuffle = true));
    assert_same_weights(model, twin);
    wick_model_free(model);
    wick_model_free(twin);
}

static void a_resumed_run_has_the_same_bits(void **state) {
    const wick_compile_opts optimizers[] = {
        {.optimizer = WICK_ADAM}, {.optimizer = WICK_RMSPROP}, {.optimizer = WICK_SGD, .momentum = 0.9F}};
    (void)state;
    for (int i = 0; i < COUNT_OF(optimizers); i++) {
        wick_model *unbroken = text_model(device, 7, optimizers[i]), *first = text_model(device, 7, optimizers[i]);
        struct sample *sample = sample_new(unbroken, 7, 4, 1);
        assert_ok(wick_fit(unbroken, &sample->data, .epochs = 3, .batch_size = 3));
        assert_ok(wick_fit(first, &sample->data, .batch_size = 3));
        assert_ok(wick_save(first, scratch_path("paused")));
        wick_model *resumed = wick_load(device, scratch_path("paused"), &(wick_model_opts){.seed = 8});
        assert_ok(wick_fit(resumed, &sample->data, .epochs = 2, .batch_size = 3));
        assert_same_weights(resumed, unbroken);
        assert_true(wick_info(resumed)->epochs == 3 && wick_info(resumed)->steps == 9);
        sample_free(sample);
        wick_model_free(unbroken);
        wick_model_free(first);
        wick_model_free(resumed);
    }
}

/* Each step takes the kernel three quarters of the way to its row's target, so the kernel's digits in base 4 are the
 * order of the rows, the latest first. */
static int order_of_an_epoch(wick_model *model, bool no_shuffle) {
    wick_data data = pairs(ones, (float[]){0, 1, 2, 3}, 4);
    assert_ok(wick_set_weights(model, &WICK_ARRAY("y/kernel", zeros, 1, 1), 1));
    assert_ok(wick_fit(model, &data, .batch_size = 1, .no_shuffle = no_shuffle));
    return (int)lround(weight_at(model, "y/kernel", 0) * 256. / 3);
}

static void each_epoch_takes_every_row_once_in_a_new_order(void **state) {
    wick_model *model = line_model(device, (wick_compile_opts){.optimizer = WICK_SGD, .learning_rate = 0.375F});
    int places[4] = {0};
    (void)state;
    assert_int_equal(order_of_an_epoch(model, true), 3 << 6 | 2 << 4 | 1 << 2);
    for (int epoch = 0; epoch < 30; epoch++) {
        int order = order_of_an_epoch(model, false), rows = 0;
        for (int place = 0; place < 4; place++, order /= 4) {
            rows |= 1 << order % 4;
            places[order % 4] |= 1 << place;
        }
        assert_int_equal(rows, 15);
    }
    for (int row = 0; row < 4; row++) assert_int_equal(places[row], 15);
    wick_model_free(model);
}

static void validation_follows_each_epoch_until_the_callback_stops(void **state) {
    wick_model *model = line_model(device, (wick_compile_opts){.optimizer = WICK_SGD, .learning_rate = 0.25F});
    wick_data data = pairs(ones, zeros, 2), held_out = pairs(ones, ones, 3);
    struct record record = {.stop_at = 2};
    (void)state;
    forget_log();
    assert_ok(wick_fit(model, &data, .quiet = true));
    assert_string_equal(logged(), "");
    assert_ok(
        wick_fit(model, &data, .epochs = INT_MAX, .validation = &held_out, .on_epoch = keep_epoch, .user = &record));
    assert_true(record.calls == 2 && record.epoch == 3 && wick_info(model)->epochs == 3);
    assert_near(record.loss, 0.25 * 0.25);
    assert_near(record.validation_loss, 0.875 * 0.875);
    assert_non_null(strstr(logged(), "loss 0.0625  val_loss 0.7656\n"));
    wick_model_free(model);
}

static bool use_the_model(void *user, const wick_epoch *epoch) {
    wick_model *model = user;
    wick_data other = pairs(zeros, zeros, 64);
    wick_metrics metrics;
    wick_arrays *outputs = wick_predict(model, &other), *gradients = wick_gradients(model, NULL, &other);
    assert_made(outputs && gradients);
    wick_arrays_free(outputs);
    wick_arrays_free(gradients);
    assert_ok(wick_evaluate(model, &metrics, &other));
    assert_refused(wick_fit(model, &other), "its own callback");
    if (epoch->epoch == 1) assert_ok(wick_set_weights(model, &WICK_ARRAY("y/kernel", (float[]){8}, 1, 1), 1));
    if (epoch->epoch == 2) assert_ok(wick_save(model, scratch_path("checkpoint")));
    return true;
}

static void the_callback_may_use_the_model(void **state) {
    wick_model *model = line_model(device, (wick_compile_opts){.optimizer = WICK_SGD, .learning_rate = 0.25F});
    wick_data data = pairs(ones, zeros, 4);
    (void)state;
    assert_ok(wick_fit(model, &data, .epochs = 3, .validation = &data, .on_epoch = use_the_model, .user = model));
    wick_model *saved = wick_load(device, scratch_path("checkpoint"), NULL);
    assert_near(weight_at(saved, "y/kernel", 0), 4);
    assert_near(weight_at(model, "y/kernel", 0), 2);
    assert_true(wick_info(saved)->epochs == 2 && wick_info(model)->steps == 3);
    wick_model_free(saved);
    wick_model_free(model);
}

struct screen {
    char first_bar[256], last_line[256];
};

static void show(void *user, wick_log_kind kind, const char *line) {
    struct screen *screen = user;
    if (kind == WICK_LOG_PROGRESS && !*screen->first_bar)
        snprintf(screen->first_bar, sizeof screen->first_bar, "%s", line);
    snprintf(screen->last_line, sizeof screen->last_line, "%s", line);
}

static void the_progress_bar_goes_to_the_sink(void **state) {
    enum { ROWS = 600 };
    struct screen screen = {0};
    wick_device *watched = open_device((wick_device_opts){.log = show, .log_user = &screen});
    wick_model *model = line_model(watched, (wick_compile_opts){.learning_rate = wick_exactly(0)});
    float x[ROWS], y[ROWS] = {0};
    for (int i = 0; i < ROWS; i++) x[i] = 3;
    wick_data data = pairs(x, y, ROWS);
    (void)state;
    assert_ok(wick_fit(model, &data, .batch_size = 1, .no_bar = true));
    assert_true(!*screen.first_bar && strstr(screen.last_line, "epoch 1/1"));
    assert_ok(wick_fit(model, &data, .batch_size = 1));
    assert_true(strstr(screen.first_bar, "epoch 2/2  [#") && strstr(screen.first_bar, "/600  loss 9 "));
    assert_true(strstr(screen.last_line, "epoch 2/2") && !strchr(screen.last_line, '['));

    x[ROWS - 1] = 1e30F; /* A failure leaves no bar behind. */
    assert_int_equal(wick_fit(model, &data, .batch_size = 1, .no_shuffle = true), WICK_DIVERGED);
    assert_string_equal(screen.last_line, "");
    wick_model_free(model);
    wick_close(watched);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_short_last_batch_counts_by_its_rows),
        cmocka_unit_test(options_of_a_step),
        cmocka_unit_test(frozen_layers_and_weightless_losses_move_nothing),
        cmocka_unit_test(an_absent_embedding_row_keeps_moving),
        cmocka_unit_test(divergence_keeps_the_step_before),
        cmocka_unit_test(a_resumed_run_has_the_same_bits),
        cmocka_unit_test(each_epoch_takes_every_row_once_in_a_new_order),
        cmocka_unit_test(validation_follows_each_epoch_until_the_callback_stops),
        cmocka_unit_test(the_callback_may_use_the_model),
        cmocka_unit_test(the_progress_bar_goes_to_the_sink),
    };
    device = open_device((wick_device_opts){0});
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    wick_close(device);
    return failed;
}
