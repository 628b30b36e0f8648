/* Reading one image. */
#pragma once

#include "base/arrays.h"

struct image {
    int height, width, channels;
    uint8_t *pixels;
};

static inline size_t image_bytes(const struct image *image) {
    return (size_t)image->height * (size_t)image->width * (size_t)image->channels;
}

/* Refuses sizes and channels that cannot be asked for. Zeros stand for the file's own. */
wick_status check_image_form(const struct image *form);

/* Reads a file in the form that `image` has beforehand. On success the caller frees the pixels. */
wick_status read_image(const char *path, struct image *image);

/* Whether the file has the header of an image that wick reads. */
bool starts_as_image(const char *path);
