/* The number of threads follows how busy the machine is, on made-up clocks. */
#include "support.h"

#include "cpu/pace.h"

/* A step's time and the first thread's busy share of it, by the number of threads. */
struct machine {
    double milliseconds[5], busy[5];
};

static const struct machine quiet = {{0, 4, 2, 0, 1}, {0, 1, 1, 0, 0.9}};
static const struct machine one_rival = {{0, 4, 2, 0, 3}, {0, 1, 1, 0, 0.5}};
static const struct machine many_rivals = {{0, 5, 8, 0, 12}, {0, 0.8, 0.3, 0, 0.1}};
static const struct machine uneven_rows = {{0, 3, 2, 0, 1}, {0, 1, 0.6, 0, 0.4}};

static double mean_step(struct pace *pace, const struct machine *machine) {
    enum { STEPS = 10000 };
    double total = 0;
    for (int step = 0; step < STEPS; step++) {
        double seconds = machine->milliseconds[pace->threads] / 1000;
        total += machine->milliseconds[pace->threads];
        pace_step(pace, seconds, seconds * machine->busy[pace->threads]);
    }
    return total / STEPS;
}

static void threads_make_way_and_come_back(void **state) {
    struct pace pace = {4, .threads = 4};
    (void)state;
    assert_true(mean_step(&pace, &quiet) == 1);
    assert_true(mean_step(&pace, &one_rival) < 2.05);
    assert_true(mean_step(&pace, &many_rivals) < 5.5);
    mean_step(&pace, &quiet);
    assert_true(mean_step(&pace, &quiet) == 1);
}

static void a_wrong_guess_costs_little(void **state) {
    struct pace pace = {4, .threads = 4};
    (void)state;
    assert_true(mean_step(&pace, &uneven_rows) < 1.02);
}

static void a_passing_disturbance_is_soon_over(void **state) {
    struct pace pace = {4, .threads = 4};
    double on_fewer = 0;
    (void)state;
    for (int step = 0; step < 1000; step++) {
        const struct machine *machine = step < 25 ? &one_rival : &quiet;
        double seconds = machine->milliseconds[pace.threads] / 1000;
        on_fewer += pace.threads < 4 ? seconds : 0;
        pace_step(&pace, seconds, seconds * machine->busy[pace.threads]);
    }
    assert_true(on_fewer > 0 && on_fewer < 0.15);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(threads_make_way_and_come_back),
                                       cmocka_unit_test(a_wrong_guess_costs_little),
                                       cmocka_unit_test(a_passing_disturbance_is_soon_over)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
