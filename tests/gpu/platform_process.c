/* Sharing the simulated card with other processes, with a host program that uses CUDA too, and with a forked child. */
#include "platform_stage.h"

#include "cuda/compiler.h"
#include "cuda/queue.h"
#include "sim/wick_sim.h"

#include <dlfcn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define MODEL(name) WICK_SOURCE "/bench/models/" name ".json"
#define SMALL_MODEL WICK_SOURCE "/tests/conformance/core/conv_same_stride2/model.safetensors"

static void *from_driver(const char *name) {
    void *function = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
    assert_non_null(function);
    return function;
}

#define SIM(function) ((__typeof__(function) *)from_driver(#function))

static wick_device *open_gpu(wick_kernels kernels) {
    return open_device((wick_device_opts){.name = "gpu", .kernels = kernels});
}

static wick_status train(wick_model *model, int rows) {
    struct sample *sample = sample_new(model, rows, 1, 0);
    wick_status status = wick_fit(model, &sample->data, .batch_size = rows, .quiet = true);
    sample_free(sample);
    return status;
}

static size_t free_bytes(wick_device *device) {
    assert_ok(card_enter(card_of(device)));
    size_t bytes = card_free_bytes(card_of(device));
    card_leave();
    return bytes;
}

/* Has another process take all of the card but that. */
static void leave_free(wick_device *device, size_t mib) {
    char text[32];
    unsetenv("WICK_SIM_TAKEN_MIB");
    snprintf(text, sizeof text, "%zu", (free_bytes(device) >> 20) - mib);
    setenv("WICK_SIM_TAKEN_MIB", text, true);
}

/* Every test ends with nothing left on the card, and nothing for it to complain of. */
static int end(void **state) {
    struct wick_sim_counters counters = SIM(wick_sim_read)();
    SIM(wick_sim_reset)();
    unsetenv("WICK_SIM_CARD");
    unsetenv("WICK_SIM_TAKEN_MIB");
    assert_int_equal(counters.held_bytes, 0);
    assert_int_equal(counters.live_objects, 0);
    assert_int_equal(counters.complaints, 0);
    return stage_close(state);
}

static void a_small_card_with_a_desktop_trains_both_examples(void **state) {
    (void)state;
    setenv("WICK_SIM_CARD", "1050", true);
    setenv("WICK_SIM_TAKEN_MIB", "249", true);
    wick_device *device = open_gpu(WICK_KERNELS_DEFAULT);
    wick_model *denoiser = wick_load(device, MODEL("denoise"), NULL),
               *tickets = wick_load(device, MODEL("tickets"), NULL);
    assert_ok(train(denoiser, 32));
    assert_ok(train(tickets, 32));
    assert_true(SIM(wick_sim_read)().peak_bytes < (long)WICK_MIB(256));
    wick_model_free(denoiser);
    wick_model_free(tickets);
    wick_close(device);
}

static void a_card_too_full_for_cudnn_says_so(void **state) {
    (void)state;
    wick_device *device = open_gpu(WICK_KERNELS_VENDOR);
    wick_model *model = wick_load(device, SMALL_MODEL, NULL);
    leave_free(device, 4);
    assert_refused(wick_explain(model) == WICK_NO_MEMORY,
                   "is full: starting cuDNN needs about 10 MiB, and the card has", "process 4242 holds 78",
                   "this process holds");
    assert_int_equal(train(model, 2), WICK_NO_MEMORY);

    unsetenv("WICK_SIM_TAKEN_MIB");
    assert_ok(train(model, 2));
    wick_model_free(model);
    wick_close(device);
}

static void the_pool_leaves_the_headroom_free(void **state) {
    (void)state;
    setenv("WICK_SIM_CARD", "1050", true);
    wick_device *device = open_gpu(WICK_KERNELS_DEFAULT);
    void *block = NULL, *more = NULL;
    leave_free(device, 128 + 6);
    assert_ok(pool_take(device->pool, WICK_MIB(6), BLOCK_MODEL, &block));
    assert_refused(pool_take(device->pool, 1, BLOCK_MODEL, &more) == WICK_NO_MEMORY,
                   "the card has 128 MiB free of 2 GiB (process 4242 holds", "leaves 128 MiB free for others");
    pool_give(device->pool, block);
    wick_trim(device);
    assert_int_equal(free_bytes(device), WICK_MIB(128 + 6));
    wick_close(device);
}

/* Its status says which step went wrong. */
static int be_the_child(wick_device *device, wick_model *model) {
    alarm(30);
    if (train(model, 2) != WICK_DEVICE_ERROR || !strstr(wick_error(), "forked")) return 1;
    if (wick_open(&(wick_device_opts){.name = "gpu"}) || !strstr(wick_error(), "forked")) return 2;
    wick_model_free(model);
    wick_close(device);
    return 0;
}

static void a_forked_child_gets_an_error_and_the_parent_goes_on(void **state) {
    (void)state;
    wick_device *device = open_gpu(WICK_KERNELS_VENDOR);
    wick_model *model = wick_load(device, SMALL_MODEL, NULL);
    assert_ok(train(model, 2));
    pid_t child = fork();
    if (child == 0) _exit(be_the_child(device, model));
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_ok(train(model, 2));
    wick_model_free(model);
    wick_close(device);
}

static CUcontext current_context(void) {
    CUcontext context = NULL;
    assert_false(SIM(cuCtxGetCurrent)(&context));
    return context;
}

static size_t stack_limit(void) {
    size_t bytes = 0;
    assert_false(SIM(cuCtxGetLimit)(&bytes, CU_LIMIT_STACK_SIZE));
    return bytes;
}

static void a_host_program_keeps_its_context_and_its_settings(void **state) {
    (void)state;
    CUcontext theirs = NULL;
    assert_false(driver_start() || CU(cuDevicePrimaryCtxRetain, &theirs, 0) || CU(cuCtxPushCurrent, theirs));
    assert_false(CU(cuCtxSetLimit, CU_LIMIT_STACK_SIZE, 4096));

    wick_device *device = open_gpu(WICK_KERNELS_VENDOR);
    wick_model *model = wick_load(device, SMALL_MODEL, NULL);
    assert_ptr_equal(card_of(device)->context, theirs);
    assert_ok(train(model, 2));
    wick_model_free(model);
    wick_close(device);

    assert_ptr_equal(current_context(), theirs);
    assert_int_equal(stack_limit(), 4096);
    assert_false(CU(cuCtxPopCurrent, &theirs) || CU(cuDevicePrimaryCtxRelease, 0));
}

static void a_context_of_our_own_is_small_and_never_left_current(void **state) {
    (void)state;
    wick_device *device = open_gpu(WICK_KERNELS_VENDOR);
    wick_model *model = wick_load(device, SMALL_MODEL, NULL);
    assert_ok(train(model, 2));
    assert_null(current_context());
    assert_ok(card_enter(card_of(device)));
    assert_int_equal(stack_limit(), 0);
    card_leave();
    wick_model_free(model);
    wick_close(device);
}

/* Small writes share a buffer of the ring, and the last one goes round it more than once. */
static void writes_arrive_whole_without_draining_the_queue(void **state) {
    enum { COUNT = 3 << 20, PIECE = 1001, PIECES = 900 };
    (void)state;
    wick_device *device = open_gpu(WICK_KERNELS_DEFAULT);
    struct queue *queue = queue_open(device);
    int *values = NEW(int, COUNT), *back = NEW(int, COUNT);
    void *block = NULL;
    assert_ok(pool_take(device->pool, COUNT * sizeof(int), BLOCK_DATA, &block));
    for (int i = 0; i < COUNT; i++) values[i] = i;

    long drains = SIM(wick_sim_read)().drains;
    int done = 0;
    for (; done < PIECE * PIECES; done += PIECE)
        assert_ok(queue_write(queue, (int *)block + done, values + done, PIECE * sizeof(int)));
    assert_ok(queue_write(queue, (int *)block + done, values + done, (COUNT - done) * sizeof(int)));
    assert_int_equal(SIM(wick_sim_read)().drains, drains);
    assert_ok(queue_read(queue, back, block, COUNT * sizeof(int)));
    assert_memory_equal(back, values, COUNT * sizeof(int));

    free(values);
    free(back);
    pool_give(device->pool, block);
    queue_close(queue);
    wick_close(device);
}

static struct module *numbered_module(struct card *card, int number) {
    char source[96];
    struct module *module = NULL;
    snprintf(source, sizeof source, "extern \"C\" __global__ void put(int *at) { *at = %d; }\n", number);
    assert_ok(module_get(card, source, &module));
    return module;
}

static void modules_are_shared_and_idle_ones_are_bounded(void **state) {
    (void)state;
    wick_device *device = open_gpu(WICK_KERNELS_DEFAULT);
    struct card *card = card_of(device);
    assert_ok(card_enter(card));
    struct module *held = numbered_module(card, 0);
    long objects = SIM(wick_sim_read)().live_objects;
    for (int number = 1; number <= 20; number++) module_release(card, numbered_module(card, number));
    long after_twenty = SIM(wick_sim_read)().live_objects;
    module_release(card, numbered_module(card, 21));
    assert_true(after_twenty > objects);
    assert_int_equal(SIM(wick_sim_read)().live_objects, after_twenty);
    assert_ptr_equal(numbered_module(card, 0), held);

    struct module *broken = NULL;
    assert_refused(module_get(card, "__global__ void f() { no_such_name; }", &broken) == WICK_DEVICE_ERROR,
                   "no_such_name");
    card_leave();
    wick_close(device);
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, stage_open, end)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_small_card_with_a_desktop_trains_both_examples),
        TEST(a_card_too_full_for_cudnn_says_so),
        TEST(the_pool_leaves_the_headroom_free),
        TEST(a_forked_child_gets_an_error_and_the_parent_goes_on),
        TEST(a_host_program_keeps_its_context_and_its_settings),
        TEST(a_context_of_our_own_is_small_and_never_left_current),
        TEST(writes_arrive_whole_without_draining_the_queue),
        TEST(modules_are_shared_and_idle_ones_are_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
