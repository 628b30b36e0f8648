/* Training on a simulated card that another process uses too. */
#include "simulated.h"
#include "workloads.h"

#include "base/host.h"

enum { CARD_MIB = 2048, HEADROOM_MIB = 128, LENGTH = 64 };

static struct sample *words;
static wick_arrays *alone;

static wick_device *device;
static wick_model *model;

static wick_fit_opts two_epochs(void) {
    return (wick_fit_opts){.data = &words->data, .epochs = 2, .batch_size = TAGGER_BATCH};
}

static int train_alone(void **state) {
    (void)state;
    setenv("WICK_SIM_CARD", "gtx1050", 1);
    wick_device *cpu = open_device((wick_device_opts){.name = "cpu"});
    wick_model *twin = tagger(cpu);
    words = sample_new(twin, TAGGER_ROWS, LENGTH, 1);
    alone = weight_changes(twin, two_epochs());
    wick_model_free(twin);
    wick_close(cpu);
    return !alone;
}

static int free_words(void **state) {
    (void)state;
    sample_free(words);
    wick_arrays_free(alone);
    return 0;
}

static int open_card(void **state) {
    (void)state;
    device = open_device((wick_device_opts){.name = "gpu"});
    model = tagger(device);
    forget_log();
    SIM(wick_sim_reset)();
    return 0;
}

static int close_card(void **state) {
    (void)state;
    wick_model_free(model);
    wick_close(device);
    unsetenv("WICK_SIM_TAKEN_MIB");
    unsetenv("WICK_SIM_TAKEN_FROM");
    unsetenv("WICK_SIM_NO_VMM");
    struct wick_sim_counters counters = SIM(wick_sim_read)();
    return counters.held_bytes || counters.live_objects || counters.complaints;
}

static int open_card_without_virtual_memory(void **state) {
    setenv("WICK_SIM_NO_VMM", "1", 1);
    return open_card(state);
}

static long held_mib(void) {
    return (long)divide_up((size_t)SIM(wick_sim_read)().held_bytes, WICK_MIB(1));
}

/* Has the other process take all but that, and gives how much it took. */
static long leave_free(long mib) {
    long taken = CARD_MIB - held_mib() - mib;
    set_number("WICK_SIM_TAKEN_MIB", taken);
    return taken;
}

static void it_fits_itself_in_beside_the_headroom(void **state) {
    (void)state;
    long taken = leave_free(HEADROOM_MIB + 7);
    assert_same_changes(weight_changes(model, two_epochs()), alone);
    assert_int_equal(times_logged("memory is short"), 1);
    assert_int_equal(times_logged("process 4242 holds"), 1);
    assert_true(SIM(wick_sim_read)().peak_bytes <= (long)WICK_MIB(CARD_MIB - taken - HEADROOM_MIB));
}

static void a_full_card_is_refused_until_there_is_room(void **state) {
    (void)state;
    leave_free(100);
    assert_refused(wick_fit(model, &words->data), "out of memory on gpu:0", "free of 2 GiB", "process 4242 holds",
                   "leaves 128 MiB free for others", "No batch size fits");
    assert_int_equal(wick_memory(device).held, 0);
    leave_free(1000);
    assert_same_changes(weight_changes(model, two_epochs()), alone);
}

/* The prediction makes training let go of its arena, which it then has to take again. */
static bool take_the_rest(void *user, const wick_epoch *epoch) {
    (void)user, (void)epoch;
    leave_free(1);
    wick_arrays *outputs = wick_predict(model, &words->data, .batch_size = TAGGER_ROWS);
    assert_made(outputs);
    wick_arrays_free(outputs);
    return true;
}

static void it_keeps_its_pages_when_the_rest_is_taken_between_epochs(void **state) {
    (void)state;
    wick_fit_opts opts = two_epochs();
    opts.on_epoch = take_the_rest;
    assert_same_changes(weight_changes(model, opts), alone);
}

static void the_card_may_fill_up_before_any_allocation(void **state) {
    int smaller_plans = 0, refusals = 0;
    struct sample *few = sample_new(model, 4, 256, 2);
    wick_fit_opts opts = {.data = &few->data};
    wick_arrays *want = weight_changes(model, opts);
    for (long nth = 1, struck = 1; struck; nth++) {
        assert_int_equal(close_card(state) || open_card(state), 0);
        set_number("WICK_SIM_TAKEN_FROM", nth);
        set_number("WICK_SIM_TAKEN_MIB", CARD_MIB);
        wick_arrays *got = weight_changes(model, opts);
        struck = SIM(wick_sim_read)().allocations >= nth;
        smaller_plans += times_logged("memory is short");
        if (!got) {
            assert_int_equal(wick_error_status(), WICK_NO_MEMORY);
            refusals++;
            unsetenv("WICK_SIM_TAKEN_MIB");
            got = weight_changes(model, opts);
        }
        assert_same_changes(got, want);
    }
    assert_true(smaller_plans && refusals);
    wick_arrays_free(want);
    sample_free(few);
}

static void a_freed_model_gives_the_card_its_memory_back(void **state) {
    (void)state;
    long before = held_mib();
    assert_same_changes(weight_changes(model, two_epochs()), alone);
    assert_true(held_mib() >= before + 8);
    wick_trim(device);
    assert_int_equal(held_mib(), before + 2);
    wick_model_free(model);
    model = NULL;
    assert_int_equal(held_mib(), before);
}

static void new_lengths_compile_nothing_and_keep_nothing(void **state) {
    struct wick_sim_counters early = {0};
    (void)state;
    for (int length = 1; length <= 50; length++) {
        struct sample *sample = sample_new(model, 1, length, 3);
        assert_ok(wick_fit(model, &sample->data, .epochs = 2, .quiet = true));
        sample_free(sample);
        if (length == 20) early = SIM(wick_sim_read)();
    }
    struct wick_sim_counters late = SIM(wick_sim_read)();
    assert_int_equal(late.compiles, early.compiles);
    assert_int_equal(late.live_objects, early.live_objects);
    assert_int_equal(late.peak_bytes, early.peak_bytes);
}

#define CARD_TEST(test) cmocka_unit_test_setup_teardown(test, open_card, close_card)
#define WITHOUT_VIRTUAL_MEMORY(test) \
    { #test ", without virtual memory", test, open_card_without_virtual_memory, close_card, NULL }

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        CARD_TEST(it_fits_itself_in_beside_the_headroom),
        WITHOUT_VIRTUAL_MEMORY(it_fits_itself_in_beside_the_headroom),
        CARD_TEST(a_full_card_is_refused_until_there_is_room),
        CARD_TEST(it_keeps_its_pages_when_the_rest_is_taken_between_epochs),
        CARD_TEST(the_card_may_fill_up_before_any_allocation),
        CARD_TEST(a_freed_model_gives_the_card_its_memory_back),
        WITHOUT_VIRTUAL_MEMORY(a_freed_model_gives_the_card_its_memory_back),
        CARD_TEST(new_lengths_compile_nothing_and_keep_nothing),
    };
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, train_alone, free_words);
}
