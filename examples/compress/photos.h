/* Splits a folder of photos into patches to train on, and photos that are held out. */
#ifndef COMPRESS_PHOTOS_H
#define COMPRESS_PHOTOS_H

#include "common/patch_file.h"

enum { MOST_HELD_OUT = 20 };

struct patch_set {
    struct patch_file patches;
    wick_array rows; /* their file, mapped into memory as the input "image" */
};

struct photos {
    struct patch_set train, test; /* the test patches are from the held-out photos */
    const char *held_out[MOST_HELD_OUT];
    int held_out_count;
    wick_image_list *list; /* owns the paths */
};

/* A damaged photo is named and left out. On failure this says why. Either way the caller frees the photos. */
bool read_photos(const char *folder, uint64_t seed, struct photos *photos);

void free_photos(struct photos *photos);

#endif
