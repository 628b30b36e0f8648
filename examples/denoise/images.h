/* The images that --data names, of whichever kind. */
#ifndef DENOISE_IMAGES_H
#define DENOISE_IMAGES_H

#include "idx.h"
#include "options.h"
#include "photos.h"

struct images {
    bool are_photos; /* says which sets are filled */
    struct photo_sets photos;
    struct idx_sets idx;
    struct noise *noise;
};

/* Fills in zeroed images for the `earlier` model, which may be NULL, or says why not. Either way the caller frees them.
 */
bool read_images(const struct options *options, const wick_model *earlier, struct images *images);

void free_images(struct images *images);

#endif
