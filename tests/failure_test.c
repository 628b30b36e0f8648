/* A model's whole life, with the Nth allocation, call or write failing, for every N. Each must end in an error or the
 * right result, with nothing leaked and no file damaged. */
#include "failing_host.h"
#include "simulated.h"

#include "base/host.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <math.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <zlib.h>

enum { ROWS = 5, STEPS = 3, SIDE = 3 };

static const char earlier_file[] = "an earlier file";
static char model_path[512], images_path[512];

static wick_model *build(wick_device *device) {
    wick_model *m = wick_model_new(device, NULL);
    wick_node words = wick_input(m, "words", WICK_I32, WICK_SHAPE(WICK_ANY));
    wick_node image = wick_input(m, "image", WICK_F32, WICK_SHAPE(SIDE, SIDE, 1));
    words = wick_lstm(m, wick_embedding(m, words, .vocabulary = 4, .units = 2, .mask_zero = true), .units = 2);
    image = wick_flatten(m, wick_conv2d(m, image, .filters = 2, .kernel = {2}, .activation = WICK_TANH));
    wick_output(m, wick_dense(m, wick_concat(m, words, image), .name = "y", .units = 1), .loss = WICK_MSE);
    if (!wick_compile(m, .optimizer = WICK_SGD, .learning_rate = 0.1F, .momentum = 0.5F)) return m;
    wick_model_free(m);
    return NULL;
}

/* What a life came to. */
struct outcome {
    wick_status status;
    bool saved;
    float predictions[ROWS];
};

static wick_status fill(void *whole, const wick_batch *batch, wick_data *data) {
    (void)batch;
    *data = *(const wick_data *)whole;
    return WICK_OK;
}

/* The other ways of running a model. They are slow to simulate, so the card is spared them. */
static wick_status step_and_stop_early(wick_model *model, const wick_data *data) {
    wick_data filled = {.fill = fill, .user = (void *)data, .rows = ROWS};
    wick_arrays *gradients = wick_gradients(model, NULL, data);
    wick_status status = gradients ? wick_apply_gradients(model, gradients->items, gradients->count) : failure();
    wick_arrays_free(gradients);
    TRY(status);
    TRY(wick_predict_one(model, .x = {data->x[0].values, data->x[1].values}, .y = {&(float){0}}, .pixels = true,
                         .shapes = (wick_shape[]){WICK_SHAPE(STEPS), WICK_SHAPE(SIDE, SIDE, 1)}, .keep_state = true));
    return wick_fit(model, &filled, .patience = 1);
}

static wick_status train_save_and_load(wick_device *device, const uint8_t *pixels, struct outcome *outcome) {
    static const int32_t words[ROWS * STEPS] = {1, 2, 0, 0, 3, 1, 2, 2, 2, 3, 0, 0, 1, 0, 3};
    static const float targets[ROWS] = {1, -1, 0.5F, 2, 0};
    wick_data data = {.x = {WICK_ARRAY("words", words, ROWS, STEPS), WICK_ARRAY("image", pixels, ROWS, SIDE, SIDE)},
                      .y = {WICK_ARRAY("y", targets, ROWS)}};
    const wick_data *validation = strcmp(wick_device_name(device), "cpu") == 0 ? &data : NULL; /* slow to simulate */
    wick_model *model = build(device);
    outcome->saved = model && !wick_fit(model, &data, .epochs = 2, .batch_size = ROWS, .validation = validation) &&
                     !(validation && step_and_stop_early(model, &data)) && !wick_set_text(model, "note", "some text") &&
                     !wick_save(model, model_path);
    wick_model_free(model);
    if (!outcome->saved) return failure();

    model = wick_load(device, model_path, NULL);
    wick_arrays *outputs = wick_predict(model, &data);
    wick_status status = outputs ? WICK_OK : failure();
    if (outputs) memcpy(outcome->predictions, outputs->items[0].values, sizeof outcome->predictions);
    wick_arrays_free(outputs);
    wick_model_free(model);
    return status;
}

static void log_nothing(void *user, wick_log_kind kind, const char *line) {
    (void)user, (void)kind;
    if (strstr(line, "memory is short")) fail_msg("one failure should not shrink the plan: %s", line);
}

static struct outcome live(wick_device_opts opts) {
    struct outcome outcome = {0};
    opts.threads = 1;
    opts.precision = WICK_PRECISION_F32;
    opts.log = log_nothing;
    record_error(WICK_OK, "no error");
    wick_arrays *images = wick_read_idx(images_path);
    wick_device *device = images ? wick_open(&opts) : NULL;
    outcome.status = device ? train_save_and_load(device, images->items[0].values, &outcome) : failure();
    wick_close(device);
    wick_arrays_free(images);
    return outcome;
}

static struct outcome right;

/* The first life also lets the libraries make what they keep for good. */
static void learn_whats_right(wick_device_opts opts) {
    right = live(opts);
    assert_ok(right.status);
    write_file(model_path, earlier_file, sizeof earlier_file);
}

static void assert_file_is_whole(bool saved) {
    size_t bytes;
    if (saved) {
        wick_arrays *tensors = wick_read_safetensors(model_path);
        assert_made(tensors);
        wick_arrays_free(tensors);
        write_file(model_path, earlier_file, sizeof earlier_file);
    }
    char *content = read_file(model_path, &bytes);
    assert_string_equal(content, earlier_file);
    free(content);
    glob_t drafts;
    assert_int_equal(glob(scratch_path("model?*"), 0, NULL, &drafts), GLOB_NOMATCH);
    globfree(&drafts);
}

/* Gives whether it was an error. Other kernels may have stood in for those that failed, so the bits may differ. */
static bool check(struct outcome outcome, wick_status expected, long nth) {
    if (outcome.status && outcome.status != expected)
        fail_msg("failure %ld gave %d: %s", nth, outcome.status, wick_error());
    for (int i = 0; i < ROWS && !outcome.status; i++)
        if (!(fabsf(outcome.predictions[i] - right.predictions[i]) < 1e-5F))
            fail_msg("failure %ld: a wrong result", nth);
    assert_file_is_whole(outcome.saved);
    return outcome.status;
}

/* ---- The host's memory ---- */

static void fail_each_host_allocation(wick_device_opts opts, bool only_wicks, void (*after)(long nth)) {
    long errors = 0, failures = 0, nth = 0;
    struct host_account account;
    learn_whats_right(opts);
    do {
        host_watch(++nth, only_wicks);
        struct outcome outcome = live(opts);
        account = host_stop_watching();
        if (account.leaks) fail_msg("failure %ld leaked %ld blocks: %s", nth, account.leaks, wick_error());
        if (outcome.status && !strstr(wick_error(), "host") && !strstr(wick_error(), strerror(ENOMEM)))
            fail_msg("failure %ld does not blame the host: %s", nth, wick_error());
        errors += check(outcome, WICK_NO_MEMORY, nth);
        failures += account.failures;
        if (after) after(nth);
    } while (nth <= account.allocations);
    print_message("%ld failures, of which %ld were errors\n", failures, errors);
    assert_true(errors > 100);
}

static void cpu_host_allocations(void **state) {
    (void)state;
    fail_each_host_allocation((wick_device_opts){.name = "cpu"}, false, NULL);
}

/* ---- Writing ---- */

static int calls_until_failure;

static int call_or_fail(long number, long first, long second, long third, long fourth) {
    if (!calls_until_failure || --calls_until_failure) return (int)syscall(number, first, second, third, fourth, 0);
    errno = EIO;
    return -1;
}

int fsync(int fd) {
    return call_or_fail(SYS_fsync, fd, 0, 0, 0);
}

int rename(const char *old, const char *new) {
    return call_or_fail(SYS_renameat2, AT_FDCWD, (long)old, AT_FDCWD, (long)new);
}

static void cpu_writes(void **state) {
    const wick_device_opts cpu = {.name = "cpu"};
    struct rlimit usual;
    long bytes = 0, calls = 0;
    (void)state;
    learn_whats_right(cpu);
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    for (bool failed = true; failed; bytes++) { /* the disk is full after that many bytes */
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){(rlim_t)bytes, usual.rlim_max});
        host_watch(0, false);
        struct outcome outcome = live(cpu);
        long leaks = host_stop_watching().leaks;
        setrlimit(RLIMIT_FSIZE, &usual);
        assert_int_equal(leaks, 0);
        failed = check(outcome, WICK_BAD_FILE, bytes);
    }
    do calls_until_failure = (int)++calls;
    while (check(live(cpu), WICK_BAD_FILE, calls));
    calls_until_failure = 0;
    print_message("a full disk at each of %ld bytes, and %ld calls\n", bytes - 1, calls - 1);
    assert_true(bytes > 1000 && calls > 2);
}

/* ---- The card ---- */

static void assert_card_is_clean(long nth) {
    struct wick_sim_counters left = SIM(wick_sim_read)();
    if (left.held_bytes || left.live_objects || left.complaints)
        fail_msg("failure %ld left %ld bytes, %ld objects and %ld complaints: %s", nth, left.held_bytes,
                 left.live_objects, left.complaints, wick_error());
}

static void fail_each_on_card(const char *variable, wick_kernels kernels, wick_status expected) {
    const wick_device_opts card = {.name = "gpu", .kernels = kernels};
    long nth = 0, errors = 0;
    learn_whats_right(card);
    do {
        SIM(wick_sim_reset)();
        set_number(variable, ++nth);
        struct outcome outcome = live(card);
        unsetenv(variable);
        errors += check(outcome, expected, nth);
        assert_card_is_clean(nth);
    } while (SIM(wick_sim_read)().injected_failures);
    print_message("%ld failures, of which %ld were errors\n", nth - 1, errors);
    assert_true(errors > 0);
}

static void card_allocations(void **state) {
    (void)state;
    fail_each_on_card("WICK_SIM_FAIL_ALLOCATION", WICK_KERNELS_AUTO, WICK_NO_MEMORY);
    fail_each_on_card("WICK_SIM_FAIL_ALLOCATION", WICK_KERNELS_VENDOR, WICK_NO_MEMORY);
}

static void card_calls(void **state) {
    (void)state;
    fail_each_on_card("WICK_SIM_FAIL_CALL", WICK_KERNELS_VENDOR, WICK_DEVICE_ERROR);
}

static void card_host_allocations(void **state) {
    (void)state;
    fail_each_host_allocation((wick_device_opts){.name = "gpu", .kernels = WICK_KERNELS_VENDOR}, true,
                              assert_card_is_clean);
}

static int write_images(void **state) {
    uint8_t idx[16 + ROWS * SIDE * SIDE] = {0, 0, 8, 3, 0, 0, 0, ROWS, 0, 0, 0, SIDE, 0, 0, 0, SIDE};
    (void)state;
    for (size_t i = 16; i < sizeof idx; i++) idx[i] = (uint8_t)(i * 37);
    snprintf(model_path, sizeof model_path, "%s", scratch_path("model"));
    snprintf(images_path, sizeof images_path, "%s", scratch_path("images.gz"));
    gzFile file = gzopen(images_path, "wb");
    return gzwrite(file, idx, sizeof idx) != sizeof idx || gzclose(file);
}

/* The argument chooses the tests: cpu_* or card_*. */
int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cpu_host_allocations),  cmocka_unit_test(cpu_writes),
        cmocka_unit_test(card_allocations),      cmocka_unit_test(card_calls),
        cmocka_unit_test(card_host_allocations),
    };
    cmocka_set_test_filter(argc > 1 ? argv[1] : "cpu_*");
    return cmocka_run_group_tests(tests, write_images, NULL);
}
