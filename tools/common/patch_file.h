/* Patches cut from photos. They wait in a temporary file, so that any number of photos takes the same memory, each
 * photo is decoded only once, and a batch can mix patches of them all. */
#ifndef COMMON_PATCH_FILE_H
#define COMMON_PATCH_FILE_H

#include "common/image.h"

struct patch_file {
    FILE *file;
    int count;
    struct image stored; /* the form of a patch in the file, and room for one */
};

/* Each of these says why it fails. */

/* Makes the file for patches whose `stored` has its form. Either way the caller closes it. */
bool open_patches(struct patch_file *patches);
void close_patches(struct patch_file *patches);

/* Cuts patches at random places: `most` of them, or fewer from a small image. */
bool cut_patches(struct patch_file *patches, const struct image *image, int most, uint64_t *random);

/* Reads one into `patch`, which may have fewer channels than those stored. */
bool read_patch(const struct patch_file *patches, int number, const struct image *patch);

#endif
