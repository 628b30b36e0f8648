/* A user's program. It succeeds if it learns a line, and gets the same answer from the saved model. */
#include <string.h>
#include <wick.h>

enum { ROWS = 64 };

WICK_FUNCTION(softsign, 1, {
    float divisor = 1 + (x[0] < 0 ? -x[0] : x[0]);
    slope[0] = 1 / (divisor * divisor);
    return x[0] / divisor;
});

static double loss_of(wick_model *m, const wick_data *data) {
    wick_metrics metrics;
    if (wick_evaluate(m, &metrics, data) == WICK_OK) return metrics.loss;
    fprintf(stderr, "%s\n", wick_error());
    return -1;
}

int main(void) {
    float x[ROWS], y[ROWS];
    for (int row = 0; row < ROWS; row++) {
        x[row] = (float)row / ROWS;
        y[row] = 2 * x[row] - 1;
    }
    wick_data data = {.x = {WICK_ARRAY("x", x, ROWS, 1)}, .y = {WICK_ARRAY("y", y, ROWS, 1)}};

    wick_device *device = wick_open(NULL);
    wick_model *m = wick_model_new(device, NULL);
    wick_node hidden = wick_dense(m, wick_input(m, "x", WICK_F32, WICK_SHAPE(1)), .units = 8);
    hidden = wick_apply(m, softsign, hidden);
    wick_output(m, wick_dense(m, hidden, .name = "y", .units = 1), .loss = WICK_MSE);
    if (wick_compile(m, .optimizer = WICK_ADAM, .learning_rate = 0.03F) ||
        wick_fit(m, &data, .epochs = 60, .quiet = true) || wick_save(m, "line.safetensors")) {
        fprintf(stderr, "%s\n", wick_error());
        return 1;
    }
    const wick_function *functions[] = {&softsign, NULL};
    wick_model *loaded = wick_load(device, "line.safetensors", &(wick_model_opts){.functions = functions});
    double loss = loss_of(m, &data), loaded_loss = loss_of(loaded, &data);
    printf("wick %s: loss %g\n", wick_version(), loss);

    wick_model_free(loaded);
    wick_model_free(m);
    wick_close(device);
    return loss >= 0 && loss < 0.01 && loaded_loss == loss && strcmp(wick_version(), WICK_VERSION) == 0 ? 0 : 1;
}
