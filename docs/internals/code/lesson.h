/* What the course's programs share: stopping at an error, the photo, and a grey sheet that arrays are drawn on. */
#pragma once

#include <math.h>
#include <stdlib.h>
#include <wick.h>

/* A lesson has nothing to save, so any failure ends it. */
static inline void need(bool succeeded) {
    if (succeeded) return;
    fprintf(stderr, "%s\n", wick_error());
    exit(1);
}

/* Reads a photo as side x side floats from 0 to 1. */
static inline void read_photo(int side, float *pixels) {
    wick_arrays *photo = wick_read_image("docs/internals/code/eye.png", .channels = 1, .height = side, .width = side);
    need(photo);
    const uint8_t *bytes = photo->items[0].values;
    for (int i = 0; i < side * side; i++) pixels[i] = (float)bytes[i] / 255;
    wick_arrays_free(photo);
}

static inline const float *floats_of(const wick_arrays *arrays, const char *name) {
    const wick_array *array = wick_arrays_find(arrays, name);
    need(array);
    return array->values;
}

struct sheet {
    int height, width;
    float *pixels;
};

static inline struct sheet white_sheet(int height, int width, float *pixels) {
    for (int i = 0; i < height * width; i++) pixels[i] = 1;
    return (struct sheet){height, width, pixels};
}

/* A matrix on the sheet. Each value is a square of `zoom` pixels, and `black` and `white` are the ends of the scale. */
struct panel {
    const float *values;
    int rows, columns;
    int top, left, zoom;
    float black, white;
};

static inline void draw(struct sheet sheet, struct panel panel) {
    for (int y = 0; y < panel.rows * panel.zoom; y++)
        for (int x = 0; x < panel.columns * panel.zoom; x++) {
            float value = panel.values[y / panel.zoom * panel.columns + x / panel.zoom];
            sheet.pixels[(panel.top + y) * sheet.width + panel.left + x] =
                (value - panel.black) / (panel.white - panel.black);
        }
}

static inline void save_sheet(struct sheet sheet, const char *path) {
    need(wick_write_png(path, &WICK_ARRAY("sheet", sheet.pixels, sheet.height, sheet.width, 1)) == WICK_OK);
}
