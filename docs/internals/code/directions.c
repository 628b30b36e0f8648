/* Chapter 4: a convolution's three directions on a photo, and the transposed convolution with the same filter. */
#include "lesson.h"

enum { SIDE = 96, HALF = SIDE / 2, TAPS = 3, PANEL = 2 * SIDE, PITCH = PANEL + 8 };

/* It answers to edges that are brighter on their right. */
static const float w[TAPS * TAPS] = {-1, 0, 1, -2, 0, 2, -1, 0, 1};

static void compile_with_filter(wick_model *model) {
    need(wick_compile(model) == WICK_OK);
    need(wick_set_weights(model, &WICK_ARRAY("conv/kernel", w, TAPS, TAPS, 1, 1), 1) == WICK_OK);
}

/* Only weights have gradients, so a weight of zeros is added to x, and gets x's. The weight of the loss makes it
 * half the sum of y's squares, whose gradient dy is y itself. */
static wick_model *convolution(wick_device *device) {
    wick_model *m = wick_model_new(device, NULL);
    wick_node x = wick_input(m, "x", WICK_F32, WICK_SHAPE(SIDE, SIDE, 1));
    x = wick_add(m, x, wick_parameter(m, .name = "nudge", .shape = WICK_SHAPE(SIDE, SIDE, 1)));
    wick_node y = wick_conv2d(m, x, .name = "conv", .filters = 1, .kernel = {TAPS}, .stride = {2}, .padding = WICK_SAME,
                              .no_bias = true);
    wick_output(m, y, .loss = WICK_MSE, .weight = HALF * HALF / 2.0F);
    compile_with_filter(m);
    return m;
}

static wick_model *transposed_convolution(wick_device *device) {
    wick_model *m = wick_model_new(device, NULL);
    wick_node y = wick_input(m, "y", WICK_F32, WICK_SHAPE(HALF, HALF, 1));
    wick_output(m, wick_conv2d_transpose(m, y, .name = "conv", .filters = 1, .kernel = {TAPS}, .stride = {2},
                                         .padding = WICK_SAME, .no_bias = true));
    compile_with_filter(m);
    return m;
}

static double dot(const float *a, const float *b, int count) {
    double sum = 0;
    for (int i = 0; i < count; i++) sum += (double)a[i] * b[i];
    return sum;
}

/* Draws a square matrix at a place in a grid of three columns, from its least value in black to its most in white. */
static void draw_square(struct sheet sheet, int place, const float *values, int side) {
    struct panel panel = {values, side, side, place / 3 * PITCH, place % 3 * PITCH, PANEL / side, *values, *values};
    for (int i = 0; i < side * side; i++) {
        panel.black = fminf(panel.black, values[i]);
        panel.white = fmaxf(panel.white, values[i]);
    }
    draw(sheet, panel);
}

int main(void) {
    static float x[SIDE * SIDE], zeros[HALF * HALF], pixels[2 * PITCH * 3 * PITCH];
    read_photo(SIDE, x);
    wick_device *device = wick_open(NULL);
    wick_model *down = convolution(device), *up = transposed_convolution(device);

    wick_data data = {.x = {WICK_ARRAY("x", x, 1, SIDE, SIDE)}, .y = {WICK_ARRAY("conv", zeros, 1, HALF, HALF)}};
    wick_arrays *forward = wick_predict(down, &data), *gradients = wick_gradients(down, NULL, &data);
    need(forward && gradients);
    const float *y = floats_of(forward, "conv"), *dy = y;
    const float *dx = floats_of(gradients, "nudge/value"), *dw = floats_of(gradients, "conv/kernel");
    printf("y . dy = %.1f\nx . dx = %.1f\nw . dw = %.1f\n", dot(y, dy, HALF * HALF), dot(x, dx, SIDE * SIDE),
           dot(w, dw, TAPS * TAPS));

    wick_arrays *enlarged = wick_predict(up, &(wick_data){.x = {WICK_ARRAY("y", dy, 1, HALF, HALF)}});
    need(enlarged);
    const float *transposed = floats_of(enlarged, "conv");
    float most = 0;
    for (int i = 0; i < SIDE * SIDE; i++) most = fmaxf(most, fabsf(transposed[i] - dx[i]));
    printf("the transposed convolution of dy differs from dx by at most %.4f\n", most);

    struct sheet sheet = white_sheet(2 * PITCH, 3 * PITCH, pixels);
    const float *panels[] = {x, w, y, dx, dw, transposed};
    const int sides[] = {SIDE, TAPS, HALF, SIDE, TAPS, SIDE};
    for (int place = 0; place < 6; place++) draw_square(sheet, place, panels[place], sides[place]);
    save_sheet(sheet, "out/directions.png");

    wick_arrays_free(forward);
    wick_arrays_free(gradients);
    wick_arrays_free(enlarged);
    wick_model_free(down);
    wick_model_free(up);
    wick_close(device);
}
