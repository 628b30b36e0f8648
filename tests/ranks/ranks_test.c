/* Under a launcher, every process runs these tests:  ranks_test DEVICE CASE...  The reference is a model on a device
 * that works alone. */
#include "base/random.h"
#include "model/model.h"
#include "small_models.h"

#include <string.h>
#include <unistd.h>

static wick_device *together, *alone;
static char **cases;

static bool is_last(void) {
    return wick_rank(together) == wick_ranks(together) - 1;
}

static void assert_same_bits_everywhere(wick_model *model) {
    wick_arrays *weights = wick_get_weights(model);
    uint64_t key = 0;
    assert_made(weights);
    for (const wick_array *weight = weights->items; weight < weights->items + weights->count; weight++)
        for (size_t i = 0; i < wick_elements(weight->shape); i++)
            key = random_bits(key, ((const uint32_t *)weight->values)[i]);
    wick_arrays_free(weights);
    wick_status status = ranks_compare(together->ranks, &(struct fact){"the bits", (int64_t)key, false}, 1);
    assert_ok(ranks_settle(together->ranks, RETURNING, status));
}

/* As the conformance cases do, this compares how far the weights have moved. It frees the models. */
static void assert_same_training(wick_model *model, wick_model *reference, wick_fit_opts opts) {
    wick_arrays *before = wick_get_weights(reference), *after[2];
    opts.size_ = sizeof opts;
    for (int i = 0; i < 2; i++) {
        assert_ok(wick_fit_with(i ? reference : model, &opts));
        after[i] = wick_get_weights(i ? reference : model);
        for (int w = 0; w < before->count; w++)
            for (size_t k = 0; k < wick_elements(before->items[w].shape); k++)
                ((float *)after[i]->items[w].values)[k] -= ((const float *)before->items[w].values)[k];
    }
    assert_close_and_free(after[0], after[1], 1e-2);
    assert_same_bits_everywhere(model);
    wick_arrays_free(before);
    wick_model_free(model);
    wick_model_free(reference);
}

static wick_data case_data(const wick_arrays *tensors) {
    wick_data data = {0};
    int inputs = 0, targets = 0;
    for (int i = 0; i < tensors->count; i++) {
        wick_array array = tensors->items[i];
        const char *name = array.name;
        array.name += 2;
        if (strncmp(name, "x/", 2) == 0) data.x[inputs++] = array;
        if (strncmp(name, "y/", 2) == 0) data.y[targets++] = array;
    }
    return data;
}

static void every_case_gives_the_weights_of_one_process(void **state) {
    (void)state;
    for (char **folder = cases; *folder; folder++) {
        char *path = host_format("%s/model.safetensors", *folder);
        char *expected = host_format("%s/expect.safetensors", *folder);
        wick_model *model = wick_load(together, path, NULL), *reference = wick_load(alone, path, NULL);
        wick_arrays *tensors = wick_read_safetensors(expected);
        assert_made(model && reference && tensors);
        wick_data data = case_data(tensors);
        assert_close_and_free(wick_gradients(model, NULL, &data), wick_gradients(reference, NULL, &data), 1e-4);
        assert_same_training(model, reference, (wick_fit_opts){.data = &data, .epochs = 3, .batch_size = 1024});
        wick_arrays_free(tensors);
        free(path);
        free(expected);
    }
}

/* Batches of 5 rows, and a last one of 1 that leaves some processes nothing. */
static void random_models_agree(void **state) {
    (void)state;
    uint64_t seeds = together->backend == &cpu_backend ? 30 : 2;
    for (uint64_t seed = 0; seed < seeds; seed++) {
        wick_model *model = random_coupled_model(together, seed, 1, true);
        wick_model *reference = random_coupled_model(alone, seed, 1, true);
        assert_models_agree(model, reference, 11, 4, seed);
        assert_same_bits_everywhere(model);
        wick_model_free(model);
        wick_model_free(reference);
    }
}

/* With a width of 600, the two branches' gradients are several buckets, which must fit in between the totals. */
static wick_model *branched_model(wick_device *device, int width, bool normalizes) {
    wick_model *m = wick_model_new(device, NULL);
    wick_node x = wick_dense(m, wick_input(m, "x", WICK_F32, WICK_SHAPE(3)), .units = width), branches[2];
    for (int i = 0; i < 2; i++) {
        branches[i] = wick_dense(m, x, .units = width, .no_bias = true, .activation = WICK_TANH);
        if (normalizes) branches[i] = wick_batch_norm(m, branches[i]);
        branches[i] = wick_dropout(m, branches[i], .rate = 0.2F);
    }
    wick_output(m, wick_dense(m, wick_add(m, branches[0], branches[1]), .units = 2), .loss = WICK_MSE);
    assert_ok(wick_compile(m, .optimizer = WICK_SGD, .learning_rate = 0.1F, .clip_norm = 0.5F));
    return m;
}

static void assert_branches_agree(wick_device *device, int width, bool normalizes, int rows, int batch) {
    wick_model *model = branched_model(device, width, normalizes);
    struct sample *sample = sample_new(model, rows, 1, 1);
    assert_same_training(model, branched_model(alone, width, normalizes),
                         (wick_fit_opts){.data = &sample->data, .epochs = 2, .batch_size = batch, .quiet = true});
    sample_free(sample);
}

static void buckets_and_totals_keep_their_order(void **state) {
    (void)state;
    assert_branches_agree(together, 600, true, 13, 5);
}

static void long_jobs_take_each_process_its_own_rows(void **state) {
    (void)state;
    assert_branches_agree(together, 8, false, 20 * 7 + 2, 7);
    assert_branches_agree(together, 8, false, 5, 1);
}

static void one_process_may_be_short_of_memory(void **state) {
    (void)state;
    forget_log();
    wick_device *device = open_device((wick_device_opts){0});
    int batch = 8 * wick_ranks(device);
    if (is_last()) { /* A limit from the start would rule out NCCL. */
        pool_free(device->pool);
        device->pool = pool_new(device->pages, WICK_MIB(2));
    }
    wick_model *models[2];
    for (int i = 0; i < 2; i++) {
        wick_model *m = models[i] = wick_model_new(i ? alone : device, NULL);
        wick_node x = wick_dense(m, wick_input(m, "x", WICK_F32, WICK_SHAPE(2048, 1)), .units = 32);
        wick_output(m, wick_dense(m, wick_dropout(m, x, .rate = 0.5F), .units = 1), .loss = WICK_MSE);
        assert_ok(wick_compile(m, .optimizer = WICK_SGD));
    }
    struct sample *sample = sample_new(models[0], 3 * batch + 1, 1, 1);
    assert_same_training(models[0], models[1], (wick_fit_opts){.data = &sample->data, .batch_size = batch});
    if (is_last() && device->backend != &cpu_backend) assert_non_null(strstr(logged(), "batches go in parts"));
    sample_free(sample);

    wick_model *large = branched_model(device, 600, false);
    sample = sample_new(large, 4, 1, 1);
    assert_int_equal(wick_fit(large, &sample->data), WICK_NO_MEMORY);
    assert_refused(true, "out of memory", is_last() ? "" : "process");
    sample_free(sample);
    wick_model_free(large);
    wick_close(device);
}

/* Five words for each row, the last of which are often padding. The last process can spoil or pause one batch. */
struct texts {
    int32_t ids[12][5], labels[12];
    int bad_batch, pausing_batch;
    volatile int pause;
};

static wick_status fill_texts(void *user, const wick_batch *batch, wick_data *data) {
    struct texts *texts = user;
    for (int i = 0; i < batch->count; i++) {
        for (int word = 0; word < 5; word++) texts->ids[i][word] = random_below((uint64_t)batch->rows[i], word, 5);
        texts->labels[i] = is_last() && batch->index + 1 == texts->bad_batch ? 7 : batch->rows[i] % 3;
    }
    if (is_last() && batch->index + 1 == texts->pausing_batch) texts->pause = 1;
    *data = (wick_data){.x = {WICK_ARRAY(NULL, &texts->ids[0][0], batch->count, 5)},
                        .y = {WICK_ARRAY(NULL, texts->labels, batch->count)}};
    return WICK_OK;
}

static void a_bad_label_on_one_process_ends_the_call_on_all(void **state) {
    (void)state;
    struct texts texts = {.bad_batch = 3};
    wick_data data = {.fill = fill_texts, .user = &texts, .rows = 30};
    wick_model *model = text_model(together, 1, (wick_compile_opts){0});
    assert_refused(wick_fit(model, &data, .batch_size = 6), "the label 7", is_last() ? "" : "process");
    assert_int_equal(wick_info(model)->steps, 2);
    texts.bad_batch = 0;
    assert_ok(wick_fit(model, &data, .batch_size = 6));
    assert_same_bits_everywhere(model);
    wick_model_free(model);
}

static void one_process_pauses_all_and_the_run_resumes(void **state) {
    (void)state;
    struct texts texts = {.pausing_batch = 2};
    wick_data data = {.fill = fill_texts, .user = &texts, .rows = 30};
    wick_model *model = text_model(together, 1, (wick_compile_opts){0});
    wick_model *unbroken = text_model(together, 1, (wick_compile_opts){0});
    assert_ok(wick_fit(model, &data, .batch_size = 6, .validation_split = 0.1F, .pause = &texts.pause));
    assert_int_equal(wick_info(model)->steps, 2);
    assert_ok(wick_fit(model, &data, .batch_size = 6, .validation_split = 0.1F, .resume = true));
    assert_ok(wick_fit(unbroken, &data, .batch_size = 6, .validation_split = 0.1F));
    assert_same_weights(model, unbroken);
    wick_model_free(model);
    wick_model_free(unbroken);
}

static bool stop_on_the_last(void *user, const wick_epoch *epoch) {
    (void)user;
    return !is_last() || epoch->epoch < 2;
}

static void processes_that_differ_are_refused(void **state) {
    (void)state;
    float x[] = {1, 2, 3, 4, 5}, other[] = {1, 2, 3, (float)is_last()}, kernel = is_last() ? 2 : 1;
    int rows = 4 + is_last();
    wick_data data = {.x = {WICK_ARRAY(NULL, x, 4, 1)}, .y = {WICK_ARRAY(NULL, x, 4, 1)}};
    wick_data longer = {.x = {WICK_ARRAY(NULL, x, rows, 1)}, .y = {WICK_ARRAY(NULL, x, rows, 1)}};
    wick_data changed = {.x = {data.x[0]}, .y = {WICK_ARRAY(NULL, other, 4, 1)}};
    wick_model *model = line_model(together, (wick_compile_opts){0});
    wick_model *odd = line_model(together, (wick_compile_opts){.optimizer = is_last() ? WICK_ADAM : WICK_SGD});
    wick_metrics metrics;

    assert_refused(wick_fit(odd, &data), "differ in the model");
    assert_refused(wick_fit(model, &longer), "the number of rows (4 and 5)");
    assert_refused(wick_fit(model, &data, .batch_size = 2 + is_last()), "the batch size (2 and 3)");
    assert_refused(wick_evaluate(model, &metrics, &changed), "differ in the data");
    assert_refused(wick_fit(model, &data, .epochs = is_last() ? -1 : 1), "`epochs` is -1");
    assert_refused(wick_fit(model, &data, .epochs = 1 + is_last()), "`epochs` (1 and 2)");
    assert_refused(is_last() ? wick_save(model, scratch_path("m")) : wick_train_batch(model, NULL, &data), "wick_save");
    assert_refused(is_last() ? wick_agree(together, "no photos") : wick_fit(model, &data), "no photos");
    assert_refused(wick_save(model, scratch_path("no/folder")), "cannot write");

    assert_ok(wick_fit(model, &data, .epochs = 9, .on_epoch = stop_on_the_last));
    assert_int_equal(wick_info(model)->epochs, 2);
    wick_arrays *weights = wick_get_weights(model);
    wick_array weight = weights->items[0];
    weight.values = &kernel;
    if (is_last()) assert_ok(wick_set_weights(model, &weight, 1));
    assert_refused(wick_fit(model, &data), "differ in the weights");
    assert_refused(wick_fit(model, &data), "differ in the weights");
    wick_arrays_free(weights);
    wick_model_free(model);
    wick_model_free(odd);
}

static void fits_that_differ_in_their_options_are_refused(void **state) {
    (void)state;
    float x[] = {1, 2, 3, 4};
    wick_data data = {.x = {WICK_ARRAY(NULL, x, 4, 1)}, .y = {WICK_ARRAY(NULL, x, 4, 1)}};
    wick_model *model = line_model(together, (wick_compile_opts){0});
    assert_refused(wick_fit(model, &data, .schedule = is_last() ? WICK_COSINE : WICK_CONSTANT), "`schedule`");
    assert_refused(wick_fit(model, &data, .warmup_steps = 2 + is_last()), "`warmup_steps` (2 and 3)");
    assert_refused(wick_fit(model, &data, .schedule = WICK_PLATEAU, .decay = is_last() ? 0.1F : 0.2F), "`decay`");
    assert_refused(wick_fit(model, &data, .schedule = WICK_PLATEAU, .decay_epochs = 1 + is_last()), "`decay_epochs`");
    assert_refused(wick_fit(model, &data, .patience = is_last()), "`patience` (0 and 1)");
    assert_refused(wick_fit(model, &data, .min_delta = is_last()), "`min_delta`");
    assert_refused(wick_fit(model, &data, .resume = is_last()), "`resume`");
    assert_refused(wick_fit(model, &data, .checkpoint = is_last() ? NULL : scratch_path("m")), "`checkpoint`");
    assert_refused(wick_fit(model, &data, .validation = is_last() ? NULL : &data), "validation");
    assert_int_equal(wick_info(model)->steps, 0);
    wick_model_free(model);
}

/* Only the first process looks at the file. */
static void a_refused_checkpoint_changes_no_process(void **state) {
    (void)state;
    struct texts texts = {.pausing_batch = 2};
    wick_data data = {.fill = fill_texts, .user = &texts, .rows = 30};
    wick_model *model = text_model(together, 1, (wick_compile_opts){0});
    wick_model *untrained = text_model(together, 1, (wick_compile_opts){0});
    assert_ok(wick_fit(model, &data, .batch_size = 6, .pause = &texts.pause, .checkpoint = scratch_path("paused")));
    assert_refused(wick_fit(untrained, &data, .resume = true, .checkpoint = scratch_path("paused")), "untrained");
    assert_refused(wick_fit(model, &data, .batch_size = 6, .resume = true, .checkpoint = scratch_path("no/folder")),
                   "cannot write");
    assert_ok(wick_fit(model, &data, .batch_size = 6, .resume = true, .checkpoint = scratch_path("paused")));
    assert_int_equal(wick_info(model)->steps, 5);
    wick_model_free(model);
    wick_model_free(untrained);
}

static bool give_up_on_the_last(void *user, const wick_epoch *epoch) {
    (void)user, (void)epoch;
    return !is_last() || !wick_agree(together, "no room for the pictures");
}

static bool save_on_the_first(void *model, const wick_epoch *epoch) {
    (void)epoch;
    for (int i = 0; i < 2 && !wick_rank(together); i++)
        assert_refused(wick_save(model, scratch_path("m")), "same calls");
    return true;
}

static bool fail_to_save(void *model, const wick_epoch *epoch) {
    (void)epoch;
    assert_refused(wick_save(model, scratch_path("no/folder")), "cannot write");
    return true;
}

static wick_status fill_and_object(void *user, const wick_batch *batch, wick_data *data) {
    if (is_last() && batch->index == 1) assert_refused(wick_agree(together, "no such text"), "no such text");
    return fill_texts(user, batch, data);
}

/* The others are still in wick_fit(), so that is the call which fails. Afterwards all are in step again. */
static void a_failure_inside_a_callback_ends_the_fit_on_all(void **state) {
    (void)state;
    struct texts texts = {0};
    wick_data data = {.fill = fill_texts, .user = &texts, .rows = 12}, objecting = data;
    objecting.fill = fill_and_object;
    wick_model *model = text_model(together, 1, (wick_compile_opts){0});
    assert_refused(wick_fit(model, &data, .on_epoch = give_up_on_the_last), "no room for the pictures");
    assert_ok(wick_save(model, scratch_path("m")));
    assert_refused(wick_fit(model, &data, .on_epoch = save_on_the_first, .user = model), "process 0 is in wick_save");
    assert_refused(wick_fit(model, &objecting, .batch_size = 6), "no such text");
    assert_ok(wick_fit(model, &data, .epochs = 2, .on_epoch = fail_to_save, .user = model)); /* all made that call */
    assert_same_bits_everywhere(model);
    wick_model_free(model);
}

static void sample_weights_and_early_stopping_agree(void **state) {
    (void)state;
    float x[] = {1, 2, 3, 1, 2, 3, 1, 2}, y[] = {3, 5, 9, 2, 7, 8, 1, 2}, weights[] = {1, 0, 2, 0, 0, 0.5F, 1, 3};
    wick_data data = {.x = {WICK_ARRAY(NULL, x, 8, 1)},
                      .y = {WICK_ARRAY(NULL, y, 8, 1)},
                      .sample_weights = {WICK_ARRAY(NULL, weights, 8)}};
    wick_compile_opts sgd = {.optimizer = WICK_SGD, .learning_rate = 0.01F};
    assert_same_training(line_model(together, sgd), line_model(alone, sgd),
                         (wick_fit_opts){.data = &data,
                                         .epochs = 9,
                                         .batch_size = 5,
                                         .validation_split = 0.25F,
                                         .schedule = WICK_PLATEAU,
                                         .patience = 3});
}

static void steps_of_the_callers_own_agree(void **state) {
    (void)state;
    wick_model *models[] = {branched_model(together, 8, true), branched_model(alone, 8, true)};
    struct sample *sample = sample_new(models[0], 7, 1, 1);
    for (int i = 0; i < 2; i++) {
        wick_arrays *gradients = wick_gradients(models[i], NULL, &sample->data);
        assert_made(gradients);
        assert_ok(wick_apply_gradients(models[i], gradients->items, gradients->count));
        assert_ok(wick_train_batch(models[i], NULL, &sample->data));
        wick_arrays_free(gradients);
    }
    assert_close_and_free(wick_get_weights(models[0]), wick_get_weights(models[1]), 1e-4);
    assert_same_bits_everywhere(models[0]);

    wick_arrays *gradients = wick_gradients(models[0], NULL, &sample->data);
    assert_made(gradients);
    assert_ok(wick_apply_gradients(models[0], gradients->items, is_last() ? 1 : gradients->count));
    assert_refused(wick_train_batch(models[0], NULL, &sample->data), "differ in the weights");
    wick_arrays_free(gradients);
    sample_free(sample);
    wick_model_free(models[0]);
    wick_model_free(models[1]);
}

static void all_diverge_at_the_same_step(void **state) {
    (void)state;
    float x[] = {1, 1, 1, 1, 1, 1, 1, 1e30F}, y[8] = {0};
    wick_data data = {.x = {WICK_ARRAY(NULL, x, 8, 1)}, .y = {WICK_ARRAY(NULL, y, 8, 1)}};
    wick_model *model = line_model(together, (wick_compile_opts){0});
    assert_int_equal(wick_fit(model, &data, .batch_size = 4, .no_shuffle = true), WICK_DIVERGED);
    assert_int_equal(wick_info(model)->steps, 1);
    assert_same_bits_everywhere(model);
    wick_model_free(model);
}

static void only_the_first_process_logs_and_saves(void **state) {
    (void)state;
    float x[] = {1, 2};
    wick_model *model = line_model(together, (wick_compile_opts){0});
    wick_data data = {.x = {WICK_ARRAY(NULL, x, 2, 1)}, .y = {WICK_ARRAY(NULL, x, 2, 1)}};
    const char *path = scratch_path("checkpoint"); /* each has a folder of its own */
    forget_log();
    assert_ok(wick_fit(model, &data, .checkpoint = path));
    assert_int_equal(access(path, F_OK) == 0, wick_rank(together) == 0);
    assert_int_equal(*logged() != '\0', wick_rank(together) == 0);
    wick_model_free(model);
}

/* The last process has more threads than the others, which must not change its bits. */
static int open_devices(void **state) {
    (void)state;
    together = open_device((wick_device_opts){.threads = 1 + (wick_rank(NULL) == wick_ranks(NULL) - 1)});
    setenv("WICK_MPI", "off", 1);
    alone = open_device((wick_device_opts){.name = "cpu", .threads = 1});
    unsetenv("WICK_MPI");
    return wick_ranks(together) > 1 && wick_ranks(alone) == 1 ? 0 : 1;
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_case_gives_the_weights_of_one_process),
        cmocka_unit_test(random_models_agree),
        cmocka_unit_test(buckets_and_totals_keep_their_order),
        cmocka_unit_test(long_jobs_take_each_process_its_own_rows),
        cmocka_unit_test(one_process_may_be_short_of_memory),
        cmocka_unit_test(a_bad_label_on_one_process_ends_the_call_on_all),
        cmocka_unit_test(one_process_pauses_all_and_the_run_resumes),
        cmocka_unit_test(processes_that_differ_are_refused),
        cmocka_unit_test(fits_that_differ_in_their_options_are_refused),
        cmocka_unit_test(a_refused_checkpoint_changes_no_process),
        cmocka_unit_test(a_failure_inside_a_callback_ends_the_fit_on_all),
        cmocka_unit_test(sample_weights_and_early_stopping_agree),
        cmocka_unit_test(steps_of_the_callers_own_agree),
        cmocka_unit_test(all_diverge_at_the_same_step),
        cmocka_unit_test(only_the_first_process_logs_and_saves),
    };
    if (argc < 2) return 2;
    setenv("WICK_DEVICE", argv[1], 1);
    cases = argv + 2;
    int failed = cmocka_run_group_tests(tests, open_devices, NULL);
    wick_close(together);
    wick_close(alone);
    return failed;
}
