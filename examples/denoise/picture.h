/* denoised.png: a row of clean images, the same with noise, and what the model made of those. */
#ifndef DENOISE_PICTURE_H
#define DENOISE_PICTURE_H

#include "images.h"

enum { PICTURE_COLUMNS = 10 };

bool draw_picture(const struct images *images, const wick_array *denoised, const char *folder);

#endif
