/* Both examples reach Keras's quality on real data. The argument is a pattern for the tests to run. */
#include "harness.h"

#include <stdlib.h>
#include <unistd.h>

/* Sets $DATA for the shell. */
static void data_or_skip(const char *variable, const char *usual_place) {
    const char *path = getenv(variable);
    if (!path || !*path) path = usual_place;
    if (access(path, R_OK) != 0) {
        print_message("there is no %s; $%s names another place\n", path, variable);
        skip();
    }
    assert_int_equal(setenv("DATA", path, 1), 0);
}

static void the_denoiser_cleans_fashion_mnist(void **state) {
    (void)state;
    data_or_skip("FASHION_MNIST", "/usr/share/datasets/fashion-mnist");
    succeeds("wick-denoise --data \"$DATA\" --json");
    assert_true(printed_number(9, "val_loss") <= 0.0078);
}

static void the_ticket_model_routes_debian_packages(void **state) {
    (void)state;
    data_or_skip("WICK_PACKAGES_CSV", SOURCE "/../shared/data/packages.csv");
    succeeds("wick-lstm --csv \"$DATA\" --json");
    assert_true(printed_number(4, "val_department_accuracy") >= 0.88);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        PROGRAM_TEST(the_denoiser_cleans_fashion_mnist),
        PROGRAM_TEST(the_ticket_model_routes_debian_packages),
    };
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
