/* A convolution's three directions, one element at a time. These are the definition: the plain kernels are a loop
 * around them, and every faster kernel is checked against them. */
#pragma once

#include "math/scalar.h"

/* Along one axis, tap t of output p reads input p * stride + t * dilation - pad; what falls outside is zero. */
struct conv_axis {
    int in, out, taps, stride, dilation, pad;
};

/* x is [down.in, across.in, channels], y is [down.out, across.out, filters], and the filter w is
 * [down.taps, across.taps, channels / groups, filters]: each group of filters reads only its own group of channels. A
 * dense layer is the case of one tap. A transposed convolution is the data direction of the convolution that runs from
 * its output to its input. */
struct conv {
    struct conv_axis down, across;
    int channels, filters, groups;
};

SCALAR int conv_x_size(struct conv c) {
    return c.down.in * c.across.in * c.channels;
}

SCALAR int conv_y_size(struct conv c) {
    return c.down.out * c.across.out * c.filters;
}

SCALAR int conv_w_size(struct conv c) {
    return c.down.taps * c.across.taps * (c.channels / c.groups) * c.filters;
}

/* Whether each pixel of y comes from the same pixel of x alone, which makes all three directions matrix products. */
SCALAR bool conv_is_product(struct conv c) {
    return c.groups == 1 && c.down.taps * c.across.taps == 1 && c.down.stride * c.across.stride == 1 &&
           c.down.pad + c.across.pad == 0;
}

/* The input that a tap of an output reads, or -1. */
SCALAR int tap_source(struct conv_axis a, int out, int tap) {
    int in = out * a.stride + tap * a.dilation - a.pad;
    return in >= 0 && in < a.in ? in : -1;
}

/* The output that reads an input through a tap, or -1. */
SCALAR int tap_reader(struct conv_axis a, int in, int tap) {
    int reach = in + a.pad - tap * a.dilation;
    return reach >= 0 && reach % a.stride == 0 && reach / a.stride < a.out ? reach / a.stride : -1;
}

/* Element `at` of y, for one row's x. */
SCALAR float conv_forward_element(struct conv c, const float *x, const float *w, int at) {
    int filter = at % c.filters, q = at / c.filters % c.across.out, p = at / c.filters / c.across.out;
    int channels = c.channels / c.groups, first = filter / (c.filters / c.groups) * channels;
    float sum = 0;
    for (int r = 0; r < c.down.taps; r++)
        for (int s = 0; s < c.across.taps; s++) {
            int i = tap_source(c.down, p, r), j = tap_source(c.across, q, s);
            if (i < 0 || j < 0) continue;
            int pixel = (i * c.across.in + j) * c.channels + first, tap = (r * c.across.taps + s) * channels;
            for (int k = 0; k < channels; k++) sum += x[pixel + k] * w[(tap + k) * c.filters + filter];
        }
    return sum;
}

/* Element `at` of x, for one row's y. */
SCALAR float conv_data_element(struct conv c, const float *y, const float *w, int at) {
    int channel = at % c.channels, j = at / c.channels % c.across.in, i = at / c.channels / c.across.in;
    int channels = c.channels / c.groups, filters = c.filters / c.groups, first = channel / channels * filters;
    float sum = 0;
    for (int r = 0; r < c.down.taps; r++)
        for (int s = 0; s < c.across.taps; s++) {
            int p = tap_reader(c.down, i, r), q = tap_reader(c.across, j, s);
            if (p < 0 || q < 0) continue;
            int pixel = (p * c.across.out + q) * c.filters + first;
            int tap = ((r * c.across.taps + s) * channels + channel % channels) * c.filters + first;
            for (int k = 0; k < filters; k++) sum += y[pixel + k] * w[tap + k];
        }
    return sum;
}

/* One row's share of element `at` of the filter's gradient. */
SCALAR float conv_filter_element(struct conv c, const float *x, const float *y, int at) {
    int channels = c.channels / c.groups, filter = at % c.filters, tap = at / c.filters / channels;
    int channel = filter / (c.filters / c.groups) * channels + at / c.filters % channels;
    float sum = 0;
    for (int p = 0; p < c.down.out; p++)
        for (int q = 0; q < c.across.out; q++) {
            int i = tap_source(c.down, p, tap / c.across.taps), j = tap_source(c.across, q, tap % c.across.taps);
            if (i < 0 || j < 0) continue;
            sum += x[(i * c.across.in + j) * c.channels + channel] * y[(p * c.across.out + q) * c.filters + filter];
        }
    return sum;
}
