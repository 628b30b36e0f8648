/* Cleans an image of any size, a tile at a time. */
#ifndef DENOISE_TILES_H
#define DENOISE_TILES_H

#include "form.h"

/* A tile's pixels this near to an edge have seen past it, so a neighbour gives them. The models see 12 pixels far. */
enum { TILE_MARGIN = 12, SMALLEST_TILE = 64 };

/* Fills `clean`, which has the form of `noisy`, or says why not. Tiles have at most that side, and less if memory is
 * short. A model that takes only one size gets tiles of that size. */
bool clean_image(wick_model *model, const struct image *noisy, int tile_side, const struct image *clean);

#endif
