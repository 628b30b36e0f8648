/* One image, and what the models need of its size. */
#ifndef DENOISE_IMAGE_H
#define DENOISE_IMAGE_H

#include <wick.h>

/* The models halve each side twice and double it twice, which gives back only a multiple of this. */
enum { SIDE_STEP = 4 };

static inline int whole_steps(int side) {
    return (side + SIDE_STEP - 1) / SIDE_STEP * SIDE_STEP;
}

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

/* The size and channels that the model takes, with WICK_ANY for a free side. If it is no denoiser, this says so. */
bool find_model_form(const wick_model *model, struct image *form);

#endif
