/* Chapter 2: checks a gradient by nudging its weight, and then follows the gradients until a network draws a photo. */
#include "lesson.h"

enum { SIDE = 48, ROWS = SIDE * SIDE, PANELS = 5, ZOOM = 3, PITCH = SIDE * ZOOM + 8 };

static double loss_with_bias(wick_model *model, const wick_data *data, float bias) {
    wick_metrics metrics;
    need(wick_set_weights(model, &WICK_ARRAY("grey/bias", &bias, 1), 1) == WICK_OK);
    need(wick_evaluate(model, &metrics, data) == WICK_OK);
    return metrics.loss;
}

/* The bias starts at 0, and is left there. */
static void check_gradient(wick_model *model, const wick_data *data) {
    const float nudge = 0.01F;
    double nudged = loss_with_bias(model, data, nudge), rise = nudged - loss_with_bias(model, data, -nudge);
    loss_with_bias(model, data, 0);
    wick_arrays *gradients = wick_gradients(model, NULL, data);
    need(gradients);
    printf("the slope by grey/bias: %.3f by nudging, %.3f by backpropagation\n", rise / (2 * nudge),
           *floats_of(gradients, "grey/bias"));
    wick_arrays_free(gradients);
}

static void take_step(wick_model *model, const wick_data *data) {
    wick_arrays *gradients = wick_gradients(model, NULL, data);
    need(gradients && wick_apply_gradients(model, gradients->items, gradients->count) == WICK_OK);
    wick_arrays_free(gradients);
}

static void draw_greys(struct sheet sheet, int place, const float *greys) {
    draw(sheet, (struct panel){greys, SIDE, SIDE, .left = place * PITCH, .zoom = ZOOM, .white = 1});
}

static void show_progress(wick_model *model, const wick_data *data, struct sheet sheet, int place) {
    wick_metrics metrics;
    wick_arrays *guess = wick_predict(model, data);
    need(guess && wick_evaluate(model, &metrics, data) == WICK_OK);
    printf("after %4d steps the loss is %.3f\n", (int)wick_info(model)->steps, metrics.loss);
    draw_greys(sheet, place, floats_of(guess, "grey"));
    wick_arrays_free(guess);
}

int main(void) {
    static float places[ROWS][2], greys[ROWS], pixels[SIDE * ZOOM * PANELS * PITCH];
    read_photo(SIDE, greys);
    for (int y = 0; y < SIDE; y++)
        for (int x = 0; x < SIDE; x++) {
            places[y * SIDE + x][0] = 2 * (float)y / SIDE - 1;
            places[y * SIDE + x][1] = 2 * (float)x / SIDE - 1;
        }
    wick_data data = {.x = {WICK_ARRAY("place", places[0], ROWS, 2)}, .y = {WICK_ARRAY("grey", greys, ROWS)}};

    wick_device *device = wick_open(NULL);
    wick_model *model = wick_load(device, "docs/internals/code/tiny.json", NULL);
    need(model);
    check_gradient(model, &data);

    struct sheet sheet = white_sheet(SIDE * ZOOM, PANELS * PITCH, pixels);
    for (int place = 0, steps = 2; place < PANELS - 1; place++, steps *= 10) {
        while (wick_info(model)->steps < steps) take_step(model, &data);
        show_progress(model, &data, sheet, place);
    }
    draw_greys(sheet, PANELS - 1, greys);
    save_sheet(sheet, "out/descent.png");
    wick_model_free(model);
    wick_close(device);
}
