/* Draws denoised.png with stb. */
#include "picture.h"

#include <math.h>
#include <stb_image_write.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC diagnostic ignored "-Wunused-function" /* the font's header defines more than is needed here */
#include <stb_easy_font.h>

#include "common/output.h"

enum { ROWS = 3, GAP = 6, MARGIN = 104, TILE_SIDE = 84, PAPER = 255, INK = 50, FONT_ZOOM = 2, FONT_HEIGHT = 8 };

struct canvas {
    int width, height;
    uint8_t *pixels;
};

static void fill(const struct canvas *canvas, int left, int top, int width, int height, uint8_t grey) {
    for (int y = top; y < top + height; y++) memset(canvas->pixels + (size_t)y * canvas->width + left, grey, width);
}

/* stb gives a text as rectangles, with their corners clockwise from the top left. */
static void draw_label(const struct canvas *canvas, char *text, int middle) {
    struct corner {
        float x, y, z;
        uint8_t colour[4];
    } boxes[128][4];
    int count = stb_easy_font_print(0, 0, text, NULL, boxes, sizeof boxes);
    int left = MARGIN - GAP - FONT_ZOOM * stb_easy_font_width(text), top = middle - FONT_ZOOM * FONT_HEIGHT / 2;
    for (int i = 0; i < count; i++) {
        struct corner from = boxes[i][0], to = boxes[i][2];
        fill(canvas, left + FONT_ZOOM * (int)from.x, top + FONT_ZOOM * (int)from.y, FONT_ZOOM * (int)(to.x - from.x),
             FONT_ZOOM * (int)(to.y - from.y), INK);
    }
}

/* Pixels become squares, so that the noise is shown as it is and not smoothed. */
static struct canvas draw_rows(const struct images *images, const uint8_t *const rows[ROWS]) {
    static char *const labels[ROWS] = {"clean", "noisy", "denoised"};
    int zoom = images->height < TILE_SIDE ? TILE_SIDE / images->height : 1;
    int across = zoom * images->width + GAP, down = zoom * images->height + GAP;
    struct canvas canvas = {MARGIN + images->count * across, GAP + ROWS * down, NULL};
    canvas.pixels = zeroed(canvas.height, canvas.width);
    fill(&canvas, 0, 0, canvas.width, canvas.height, PAPER);

    for (int row = 0; row < ROWS; row++) {
        int top = GAP + row * down;
        const uint8_t *pixel = rows[row];
        draw_label(&canvas, labels[row], top + (down - GAP) / 2);
        for (int column = 0; column < images->count; column++)
            for (int y = 0; y < images->height; y++)
                for (int x = 0; x < images->width; x++)
                    fill(&canvas, MARGIN + column * across + zoom * x, top + zoom * y, zoom, zoom, *pixel++);
    }
    return canvas;
}

static void write_bytes(void *file, void *bytes, int count) {
    fwrite(bytes, 1, count, file);
}

/* Through a FILE of our own, because stb does not notice a full disk. */
static bool write_png(const struct canvas *canvas, const char *path) {
    FILE *file = create_file(path);
    if (!file) return false;
    bool packed = stbi_write_png_to_func(write_bytes, file, canvas->width, canvas->height, 1, canvas->pixels, 0);
    return close_file(file, path) && (packed || failure("there is not enough memory to write %s", path));
}

bool draw_picture(const struct images *images, const wick_array *denoised, const char *folder) {
    size_t pixels = (size_t)images->count * images->height * images->width;
    if (wick_elements(denoised->shape) != pixels)
        return failure("the model's output '%s' is not an image of its input's size", denoised->name);

    const float *values = denoised->values;
    uint8_t *greys = zeroed(pixels, 1);
    for (size_t i = 0; i < pixels; i++) greys[i] = (uint8_t)lrintf(255 * fminf(fmaxf(values[i], 0), 1));

    struct canvas canvas = draw_rows(images, (const uint8_t *[]){images->clean, images->noisy, greys});
    char *path = formatted("%s/denoised.png", folder);
    bool written = write_png(&canvas, path);
    if (written) say("the picture is %s, with the model beside it", path);
    free(path);
    free(canvas.pixels);
    free(greys);
    return written;
}
