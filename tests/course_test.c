/* Long runs: held-out rows, sample weights, schedules, early stopping, and resuming. WICK_DEVICE picks the device. */
#include "small_models.h"

#include "base/arrays.h"

#include <math.h>
#include <string.h>

static wick_device *device;
static const float ones[] = {1, 1, 1, 1}, zeros[4];

static wick_data pairs(const float *y, int rows) {
    return (wick_data){.x = {WICK_ARRAY("x", ones, rows)}, .y = {WICK_ARRAY("y", y, rows)}};
}

static wick_model *sgd_line(float rate) {
    return line_model(device, (wick_compile_opts){.optimizer = WICK_SGD, .learning_rate = wick_exactly(rate)});
}

struct record {
    int epochs;
    double loss, validation_loss;
    float rates[8];
};

static bool keep_epoch(void *user, const wick_epoch *epoch) {
    struct record *record = user;
    record->rates[record->epochs++ % 8] = epoch->learning_rate;
    record->loss = epoch->train->loss;
    record->validation_loss = epoch->validation ? epoch->validation->loss : -1;
    return true;
}

static void the_last_rows_are_held_out(void **state) {
    wick_model *model = sgd_line(0);
    wick_data data = pairs((float[]){0, 0, 3, 5}, 4);
    struct record record = {0};
    (void)state;
    assert_ok(wick_fit(model, &data, .validation_split = 0.25F, .on_epoch = keep_epoch, .user = &record));
    assert_near(record.loss, (1 + 1 + 4) / 3.);
    assert_near(record.validation_loss, 16);
    assert_refused(wick_fit(model, &data, .validation_split = 0.1F), "none of the 4 rows for validation");
    assert_refused(wick_fit(model, &data, .validation_split = 0.9F), "none of the 4 rows for training");
    assert_refused(wick_fit(model, &data, .validation_split = 20), "`validation_split`", "below 1");
    assert_refused(wick_fit(model, &data, .validation_split = 0.5F, .validation = &data), "one or the other");
    wick_model_free(model);
}

static void sample_weights_multiply_the_loss_of_their_rows(void **state) {
    wick_model *model = sgd_line(0.125F);
    wick_data data = pairs((float[]){0, 3, 2}, 3);
    wick_metrics metrics;
    (void)state;
    data.sample_weights[0] = WICK_ARRAY("y", ((float[]){3, 0.25F, 0}), 3);
    assert_ok(wick_evaluate(model, &metrics, &data, .batch_size = 2));
    assert_near(metrics.loss, (3 * 1 + 0.25 * 4) / 3);
    assert_ok(wick_fit(model, &data));
    assert_near(weight_at(model, "y/kernel", 0), 1 - 0.125 * (3 * 2 - 0.25 * 4) / 3);

    data.sample_weights[0] = WICK_ARRAY(NULL, ((float[]){1, NAN, 1}), 3);
    assert_refused(wick_fit(model, &data), "sample weights of \"y\"", "row 1 holds a NaN");
    data.sample_weights[0] = WICK_ARRAY(NULL, ones, 4);
    assert_refused(wick_fit(model, &data), "sample weights", "4 rows", "has 3");
    data.sample_weights[0] = WICK_ARRAY(NULL, ((uint8_t[]){1, 1, 1}), 3);
    assert_refused(wick_fit(model, &data), "must be of floats");
    data.sample_weights[0] = WICK_ARRAY("z", ones, 3);
    assert_refused(wick_fit(model, &data), "no such output");
    wick_model_free(model);
}

/* With the first row counted twice and the second not at all, it is as if the first stood in for the second. */
static void weights_of_masked_steps_are_like_repeated_rows(void **state) {
    wick_model *m = wick_model_new(device, NULL);
    wick_node x = wick_input(m, "ids", WICK_I32, WICK_SHAPE(3));
    x = wick_lstm(m, wick_embedding(m, x, .vocabulary = 5, .units = 2, .mask_zero = true), .units = 3,
                  .return_sequences = true);
    wick_output(m, wick_dense(m, x, .name = "tag", .units = 5, .activation = WICK_SOFTMAX),
                .loss = WICK_SPARSE_CATEGORICAL_CROSSENTROPY);
    wick_output(m, wick_dense(m, x, .name = "size", .units = 2), .loss = WICK_MEAN);
    assert_ok(wick_compile(m));
    int32_t ids[] = {1, 2, 0, 0, 3, 4, 4, 0, 0}, repeated[] = {1, 2, 0, 1, 2, 0, 4, 0, 0};
    wick_data weighted = {.x = {WICK_ARRAY(NULL, ids, 3, 3)},
                          .y = {WICK_ARRAY(NULL, ids, 3, 3)},
                          .sample_weights = {WICK_ARRAY(NULL, ((float[]){2, 0, 1}), 3)}};
    wick_data plain = {.x = {WICK_ARRAY(NULL, repeated, 3, 3)}, .y = {WICK_ARRAY(NULL, repeated, 3, 3)}};
    wick_metrics got, want;
    (void)state;
    assert_close_and_free(wick_gradients(m, &got, &weighted), wick_gradients(m, &want, &plain), 1e-5);
    assert_near(got.loss, want.loss);

    assert_ok(wick_fit(m, &weighted, .epochs = 30, .quiet = true));
    assert_ok(wick_evaluate(m, &got, &weighted));
    weighted.sample_weights[0] = (wick_array){0};
    assert_ok(wick_evaluate(m, &want, &weighted));
    assert_true(got.outputs[0].accuracy > 0 && got.outputs[0].accuracy == want.outputs[0].accuracy);
    wick_model_free(m);
}

/* Each step of two an epoch multiplies the kernel by 1 - 2 rate. */
static void schedules_set_the_rate_of_each_step(void **state) {
    wick_data data = pairs(zeros, 2);
    const struct {
        wick_fit_opts opts;
        double factors[6];
    } cases[] = {
        {{.warmup_steps = 4}, {0.25, 0.5, 0.75, 1, 1, 1}},
        {{.schedule = WICK_COSINE}, {1, (2 + sqrt(3)) / 4, 0.75, 0.5, 0.25, (2 - sqrt(3)) / 4}},
        {{.schedule = WICK_COSINE, .warmup_steps = 3}, {1 / 3., 2 / 3., 1, 1, 0.75, 0.25}},
        {{.schedule = WICK_EXPONENTIAL}, {1, 1, 0.5, 0.5, 0.25, 0.25}},
        {{.schedule = WICK_EXPONENTIAL, .decay = 0.1F, .decay_epochs = 2}, {1, 1, 1, 1, 0.1, 0.1}},
        {{.schedule = WICK_PLATEAU}, {1, 1, 1, 1, 1, 1}},
        {{.schedule = WICK_PLATEAU, .min_delta = 5}, {1, 1, 1, 1, 0.5, 0.5}},
    };
    wick_model *model = sgd_line(0.125F); /* each run starts its schedule afresh */
    (void)state;
    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct record record = {0};
        wick_fit_opts opts = cases[i].opts;
        opts.data = &data;
        opts.epochs = 3;
        opts.batch_size = 1;
        opts.on_epoch = keep_epoch;
        opts.user = &record;
        assert_ok(wick_set_weights(model, &WICK_ARRAY("y/kernel", ones, 1, 1), 1));
        assert_ok(wick_fit_with(model, &opts));
        double kernel = 1;
        for (int step = 0; step < 6; step++) kernel *= 1 - 0.25 * cases[i].factors[step];
        assert_near(weight_at(model, "y/kernel", 0), kernel);
        assert_near(record.rates[2], 0.125 * cases[i].factors[5]);
        assert_true(wick_learning_rate(model) == 0.125F);
    }
    assert_refused(wick_fit(model, &data, .decay = 0.9F), "need a `schedule`");
    assert_refused(wick_fit(model, &data, .schedule = (wick_schedule)9), "`schedule` is 9");
    assert_refused(wick_fit(model, &data, .patience = -1), "`patience` is -1");
    wick_model_free(model);
}

/* The kernel halves in each epoch, and so passes the held-out rows' best value in the second. */
static void early_stopping_restores_the_best_weights(void **state) {
    wick_data data = pairs(zeros, 1), held_out = pairs((float[]){0.25F}, 1);
    const char *path = scratch_path("best");
    wick_model *model = sgd_line(0.25F);
    struct record record = {0};
    (void)state;
    assert_ok(wick_fit(model, &data, .validation = &held_out, .epochs = 3, .patience = 2, .checkpoint = path));
    wick_model_free(model);
    model = wick_load(device, path, NULL);
    assert_near(weight_at(model, "y/kernel", 0), 0.25);

    /* More epochs go on from the latest weights, and not from the best. */
    for (int i = 0; i < 2; i++) {
        assert_ok(wick_fit(model, &data, .validation = &held_out, .epochs = 50, .patience = 2, .resume = true,
                           .on_epoch = keep_epoch, .user = &record));
        assert_true(record.epochs == 1 && wick_info(model)->epochs == 4);
        assert_near(record.loss, 0.125 * 0.125);
        assert_near(weight_at(model, "y/kernel", 0), 0.25);
    }

    /* A new run is not held to the losses of the old. */
    assert_ok(wick_fit(model, &data, .validation = &held_out, .epochs = 50, .patience = 1));
    assert_int_equal(wick_info(model)->epochs, 6);
    assert_near(weight_at(model, "y/kernel", 0), 0.125);
    wick_model_free(model);
}

static void a_checkpoint_that_cannot_be_written_is_known_before_training(void **state) {
    wick_model *model = sgd_line(0.25F);
    wick_data data = pairs(zeros, 1);
    (void)state;
    assert_refused(wick_fit(model, &data, .checkpoint = scratch_path("absent/model")), "checkpoint", "absent/model");
    assert_int_equal(wick_info(model)->steps, 0);
    wick_model_free(model);
}

/* ---- Pausing ---- */

enum { ROWS = 14, BATCH = 3, EPOCHS = 4 };

struct interrupter {
    int batches_left, pause;
    double losses[EPOCHS + 1];
    float x[BATCH][2];
    int32_t y[BATCH];
};

static wick_status fill_and_count_down(void *user, const wick_batch *batch, wick_data *data) {
    struct interrupter *in = user;
    for (int i = 0; i < batch->count; i++) {
        in->x[i][0] = sinf((float)batch->rows[i]);
        in->x[i][1] = (float)(batch->seeds[i] % 100) / 100;
        in->y[i] = batch->rows[i] % 2;
    }
    data->x[0] = WICK_ARRAY(NULL, in->x[0], batch->count, 2);
    data->y[0] = WICK_ARRAY(NULL, in->y, batch->count);
    in->pause = --in->batches_left == 0;
    return WICK_OK;
}

static bool keep_figures(void *user, const wick_epoch *epoch) {
    struct interrupter *in = user;
    in->losses[epoch->epoch] = epoch->train->loss + epoch->train->outputs[0].accuracy + epoch->validation->loss;
    return true;
}

static wick_model *noisy_model(void) {
    wick_model *m = wick_model_new(device, &(wick_model_opts){.seed = 5});
    wick_node x = wick_dense(m, wick_input(m, "x", WICK_F32, WICK_SHAPE(2)), .units = 4);
    x = wick_dropout(m, wick_batch_norm(m, x), .rate = 0.3F);
    wick_output(m, wick_dense(m, x, .units = 1, .activation = WICK_SIGMOID), .loss = WICK_BINARY_CROSSENTROPY);
    assert_ok(wick_compile(m, .optimizer = WICK_ADAM, .learning_rate = 0.3F));
    return m;
}

/* Pauses after every so many batches, in training and in validation, and goes on from the file. Gives the last file. */
static char *run_with_pauses(struct interrupter *in, int batches, wick_schedule schedule, size_t *bytes) {
    wick_data data = {.fill = fill_and_count_down, .user = in, .rows = ROWS};
    const char *path = scratch_path("paused");
    remove(path);
    wick_model *model = noisy_model();
    do {
        in->batches_left = batches;
        in->pause = false;
        assert_ok(wick_fit(model, &data, .epochs = EPOCHS, .batch_size = BATCH, .validation_split = 0.3F,
                           .schedule = schedule, .warmup_steps = 2, .patience = 3, .checkpoint = path, .resume = true,
                           .pause = &in->pause, .on_epoch = keep_figures, .user = in));
        wick_model_free(model);
        model = wick_load(device, path, NULL);
    } while (in->pause);
    wick_model_free(model);
    return read_file(path, bytes);
}

static void a_run_that_is_paused_anywhere_has_the_same_bits(void **state) {
    (void)state;
    for (wick_schedule schedule = WICK_COSINE; schedule <= WICK_PLATEAU; schedule++) {
        struct interrupter unbroken = {0};
        size_t bytes, want_bytes;
        char *want = run_with_pauses(&unbroken, -1, schedule, &want_bytes);
        for (int batches = 2; batches <= 5; batches++) {
            struct interrupter broken = {0};
            char *got = run_with_pauses(&broken, batches, schedule, &bytes);
            assert_int_equal(bytes, want_bytes);
            assert_memory_equal(got, want, bytes);
            assert_memory_equal(broken.losses, unbroken.losses, sizeof broken.losses);
            free(got);
        }
        free(want);
    }
}

static void an_epoch_that_is_divided_anew_starts_again(void **state) {
    struct interrupter in = {.batches_left = 2};
    wick_data data = {.fill = fill_and_count_down, .user = &in, .rows = ROWS};
    wick_model *model = noisy_model();
    (void)state;
    assert_ok(wick_fit(model, &data, .batch_size = 3, .pause = &in.pause));
    assert_true(wick_info(model)->steps == 2 && wick_info(model)->epochs == 0);
    forget_log();
    assert_ok(wick_fit(model, &data, .batch_size = 2, .resume = true));
    assert_non_null(strstr(logged(), "in batches of 3, so it starts again"));
    assert_true(wick_info(model)->steps == 2 + ROWS / 2 && wick_info(model)->epochs == 1);
    wick_model_free(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_last_rows_are_held_out),
        cmocka_unit_test(sample_weights_multiply_the_loss_of_their_rows),
        cmocka_unit_test(weights_of_masked_steps_are_like_repeated_rows),
        cmocka_unit_test(schedules_set_the_rate_of_each_step),
        cmocka_unit_test(early_stopping_restores_the_best_weights),
        cmocka_unit_test(a_checkpoint_that_cannot_be_written_is_known_before_training),
        cmocka_unit_test(a_run_that_is_paused_anywhere_has_the_same_bits),
        cmocka_unit_test(an_epoch_that_is_divided_anew_starts_again),
    };
    device = open_device((wick_device_opts){0});
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    wick_close(device);
    return failed;
}
