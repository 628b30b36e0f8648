/* Grey images from IDX files, and their noisy copies. */
#ifndef DENOISE_IMAGES_H
#define DENOISE_IMAGES_H

#include <wick.h>

struct images {
    int count, height, width;
    const uint8_t *clean;
    uint8_t *noisy;
    wick_arrays *file; /* owns `clean` */
};

struct image_sets {
    struct images train, test;
};

/* Reads the folder's training and test images, or says why not. Either way the caller frees the sets. */
bool read_images(const char *folder, struct image_sets *sets);

/* Makes the noisy copies: Gaussian noise of that standard deviation on a scale of 0 to 1, clipped to that scale. */
void add_noise(struct image_sets *sets, double deviation, uint64_t seed);

void free_images(struct image_sets *sets);

#endif
