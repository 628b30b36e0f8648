/* Convolutions with few channels, on images and filters in shared memory.
 *
 * A multiprocessor can do 128 multiplications in a cycle, but load only 32 different floats. So each thread keeps a
 * small block of results in registers, and uses every vector that it loads for a whole row or column of that block. The
 * host chooses the block's shape, and how far to unroll (see blocking.c). */
#pragma once

#include "cuda/kernels/block.cuh"

/* Unrolls a loop, or keeps it a loop so that a large filter does not become a huge kernel. */
#define LOOP(i, count, unrolled) PRAGMA(unroll((unrolled) ? 1024 : 1)) for (int i = 0; i < (count); i++)

/* Starts to copy a filter or a bias, [taps, channels, filters], into its padded form. */
OP void stage_weights(float *to, const float *from, int taps, int channels, int filters) {
    int deep = padded(channels), wide = padded(filters);
    if (deep == channels && wide == filters && taps * deep * wide % 4 == 0) {
        SHARE (i, taps * deep * wide / 4) start_copy<4>(to + 4 * i, from + 4 * i, true);
        return;
    }
    SHARE (i, taps * deep * wide) {
        int k = i % wide, c = i / wide % deep, tap = i / wide / deep;
        start_copy<1>(to + i, from + (tap * channels + c) * filters + k, c < channels && k < filters);
    }
}

/* The way back, for a filter's gradient. */
OP void hand_in_filter(const float *sums, int taps, int channels, int filters, tray to) {
    SHARE (i, taps * channels * filters) {
        int k = i % filters, c = i / filters % channels, tap = i / filters / channels;
        hand_in(to, taps * channels * filters, i, sums[(tap * padded(channels) + c) * padded(filters) + k]);
    }
}

/* Where results go and how they are finished. The convolution's first pixel is at `top` and `left` of an image of
 * `rows` and `columns`, and what falls outside is dropped. The bias is padded, and in shared memory. */
enum ending { END_PLAIN, END_BIAS, END_SAVED };

struct canvas {
    view to, saved;
    const float *bias;
    int ending, activation;
    int rows, columns, top, left;
};

OP float finish_with(canvas out, float sum, float other) {
    return finish(out.activation, sum, out.ending == END_BIAS ? &other : NULL, 0,
                  out.ending == END_SAVED ? &other : NULL, 0);
}

/* Goes through one vector of a pixel's channels, from channel k, in a view that may have any layout:
 * move(i, is_real, address, floats). A channel that is only padding gets the first one's address. Skipping it would be
 * a branch, into which the compiler moves that channel's whole sum, keeping all its factors in registers until then. */
template <class Move> OP void visit(view v, int columns, int channels, int row, int column, int k, Move move) {
    int vector = vector_of(channels), piece = channels % vector || v.channels % vector ? 1 : vector;
    bool same = v.columns == columns && v.channels == channels;
    EACH (i, vector / piece) {
        bool is_real = i == 0 || channels % vector == 0 || k + i < channels;
        int at = is_real ? k + i : k;
        move(i, is_real, same ? pixel(v, row, column) + at : element(v, (row * columns + column) * channels + at),
             piece);
    }
}

/* Finishes and stores a thread's pixels, `step` rows apart, but for the first `skipped`. All loads come before all
 * stores: a gradient usually overwrites the saved activation that it needs, so a store holds up the loads after it. */
template <int ROWS, int WIDE>
OP void paint(canvas out, int channels, float (&sum)[ROWS][WIDE], int row, int step, int column, int k, int skipped) {
    const int vector = vector_of(channels);
    row += out.top, column += out.left;
    auto inside = [&](int t) {
        return t >= skipped && (unsigned)(row + t * step) < out.rows && (unsigned)column < out.columns;
    };
    EACH (t, ROWS)
        EACH (v, WIDE / vector) {
            float other[4] = {0};
            if (out.ending == END_BIAS) load(other, out.bias + k + v * vector, vector);
            if (out.ending == END_SAVED)
                visit(out.saved, out.columns, channels, inside(t) ? row + t * step : 0, inside(t) ? column : 0,
                      k + v * vector, [&](int i, bool, const float *at, int piece) { load(other + i, at, piece); });
            EACH (j, vector) sum[t][v * vector + j] = finish_with(out, sum[t][v * vector + j], other[j]);
        }
    EACH (t, ROWS)
        EACH (v, WIDE / vector)
            if (inside(t))
                visit(out.to, out.columns, channels, row + t * step, column, k + v * vector,
                      [&](int i, bool is_real, float *at, int piece) {
                          const float *values = sum[t] + v * vector;
                          if (piece == 1) *at = is_real ? values[i] : values[0];
                          if (piece > 1) store(at, values, piece);
                      });
}

/* Loads `lines` pieces of `length` floats, `pitch` apart. Where they touch, they are loaded as one. */
OP void load_block(float *to, const float *from, int lines, int length, int pitch) {
    if (length == pitch)
        load(to, from, lines * length);
    else
        EACH (i, lines) load(to + i * length, from + i * pitch, length);
}

/* Zero, but the compiler cannot tell. Where every turn of a loop reads the same places, such as the whole filter, it
 * would otherwise load them all ahead of the loop, and spill them. */
OP int secret_zero(unsigned turn) {
    unsigned zero = 0;
#ifdef __CUDA_ARCH__
    asm("shr.u32 %0, %1, 30;" : "=r"(zero) : "r"(turn));
#endif
    return zero;
}

/* Whether a tap joins the two sides, at one phase of the stride, and how far from a cell's own place it then reads. */
OP bool tap_joins(conv_axis a, bool back, int phase, int tap) {
    return !back || (phase + a.pad - tap * a.dilation) % a.stride == 0;
}

OP int tap_offset(conv_axis a, bool back, int phase, int tap) {
    return back ? (phase + a.pad - tap * a.dilation) / a.stride : tap * a.dilation - a.pad;
}

/* y from x, or going `back`, x from y. A thread makes ROWS cells of one column, WIDE channels each. The lanes of a warp
 * take neighbouring columns, so they read different banks of the image, and all the same weights at the cost of one.
 *
 * A cell of y is one pixel. A cell of x is stride x stride pixels, made one phase at a time from only the taps that
 * reach it, so that no multiplication is spent on the zeros that a stride stands for.
 *
 * The innermost UNROLLED of the four loops are unrolled. The filter's rows are innermost because a thread's cells then
 * read the same pixels, which the compiler loads once. */
template <int ROWS, int WIDE, int UNROLLED>
OP void convolve(bool back, conv c, view from, const float *weights, canvas out) {
    const int ins = back ? c.filters : c.channels, outs = back ? c.channels : c.filters, vector = vector_of(ins);
    const int rows = cells_along(c.down, back), columns = cells_along(c.across, back);
    const int bands = (rows + ROWS - 1) / ROWS, pitch = padded(c.filters);
    const int read_down = back ? 1 : c.down.stride, read_across = back ? 1 : c.across.stride;
    const int write_down = back ? c.down.stride : 1, write_across = back ? c.across.stride : 1;
#pragma unroll 1
    for (unsigned item = thread(); item < padded(outs) / WIDE * bands * columns; item += THREADS) {
        /* A last band that would stick out is moved up, and skips the cells that it shares with the one above. */
        int q = item % columns, band = item / columns % bands * ROWS, p = rows % ROWS ? min(band, rows - ROWS) : band;
        int k = padded(outs) == WIDE ? 0 : item / columns / bands * WIDE;
        LOOP (phase, write_down * write_across, UNROLLED > 3) {
            int down = phase / write_across, across = phase % write_across;
            const int zero = secret_zero(UNROLLED > 3 ? item : item + phase);
            const float *own_pixel = pixel(from, p * read_down, q * read_across) + zero;
            const float *own_weights = weights + (back ? k * pitch : k) + zero;
            float sum[ROWS][WIDE] = {0};
            LOOP (s, c.across.taps, UNROLLED > 2) {
                if (!tap_joins(c.across, back, across, s)) continue;
                LOOP (v, padded(ins) / vector, UNROLLED > 1)
                    LOOP (r, c.down.taps, UNROLLED > 0) {
                        if (!tap_joins(c.down, back, down, r)) continue;
                        const float *tap = own_weights + (r * c.across.taps + s) * padded(c.channels) * pitch;
                        const float *in = own_pixel + tap_offset(c.down, back, down, r) * from.row_pitch +
                                          tap_offset(c.across, back, across, s) * pitch_of(ins) + v * vector;
                        float w[4 * WIDE], x[4];
                        if (back) load_block(w, tap + v * vector, WIDE, vector, pitch);
                        if (!back) load_block(w, tap + v * vector * pitch, vector, WIDE, pitch);
                        EACH (t, ROWS) {
                            load(x, in + t * read_down * from.row_pitch, vector);
                            EACH (i, vector)
                                EACH (j, WIDE) sum[t][j] += x[i] * w[back ? j * vector + i : i * WIDE + j];
                        }
                    }
            }
            paint(out, outs, sum, p * write_down + down, write_down, q * write_across + across, k, band - p);
        }
    }
}

/* Adds the filter's gradient to the block's `sums`. A thread owns a patch of the filter: TAPS taps of one row, a vector
 * of channels and a vector of filters. It walks along runs of RUN pixels, where neighbouring taps again share loads.
 *
 * A narrow filter has fewer patches than the block has threads. So `teams` of threads each take some of the runs, and
 * leave their sums in `scratch`, from where they are added in order. With more than one team, this has a barrier. */
template <int TAPS, int RUN> OP void correlate(conv c, view x, view y, int teams, float *scratch, float *sums) {
    const int xv = vector_of(c.channels), yv = vector_of(c.filters), deep = padded(c.channels),
              wide = padded(c.filters);
    const int taps = c.down.taps * c.across.taps, patches = taps / TAPS * (deep / xv) * (wide / yv);
    const int runs_across = c.across.out / RUN;
#pragma unroll 1
    for (unsigned item = thread(); item < teams * patches; item += THREADS) {
        unsigned team = item / patches, patch = item % patches, tap = patch / (wide / yv) / (deep / xv) * TAPS;
        int k = patch % (wide / yv) * yv, channel = patch / (wide / yv) % (deep / xv) * xv;
        int down = tap_offset(c.down, false, 0, tap / c.across.taps);
        int across = tap_offset(c.across, false, 0, tap % c.across.taps);
        float sum[TAPS][4][4] = {0};
#pragma unroll 1
        for (unsigned run = team; run < c.down.out * runs_across; run += teams) {
            int p = run / runs_across, q = run % runs_across * RUN;
            const float *xs = pixel(x, p * c.down.stride + down, q * c.across.stride + across) + channel;
            const float *ys = pixel(y, p, q) + k;
            EACH (step, RUN) {
                float in[4], out[4];
                load(out, ys + step * pitch_of(c.filters), yv);
                EACH (t, TAPS) {
                    load(in, xs + (step * c.across.stride + t * c.across.dilation) * pitch_of(c.channels), xv);
                    EACH (i, xv)
                        EACH (j, yv) sum[t][i][j] += in[i] * out[j];
                }
            }
        }
        float *to = (teams > 1 ? scratch + team * filter_floats(c) : sums) + (tap * deep + channel) * wide + k;
        EACH (t, TAPS)
            EACH (i, xv) {
                float before[4];
                if (teams == 1) load(before, to + (t * deep + i) * wide, yv);
                EACH (j, teams == 1 ? yv : 0) sum[t][i][j] += before[j];
                store(to + (t * deep + i) * wide, sum[t][i], yv);
            }
    }
    if (teams == 1) return;
    __syncthreads();
    SHARE (i, taps * deep * wide) {
        float sum = 0;
#pragma unroll 8
        for (int team = 0; team < teams; team++) sum += scratch[team * filter_floats(c) + i];
        sums[i] += sum;
    }
}

/* A dense layer on a single vector has too few results to go round, so lanes share each sum instead. */
OP void multiply_vector(bool back, conv c, view from, const float *weights, canvas out) {
    auto add = [&](int at, int i, float *sum) {
        *sum += *element(from, i) * weights[back ? at * padded(c.filters) + i : i * padded(c.filters) + at];
    };
    warp_sums(out.to.size, from.size, 1, add, [&](int at, const float *sum) {
        float other = out.ending == END_BIAS ? out.bias[at] : out.ending == END_SAVED ? *element(out.saved, at) : 0;
        *element(out.to, at) = finish_with(out, *sum, other);
    });
}

OP void correlate_vectors(conv c, view x, view y, float *sums) {
    SHARE (i, c.channels * c.filters)
        sums[i / c.filters * padded(c.filters) + i % c.filters] +=
            *element(x, i / c.filters) * *element(y, i % c.filters);
}
