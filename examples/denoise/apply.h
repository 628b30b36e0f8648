/* --apply: cleans the images on the command line. */
#ifndef DENOISE_APPLY_H
#define DENOISE_APPLY_H

#include "options.h"

/* Writes NAME.png in the output folder for each image, and prints both paths. An image that fails is named, and the
 * others are still cleaned. */
bool apply(const struct options *options, wick_model *model);

#endif
