/* Draws the loss curve as SVG. */
#include <math.h>

#include "common/history.h"

enum { WIDTH = 640, HEIGHT = 400, LEFT = 76, RIGHT = 612, TOP = 56, BOTTOM = 344, MOST_DOTS = 40 };

static const struct series {
    const char *key, *label, *colour;
} all_series[] = {{"loss", "training", "#1f6fb2"}, {"val_loss", "validation", "#d9620f"}};

enum { SERIES_COUNT = sizeof all_series / sizeof *all_series };

struct axis {
    double low, high, tick;
    double from, to; /* where `low` and `high` are in the picture */
};

/* NaN if that epoch has no such figure. */
static double figure(json_t *history, size_t row, const char *key) {
    json_t *value = json_object_get(json_array_get(history, row), key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

static void cover(struct axis *axis, json_t *history, const char *key) {
    for (size_t row = 0; row < json_array_size(history); row++) {
        axis->low = fmin(axis->low, figure(history, row, key));
        axis->high = fmax(axis->high, figure(history, row, key));
    }
}

/* The smallest of 1, 2 and 5 times a power of ten that is at least `least`. */
static double round_step(double least) {
    double power = pow(10, floor(log10(least)));
    if (least <= power) return power;
    if (least <= 2 * power) return 2 * power;
    return least <= 5 * power ? 5 * power : 10 * power;
}

static struct axis epoch_axis(json_t *history) {
    struct axis axis = {NAN, NAN, .from = LEFT + 12, .to = RIGHT - 12};
    cover(&axis, history, "epoch");
    axis.low = fmax(axis.low, 1);
    axis.high = fmax(axis.high, axis.low + 1);
    axis.tick = round_step(fmax((axis.high - axis.low) / 12, 1));
    return axis;
}

static struct axis loss_axis(json_t *history) {
    struct axis axis = {NAN, NAN, .from = BOTTOM, .to = TOP};
    for (int i = 0; i < SERIES_COUNT; i++) cover(&axis, history, all_series[i].key);
    if (isnan(axis.low)) axis.low = axis.high = 0;

    /* A flat curve still needs a range, and one wide enough for its labels to differ. */
    double least_range = fmax(fabs(axis.high) / 100, 1e-30);
    axis.tick = round_step(fmax(axis.high - axis.low, least_range) / 6);
    axis.low = floor(axis.low / axis.tick) * axis.tick;
    axis.high = (floor(axis.high / axis.tick) + 1) * axis.tick;
    return axis;
}

static double place(const struct axis *axis, double value) {
    return axis->from + (value - axis->low) / (axis->high - axis->low) * (axis->to - axis->from);
}

static void draw_axes(FILE *svg, const struct axis *x, const struct axis *y) {
    int decimals = (int)fmax(0, ceil(-log10(y->tick) - 1e-9));
    for (long i = 0; i <= lround((y->high - y->low) / y->tick); i++) {
        double loss = y->low + (double)i * y->tick, at = place(y, loss);
        fprintf(svg, "<path d='M%d %.1fH%d' stroke='%s'/>\n", LEFT, at, RIGHT, i ? "#e4e4e4" : "#888");
        fprintf(svg, "<text x='%d' y='%.1f' text-anchor='end'>%.*f</text>\n", LEFT - 8, at + 4, decimals, loss);
    }
    for (long i = lround(ceil(x->low / x->tick)); (double)i * x->tick <= x->high; i++) {
        double epoch = (double)i * x->tick, at = place(x, epoch);
        fprintf(svg, "<path d='M%.1f %dv5' stroke='#888'/>\n", at, BOTTOM);
        fprintf(svg, "<text x='%.1f' y='%d' text-anchor='middle'>%.0f</text>\n", at, BOTTOM + 20, epoch);
    }
    fprintf(svg, "<text x='%d' y='%d' text-anchor='middle'>epoch</text>\n", (LEFT + RIGHT) / 2, BOTTOM + 42);
}

static void draw_series(FILE *svg, json_t *history, int index, const struct axis *x, const struct axis *y) {
    const struct series *series = &all_series[index];
    size_t rows = json_array_size(history);
    double latest = figure(history, rows - 1, series->key);
    if (isnan(latest)) return;

    fprintf(svg, "<marker id='%s' overflow='visible'><circle r='1.6' fill='%s'/></marker>\n", series->key,
            series->colour);
    fprintf(svg, "<polyline fill='none' stroke='%s' stroke-width='2' stroke-linejoin='round'", series->colour);
    if (rows <= MOST_DOTS) fprintf(svg, " style='marker: url(#%s)'", series->key);
    fputs(" points='", svg);
    for (size_t row = 0; row < rows; row++) {
        double loss = figure(history, row, series->key);
        if (!isnan(loss)) fprintf(svg, "%.1f,%.1f ", place(x, figure(history, row, "epoch")), place(y, loss));
    }
    fputs("'/>\n", svg);

    int legend = RIGHT - 170 * (SERIES_COUNT - index);
    fprintf(svg, "<path d='M%d 28h20' stroke='%s' stroke-width='3'/>\n", legend, series->colour);
    fprintf(svg, "<text x='%d' y='32'>%s %.3g</text>\n", legend + 26, series->label, latest);
}

void draw_loss_curve(json_t *history, FILE *svg) {
    fprintf(svg,
            "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' viewBox='0 0 %d %d' "
            "font-family='sans-serif' font-size='13' fill='#333'>\n"
            "<rect width='100%%' height='100%%' fill='white'/>\n"
            "<text x='%d' y='33' font-size='16' font-weight='bold'>Loss</text>\n",
            WIDTH, HEIGHT, WIDTH, HEIGHT, LEFT);
    struct axis x = epoch_axis(history), y = loss_axis(history);
    draw_axes(svg, &x, &y);
    for (int i = 0; i < SERIES_COUNT; i++) draw_series(svg, history, i, &x, &y);
    fputs("</svg>\n", svg);
}
