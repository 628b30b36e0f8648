/* Which pixels a pool's windows cover. A pool has a convolution's geometry, without dilation. */
#pragma once

#include "math/conv.h"

struct span {
    int first, end;
};

SCALAR struct span clipped_span(int first, int end, int size) {
    struct span span = {first < 0 ? 0 : first, end > size ? size : end};
    return span;
}

/* The cells of x in the window of a cell of y. A window that holds only padding has none. */
SCALAR struct span window_span(struct conv_axis a, int out) {
    return clipped_span(out * a.stride - a.pad, out * a.stride - a.pad + a.taps, a.in);
}

/* The cells of y whose windows hold a cell of x. */
SCALAR struct span covering_span(struct conv_axis a, int in) {
    int before = in + a.pad - a.taps;
    return clipped_span(before < 0 ? 0 : before / a.stride + 1, (in + a.pad) / a.stride + 1, a.out);
}

/* What each cell of a window counts for in its mean. */
SCALAR float cell_share(struct conv c, int p, int q) {
    struct span down = window_span(c.down, p), across = window_span(c.across, q);
    return 1 / ((float)(down.end - down.first) * (float)(across.end - across.first));
}

/* The number of the tap through which pixel (p, q) of y reads cell (i, j) of x. */
SCALAR float tap_number(struct conv c, int p, int q, int i, int j) {
    return (float)((i + c.down.pad - p * c.down.stride) * c.across.taps + j + c.across.pad - q * c.across.stride);
}
