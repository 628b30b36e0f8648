/* The memory contract, on the device that WICK_DEVICE names. */
#include "workloads.h"

#include "base/random.h"
#include "device/device.h"

#include <string.h>

static bool on_card;

/* The tagger's data, and what two epochs of it do with all the memory that they want. */
static struct sample *words;
static wick_arrays *unlimited;
static size_t unlimited_peak;

static wick_device *open_limited(size_t mib) {
    wick_device *device = open_device((wick_device_opts){.memory_limit = WICK_MIB(mib), .threads = 2});
    forget_log();
    return device;
}

static void close_both(wick_model *model, wick_device *device) {
    wick_model_free(model);
    wick_close(device);
}

static wick_fit_opts two_epochs(void) {
    return (wick_fit_opts){.data = &words->data, .epochs = 2, .batch_size = TAGGER_BATCH};
}

static int train_unlimited(void **state) {
    (void)state;
    wick_device *device = open_limited(0);
    wick_model *model = tagger(device);
    on_card = strcmp(wick_device_name(device), "cpu") != 0;
    /* Long enough for each way of giving way to save a whole page. The CPU takes only a few rows at once. */
    words = sample_new(model, TAGGER_ROWS, on_card ? 80 : 256, 1);
    unlimited = weight_changes(model, two_epochs());
    unlimited_peak = wick_memory(device).peak;
    close_both(model, device);
    return !unlimited;
}

static int free_words(void **state) {
    (void)state;
    sample_free(words);
    wick_arrays_free(unlimited);
    return 0;
}

/* ---- Giving way ---- */

static void it_gives_way_in_order_and_learns_the_same(void **state) {
    enum { WORKSPACES = 1, STREAMING = 2, SPLITTING = 4 };
    int before = 0, plans_seen = 0;
    (void)state;
    for (size_t mib = unlimited_peak >> 20; mib >= 2; mib -= 2) {
        wick_device *device = open_limited(mib);
        wick_model *model = tagger(device);
        assert_same_changes(weight_changes(model, two_epochs()), unlimited);
        assert_true(wick_memory(device).peak <= WICK_MIB(mib));
        close_both(model, device);

        int plan = WORKSPACES * times_logged("small workspaces") + STREAMING * times_logged("stays on the host") +
                   SPLITTING * times_logged("in parts of");
        assert_int_equal(times_logged("\n"), WICK_MIB(mib) < unlimited_peak);
        assert_true(plan >= (before & ~WORKSPACES)); /* data that could never be resident costs no workspace */
        plans_seen |= 1 << plan;
        before = plan;
    }
    assert_int_equal(before, on_card ? WORKSPACES | STREAMING | SPLITTING : WORKSPACES | SPLITTING);
    if (on_card) assert_true(plans_seen & 1 << WORKSPACES && plans_seen & 1 << (WORKSPACES | STREAMING));
}

static void a_plan_is_said_once_while_it_lasts(void **state) {
    (void)state;
    wick_device *device = open_limited(2);
    wick_model *model = tagger(device);
    wick_fit_opts opts = two_epochs();
    opts.epochs = 1;
    for (int call = 0; call < 2; call++) assert_ok(wick_fit_with(model, &opts));
    assert_int_equal(times_logged("memory is short"), 1);

    struct sample *little = sample_new(model, 1, 1, 2);
    assert_ok(wick_fit(model, &little->data));
    assert_ok(wick_fit_with(model, &opts));
    assert_int_equal(times_logged("memory is short"), 2);
    sample_free(little);
    close_both(model, device);
}

static bool evaluate(void *model, const wick_epoch *epoch) {
    wick_metrics metrics;
    assert_ok(wick_evaluate(model, &metrics, &words->data, .batch_size = TAGGER_BATCH));
    assert_true(metrics.loss == epoch->validation->loss);
    return true;
}

static void validation_and_callbacks_borrow_what_training_holds(void **state) {
    (void)state;
    wick_device *device = open_limited(unlimited_peak >> 20);
    wick_model *model = tagger(device);
    wick_fit_opts opts = two_epochs();
    opts.validation = opts.data;
    opts.on_epoch = evaluate;
    opts.user = model;
    wick_arrays *changes = weight_changes(model, opts);
    assert_close(changes, unlimited, 0);
    assert_string_equal(logged(), "");
    wick_arrays_free(changes);
    close_both(model, device);
}

static wick_arrays *train_denoiser(wick_device *device, int rows, int batch) {
    wick_model *model = bench_model(device, "denoise");
    struct sample *images = sample_new(model, rows, 0, 2);
    wick_arrays *changes = weight_changes(model, (wick_fit_opts){.data = &images->data, .batch_size = batch});
    sample_free(images);
    wick_model_free(model);
    return changes;
}

static void the_denoiser_takes_batches_of_1024_in_16_mib(void **state) {
    (void)state;
    wick_device *cpu = open_device((wick_device_opts){.name = "cpu"});
    setenv("WICK_MEMORY_LIMIT", "16M", 1);
    wick_device *device = open_limited(0);
    unsetenv("WICK_MEMORY_LIMIT");
    wick_arrays *want = train_denoiser(cpu, 3 * 1024, 1024);
    assert_int_equal(pool_room(device->pool), WICK_MIB(16));
    assert_same_changes(train_denoiser(device, 3 * 1024, 1024), want);
    assert_true(wick_memory(device).peak <= WICK_MIB(16));
    wick_arrays_free(want);
    wick_close(device);
    wick_close(cpu);
}

/* On a card, even vetting an engine takes memory, unless its verdict is in the cache. */
static void the_vendors_kernels_give_way_too(void **state) {
    (void)state;
    wick_device *cpu = open_device((wick_device_opts){.name = "cpu"});
    wick_device *device = open_device((wick_device_opts){
        .memory_limit = WICK_MIB(2), .kernels = WICK_KERNELS_VENDOR, .threads = 2, .cache = scratch_path("cache")});
    wick_arrays *want = train_denoiser(cpu, 40, 32);
    forget_log();
    assert_same_changes(train_denoiser(device, 40, 32), want);
    wick_model *model = tagger(device);
    assert_same_changes(weight_changes(model, two_epochs()), unlimited);
    assert_int_equal(times_logged("in parts of"), on_card ? 2 : 1);
    assert_int_equal(times_logged("falling back"), 0);
    wick_arrays_free(want);
    close_both(model, device);
    wick_close(cpu);
}

/* ---- The limit ---- */

/* The weights take 8 MiB. */
static void the_cpu_does_without_a_copy_of_large_weights(void **state) {
    (void)state;
    if (on_card) skip();
    wick_arrays *predictions[2];
    for (size_t i = 0; i < 2; i++) {
        wick_device *device = open_limited(14 * i);
        wick_model *m = wick_model_new(device, NULL);
        wick_node x = wick_input(m, "x", WICK_F32, WICK_SHAPE(4, 4, 240));
        for (int layer = 0; layer < 4; layer++)
            x = wick_conv2d(m, x, .filters = 240, .kernel = {3}, .padding = WICK_SAME);
        wick_output(m, x);
        assert_ok(wick_compile(m));
        struct sample *sample = sample_new(m, 1, 1, 0);
        predictions[i] = wick_predict(m, &sample->data);
        assert_made(predictions[i]);
        assert_true(i || wick_memory(device).peak >= WICK_MIB(16));
        sample_free(sample);
        close_both(m, device);
    }
    assert_close_and_free(predictions[1], predictions[0], 1e-4);
}

static void a_share_is_of_the_whole_device_and_an_option_beats_the_variable(void **state) {
    (void)state;
    setenv("WICK_MEMORY_LIMIT", "0.1%", 1);
    wick_device *by_variable = open_limited(0), *by_option = open_device((wick_device_opts){.memory_share = 0.002});
    unsetenv("WICK_MEMORY_LIMIT");
    size_t thousandth = by_option->total_memory / 1000;
    assert_in_range(pool_room(by_variable->pool) + WICK_MIB(2), thousandth, thousandth + WICK_MIB(2));
    assert_in_range(pool_room(by_option->pool) + WICK_MIB(2), 2 * thousandth, 2 * thousandth + WICK_MIB(2));
    wick_close(by_variable);
    wick_close(by_option);
}

/* Its weights take 3 MiB, and so do their gradients. */
static wick_model *large_table(wick_device *device) {
    wick_model *m = wick_model_new(device, NULL);
    wick_node ids = wick_input(m, "ids", WICK_I32, WICK_SHAPE(WICK_ANY));
    wick_output(m, wick_embedding(m, ids, .name = "table", .vocabulary = 3 << 14, .units = 16), .loss = WICK_MSE);
    assert_ok(wick_compile(m, .optimizer = WICK_SGD));
    return m;
}

static void models_share_the_limit_and_give_their_pages_back(void **state) {
    (void)state;
    wick_device *device = open_limited(8);
    wick_model *first = large_table(device), *second = large_table(device);
    assert_int_equal(wick_memory(device).held, 0);
    struct sample *ids = sample_new(first, 4, 2, 3);
    assert_ok(wick_fit(first, &ids->data));
    assert_int_equal(wick_memory(device).held, WICK_MIB(8));
    wick_trim(device);
    assert_int_equal(wick_memory(device).in_use, WICK_MIB(3));
    assert_int_equal(wick_memory(device).held, WICK_MIB(4));

    assert_refused(wick_fit(second, &ids->data), "6 MiB for the weights and the optimizer", "\"table/embeddings\"",
                   "limit is 8 MiB");
    wick_model_free(first);
    assert_ok(wick_fit(second, &ids->data));
    wick_model_free(second);
    assert_int_equal(wick_memory(device).held, 0);
    assert_int_equal(wick_memory(device).peak, WICK_MIB(8));
    sample_free(ids);
    wick_close(device);
}

static void a_refusal_has_the_numbers_and_the_model_goes_on(void **state) {
    (void)state;
    wick_device *device = open_limited(2), *cpu = open_device((wick_device_opts){.name = "cpu"});
    wick_model *model = tagger(device), *twin = tagger(cpu);
    struct sample *long_rows = sample_new(twin, 64, 1 << 12, 4);
    forget_log();
    assert_int_equal(wick_fit(model, &long_rows->data, .batch_size = 64), WICK_NO_MEMORY);
    assert_refused(true, "out of memory on", "MiB for the activations of 1 row", "layer \"", "MiB more is needed",
                   "wick holds 2 MiB", "limit is 2 MiB", "0 bytes free", "No batch size fits", "MiB in all");
    assert_string_equal(logged(), "");
    assert_int_equal(wick_memory(device).held, 0);
    assert_same_changes(weight_changes(model, two_epochs()), unlimited);
    sample_free(long_rows);
    close_both(model, device);
    close_both(twin, cpu);
}

static void a_thousand_lengths_level_off(void **state) {
    static int32_t ids[1000];
    static float targets[1000 * 16];
    (void)state;
    wick_device *device = open_limited(0);
    wick_model *model = large_table(device);
    size_t early_peak = 0;
    for (int call = 0; call < 1000; call++) {
        int length = 1 + call * 377 % 1000;
        wick_data data = {.x = {WICK_ARRAY("ids", ids, 1, length)}, .y = {WICK_ARRAY("table", targets, 1, length, 16)}};
        wick_metrics metrics;
        assert_ok(wick_evaluate(model, &metrics, &data));
        if (call == 20) early_peak = wick_memory(device).peak;
    }
    assert_int_equal(wick_memory(device).peak, early_peak);
    assert_int_equal(wick_memory(device).in_use, WICK_MIB(3));
    close_both(model, device);
}

/* ---- Limits on sizes ---- */

static wick_model *one_neuron(wick_device *device, int features) {
    wick_model *m = wick_model_new(device, NULL);
    wick_output(m, wick_dense(m, wick_input(m, "x", WICK_F32, WICK_SHAPE(features)), .name = "y", .units = 1),
                .loss = WICK_MSE);
    assert_ok(wick_compile(m, .optimizer = WICK_SGD));
    return m;
}

/* The rows are windows on one series of bytes. With targets of 0, the bias's gradient is twice the mean prediction. */
static void check_one_batch(int rows, int features) {
    wick_device *device = open_limited(0);
    wick_model *model = one_neuron(device, features);
    uint8_t *series = NEW(uint8_t, rows + features);
    float *zeros = NEW(float, rows), *kernel = NEW(float, features);
    double total = 0;
    for (int i = 0; i < rows + features; i++) series[i] = (uint8_t)(i < rows / 2 ? 0 : random_below(5, i, 256));
    for (int row = 0; row < rows; row++) total += series[row + features - 1] / 255.0;
    kernel[features - 1] = 1;
    assert_ok(wick_set_weights(model, &WICK_ARRAY("y/kernel", kernel, features, 1), 1));

    wick_data data = {.x = {WICK_ARRAY("x", series, rows, features)}, .y = {WICK_ARRAY("y", zeros, rows)}};
    data.x[0].row_stride = 1;
    wick_arrays *gradients = wick_gradients(model, NULL, &data);
    assert_made(gradients);
    assert_float_equal(*(const float *)wick_arrays_find(gradients, "y/bias")->values, 2 * total / rows, 1e-4);
    assert_string_equal(logged(), "");
    wick_arrays_free(gradients);
    free(series);
    free(zeros);
    free(kernel);
    close_both(model, device);
}

static void a_batch_over_65535_is_right(void **state) {
    (void)state;
    check_one_batch(66000, 2);
}

static void a_batch_of_over_2_to_the_31_elements_is_right(void **state) {
    (void)state;
    if (on_card) skip(); /* it would take 8 GiB; explain_test.c checks that it is split there too */
    check_one_batch(33000, 1 << 16);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_gives_way_in_order_and_learns_the_same),
        cmocka_unit_test(a_plan_is_said_once_while_it_lasts),
        cmocka_unit_test(validation_and_callbacks_borrow_what_training_holds),
        cmocka_unit_test(the_denoiser_takes_batches_of_1024_in_16_mib),
        cmocka_unit_test(the_vendors_kernels_give_way_too),
        cmocka_unit_test(the_cpu_does_without_a_copy_of_large_weights),
        cmocka_unit_test(a_share_is_of_the_whole_device_and_an_option_beats_the_variable),
        cmocka_unit_test(models_share_the_limit_and_give_their_pages_back),
        cmocka_unit_test(a_refusal_has_the_numbers_and_the_model_goes_on),
        cmocka_unit_test(a_thousand_lengths_level_off),
        cmocka_unit_test(a_batch_over_65535_is_right),
        cmocka_unit_test(a_batch_of_over_2_to_the_31_elements_is_right),
    };
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, train_unlimited, free_words);
}
