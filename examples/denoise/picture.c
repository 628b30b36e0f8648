/* Draws denoised.png, with labels in stb's font. */
#include "picture.h"

#include <stdlib.h>
#include <string.h>

#pragma GCC diagnostic ignored "-Wunused-function" /* the font's header defines more than is needed here */
#include <stb_easy_font.h>

#include "common/output.h"
#include "form.h"

enum { ROWS = 3, GAP = 6, MARGIN = 104, TILE_SIDE = 96, FONT_ZOOM = 2, FONT_HEIGHT = 8 };

static const uint8_t paper[] = {255, 255, 255}, ink[] = {50, 50, 50};

static void fill(const struct image *canvas, int left, int top, int width, int height, const uint8_t *colour) {
    for (int y = top; y < top + height; y++)
        for (int x = left; x < left + width; x++) memcpy(pixel_at(canvas, y, x), colour, canvas->channels);
}

/* stb gives a text as rectangles, with their corners clockwise from the top left. */
static void draw_label(const struct image *canvas, char *text, int middle) {
    struct corner {
        float x, y, z;
        uint8_t colour[4];
    } boxes[128][4];
    int count = stb_easy_font_print(0, 0, text, NULL, boxes, sizeof boxes);
    int left = MARGIN - GAP - FONT_ZOOM * stb_easy_font_width(text), top = middle - FONT_ZOOM * FONT_HEIGHT / 2;
    for (int i = 0; i < count; i++) {
        struct corner from = boxes[i][0], to = boxes[i][2];
        fill(canvas, left + FONT_ZOOM * (int)from.x, top + FONT_ZOOM * (int)from.y, FONT_ZOOM * (int)(to.x - from.x),
             FONT_ZOOM * (int)(to.y - from.y), ink);
    }
}

/* Pixels become squares, so that the noise is shown as it is and not smoothed. */
static struct image draw_rows(const struct pairs *images, const uint8_t *const rows[ROWS]) {
    static char *const labels[ROWS] = {"clean", "noisy", "denoised"};
    int zoom = images->height < TILE_SIDE ? TILE_SIDE / images->height : 1;
    int across = zoom * images->width + GAP, down = zoom * images->height + GAP;
    struct image canvas = {GAP + ROWS * down, MARGIN + images->count * across, images->channels, NULL};
    canvas.pixels = zeroed(image_bytes(&canvas), 1);
    fill(&canvas, 0, 0, canvas.width, canvas.height, paper);

    for (int row = 0; row < ROWS; row++) {
        int top = GAP + row * down;
        const uint8_t *pixel = rows[row];
        draw_label(&canvas, labels[row], top + (down - GAP) / 2);
        for (int column = 0; column < images->count; column++)
            for (int y = 0; y < images->height; y++)
                for (int x = 0; x < images->width; x++, pixel += images->channels)
                    fill(&canvas, MARGIN + column * across + zoom * x, top + zoom * y, zoom, zoom, pixel);
    }
    return canvas;
}

bool draw_picture(const struct pairs *images, const wick_array *denoised, const char *folder) {
    size_t pixels = (size_t)images->count * images->height * images->width * images->channels;
    if (wick_elements(denoised->shape) != pixels)
        return failure("the model's output '%s' is not an image of its input's size", denoised->name);

    const float *values = denoised->values;
    uint8_t *bytes = zeroed(pixels, 1);
    for (size_t i = 0; i < pixels; i++) bytes[i] = byte_of(values[i]);

    struct image canvas = draw_rows(images, (const uint8_t *[]){images->clean, images->noisy, bytes});
    char *path = formatted("%s/" PICTURE_NAME, folder);
    wick_array array = WICK_ARRAY("picture", canvas.pixels, canvas.height, canvas.width, canvas.channels);
    bool written = wick_did(wick_write_png(path, &array) == WICK_OK);
    if (written) say("the picture is %s, with the model beside it", path);
    free(path);
    free(canvas.pixels);
    free(bytes);
    return written;
}
