/* What the models need of an image's size. */
#ifndef DENOISE_FORM_H
#define DENOISE_FORM_H

#include "common/image.h"

/* The models halve each side twice and double it twice, which gives back only a multiple of this. */
enum { SIDE_STEP = 4 };

static inline int whole_steps(int side) {
    return (side + SIDE_STEP - 1) / SIDE_STEP * SIDE_STEP;
}

/* The size and channels that the model takes, with WICK_ANY for a free side. If it is no denoiser, this says so. */
bool find_model_form(const wick_model *model, struct image *form);

#endif
