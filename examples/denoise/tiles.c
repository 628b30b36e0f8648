/* Cleans an image of any size, a tile at a time. Tiles overlap, and start at multiples of the models' strides, so each
 * pixel that is kept has the value that it would have in the whole image. */
#include "tiles.h"

#include <stdlib.h>
#include <sys/param.h>

#include "common/output.h"

/* Along one axis: where a tile starts, and the places from `first` up to `end` that it gives. */
struct span {
    int start, first, end;
};

/* The span that goes on from `first`. The last tile ends where the image does, rounded up, as one whole tile would. */
static struct span span_from(int first, int tile, int size) {
    int margin = MIN(TILE_MARGIN, (tile - 1) / 3 / SIDE_STEP * SIDE_STEP),
        last_start = MAX(whole_steps(size) - tile, 0);
    int start = MIN(MAX(first - margin, 0), last_start);
    return (struct span){start, first, start == last_start ? size : start + tile - margin};
}

static int tile_length(int models, int most, int size) {
    return models == WICK_ANY ? whole_steps(MIN(size, most)) : models;
}

struct work {
    wick_model *model;
    const struct image *noisy, *clean;
    struct image tile;
    bool wrong_output;
};

/* A colour model gives a grey image three values for each pixel, which are averaged. */
static void keep(const struct work *work, const float *values, struct span down, struct span across, int channel) {
    int given = work->tile.channels;
    for (int y = down.first; y < down.end; y++)
        for (int x = across.first; x < across.end; x++) {
            const float *from = values + ((size_t)(y - down.start) * work->tile.width + x - across.start) * given;
            uint8_t *to = pixel_at(work->clean, y, x) + channel;
            if (given > work->clean->channels)
                *to = byte_of((from[0] + from[1] + from[2]) / 3);
            else
                for (int i = 0; i < given; i++) to[i] = byte_of(from[i]);
        }
}

static bool clean_tile(struct work *work, struct span down, struct span across, int channel) {
    const struct image *tile = &work->tile;
    copy_part(work->noisy, down.start, across.start, channel, tile);
    wick_data data = {.x = {WICK_ARRAY("noisy", tile->pixels, 1, tile->height, tile->width, tile->channels)}};
    wick_arrays *outputs = wick_predict(work->model, &data);
    if (!outputs) return false;

    work->wrong_output = wick_elements(outputs->items[0].shape) != image_bytes(tile);
    if (!work->wrong_output) keep(work, outputs->items[0].values, down, across, channel);
    wick_arrays_free(outputs);
    return !work->wrong_output;
}

/* A grey model cleans each colour of an image on its own. */
static bool clean_tiles(struct work *work) {
    const struct image *image = work->noisy, *tile = &work->tile;
    for (struct span down = {0}; down.end < image->height;) {
        down = span_from(down.end, tile->height, image->height);
        for (struct span across = {0}; across.end < image->width;) {
            across = span_from(across.end, tile->width, image->width);
            for (int channel = 0; channel < image->channels; channel += tile->channels)
                if (!clean_tile(work, down, across, channel)) return false;
        }
    }
    return true;
}

bool clean_image(wick_model *model, const struct image *noisy, int tile_side, const struct image *clean) {
    struct image form;
    if (!find_model_form(model, &form)) return false;
    for (int most = MIN(tile_side, MAX(noisy->height, noisy->width));; most = MAX(most / 2, SMALLEST_TILE)) {
        struct work work = {model, noisy, clean, .tile.channels = form.channels};
        work.tile.height = tile_length(form.height, most, noisy->height);
        work.tile.width = tile_length(form.width, most, noisy->width);
        work.tile.pixels = zeroed(image_bytes(&work.tile), 1);
        bool cleaned = clean_tiles(&work);
        free(work.tile.pixels);

        if (work.wrong_output) return failure("the model's output is not an image of its input's size");
        if (cleaned || wick_error_status() != WICK_NO_MEMORY || most <= SMALLEST_TILE) return wick_did(cleaned);
    }
}
