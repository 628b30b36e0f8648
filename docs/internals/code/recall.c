/* Chapter 6: trains an LSTM to hold the latest pulse that it saw, and draws its units over time. */
#include "common/random.h"
#include "lesson.h"

/* The sizes are those of recall.json. The row after the training data is the one to draw. */
enum { ROWS = 512, STEPS = 64, UNITS = 8, ZOOM = 12, HEIGHT = (UNITS + 4) * ZOOM };

static void make_row(uint64_t *seed, float *pulses, float *latest) {
    float held = 0;
    for (int step = 0; step < STEPS; step++) {
        if (random_below(seed, 12) == 0) held = pulses[step] = random_below(seed, 2) ? 1 : -1;
        latest[step] = held;
    }
}

static void draw_line(struct sheet sheet, int line, const float *values) {
    draw(sheet, (struct panel){values, 1, STEPS, .top = line * ZOOM, .zoom = ZOOM, .black = -1.2F, .white = 1.2F});
}

static void draw_row(const float *pulses, const float *h, const float *guesses) {
    static float pixels[HEIGHT * STEPS * ZOOM];
    struct sheet sheet = white_sheet(HEIGHT, STEPS * ZOOM, pixels);
    draw_line(sheet, 0, pulses);
    for (int unit = 0; unit < UNITS; unit++) {
        float over_time[STEPS];
        for (int step = 0; step < STEPS; step++) over_time[step] = h[step * UNITS + unit];
        draw_line(sheet, 2 + unit, over_time);
    }
    draw_line(sheet, UNITS + 3, guesses);
    save_sheet(sheet, "out/recall.png");
}

int main(void) {
    static float pulses[ROWS + 1][STEPS], latest[ROWS + 1][STEPS];
    uint64_t seed = 0;
    for (int row = 0; row <= ROWS; row++) make_row(&seed, pulses[row], latest[row]);
    wick_data data = {.x = {WICK_ARRAY("pulses", pulses[0], ROWS, STEPS)},
                      .y = {WICK_ARRAY("latest", latest[0], ROWS, STEPS)}};

    wick_device *device = wick_open(NULL);
    wick_model *model = wick_load(device, "docs/internals/code/recall.json", NULL);
    need(wick_fit(model, &data, .epochs = 20, .quiet = true) == WICK_OK);

    wick_model *inside = wick_part(model, .outputs = {"memory", "latest"});
    wick_arrays *seen = wick_predict(inside, &(wick_data){.x = {WICK_ARRAY("pulses", pulses[ROWS], 1, STEPS)}});
    need(seen);
    const float *guesses = floats_of(seen, "latest");
    int right = 0;
    for (int step = 0; step < STEPS; step++) right += roundf(guesses[step]) == latest[ROWS][step];
    printf("on a new row it is right at %d of %d steps\n", right, STEPS);
    draw_row(pulses[ROWS], floats_of(seen, "memory"), guesses);

    wick_arrays_free(seen);
    wick_model_free(inside);
    wick_model_free(model);
    wick_close(device);
}
