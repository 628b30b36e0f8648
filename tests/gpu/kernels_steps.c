/* Whole steps on the card: graphs, the cursor, faults, repeatable bits, and what the host waits for and compiles. */
#include "kernels_sketch.h"
#include "sim/wick_sim.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#define MODELS WICK_SOURCE "/bench/models"

/* Its two directions are branches, and it uses every kind of kernel that hands in partial sums. */
static const struct sketch text_model = {
    {WICK_ANY},
    {{EMBEDDING, 4, .vocabulary = 6, .masked = true}, {LSTM, 3, .bidirectional = true}, {DENSE, 2}},
    {.optimizer = WICK_ADAM, .learning_rate = 0.01F},
};

static const struct sketch image_model = {
    {6, 5, 1},
    {{CONV, 4, {3}, {2}}, {TRANSPOSE, 1, {3}, {2}}},
    {.optimizer = WICK_SGD, .momentum = 0.5F},
};

/* The simulated card's counters. A real card has none, and the test is skipped there. */
static struct wick_sim_counters counters(void) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    __typeof__(wick_sim_read) *read = driver ? (__typeof__(wick_sim_read) *)dlsym(driver, "wick_sim_read") : NULL;
    if (read) return read();
    skip();
    return (struct wick_sim_counters){0};
}

static wick_arrays *trained(wick_device_opts device, const struct sketch *sketch, int rows, int batch_size) {
    struct trial trial = trial_start(device, sketch);
    struct sample *sample = sample_new(trial.model, rows, 5, 1);
    assert_ok(wick_fit(trial.model, &sample->data, .batch_size = batch_size, .quiet = true));
    assert_int_equal(wick_info(trial.model)->steps, (rows + batch_size - 1) / batch_size);
    wick_arrays *weights = wick_get_weights(trial.model);
    sample_free(sample);
    trial_stop(trial);
    return weights;
}

/* A first step, two long graphs, some short ones, and a last batch of another size, on shuffled rows. */
static void an_epoch_matches_the_cpu(void **state) {
    (void)state;
    assert_close_and_free(trained(ON_GPU, &image_model, 73, 2), trained(ON_CPU, &image_model, 73, 2), 1e-4);
    assert_close_and_free(trained(ON_GPU, &text_model, 37, 2), trained(ON_CPU, &text_model, 37, 2), 1e-4);
}

static void predictions_and_losses_match_the_cpu(void **state) {
    (void)state;
    struct trial gpu = trial_start(ON_GPU, &image_model), cpu = trial_start(ON_CPU, &image_model);
    struct sample *sample = sample_new(cpu.model, 41, 0, 1);
    wick_metrics got, want;
    assert_close_and_free(wick_predict(gpu.model, &sample->data, .batch_size = 2),
                          wick_predict(cpu.model, &sample->data), 1e-4);
    assert_ok(wick_evaluate(gpu.model, &got, &sample->data, .batch_size = 2));
    assert_ok(wick_evaluate(cpu.model, &want, &sample->data));
    assert_float_equal(got.loss, want.loss, 1e-4 * want.loss);
    sample_free(sample);
    trial_stop(gpu);
    trial_stop(cpu);
}

static void clipping_sees_more_gradients_than_one_combine_takes(void **state) {
    (void)state;
    const struct sketch deep = {
        {6}, {{DENSE, 6, .repeats = 39}}, {.optimizer = WICK_SGD, .learning_rate = 1, .clip_norm = 0.05F}};
    assert_close_and_free(trained(ON_GPU, &deep, 6, 3), trained(ON_CPU, &deep, 6, 3), 1e-4);
}

static void the_order_of_blocks_and_branches_changes_no_bit(void **state) {
    (void)state;
    const struct sketch *sketches[] = {&image_model, &text_model};
    for (int i = 0; i < 2; i++) {
        setenv("WICK_SIM_SEED", "1", 1);
        wick_arrays *first = trained(ON_GPU, sketches[i], 160, 40);
        setenv("WICK_SIM_SEED", "2", 1);
        assert_close_and_free(trained(ON_GPU, sketches[i], 160, 40), first, 0);
    }
    unsetenv("WICK_SIM_SEED");
}

/* One row's target is finite, but its squared error is not. A model that never met it is the reference. */
static void a_fault_leaves_everything_as_it_was(void **state) {
    (void)state;
    enum { ROWS = 40, GOOD_ROWS = 10, BATCH = 2 };
    struct trial trials[] = {trial_start(ON_GPU, &image_model), trial_start(ON_GPU, &image_model)};
    struct sample *good = sample_new(trials[0].model, GOOD_ROWS, 0, 1), *bad = sample_new(trials[0].model, ROWS, 0, 1);
    ((float *)bad->data.y->values)[wick_elements(good->data.y->shape)] = 3e38F;

    assert_int_equal(wick_fit(trials[0].model, &bad->data, .batch_size = BATCH, .no_shuffle = true, .quiet = true),
                     WICK_DIVERGED);
    assert_ok(wick_fit(trials[1].model, &good->data, .batch_size = BATCH, .no_shuffle = true, .quiet = true));
    assert_int_equal(wick_info(trials[0].model)->steps, GOOD_ROWS / BATCH);
    assert_close_and_free(wick_get_weights(trials[0].model), wick_get_weights(trials[1].model), 0);

    /* The moments show in the next steps. */
    for (int i = 0; i < 2; i++) assert_ok(wick_fit(trials[i].model, &good->data, .no_shuffle = true, .quiet = true));
    assert_close_and_free(wick_get_weights(trials[0].model), wick_get_weights(trials[1].model), 0);
    sample_free(good);
    sample_free(bad);
    trial_stop(trials[0]);
    trial_stop(trials[1]);
}

static void train_on_lengths(wick_model *model, int first, int last) {
    for (int length = first; length <= last; length++) {
        struct sample *sample = sample_new(model, 1 + length % 5, length, 1);
        assert_ok(wick_fit(model, &sample->data, .quiet = true));
        sample_free(sample);
    }
}

static void new_lengths_and_batch_sizes_compile_nothing(void **state) {
    (void)state;
    const struct sketch any_image = {{WICK_ANY, WICK_ANY, 1}, {{CONV, 2, {3}, {2}}, {CONV, 1, {2}}}};
    const struct sketch *sketches[] = {&any_image, &text_model};
    for (int i = 0; i < 2; i++) {
        long cold = counters().compiles;
        struct trial trial = trial_start((wick_device_opts){"gpu", .cache = scratch_path("cache")}, sketches[i]);
        train_on_lengths(trial.model, 1, 1);
        long before = counters().compiles;
        assert_true(before > cold);
        train_on_lengths(trial.model, 2, 40);
        assert_int_equal(counters().compiles, before);
        trial_stop(trial);
    }
}

static long drains_in_epoch(wick_model *model, int rows) {
    struct sample *sample = sample_new(model, rows, 0, 1);
    long before = counters().drains;
    assert_ok(wick_fit(model, &sample->data, .batch_size = 1));
    sample_free(sample);
    return counters().drains - before;
}

static void a_longer_epoch_drains_the_queue_no_more(void **state) {
    (void)state;
    const struct sketch tiny = {{2}, {{DENSE, 1}}};
    struct trial trial = trial_start(ON_GPU, &tiny);
    drains_in_epoch(trial.model, 2);
    long in_short_epoch = drains_in_epoch(trial.model, 2);
    assert_int_equal(drains_in_epoch(trial.model, 1500), in_short_epoch);
    trial_stop(trial);
}

static void later_jobs_replay_the_same_graph(void **state) {
    (void)state;
    struct trial trial = trial_start(ON_GPU, &image_model);
    struct sample *sample = sample_new(trial.model, 1, 0, 1);
    wick_arrays *first = wick_predict(trial.model, &sample->data);
    wick_arrays_free(wick_predict(trial.model, &sample->data)); /* This one records it. */
    struct wick_sim_counters before = counters();
    assert_close_and_free(wick_predict(trial.model, &sample->data), first, 0);
    assert_int_equal(counters().kernel_launches, before.kernel_launches);
    assert_int_equal(counters().graph_launches, before.graph_launches + 1);
    sample_free(sample);
    trial_stop(trial);
}

static void a_spoilt_recording_changes_no_bit(void **state) {
    (void)state;
    counters();
    wick_arrays *replayed = trained(ON_GPU, &text_model, 37, 2);
    long before = counters().graph_launches;
    forget_log();
    setenv("WICK_SIM_BROKEN", "capture:run", 1);
    wick_arrays *launched = trained(ON_GPU, &text_model, 37, 2);
    unsetenv("WICK_SIM_BROKEN");
    assert_close_and_free(launched, replayed, 0);
    assert_int_equal(counters().graph_launches, before);
    assert_non_null(strstr(logged(), "could not be recorded"));
}

/* The first step of a program is launched kernel by kernel, so the simulated card can count them. */
static long kernels_in_step(const char *path) {
    wick_device *device = open_device(ON_GPU);
    wick_model *model = wick_load(device, path, NULL);
    assert_non_null(model);
    struct sample *sample = sample_new(model, 2, 0, 1);
    struct wick_sim_counters before = counters();
    assert_ok(wick_fit(model, &sample->data, .quiet = true));
    struct wick_sim_counters after = counters();
    sample_free(sample);
    trial_stop((struct trial){device, model});
    return after.kernel_launches - before.kernel_launches;
}

static void the_examples_take_few_kernels(void **state) {
    (void)state;
    assert_int_equal(kernels_in_step(MODELS "/denoise.json"), 3);
    assert_in_range(kernels_in_step(MODELS "/tickets.json"), 1, 19);
}

static void an_embedding_before_an_lstm_is_not_copied_out(void **state) {
    (void)state;
    struct trial trial = trial_start(ON_GPU, &text_model);
    char *text = explanation(trial.model, 32, 20);
    int ops = 0;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        if (!strstr(line, " embedding")) continue;
        assert_non_null(strstr(line, "scatter"));
        ops++;
    }
    assert_int_equal(ops, 1);
    free(text);
    trial_stop(trial);
}

static void the_examples_need_no_vendor_library(void **state) {
    (void)state;
    const char *paths[] = {MODELS "/denoise.json", MODELS "/tickets.json"};
    for (int i = 0; i < 2; i++) {
        struct trial trial = {open_device(ON_GPU)};
        trial.model = wick_load(trial.device, paths[i], NULL);
        char *text = explanation(trial.model, 32, 0);
        assert_null(strstr(text, "cuDNN"));
        assert_null(strstr(text, "cuBLASLt"));
        free(text);
        trial_stop(trial);
    }
}

static void what_the_vendor_cannot_build_runs_on_our_kernels(void **state) {
    (void)state;
    const struct sketch wide[] = {{{4, 4, 33}, {{CONV, 33, {2}, .repeats = 1}, {FLATTEN}, {DENSE, 260}}},
                                  {{2, 3}, {{LSTM, 130}}}};
    counters();
    setenv("WICK_SIM_BROKEN", "forward:build,data:build,filter:build,lstm:build,product:build", 1);
    for (int i = 0; i < 2; i++) {
        long before = counters().vendor_launches;
        assert_close_and_free(trained(ON_GPU, &wide[i], 4, 2), trained(ON_CPU, &wide[i], 4, 2), 1e-4);
        assert_int_equal(counters().vendor_launches, before);
    }
    unsetenv("WICK_SIM_BROKEN");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(new_lengths_and_batch_sizes_compile_nothing),
        cmocka_unit_test(an_epoch_matches_the_cpu),
        cmocka_unit_test(predictions_and_losses_match_the_cpu),
        cmocka_unit_test(clipping_sees_more_gradients_than_one_combine_takes),
        cmocka_unit_test(the_order_of_blocks_and_branches_changes_no_bit),
        cmocka_unit_test(a_fault_leaves_everything_as_it_was),
        cmocka_unit_test(a_longer_epoch_drains_the_queue_no_more),
        cmocka_unit_test(later_jobs_replay_the_same_graph),
        cmocka_unit_test(a_spoilt_recording_changes_no_bit),
        cmocka_unit_test(the_examples_take_few_kernels),
        cmocka_unit_test(an_embedding_before_an_lstm_is_not_copied_out),
        cmocka_unit_test(the_examples_need_no_vendor_library),
        cmocka_unit_test(what_the_vendor_cannot_build_runs_on_our_kernels),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
