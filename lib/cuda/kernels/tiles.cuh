/* Narrow convolutions whose images do not fit in shared memory, or whose size is not known when compiling. A block
 * copies in the window of one tile at a time, with zeros beyond the image, and then a tile is a small convolution of
 * fixed shape and without padding, for the functions of narrow.cuh. */
#pragma once

#include "cuda/kernels/narrow.cuh"

/* The tile of that number, among those of all rows. */
struct tile_place {
    int row, down, across;
};

OP int tiles_in_row(conv whole, conv tile, bool back) {
    return tiles_along(whole.down, tile.down, back) * tiles_along(whole.across, tile.across, back);
}

OP tile_place place_tile(conv whole, conv tile, bool back, int number) {
    int across = tiles_along(whole.across, tile.across, back), in_row = tiles_in_row(whole, tile, back);
    return {number / in_row, number % in_row / across, number % across};
}

/* Starts to copy the part of an image that a tile reads, the tile's first pixel being at `top` and `left`. */
OP view stage_window(float *to, reach down, reach across, const float *image, int rows, int columns, int channels,
                     int top, int left) {
    const int piece = channels % vector_of(channels) ? 1 : vector_of(channels), pieces = padded(channels) / piece;
#pragma unroll 4
    for (unsigned i = thread(); i < down.count * across.count * pieces; i += THREADS) {
        int k = i % pieces * piece, at = i / pieces;
        int row = top + down.first + at / across.count, column = left + across.first + at % across.count;
        bool inside = (unsigned)row < rows && (unsigned)column < columns && k < channels;
        const float *from = image + (inside ? (row * columns + column) * channels + k : 0);
        if (piece == 4) start_copy<4>(to + at * pitch_of(channels) + k, from, inside);
        if (piece == 2) start_copy<2>(to + at * pitch_of(channels) + k, from, inside);
        if (piece == 1) start_copy<1>(to + at * pitch_of(channels) + k, from, inside);
    }
    int row_pitch = across.count * pitch_of(channels);
    return {to - down.first * row_pitch - across.first * pitch_of(channels), 0, across.count, channels, row_pitch};
}

OP view stage_x(float *to, conv whole, conv tile, tile_place at, const float *x) {
    return stage_window(to, reach_along(tile.down, false), reach_along(tile.across, false),
                        x + at.row * conv_x_size(whole), whole.down.in, whole.across.in, tile.channels,
                        at.down * tile.down.out * tile.down.stride - whole.down.pad,
                        at.across * tile.across.out * tile.across.stride - whole.across.pad);
}

OP view stage_y(float *to, conv whole, conv tile, tile_place at, const float *y, bool back) {
    reach down = {0, tile.down.out}, across = {0, tile.across.out};
    return stage_window(to, back ? reach_along(tile.down, true) : down, back ? reach_along(tile.across, true) : across,
                        y + at.row * conv_y_size(whole), whole.down.out, whole.across.out, tile.filters,
                        at.down * tile.down.out + (back ? whole.down.pad / tile.down.stride : 0),
                        at.across * tile.across.out + (back ? whole.across.pad / tile.across.stride : 0));
}

/* Shared memory holds the filter, the bias and the window. */
template <int ROWS, int WIDE, int UNROLLED>
OP void convolve_tiles(bool back, conv whole, conv tile, int rows, int ending, int activation, const float *from,
                       const float *w, const float *bias, float *saved, float *to, float *shared) {
    const int outs = back ? tile.channels : tile.filters, size = back ? conv_x_size(whole) : conv_y_size(whole);
    float *own_bias = shared + filter_floats(tile), *window = own_bias + whole_vectors(outs);
    stage_weights(shared, w, tile.down.taps * tile.across.taps, tile.channels, tile.filters);
    if (ending == END_BIAS) stage_weights(own_bias, bias, 1, 1, outs);
    for (int number = blockIdx.x; number < rows * tiles_in_row(whole, tile, back); number += gridDim.x) {
        tile_place at = place_tile(whole, tile, back, number);
        view in = back ? stage_y(window, whole, tile, at, from, true) : stage_x(window, whole, tile, at, from);
        canvas out = {flat(to + at.row * size, size), ending == END_SAVED ? flat(saved + at.row * size, size) : none(),
                      own_bias, ending, activation};
        out.rows = back ? whole.down.in : whole.down.out;
        out.columns = back ? whole.across.in : whole.across.out;
        out.top = back ? at.down * tile.down.in - whole.down.pad % tile.down.stride : at.down * tile.down.out;
        out.left =
            back ? at.across * tile.across.in - whole.across.pad % tile.across.stride : at.across * tile.across.out;
        await_copies();
        convolve<ROWS, WIDE, UNROLLED>(back, tile, in, shared, out);
        __syncthreads();
    }
}

/* Shared memory holds the block's sums, the window of x, the tile of y, and the teams' scratch. */
template <int TAPS, int RUN>
OP void correlate_tiles(conv whole, conv tile, int rows, int teams, const float *x, const float *y, tray to,
                        float *shared) {
    float *x_window = shared + filter_floats(tile), *y_tile = x_window + window_floats(tile, false);
    float *scratch = y_tile + whole_vectors(tile.down.out * tile.across.out * pitch_of(tile.filters));
    clear(shared, filter_floats(tile));
    for (int number = blockIdx.x; number < rows * tiles_in_row(whole, tile, false); number += gridDim.x) {
        tile_place at = place_tile(whole, tile, false, number);
        view xs = stage_x(x_window, whole, tile, at, x), ys = stage_y(y_tile, whole, tile, at, y, false);
        await_copies();
        correlate<TAPS, RUN>(tile, xs, ys, teams, scratch, shared);
        __syncthreads();
    }
    hand_in_filter(shared, tile.down.taps * tile.across.taps, tile.channels, tile.filters, to);
}
