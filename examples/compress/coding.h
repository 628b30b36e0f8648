/* Encodes and decodes an image of any size, a tile at a time. */
#ifndef COMPRESS_CODING_H
#define COMPRESS_CODING_H

#include "common/image.h"

/* The side of the square of pixels that one position of the code stands for: the product of the strides. */
enum { BLOCK = 16 };

struct codec {
    wick_model *encoder; /* from "image" to "code" and "rate" */
    wick_model *decoder; /* from "code" to "decoded" */
    int tile;            /* a tile's side without its margins, which changes the memory but not the result */
};

/* Fills `decoded`, which has the size and the three channels of `image`, and gives the bits that the entropy model
 * charges for the code. On failure it says why. */
bool code_image(const struct codec *codec, const struct image *image, const struct image *decoded, double *bits);

#endif
