/* wick is a guest in its process: it leaves the caller's settings as they were, and survives a fork. */
#include "workloads.h"

#include <fenv.h>
#include <float.h>
#include <locale.h>
#include <omp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

/* Large enough for both threads to take part. */
static wick_arrays *train(wick_kernels kernels) {
    wick_device *device = open_device((wick_device_opts){.name = "cpu", .threads = 2, .kernels = kernels});
    wick_model *model = bench_model(device, "denoise");
    struct sample *images = sample_new(model, 16, 0, 1);
    wick_arrays *changes = weight_changes(model, (wick_fit_opts){.data = &images->data, .batch_size = 8});
    assert_ok(wick_save(model, scratch_path("model")));
    sample_free(images);
    wick_model_free(model);
    wick_close(device);
    return changes;
}

static bool has_own_arithmetic(void) {
    volatile float least = FLT_MIN, one = 1, tiny = 1e-20F;
    volatile float denormal = least / 4;
    return denormal * 4 == least && one + tiny > one;
}

static void the_floating_point_mode_stays_on_every_thread(void **state) {
    int unchanged = 0, threads = 0;
    (void)state;
#pragma omp parallel num_threads(2)
    fesetround(FE_UPWARD);
    wick_arrays_free(train(WICK_KERNELS_AUTO));
#pragma omp parallel num_threads(2) reduction(+ : unchanged, threads)
    {
        unchanged += has_own_arithmetic();
        threads++;
        fesetround(FE_TONEAREST);
    }
    assert_int_equal(unchanged, threads);
}

static void openmp_and_the_locale_stay(void **state) {
    (void)state;
    const char *locale = setlocale(LC_ALL, "C.UTF-8") ? "C.UTF-8" : "C";
    omp_set_num_threads(3);
    omp_set_max_active_levels(2);
    wick_arrays_free(train(WICK_KERNELS_VENDOR));
    assert_int_equal(omp_get_max_threads(), 3);
    assert_int_equal(omp_get_max_active_levels(), 2);
    assert_string_equal(setlocale(LC_ALL, NULL), locale);
    assert_ptr_equal(uselocale(NULL), LC_GLOBAL_LOCALE);
}

static void a_forked_child_trains_to_the_same_bits(void **state) {
    (void)state;
    wick_arrays *want = train(WICK_KERNELS_AUTO);
    int status = -1;
    pid_t child = fork();
    if (!child) {
        alarm(60); /* turns a hang into a failure */
        wick_arrays *got = train(WICK_KERNELS_AUTO);
        for (int i = 0; i < want->count; i++)
            if (relative_error(&got->items[i], &want->items[i]) != 0) _exit(1);
        _exit(0);
    }
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
    wick_arrays_free(want);
}

static atomic_bool rivals_may_stop;

static void *keep_a_core_busy(void *unused) {
    while (!rivals_may_stop) continue;
    return unused;
}

static wick_arrays *train_for_a_while(void) {
    wick_device *device = open_device((wick_device_opts){.name = "cpu", .threads = 4});
    wick_model *model = bench_model(device, "denoise");
    struct sample *images = sample_new(model, 256, 0, 1);
    wick_arrays *changes = weight_changes(model, (wick_fit_opts){.data = &images->data, .epochs = 6, .batch_size = 16});
    sample_free(images);
    wick_model_free(model);
    wick_close(device);
    return changes;
}

/* Beside them wick takes fewer threads, at some step that the clock decides. */
static void busy_neighbours_change_no_bit(void **state) {
    enum { RIVALS = 6 };
    pthread_t rivals[RIVALS];
    wick_arrays *want = train_for_a_while();
    (void)state;
    for (int i = 0; i < RIVALS; i++) assert_int_equal(pthread_create(&rivals[i], NULL, keep_a_core_busy, NULL), 0);
    wick_arrays *got = train_for_a_while();
    rivals_may_stop = true;
    for (int i = 0; i < RIVALS; i++) pthread_join(rivals[i], NULL);
    assert_close_and_free(got, want, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_floating_point_mode_stays_on_every_thread),
        cmocka_unit_test(openmp_and_the_locale_stay),
        cmocka_unit_test(a_forked_child_trains_to_the_same_bits),
        cmocka_unit_test(busy_neighbours_change_no_bit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
