/* Parts, functions, checkpoints and traces, with the Nth allocation failing, for every N. Each must end in
 * WICK_NO_MEMORY or the right result, with nothing leaked. */
#include "failing_host.h"
#include "support.h"

#include "base/error.h"

#include <stdlib.h>

WICK_FUNCTION(scaled, 2, {
    slope[0] = x[1], slope[1] = x[0];
    return x[0] * x[1];
});

static const float values[] = {1, 2, -1, 3};
static FILE *nowhere;

/* The owner of the norms' weights is left out. */
static wick_status build(wick_model *m) {
    wick_node x = wick_input(m, "x", WICK_F32, WICK_SHAPE(1)), owner = wick_batch_norm(m, x);
    x = wick_batch_norm(m, wick_batch_norm(m, x, .name = "cut", .weights_of = owner), .weights_of = owner);
    wick_output(m, wick_apply(m, scaled, x, wick_parameter(m, .value = 2)), .loss = WICK_MEAN);
    return wick_compile(m, .optimizer = WICK_SGD);
}

static wick_status predict_by_a_part(wick_model *m, float *result) {
    wick_model *part = wick_part(m, .inputs = {"cut"});
    wick_shape shape;
    wick_status status = wick_output_shapes(part, NULL, &shape);
    if (!status) status = wick_plot(part, nowhere);
    if (!status) status = wick_predict_one(part, .x = {values}, .y = {result});
    wick_model_free(part);
    return status;
}

static wick_status train_and_resume(wick_device *device, wick_model *m, float *result) {
    wick_data data = {.x = {WICK_ARRAY("x", values, 4, 1)}};
    const char *path = scratch_path("checkpoint");
    TRY(build(m));
    TRY(wick_set_text(m, "key", "text"));
    TRY(wick_train_batch(m, NULL, &data));
    TRY(wick_fit(m, &data, .validation_split = 0.5F, .patience = 1, .checkpoint = path, .trace = nowhere));
    wick_model *loaded =
        wick_load(device, path, &(wick_model_opts){.functions = (const wick_function *[]){&scaled, 0}});
    wick_status status = wick_fit(loaded, &data, .epochs = 2, .resume = true, .quiet = true);
    if (!status) status = predict_by_a_part(loaded, result);
    wick_model_free(loaded);
    return status;
}

static void log_nothing(void *user, wick_log_kind kind, const char *line) {
    (void)user, (void)kind, (void)line;
}

static wick_status live(float *result) {
    record_error(WICK_OK, "no error");
    wick_device *device = wick_open(&(wick_device_opts){"cpu", .threads = 1, .log = log_nothing});
    wick_model *m = wick_model_new(device, NULL);
    wick_status status = train_and_resume(device, m, result);
    wick_model_free(m);
    wick_close(device);
    return status;
}

static void any_allocation_may_fail(void **state) {
    (void)state;
    struct host_account account;
    float right = 0, result = 0;
    long nth = 0;
    nowhere = fopen("/dev/null", "w");
    assert_ok(live(&right));
    do {
        host_watch(++nth, false);
        wick_status status = live(&result);
        account = host_stop_watching();
        if (account.leaks || (status ? status != WICK_NO_MEMORY : result != right))
            fail_msg("failure %ld gave %d and leaked %ld blocks: %s", nth, status, account.leaks, wick_error());
    } while (nth <= account.allocations);
    assert_true(nth > 100);
    fclose(nowhere);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_allocation_may_fail)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
