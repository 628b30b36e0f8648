/* The CPU's own e^x and tanh against the C library's. */
#include "support.h"

#include "math/scalar.h"

static void they_are_within_a_few_roundings(void **state) {
    (void)state;
    for (int step = 0; step < 1000000; step++) {
        float x = (float)((step % 2 ? 87 : -87) * exp(-3e-5 * step));
        assert_true(fabs(exp_of(x) / exp((double)x) - 1) < 5e-7);
        assert_true(fabs(tanh_of(x) / tanh((double)x) - 1) < 5e-7 && fabsf(tanh_of(x)) <= 1);
        assert_true(fabs(valve_of(x) - 1 / (1 + exp(-(double)x))) < 3e-7 && valve_of(x) >= 0);
    }
}

static void tanh_saturates_and_keeps_a_nan(void **state) {
    static const float large[] = {9.1F, 100, 1e19F, 3e38F, INFINITY};
    (void)state;
    for (size_t i = 0; i < sizeof large / sizeof *large; i++)
        assert_true(tanh_of(large[i]) == 1 && tanh_of(-large[i]) == -1);
    assert_true(tanh_of(0) == 0 && isnan(tanh_of(NAN)) && isnan(exp_of(NAN)));
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(they_are_within_a_few_roundings),
                                       cmocka_unit_test(tanh_saturates_and_keeps_a_nan)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
