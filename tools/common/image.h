/* One image of bytes, and copying parts of it. */
#ifndef COMMON_IMAGE_H
#define COMMON_IMAGE_H

#include <wick.h>

struct image {
    int height, width, channels;
    uint8_t *pixels;
};

static inline size_t image_bytes(const struct image *image) {
    return (size_t)image->height * image->width * image->channels;
}

static inline uint8_t *pixel_at(const struct image *image, int y, int x) {
    return image->pixels + ((size_t)y * image->width + x) * image->channels;
}

/* A view of what wick_read_image() returned. */
struct image image_in(const wick_arrays *file);

/* Fills `part` from the image, starting at that row, column and channel. Past its edges the image is mirrored, and a
 * grey one gives all three colours. */
void copy_part(const struct image *image, int top, int left, int channel, const struct image *part);

/* The byte for a value from 0 to 1, or for the nearest such. */
uint8_t byte_of(float value);

#endif
