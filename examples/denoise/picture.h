/* denoised.png: a row of clean images, the same with noise, and what the model made of those. */
#ifndef DENOISE_PICTURE_H
#define DENOISE_PICTURE_H

#include <wick.h>

#include "pairs.h"

#define PICTURE_NAME "denoised.png"

enum { PICTURE_COLUMNS = 10 };

bool draw_picture(const struct pairs *images, const wick_array *denoised, const char *folder);

#endif
