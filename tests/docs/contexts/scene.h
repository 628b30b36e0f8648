/* What the contexts share: the usual headers, a small model with its data, and the verdict. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <wick.h>

/* A fragment may declare what it does not go on to use. */
#pragma GCC diagnostic ignored "-Wunused-variable"
#pragma GCC diagnostic ignored "-Wunused-but-set-variable"

enum { SCENE_ROWS = 64 };

/* A compiled model from the input `x`, of `width` floats, to the output `y`, of one. */
static inline wick_model *scene_model(wick_device *device, const char *x, int width, const char *y) {
    wick_model *m = wick_model_new(device, NULL);
    wick_node input = wick_input(m, x, WICK_F32, WICK_SHAPE(width));
    wick_output(m, wick_dense(m, input, .name = y, .units = 1), .loss = WICK_MSE);
    wick_compile(m);
    return m;
}

/* Rows for a model from "x", of two floats, to "y". */
static inline wick_data scene_data(void) {
    static float x[2 * SCENE_ROWS], y[SCENE_ROWS];
    for (int row = 0; row < SCENE_ROWS; row++) {
        x[2 * row] = sinf((float)row);
        x[2 * row + 1] = cosf((float)row);
        y[row] = x[2 * row] - x[2 * row + 1];
    }
    return (wick_data){.x = {WICK_ARRAY("x", x, SCENE_ROWS, 2)}, .y = {WICK_ARRAY("y", y, SCENE_ROWS)}};
}

/* Frees both, and gives the exit status: a failure unless `right`, or if any call to wick has failed. */
static inline int verdict(wick_device *device, wick_model *m, bool right) {
    if (wick_error_status()) fprintf(stderr, "%s\n", wick_error());
    wick_model_free(m);
    wick_close(device);
    return !right || wick_error_status();
}
