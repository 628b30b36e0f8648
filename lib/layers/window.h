/* The geometry of a window that slides over an image, for convolutions and pools. */
#pragma once

#include "layers/layer.h"

extern const char *const padding_names[];

/* Each field is {height, width}. */
struct window {
    const int *taps, *stride, *dilation;
    wick_padding padding;
};

/* The shape of the result, with `channels` channels. `transposed` asks for the input that would give `in` instead. */
wick_status window_shape(struct window window, bool transposed, wick_shape in, int channels, wick_shape *out);

/* The window as it takes x to y. */
struct conv window_conv(struct window window, wick_shape x, wick_shape y);
