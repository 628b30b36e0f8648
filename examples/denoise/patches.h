/* Batches of patches, with their noisy copies. */
#ifndef DENOISE_PATCHES_H
#define DENOISE_PATCHES_H

#include "common/patch_file.h"
#include "noise.h"
#include "pairs.h"

struct patches {
    struct patch_file cut;
    int channels; /* that the model takes: those stored, or 1 if all the photos were grey */
    const struct noise *noise;
    struct pairs batch; /* the latest that was read */
};

/* Each of these says why it fails. */

/* Reads those patches into `patches->batch`, and makes their noisy copies. All that is random in them follows from the
 * batch's seeds, so a resumed run gets the same. */
bool read_patches(struct patches *patches, const wick_batch *batch);

/* The same for as many as the picture shows, from all over the file. */
bool read_sample(struct patches *patches);

void free_patches(struct patches *patches);

#endif
