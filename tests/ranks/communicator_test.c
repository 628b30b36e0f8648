/* A program that links MPI and starts it itself, as four processes. */
#include "small_models.h"

#include <mpi.h>

static int rank;

/* Each pair has data of its own, and only one of its processes sees the larger target. */
static void two_pairs_train_apart(void **state) {
    (void)state;
    MPI_Comm pair;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &pair);
    wick_device *device = open_device((wick_device_opts){.name = "cpu", .communicator = &pair});
    MPI_Comm_free(&pair);
    assert_int_equal(wick_ranks(device), 2);
    assert_int_equal(wick_rank(device), rank / 2);

    float x[] = {1, 1}, y[] = {1, rank % 2 ? 5 : 3};
    wick_data data = {.x = {WICK_ARRAY(NULL, x, 2, 1)}, .y = {WICK_ARRAY(NULL, y, 2, 1)}};
    wick_model *model = line_model(device, (wick_compile_opts){.optimizer = WICK_SGD, .learning_rate = 0.5F});
    wick_metrics metrics;
    assert_ok(wick_train_batch(model, NULL, &data));
    assert_ok(wick_evaluate(model, &metrics, &data));
    assert_near(metrics.loss, rank % 2 ? 4 : 1);

    if (rank < 2) assert_refused(wick_fit(model, &data), "process 1 has ended");
    wick_model_free(model);
    wick_close(device);
}

static void without_a_communicator_each_works_alone(void **state) {
    (void)state;
    wick_device *device = open_device((wick_device_opts){.name = "cpu"});
    assert_int_equal(wick_ranks(device), 1);
    wick_close(device);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(two_pairs_train_apart),
                                       cmocka_unit_test(without_a_communicator_each_works_alone)};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    MPI_Finalize();
    return failed;
}
