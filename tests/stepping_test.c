/* A loop of one's own. WICK_DEVICE picks the device. */
#include "small_models.h"

#include "base/arrays.h"

#include <math.h>

static wick_device *device;
static const float ones[] = {1, 1}, zeros[2];

/* It has a weight of every role, and random numbers. */
static wick_model *mixed_model(void) {
    wick_model *m = wick_model_new(device, NULL);
    wick_node x =
        wick_dense(m, wick_input(m, "x", WICK_F32, WICK_SHAPE(3)), .name = "fixed", .units = 5, .frozen = true);
    x = wick_dropout(m, wick_batch_norm(m, x, .name = "norm", .momentum = 0.5F), .rate = 0.4F);
    wick_output(m, wick_dense(m, x, .name = "y", .units = 2, .non_negative = true), .loss = WICK_MSE);
    assert_ok(wick_compile(m, .optimizer = WICK_ADAM, .learning_rate = 0.05F, .clip_norm = 0.1F, .weight_decay = 0.1F));
    return m;
}

static void every_way_of_stepping_gives_the_same_weights(void **state) {
    enum { STEPS = 4, ROWS = 6 };
    wick_model *fitted = mixed_model(), *stepped = mixed_model(), *applied = mixed_model();
    struct sample *sample = sample_new(fitted, ROWS, 0, 1);
    (void)state;
    assert_ok(wick_fit(fitted, &sample->data, .epochs = STEPS, .no_shuffle = true));
    for (int step = 0; step < STEPS; step++) {
        wick_metrics got, want;
        assert_ok(wick_train_batch(stepped, &want, &sample->data));
        wick_arrays *gradients = wick_gradients(applied, &got, &sample->data);
        assert_made(gradients);
        assert_ok(wick_apply_gradients(applied, gradients->items, gradients->count));
        assert_near(got.loss, want.loss);
        wick_arrays_free(gradients);
    }
    assert_same_weights(stepped, fitted);
    assert_close_and_free(wick_get_weights(applied), wick_get_weights(fitted), 1e-5);
    assert_true(wick_info(stepped)->steps == STEPS && wick_info(applied)->steps == STEPS);

    assert_refused(wick_apply_gradients(applied, &WICK_ARRAY("fixed/bias", (float[5]){0}, 5), 1), "not trained");
    sample_free(sample);
    wick_model_free(fitted);
    wick_model_free(stepped);
    wick_model_free(applied);
}

static void statistics_do_not_follow_a_batch_from_before_other_steps(void **state) {
    wick_model *looked = mixed_model(), *plain = mixed_model();
    struct sample *sample = sample_new(plain, 6, 0, 1);
    (void)state;
    wick_arrays_free(wick_gradients(looked, NULL, &sample->data));
    for (int i = 0; i < 2; i++) {
        assert_ok(wick_train_batch(i ? looked : plain, NULL, &sample->data));
        assert_ok(wick_apply_gradients(i ? looked : plain, NULL, 0));
    }
    assert_same_weights(looked, plain);
    sample_free(sample);
    wick_model_free(looked);
    wick_model_free(plain);
}

static void resuming_keeps_what_was_done_after_the_best_weights_came_back(void **state) {
    wick_data data = {.x = {WICK_ARRAY("x", ones, 2)}, .y = {WICK_ARRAY("y", zeros, 2)}};
    (void)state;
    for (int steps = 0; steps < 2; steps++) {
        wick_model *model = line_model(device, (wick_compile_opts){.optimizer = WICK_SGD});
        assert_ok(wick_fit(model, &data, .patience = 5));
        assert_ok(steps ? wick_train_batch(model, NULL, &data)
                        : wick_set_weights(model, &WICK_ARRAY("y/kernel", (float[]){7}, 1, 1), 1));
        double changed = weight_at(model, "y/kernel", 0);
        assert_ok(wick_set_learning_rate(model, 0));
        assert_ok(wick_fit(model, &data, .epochs = 2, .resume = true));
        assert_near(weight_at(model, "y/kernel", 0), changed);
        wick_model_free(model);
    }
}

static void given_gradients_and_rates_are_used(void **state) {
    wick_model *model = line_model(device, (wick_compile_opts){.optimizer = WICK_SGD, .momentum = 0.5F});
    wick_data data = {.x = {WICK_ARRAY("x", ones, 2)}, .y = {WICK_ARRAY("y", zeros, 2)}};
    (void)state;
    assert_true(wick_learning_rate(model) == 0.01F);
    assert_ok(wick_set_learning_rate(model, 0.25F));
    assert_ok(wick_apply_gradients(model, &WICK_ARRAY("y/kernel", (float[]){-4}, 1, 1), 1));
    assert_near(weight_at(model, "y/kernel", 0), 2);
    assert_ok(wick_apply_gradients(model, NULL, 0));
    assert_near(weight_at(model, "y/kernel", 0), 2.5);
    assert_ok(wick_set_learning_rate(model, 0));
    assert_ok(wick_train_batch(model, NULL, &data));
    assert_near(weight_at(model, "y/kernel", 0), 2.75);

    assert_ok(wick_save(model, scratch_path("stepped")));
    wick_model *loaded = wick_load(device, scratch_path("stepped"), NULL);
    assert_true(wick_learning_rate(loaded) == 0 && wick_info(loaded)->steps == 3);
    wick_model_free(loaded);
    wick_model_free(model);
}

static void a_wrong_step_changes_nothing(void **state) {
    wick_model *model = line_model(device, (wick_compile_opts){.optimizer = WICK_ADAM});
    wick_data huge = {.x = {WICK_ARRAY("x", (float[]){1e30F}, 1)}, .y = {WICK_ARRAY("y", zeros, 1)}};
    (void)state;
    assert_refused(wick_apply_gradients(model, &WICK_ARRAY("y/kernal", ones, 1, 1), 1), "no weight named \"y/kernal\"");
    assert_refused(wick_apply_gradients(model, &WICK_ARRAY("y/kernel", ones, 2), 1), "[2]", "[1, 1]");
    assert_refused(wick_apply_gradients(model, &WICK_ARRAY("y/kernel", (float[]){NAN}, 1, 1), 1), "holds nan");
    assert_int_equal(wick_apply_gradients(model, &WICK_ARRAY("y/kernel", (float[]){1e30F}, 1, 1), 1), WICK_DIVERGED);
    assert_int_equal(wick_train_batch(model, NULL, &huge), WICK_DIVERGED);
    assert_refused(true, "diverged at step 1");
    assert_ok(wick_set_learning_rate(model, 1e30F));
    assert_int_equal(wick_apply_gradients(model, &WICK_ARRAY("y/kernel", (float[]){1e10F}, 1, 1), 1), WICK_DIVERGED);
    assert_refused(wick_set_learning_rate(model, -1), "at least 0");
    assert_refused(wick_set_learning_rate(model, NAN), "finite");
    assert_true(weight_at(model, "y/kernel", 0) == 1 && wick_info(model)->steps == 0);
    wick_model_free(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_way_of_stepping_gives_the_same_weights),
        cmocka_unit_test(statistics_do_not_follow_a_batch_from_before_other_steps),
        cmocka_unit_test(resuming_keeps_what_was_done_after_the_best_weights_came_back),
        cmocka_unit_test(given_gradients_and_rates_are_used),
        cmocka_unit_test(a_wrong_step_changes_nothing),
    };
    device = open_device((wick_device_opts){0});
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    wick_close(device);
    return failed;
}
