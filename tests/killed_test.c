/* A run that is killed again and again, in training and in validation, and resumed from its checkpoint each time. */
#include "support.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ROWS = 10, UNITS = 2, EPOCHS = 6 };

static long elements_left;

WICK_FUNCTION(fuse, 1, {
    if (--elements_left == 0) raise(SIGKILL);
    slope[0] = 1;
    return x[0];
});

static wick_model *new_model(wick_device *device) {
    wick_model *m = wick_model_new(device, &(wick_model_opts){.seed = 5});
    wick_node x = wick_dense(m, wick_input(m, "x", WICK_F32, WICK_SHAPE(3)), .units = UNITS);
    x = wick_dropout(m, wick_batch_norm(m, wick_apply(m, fuse, x)), .rate = 0.3F);
    wick_output(m, wick_dense(m, x, .units = 1), .loss = WICK_MSE);
    assert_ok(wick_compile(m, .optimizer = WICK_ADAM, .learning_rate = 0.3F));
    return m;
}

/* Starts the run, or goes on with it. */
static void train(const char *path) {
    wick_device *device = open_device((wick_device_opts){"cpu", .threads = 1});
    wick_model_opts opts = {.functions = (const wick_function *[]){&fuse, NULL}};
    wick_model *m = access(path, F_OK) == 0 ? wick_load(device, path, &opts) : new_model(device);
    struct sample *sample = sample_new(m, ROWS, 0, 1);
    assert_ok(wick_fit(m, &sample->data, .epochs = EPOCHS, .batch_size = 3, .validation_split = 0.3F,
                       .schedule = WICK_PLATEAU, .patience = EPOCHS, .checkpoint = path, .resume = true));
    sample_free(sample);
    wick_model_free(m);
    wick_close(device);
}

static bool is_killed_after(long elements, const char *path) {
    int status;
    pid_t child = fork();
    if (!child) {
        elements_left = elements;
        train(path);
        _exit(0);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status) ? WTERMSIG(status) == SIGKILL : WEXITSTATUS(status) == 0);
    return WIFSIGNALED(status);
}

static void the_last_checkpoint_is_that_of_an_unbroken_run(void **state) {
    (void)state;
    const char *broken = scratch_path("broken"), *whole = scratch_path("whole");
    int kills = 0;
    while (is_killed_after(1 + kills * UNITS, broken)) kills++;
    assert_true(kills > ROWS + EPOCHS);
    train(whole);

    size_t got_bytes, want_bytes;
    char *got = read_file(broken, &got_bytes), *want = read_file(whole, &want_bytes);
    assert_int_equal(got_bytes, want_bytes);
    assert_memory_equal(got, want, want_bytes);
    free(got);
    free(want);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_last_checkpoint_is_that_of_an_unbroken_run)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
