/* Seeded random graphs on the device that WICK_DEVICE names: gradients against finite differences, and every kind of
 * kernel against the CPU's plain ones. WICK_TEST_DRAWS multiplies the number of graphs, for a longer search. */
#include "support.h"

#include "base/arrays.h"
#include "base/random.h"

#include <math.h>
#include <string.h>

static bool on_cpu(void) {
    const char *device = getenv("WICK_DEVICE");
    return device && strcmp(device, "cpu") == 0;
}

/* A card compiles kernels for each graph, so it gets fewer. */
static int draws(int on_the_cpu, int on_a_card) {
    const char *factor = getenv("WICK_TEST_DRAWS");
    return (on_cpu() ? on_the_cpu : on_a_card) * (factor ? (int)strtol(factor, NULL, 10) : 1);
}

static uint64_t latest_seed;

static int name_the_seed(void **state) {
    (void)state;
    print_message("the last seed was %d\n", (int)latest_seed);
    return 0;
}

/* The loss with one weight moved by `by` times `direction`. */
static double loss_along(wick_model *model, const wick_data *data, wick_array weight, const float *direction,
                         float by) {
    size_t count = wick_elements(weight.shape);
    float *values = NEW(float, count);
    for (size_t i = 0; i < count; i++) values[i] = ((const float *)weight.values)[i] + by * direction[i];
    weight.values = values;
    wick_metrics metrics;
    assert_ok(wick_set_weights(model, &weight, 1));
    wick_arrays *gradients = wick_gradients(model, &metrics, data); /* for the loss in training */
    assert_made(gradients);
    wick_arrays_free(gradients);
    free(values);
    return metrics.loss;
}

/* The direction is the gradient's own plus as much at random, so that a part that is missing from it shows too. */
static void check_slope(wick_model *model, const wick_data *data, const wick_array *weight,
                        const wick_array *gradient) {
    const float step = 0.02F, *g = gradient->values;
    size_t count = wick_elements(weight->shape);
    float *direction = NEW(float, count);
    double norm = 0, slope = 0;
    for (size_t i = 0; i < count; i++) norm += (double)g[i] * g[i];
    norm = sqrt(norm);
    for (size_t i = 0; i < count; i++) {
        direction[i] = (float)(g[i] / (norm + 1e-12) + (2 * random_unit(latest_seed, i) - 1) / sqrt((double)count));
        slope += (double)direction[i] * g[i];
    }
    double near =
        loss_along(model, data, *weight, direction, step) - loss_along(model, data, *weight, direction, -step);
    double far =
        loss_along(model, data, *weight, direction, 2 * step) - loss_along(model, data, *weight, direction, -2 * step);
    double measured = (8 * near - far) / (12 * step),
           rounding = 4e-7 * loss_along(model, data, *weight, direction, 0) / step;
    if (!(fabs(measured - slope) <= 2e-3 * norm + rounding))
        fail_msg("%s: the gradient gives a slope of %g, and differences give %g", weight->name, slope, measured);
    free(direction);
}

static void gradients_match_finite_differences(void **state) {
    (void)state;
    wick_device *device = open_device((wick_device_opts){0});
    for (latest_seed = 0; latest_seed < (uint64_t)draws(150, 4); latest_seed++) {
        wick_model *model = random_coupled_model(device, latest_seed, 1, true);
        struct sample *sample = sample_new(model, 3, 1 + (int)latest_seed % 7, latest_seed);
        wick_arrays *weights = wick_get_weights(model), *gradients = wick_gradients(model, NULL, &sample->data);
        assert_made(weights && gradients);
        for (const wick_array *gradient = gradients->items; gradient < gradients->items + gradients->count; gradient++)
            check_slope(model, &sample->data, wick_arrays_find(weights, gradient->name), gradient);
        wick_arrays_free(weights);
        wick_arrays_free(gradients);
        sample_free(sample);
        wick_model_free(model);
    }
    wick_close(device);
}

/* A kink can put two right answers far apart, and among many activations one is likely to land on it. So only the
 * small graphs have kinks. */
static void compare_with_plain(wick_kernels kernels, uint64_t first_seed, int count) {
    wick_device *plain = open_device((wick_device_opts){"cpu", .kernels = WICK_KERNELS_PLAIN, .threads = 1});
    for (latest_seed = first_seed; latest_seed < first_seed + (uint64_t)count; latest_seed++) {
        int scale = 1 + random_below(latest_seed, 0, 4), rows = 1 + random_below(latest_seed, 1, scale < 3 ? 40 : 9);
        wick_device *device = open_device((wick_device_opts){.kernels = kernels, .threads = 1 + (int)latest_seed % 3});
        wick_model *model = random_coupled_model(device, latest_seed, scale, scale > 2);
        wick_model *reference = random_coupled_model(plain, latest_seed, scale, scale > 2);
        assert_models_agree(model, reference, rows, 1 + random_below(latest_seed, 2, 6 * scale), latest_seed);
        wick_model_free(model);
        wick_model_free(reference);
        wick_close(device);
    }
    wick_close(plain);
}

static void auto_kernels_match_the_definition(void **state) {
    (void)state;
    compare_with_plain(WICK_KERNELS_AUTO, 1000000, draws(200, 20));
}

static void vendor_kernels_match_the_definition(void **state) {
    (void)state;
    compare_with_plain(WICK_KERNELS_VENDOR, 2000000, draws(60, 8));
}

static void plain_kernels_match_the_definition(void **state) {
    (void)state;
    compare_with_plain(WICK_KERNELS_PLAIN, 3000000, draws(20, 5));
}

static wick_arrays *train_anew(uint64_t seed) {
    wick_device *device = open_device((wick_device_opts){.threads = 3});
    wick_model *model = random_coupled_model(device, seed, 2, false);
    struct sample *sample = sample_new(model, 29, 6, seed);
    assert_ok(wick_fit(model, &sample->data, .epochs = 2, .batch_size = 12));
    wick_arrays *weights = wick_get_weights(model);
    sample_free(sample);
    wick_model_free(model);
    wick_close(device);
    return weights;
}

static void the_same_seed_gives_the_same_bits(void **state) {
    (void)state;
    for (latest_seed = 0; latest_seed < (uint64_t)draws(30, 3); latest_seed++) {
        wick_arrays *first = train_anew(latest_seed), *second = train_anew(latest_seed);
        assert_close(second, first, 0);
        wick_arrays_free(first);
        wick_arrays_free(second);
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(gradients_match_finite_differences, name_the_seed),
        cmocka_unit_test_teardown(auto_kernels_match_the_definition, name_the_seed),
        cmocka_unit_test_teardown(vendor_kernels_match_the_definition, name_the_seed),
        cmocka_unit_test_teardown(plain_kernels_match_the_definition, name_the_seed),
        cmocka_unit_test_teardown(the_same_seed_gives_the_same_bits, name_the_seed),
    };
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
