/* How a step's gradients go to NCCL, with the one process that a launcher starts under WICK_MPI=always. */
#include "cuda/step.h"
#include "model/pass.h"
#include "support.h"

enum { LAYERS = 4, WIDTH = 512 };

static wick_model *deep_model(wick_device *device) {
    wick_model *m = wick_model_new(device, NULL);
    wick_node x = wick_input(m, "x", WICK_F32, WICK_SHAPE(WIDTH));
    for (int i = 0; i < LAYERS; i++) x = wick_dense(m, x, .units = WIDTH, .activation = WICK_TANH);
    wick_output(m, x, .loss = WICK_MSE);
    assert_ok(wick_compile(m, .optimizer = WICK_SGD));
    return m;
}

static void each_bucket_leaves_before_the_backward_pass_ends(void **state) {
    (void)state;
    wick_device *device = open_device((wick_device_opts){.name = "gpu"});
    wick_device *cpu = open_device((wick_device_opts){.name = "cpu"});
    wick_model *model = deep_model(device), *reference = deep_model(cpu);
    struct sample *sample = sample_new(model, 6, 1, 1);
    assert_string_equal(device->carrier, "NCCL");
    assert_ok(wick_fit(model, &sample->data, .batch_size = 2));
    assert_ok(wick_fit(reference, &sample->data, .batch_size = 2));
    assert_close_and_free(wick_get_weights(model), wick_get_weights(reference), 1e-4);

    struct pass pass;
    struct booking booking;
    assert_ok(pass_open(&pass, model, (struct errand){&sample->data, MODE_TRAIN, .batch = 2}));
    assert_ok(foresee_room(&pass, &booking));
    const struct step *step = booking.program->plan;
    const struct bucket *buckets = step->exchanges.buckets;
    assert_non_null(step->one_step);
    assert_in_range(step->exchanges.bucket_count, LAYERS, MOST_BUCKETS);
    assert_int_equal(buckets->end, TALLY_COUNT + model->trainable);
    assert_int_equal(buckets[step->exchanges.bucket_count - 1].begin, 0);
    for (int i = 1; i < LAYERS; i++) {
        assert_int_equal(buckets[i].end, buckets[i - 1].begin);
        assert_true(buckets[i].last_stage > buckets[i - 1].last_stage);
    }

    pass_close(&pass);
    sample_free(sample);
    wick_model_free(model);
    wick_model_free(reference);
    wick_close(device);
    wick_close(cpu);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_bucket_leaves_before_the_backward_pass_ends)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
