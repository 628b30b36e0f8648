/* One image of bytes, and copying parts of it. */
#include "common/image.h"

struct image image_in(const wick_arrays *file) {
    const int *size = file->items[0].shape.size;
    return (struct image){size[1], size[2], size[3], (uint8_t *)file->items[0].values};
}

static int mirrored(int place, int size) {
    if (place < size) return place;
    place %= 2 * size;
    return place < size ? place : 2 * size - 1 - place;
}

void copy_part(const struct image *image, int top, int left, int channel, const struct image *part) {
    uint8_t *to = part->pixels;
    for (int y = top; y < top + part->height; y++)
        for (int x = left; x < left + part->width; x++) {
            const uint8_t *from = pixel_at(image, mirrored(y, image->height), mirrored(x, image->width));
            for (int i = 0; i < part->channels; i++) *to++ = from[image->channels == 1 ? 0 : channel + i];
        }
}

uint8_t byte_of(float value) {
    if (value >= 1) return UINT8_MAX;
    return value > 0 ? (uint8_t)((510 * value + 1) / 2) : 0;
}
