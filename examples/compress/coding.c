/* Encodes and decodes an image a tile at a time, so that the model's memory does not grow with the image. Tiles start
 * at whole blocks and have margins, so the code and the pixels are those that the whole image would get. */
#include "coding.h"

#include <stdlib.h>
#include <sys/param.h>

#include "common/output.h"

/* A decoded pixel depends on the image's pixels up to this far from its block. */
enum { MARGIN = 3 * BLOCK };

/* Along one axis: a tile gives the pixels from `first` up to `end`, and reads `length` of them from `start`. */
struct span {
    int first, end, start, length;
};

struct tile {
    struct span down, across;
};

static int whole_blocks(int pixels) {
    return (pixels + BLOCK - 1) / BLOCK * BLOCK;
}

static struct span span_from(int first, int side, int size) {
    int end = MIN(first + whole_blocks(MIN(side, size)), size), start = MAX(first - MARGIN, 0);
    return (struct span){first, end, start, whole_blocks(MIN(end + MARGIN, size)) - start};
}

/* Whether the array is one image of that size. A model from a file may give anything. */
static bool has_size(const wick_array *array, int height, int width) {
    const wick_shape *shape = &array->shape;
    return (shape->rank == 4 && shape->size[1] == height && shape->size[2] == width) ||
           failure("the model's '%s' does not have the size that wick-compress gives it", array->name);
}

/* The mean of a position's rates is the bits for each pixel of its block. Those of the margins are the neighbours'. */
static bool count_bits(const wick_array *rate, struct tile tile, double *bits) {
    int channels = rate->shape.size[3], width = tile.across.length / BLOCK;
    if (!has_size(rate, tile.down.length / BLOCK, width)) return false;
    for (int y = tile.down.first; y < tile.down.end; y += BLOCK)
        for (int x = tile.across.first; x < tile.across.end; x += BLOCK) {
            size_t position = (size_t)((y - tile.down.start) / BLOCK) * width + (x - tile.across.start) / BLOCK;
            const float *rates = (const float *)rate->values + position * channels;
            for (int i = 0; i < channels; i++) *bits += (double)rates[i] * BLOCK * BLOCK / channels;
        }
    return true;
}

static bool keep_pixels(const wick_array *output, struct tile tile, const struct image *decoded) {
    if (!has_size(output, tile.down.length, tile.across.length)) return false;
    if (output->shape.size[3] != 3) return failure("the model's '%s' is not in colour", output->name);
    for (int y = tile.down.first; y < tile.down.end; y++) {
        size_t position = (size_t)(y - tile.down.start) * tile.across.length + tile.across.first - tile.across.start;
        const float *from = (const float *)output->values + 3 * position;
        uint8_t *to = pixel_at(decoded, y, tile.across.first);
        for (int i = 0; i < 3 * (tile.across.end - tile.across.first); i++) to[i] = byte_of(from[i]);
    }
    return true;
}

static bool code_tile(const struct codec *codec, const struct image *image, struct tile tile,
                      const struct image *decoded, double *bits) {
    struct image part = {tile.down.length, tile.across.length, 3, NULL};
    part.pixels = zeroed(image_bytes(&part), 1);
    copy_part(image, tile.down.start, tile.across.start, 0, &part);

    wick_data pixels = {.x = {WICK_ARRAY("image", part.pixels, 1, part.height, part.width, 3)}};
    wick_arrays *encoded = wick_predict(codec->encoder, &pixels);
    wick_arrays *outputs = encoded ? wick_predict(codec->decoder, &(wick_data){.x = {encoded->items[0]}}) : NULL;
    bool coded = wick_did(outputs != NULL) && count_bits(&encoded->items[1], tile, bits) &&
                 keep_pixels(&outputs->items[0], tile, decoded);
    if (!outputs && wick_error_status() == WICK_NO_MEMORY) say("a smaller --tile needs less memory");

    wick_arrays_free(outputs);
    wick_arrays_free(encoded);
    free(part.pixels);
    return coded;
}

bool code_image(const struct codec *codec, const struct image *image, const struct image *decoded, double *bits) {
    *bits = 0;
    for (struct span down = {0}; down.end < image->height;) {
        down = span_from(down.end, codec->tile, image->height);
        for (struct span across = {0}; across.end < image->width;) {
            across = span_from(across.end, codec->tile, image->width);
            if (!code_tile(codec, image, (struct tile){down, across}, decoded, bits)) return false;
        }
    }
    return true;
}
