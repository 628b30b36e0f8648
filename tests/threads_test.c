/* Models on different threads do not disturb each other, on the device that WICK_DEVICE names. */
#include "workloads.h"

#include "base/host.h"

#include <pthread.h>
#include <string.h>

enum { THREADS = 2 };

struct work {
    wick_device *device; /* NULL: the thread opens its own */
    int number;
    wick_arrays *changes;
    bool kept_its_error;
};

static struct sample *samples[THREADS];
static wick_arrays *alone[THREADS];

/* Each validation and each new call takes blocks from the pool and gives them back. */
static void *train(void *argument) {
    struct work *work = argument;
    const wick_data *data = &samples[work->number]->data;
    wick_device *device = work->device ? work->device : open_device((wick_device_opts){0});
    wick_model *model = tagger(device);
    char mine[32];
    snprintf(mine, sizeof mine, "`epochs` is %d", -1 - work->number);
    wick_fit(model, data, .epochs = -1 - work->number);
    for (int call = 0; call < 3; call++) {
        wick_arrays_free(work->changes);
        work->changes =
            weight_changes(model, (wick_fit_opts){.data = data, .epochs = 2, .batch_size = 4, .validation = data});
        wick_trim(device);
    }
    work->kept_its_error = strstr(wick_error(), mine);
    wick_model_free(model);
    if (!work->device) wick_close(device);
    return NULL;
}

static int train_alone(void **state) {
    (void)state;
    wick_device *cpu = open_device((wick_device_opts){.name = "cpu"});
    wick_model *model = tagger(cpu);
    for (int i = 0; i < THREADS; i++) {
        struct work work = {.number = i};
        samples[i] = sample_new(model, 10, 4 + i, (uint64_t)i);
        train(&work);
        alone[i] = work.changes;
    }
    wick_model_free(model);
    wick_close(cpu);
    return 0;
}

static int free_results(void **state) {
    (void)state;
    for (int i = 0; i < THREADS; i++) {
        sample_free(samples[i]);
        wick_arrays_free(alone[i]);
    }
    return 0;
}

static void train_together(wick_device *device) {
    pthread_t threads[THREADS];
    struct work works[THREADS];
    for (int i = 0; i < THREADS; i++) {
        works[i] = (struct work){.device = device, .number = i};
        assert_int_equal(pthread_create(&threads[i], NULL, train, &works[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < THREADS; i++) {
        assert_close(works[i].changes, alone[i], 0);
        assert_true(works[i].kept_its_error);
        wick_arrays_free(works[i].changes);
    }
}

static void on_one_device(void **state) {
    (void)state;
    wick_device *device = open_device((wick_device_opts){0});
    train_together(device);
    assert_int_equal(wick_memory(device).held, 0);
    wick_close(device);
}

static void on_a_device_each(void **state) {
    (void)state;
    train_together(NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(on_one_device), cmocka_unit_test(on_a_device_each)};
    return cmocka_run_group_tests(tests, train_alone, free_results);
}
