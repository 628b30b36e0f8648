/* Data that a callback fills batch by batch. WICK_DEVICE picks the device. */
#include "small_models.h"

#include "base/arrays.h"

#include <malloc.h>
#include <math.h>
#include <string.h>

enum { ROWS = 23, LENGTH = 6, BATCH = 5 };

static wick_device *device;

/* Texts that are padded at the end, and a callback that hands them out. */
struct texts {
    int32_t ids[ROWS][LENGTH], labels[ROWS];
    int32_t batch_ids[ROWS * LENGTH], batch_labels[ROWS];
    bool trims; /* each batch to its longest text */
    int lengths_seen, extra_rows;
};

static struct texts make_texts(void) {
    struct texts texts = {0};
    for (int row = 0; row < ROWS; row++) {
        for (int i = 0; i <= row / 4; i++) texts.ids[row][i] = 1 + (row * 7 + i * 3) % 4;
        texts.labels[row] = row % 3;
    }
    return texts;
}

static wick_status fill_texts(void *user, const wick_batch *batch, wick_data *data) {
    struct texts *texts = user;
    int length = texts->trims ? 1 : LENGTH;
    for (int i = 0; i < batch->count; i++) length = MAX(length, batch->rows[i] / 4 + 1);
    for (int i = 0; i < batch->count; i++) {
        memcpy(texts->batch_ids + i * length, texts->ids[batch->rows[i]], (size_t)length * sizeof(int32_t));
        texts->batch_labels[i] = texts->labels[batch->rows[i]];
    }
    texts->lengths_seen |= 1 << length;
    data->x[0] = WICK_ARRAY("ids", texts->batch_ids, batch->count + texts->extra_rows, length);
    data->y[0] = WICK_ARRAY("class", texts->batch_labels, batch->count);
    return WICK_OK;
}

static wick_data as_arrays(const struct texts *texts) {
    return (wick_data){.x = {WICK_ARRAY("ids", texts->ids[0], ROWS, LENGTH)},
                       .y = {WICK_ARRAY("class", texts->labels, ROWS)}};
}

static bool keep_metrics(void *user, const wick_epoch *epoch) {
    wick_metrics *metrics = user;
    metrics[0] = *epoch->train;
    metrics[1] = *epoch->validation;
    return true;
}

static void compare_with_arrays(bool trims, double tolerance) {
    struct texts texts = make_texts();
    texts.trims = trims;
    wick_data data[] = {{.fill = fill_texts, .user = &texts, .rows = ROWS}, as_arrays(&texts)};
    wick_arrays *weights[2];
    wick_metrics metrics[2][3];
    for (int i = 0; i < 2; i++) {
        wick_model *model = text_model(device, 3, (wick_compile_opts){.optimizer = WICK_SGD, .learning_rate = 0.5F});
        assert_ok(wick_fit(model, &data[i], .epochs = 3, .batch_size = BATCH, .validation_split = 0.25F,
                           .on_epoch = keep_metrics, .user = metrics[i]));
        assert_ok(wick_evaluate(model, &metrics[i][2], &data[i], .batch_size = BATCH));
        weights[i] = wick_get_weights(model);
        wick_model_free(model);
    }
    assert_close_and_free(weights[0], weights[1], tolerance);
    for (int i = 0; i < 3; i++) {
        assert_near(metrics[0][i].loss, metrics[1][i].loss);
        assert_near(metrics[0][i].outputs[0].accuracy, metrics[1][i].outputs[0].accuracy);
    }
    assert_true(!trims || __builtin_popcount((unsigned)texts.lengths_seen) > 3);
}

static void a_callback_gives_the_bits_of_arrays(void **state) {
    (void)state;
    compare_with_arrays(false, 0);
}

static void each_batch_may_have_its_own_length(void **state) {
    (void)state;
    compare_with_arrays(true, 1e-5);
}

static void a_bad_batch_is_named_and_changes_nothing(void **state) {
    wick_compile_opts adam = {.optimizer = WICK_ADAM};
    wick_model *model = text_model(device, 3, adam), *twin = text_model(device, 3, adam);
    struct texts texts = make_texts();
    wick_data data = {.fill = fill_texts, .user = &texts, .rows = ROWS};
    (void)state;
    texts.ids[12][1] = 5;
    assert_refused(wick_fit(model, &data, .batch_size = BATCH, .no_shuffle = true), "batch 2", "row 12 holds the id 5");
    data.rows = 2 * BATCH;
    assert_ok(wick_fit(twin, &data, .batch_size = BATCH, .no_shuffle = true));
    assert_same_weights(model, twin);
    assert_int_equal(wick_info(model)->steps, 2);

    texts.extra_rows = 1;
    assert_refused(wick_fit(model, &data, .batch_size = BATCH), "batch 0", "6 rows, but 5 were asked for");
    assert_refused(!wick_predict(model, &data), "not a batch callback");
    data.rows = 0;
    assert_refused(wick_fit(model, &data), "`rows`");
    data.x[0] = as_arrays(&texts).x[0];
    assert_refused(wick_fit(model, &data), "both arrays and a batch callback");
    wick_model_free(model);
    wick_model_free(twin);
}

struct numbers {
    enum { SOUND, NOT_A_NUMBER, FAILS, READS_NO_FILE, USES_THE_MODEL, USES_A_PART } manner;
    wick_model *model, *part;
    float values[512];
    size_t most_heap;
    int *asked; /* optional: how often each row was */
    uint64_t seeds[3];
};

static wick_status fill_numbers(void *user, const wick_batch *batch, wick_data *data) {
    struct numbers *numbers = user;
    struct mallinfo2 heap = mallinfo2();
    numbers->most_heap = MAX(numbers->most_heap, heap.uordblks + heap.hblkhd);
    for (int i = 0; i < batch->count; i++) {
        numbers->values[i] = numbers->manner == NOT_A_NUMBER && batch->rows[i] == 7 ? NAN : 1;
        if (numbers->asked) numbers->asked[batch->rows[i]]++;
        if (batch->rows[i] == 0) numbers->seeds[batch->epoch % 3] = batch->seeds[i];
    }
    data->x[0] = data->y[0] = WICK_ARRAY(NULL, numbers->values, batch->count);
    if (numbers->manner == READS_NO_FILE && !wick_read_npy(scratch_path("absent.npy"))) return wick_error_status();
    if (numbers->manner == USES_THE_MODEL) return wick_train_batch(numbers->model, NULL, data);
    if (numbers->manner == USES_A_PART)
        return wick_predict_one(numbers->part, .x = {numbers->values}, .y = {&(float){0}});
    return numbers->manner == FAILS ? WICK_BAD_FILE : WICK_OK;
}

static void a_failure_of_the_callback_ends_the_call(void **state) {
    struct numbers numbers = {NOT_A_NUMBER, .model = line_model(device, (wick_compile_opts){0})};
    wick_data data = {.fill = fill_numbers, .user = &numbers, .rows = 10};
    (void)state;
    assert_refused(wick_fit(numbers.model, &data, .batch_size = 3), "row 7 holds a NaN");
    numbers.manner = FAILS;
    assert_int_equal(wick_fit(numbers.model, &data), WICK_BAD_FILE);
    assert_refused(true, "batch 0", "the callback failed");
    numbers.manner = READS_NO_FILE;
    assert_refused(wick_fit(numbers.model, &data), "batch 0", "absent.npy");
    numbers.manner = USES_THE_MODEL;
    assert_refused(wick_fit(numbers.model, &data), "its own batch callback");
    numbers.manner = USES_A_PART;
    numbers.part = wick_part(numbers.model);
    assert_refused(wick_fit(numbers.model, &data), "its own batch callback");
    wick_model_free(numbers.part);
    wick_model_free(numbers.model);
}

static void each_epoch_asks_for_every_row_once_with_new_seeds(void **state) {
    static const int counts[] = {1, 2, 1023, 1024, 1025, 5000};
    (void)state;
    for (int i = 0; i < COUNT_OF(counts); i++) {
        wick_model *model = line_model(device, (wick_compile_opts){0});
        int asked[5000] = {0};
        struct numbers numbers = {.asked = asked};
        wick_data data = {.fill = fill_numbers, .user = &numbers, .rows = counts[i]};
        assert_ok(wick_fit(model, &data, .epochs = 2, .batch_size = 500));
        for (int row = 0; row < counts[i]; row++) assert_int_equal(asked[row], 2);
        assert_true(numbers.seeds[1] && numbers.seeds[2] && numbers.seeds[1] != numbers.seeds[2]);
        wick_model_free(model);
    }
}

static void memory_does_not_grow_with_the_rows(void **state) {
    struct numbers few = {0}, many = {0};
    wick_model *model = line_model(device, (wick_compile_opts){0});
    (void)state;
    assert_ok(wick_fit(model, (&(wick_data){.fill = fill_numbers, .user = &few, .rows = 4 * 512}), .batch_size = 512));
    size_t peak = wick_memory(device).peak;
    assert_ok(
        wick_fit(model, (&(wick_data){.fill = fill_numbers, .user = &many, .rows = 80 * 512}), .batch_size = 512));
    assert_int_equal(wick_memory(device).peak, peak);
    assert_true(many.most_heap <= few.most_heap + 80 * 512); /* not even a byte for each row */
    wick_model_free(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_callback_gives_the_bits_of_arrays),
        cmocka_unit_test(each_batch_may_have_its_own_length),
        cmocka_unit_test(a_bad_batch_is_named_and_changes_nothing),
        cmocka_unit_test(a_failure_of_the_callback_ends_the_call),
        cmocka_unit_test(each_epoch_asks_for_every_row_once_with_new_seeds),
        cmocka_unit_test(memory_does_not_grow_with_the_rows),
    };
    device = open_device((wick_device_opts){0});
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    wick_close(device);
    return failed;
}
