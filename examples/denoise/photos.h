/* Reads photos, from a folder or an NPY file, into patches to train on and patches to validate with. */
#ifndef DENOISE_PHOTOS_H
#define DENOISE_PHOTOS_H

#include "options.h"
#include "patches.h"

struct photo_sets {
    struct patches train, test; /* no photo is in both, unless there is only one */
};

/* The patches suit the `earlier` model, or if that is NULL they are in colour if any photo is. A damaged photo is named
 * and left out. On failure this says why. Either way the caller frees the sets. */
bool read_photos(const struct options *options, const wick_model *earlier, const struct noise *noise,
                 struct photo_sets *sets);

void free_photo_sets(struct photo_sets *sets);

#endif
