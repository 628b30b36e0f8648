/* Grey images from IDX files, and their noisy copies, all in memory. */
#ifndef DENOISE_IDX_H
#define DENOISE_IDX_H

#include <wick.h>

#include "noise.h"
#include "pairs.h"

struct idx_sets {
    struct pairs train, test;
    wick_arrays *train_file, *test_file; /* own the clean images */
};

/* Whether the folder has training images under a name that MNIST's go by. */
bool has_idx_files(const char *folder);

/* Reads the folder's training and test images, or says why not. Either way the caller frees the sets. */
bool read_idx_sets(const char *folder, const struct noise *noise, uint64_t seed, struct idx_sets *sets);

void free_idx_sets(struct idx_sets *sets);

#endif
