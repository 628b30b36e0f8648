/* Patches cut from photos. They wait in a temporary file, so that any number of photos takes the same memory, each
 * photo is decoded only once, and a batch can mix patches of them all. */
#ifndef DENOISE_PATCHES_H
#define DENOISE_PATCHES_H

#include "image.h"
#include "noise.h"
#include "pairs.h"

struct patches {
    FILE *file;
    int count;
    struct image stored; /* the form of a patch in the file, and room for one */
    int channels;        /* that the model takes: those stored, or 1 if all the photos were grey */
    const struct noise *noise;
    struct pairs batch; /* the latest that was read */
};

/* Each of these says why it fails. */

/* Makes the file for patches whose `stored` has its form. Either way the caller closes them. */
bool open_patches(struct patches *patches);

/* Cuts patches at random places: `most` of them, or fewer from a small image. */
bool cut_patches(struct patches *patches, const struct image *image, int most, uint64_t *random);

/* Reads those patches into `patches->batch`, and makes their noisy copies. All that is random in them follows from the
 * batch's seeds, so a resumed run gets the same. */
bool read_patches(struct patches *patches, const wick_batch *batch);

/* The same for as many as the picture shows, from all over the file. */
bool read_sample(struct patches *patches);

void close_patches(struct patches *patches);

#endif
