/* What the conformance cases cannot show of the layers that draw random numbers or use the batch's statistics. */
#include "support.h"

#include "base/host.h"
#include "base/random.h"

#include <math.h>
#include <string.h>

static wick_device *device;

static const float *values_of(const wick_arrays *arrays, const char *name) {
    const wick_array *array = wick_arrays_find(arrays, name);
    assert_made(array);
    return array->values;
}

enum { DRAWN = 20000 };

WICK_FUNCTION(product, 2, {
    slope[0] = x[1];
    slope[1] = x[0];
    return x[0] * x[1];
});

/* The gradient of "seen" is the sum over the rows of what the layer gives in training, over the number of elements. */
static wick_model *seeing_model(wick_device *on, float rate, float stddev, uint64_t seed) {
    wick_model *m = wick_model_new(on, &(wick_model_opts){.seed = seed});
    wick_node x = wick_input(m, "x", WICK_F32, WICK_SHAPE(DRAWN));
    x = wick_gaussian_noise(m, wick_dropout(m, x, .rate = rate), .stddev = stddev);
    x = wick_apply(m, product, x, wick_parameter(m, .name = "seen", .shape = {1, {DRAWN}}, .value = 1), .name = "y");
    wick_output(m, x, .loss = WICK_MEAN, .weight = DRAWN);
    assert_ok(wick_compile(m, .optimizer = WICK_SGD, .learning_rate = wick_exactly(0)));
    return m;
}

static wick_data ones(int rows) {
    static float values[8 * DRAWN];
    for (int i = 0; i < rows * DRAWN; i++) values[i] = 1;
    return (wick_data){.x = {WICK_ARRAY("x", values, rows, DRAWN)}};
}

static wick_arrays *seen(wick_model *m, int rows) {
    wick_data data = ones(rows);
    wick_arrays *gradients = wick_gradients(m, NULL, &data);
    assert_made(gradients);
    return gradients;
}

/* The mean of ((a - mean) (b - mean))^power. */
static double moment(const float *a, const float *b, double mean, int power) {
    double sum = 0;
    for (int i = 0; i < DRAWN - 1; i++) sum += pow((a[i] - mean) * (b[i] - mean), power);
    return sum / (DRAWN - 1);
}

/* The bounds are about four standard errors. */
static void dropout_drops_its_share_independently(void **state) {
    (void)state;
    wick_model *m = seeing_model(device, 0.25F, 0, 1);
    wick_data data = ones(1);
    wick_arrays *first = seen(m, 1), *pair = seen(m, 2), *predicted = wick_predict(m, &data);
    assert_ok(wick_fit(m, &data, .quiet = true));
    wick_arrays *second = seen(m, 1);
    const float *y = values_of(first, "seen/value");
    int dropped = 0;
    for (int i = 0; i < DRAWN; i++) {
        dropped += y[i] == 0;
        assert_true(y[i] == 0 || fabsf(y[i] - 1 / 0.75F) < 1e-6F);
        assert_true(values_of(predicted, "y")[i] == 1);
    }
    const float *two_rows = values_of(pair, "seen/value");
    assert_in_range(dropped, DRAWN / 4 - 250, DRAWN / 4 + 250);
    assert_true(fabs(moment(y, y + 1, 1, 1)) < 0.01);
    assert_true(fabs(moment(y, values_of(second, "seen/value"), 1, 1)) < 0.01);
    assert_true(fabs(moment(two_rows, two_rows, 1, 1) - 1 / 6.0) < 0.01); /* half of one row's variance */
    wick_arrays *all[] = {first, second, pair, predicted};
    for (int i = 0; i < 4; i++) wick_arrays_free(all[i]);
    wick_model_free(m);
}

static void noise_is_normal(void **state) {
    (void)state;
    wick_model *m = seeing_model(device, 0, 2, 2);
    wick_arrays *gradients = seen(m, 1);
    const float *y = values_of(gradients, "seen/value");
    double mean = 0;
    int within_one = 0;
    for (int i = 0; i < DRAWN; i++) mean += y[i] / (double)DRAWN, within_one += fabsf(y[i] - 1) < 2;
    assert_true(fabs(mean - 1) < 0.06);
    assert_true(fabs(moment(y, y, 1, 1) / 4 - 1) < 0.04);
    assert_true(fabs(moment(y, y, 1, 2) / 16 - 3) < 0.3);
    assert_true(fabs(moment(y, y + 1, 1, 1) / 4) < 0.03);
    assert_true(fabs(within_one / (double)DRAWN - 0.6827) < 0.014);
    wick_arrays_free(gradients);
    wick_model_free(m);
}

static void draws_follow_the_seed_and_nothing_else(void **state) {
    (void)state;
    wick_device *plain = open_device((wick_device_opts){"cpu", .threads = 1});
    wick_model *m = seeing_model(device, 0.5F, 1, 3), *same = seeing_model(plain, 0.5F, 1, 3);
    wick_model *other = seeing_model(plain, 0.5F, 1, 4);
    assert_close_and_free(seen(m, 7), seen(same, 7), 1e-5);
    wick_arrays *a = seen(same, 1), *b = seen(other, 1);
    assert_true(fabs(moment(values_of(a, "seen/value"), values_of(b, "seen/value"), 1, 1)) < 0.06);
    wick_arrays_free(a);
    wick_arrays_free(b);
    wick_model_free(m);
    wick_model_free(same);
    wick_model_free(other);
    wick_close(plain);
}

static wick_model *norm_model(wick_device *on, wick_shape shape, float momentum) {
    wick_model *m = wick_model_new(on, NULL);
    wick_node x = wick_input(m, "x", WICK_F32, shape);
    wick_output(m, wick_batch_norm(m, x, .name = "n", .momentum = wick_exactly(momentum)), .loss = WICK_MSE);
    assert_ok(wick_compile(m, .optimizer = WICK_SGD, .weight_decay = 0.5F, .clip_norm = 0.001F));
    return m;
}

/* Decay and clipping leave the statistics alone. */
static void batch_norm_is_exact_far_from_zero(void **state) {
    (void)state;
    enum { ROWS = 3000 };
    static float x[ROWS][3], y[ROWS][3];
    double mean = 0, variance = 0;
    for (int i = 0; i < ROWS; i++) x[i][2] = 10000 + random_unit(1, (uint64_t)i), mean += x[i][2] / (double)ROWS;
    for (int i = 0; i < ROWS; i++) variance += pow(x[i][2] - mean, 2) / ROWS;
    wick_model *m = norm_model(device, WICK_SHAPE(3), 0);
    wick_data data = {.x = {WICK_ARRAY("x", *x, ROWS, 3)}, .y = {WICK_ARRAY("n", *y, ROWS, 3)}};
    assert_ok(wick_fit(m, &data, .batch_size = ROWS, .quiet = true));
    wick_arrays *weights = wick_get_weights(m);
    assert_true(fabs(values_of(weights, "n/moving_mean")[2] - mean) < 1e-3);
    assert_true(fabs(values_of(weights, "n/moving_variance")[2] / variance - 1) < 1e-4);
    assert_true(values_of(weights, "n/moving_variance")[0] == 0);
    assert_int_equal(wick_info(m)->trainable_parameters, 6);
    wick_arrays_free(weights);
    wick_model_free(m);
}

static void batch_norm_takes_one_sample(void **state) {
    (void)state;
    wick_model *m = norm_model(device, WICK_SHAPE(5), 0.5F);
    struct sample *sample = sample_new(m, 1, 1, 0);
    wick_metrics metrics;
    assert_ok(wick_fit(m, &sample->data, .epochs = 3, .quiet = true));
    assert_ok(wick_evaluate(m, &metrics, &sample->data));
    assert_true(isfinite(metrics.loss));
    sample_free(sample);
    wick_model_free(m);
}

static void statistics_move_only_with_a_sound_step(void **state) {
    (void)state;
    float x[] = {1, 3}, wild[] = {3e38F, 3e38F};
    wick_model *m = norm_model(device, WICK_SHAPE(1), 0.5F);
    wick_arrays *before = wick_get_weights(m);
    wick_data data = {.x = {WICK_ARRAY("x", x, 2, 1)}, .y = {WICK_ARRAY("n", x, 2, 1)}};
    wick_arrays_free(wick_gradients(m, NULL, &data));
    data.y[0].values = wild;
    assert_int_equal(wick_fit(m, &data, .quiet = true), WICK_DIVERGED);
    assert_close_and_free(wick_get_weights(m), before, 0);
    wick_model_free(m);
}

static void shared_statistics_move_in_turn(void **state) {
    (void)state;
    float a[] = {1, 3}, b[] = {10, 30};
    wick_model *m = wick_model_new(device, NULL);
    wick_node first = wick_batch_norm(m, wick_input(m, "a", WICK_F32, WICK_SHAPE(1)), .name = "n", .momentum = 0.5F);
    wick_node second =
        wick_batch_norm(m, wick_input(m, "b", WICK_F32, WICK_SHAPE(1)), .momentum = 0.5F, .weights_of = first);
    wick_output(m, wick_add(m, second, first), .loss = WICK_MEAN);
    assert_ok(wick_compile(m));
    assert_ok(wick_fit(m, &(wick_data){.x = {WICK_ARRAY("a", a, 2, 1), WICK_ARRAY("b", b, 2, 1)}}, .quiet = true));
    wick_arrays *weights = wick_get_weights(m);
    assert_int_equal(weights->count, 4);
    assert_true(values_of(weights, "n/moving_mean")[0] == ((0 + 2) / 2.0F + 20) / 2);
    assert_true(values_of(weights, "n/moving_variance")[0] == ((1 + 1) / 2.0F + 100) / 2);
    wick_arrays_free(weights);
    wick_model_free(m);
}

static void batch_norm_names_a_batch_that_fits(void **state) {
    (void)state;
    wick_device *small = open_device((wick_device_opts){.memory_limit = WICK_MIB(4)});
    wick_model *m = norm_model(small, WICK_SHAPE(32, 32, 4), 0.5F);
    struct sample *sample = sample_new(m, 128, 1, 0);
    assert_refused(wick_fit(m, &sample->data, .batch_size = 128, .quiet = true), "whole batch", "a batch of about");
    int fits = (int)strtol(strstr(wick_error(), "a batch of about") + strlen("a batch of about"), NULL, 10);
    assert_in_range(fits, 16, 127);
    assert_ok(wick_fit(m, &sample->data, .batch_size = fits, .quiet = true));
    sample_free(sample);
    wick_model_free(m);
    wick_close(small);
}

static void the_mean_of_a_large_image_is_exact(void **state) {
    (void)state;
    enum { SIDE = 1000 };
    static uint8_t grey[SIDE * SIDE];
    float mean;
    memset(grey, 179, sizeof grey);
    wick_model *m = wick_model_new(device, NULL);
    wick_output(m, wick_global_avg_pool2d(m, wick_input(m, "x", WICK_F32, WICK_SHAPE(SIDE, SIDE, 1))));
    assert_ok(wick_compile(m));
    assert_ok(wick_predict_one(m, .x = {grey}, .y = {&mean}, .pixels = true));
    assert_float_equal(mean, 179 / 255.0F, 2e-5F);
    wick_model_free(m);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dropout_drops_its_share_independently),
        cmocka_unit_test(noise_is_normal),
        cmocka_unit_test(draws_follow_the_seed_and_nothing_else),
        cmocka_unit_test(batch_norm_is_exact_far_from_zero),
        cmocka_unit_test(batch_norm_takes_one_sample),
        cmocka_unit_test(statistics_move_only_with_a_sound_step),
        cmocka_unit_test(shared_statistics_move_in_turn),
        cmocka_unit_test(batch_norm_names_a_batch_that_fits),
        cmocka_unit_test(the_mean_of_a_large_image_is_exact),
    };
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    device = open_device((wick_device_opts){.threads = 3});
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    wick_close(device);
    return failed;
}
