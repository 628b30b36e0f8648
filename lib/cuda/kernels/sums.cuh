/* The ops that add all the rows of a batch together, in parallel and yet in a fixed order. */
#pragma once

#include "cuda/kernels/block.cuh"
#include "math/norm.h"

/* A block takes `abreast` columns, a power of two, so that a warp reads memory in one piece. Its other threads, and the
 * blocks of the grid's second axis, take other lines. This adds up a column's threads, for the first of them. */
OP float column_total(float sum, int abreast) {
    __shared__ float sums[THREADS];
    for (int half = THREADS / 2; half >= abreast; half /= 2) {
        if (thread() >= half && thread() < 2 * half) sums[thread()] = sum;
        __syncthreads();
        if (thread() < half) sum += sums[thread() + half];
    }
    return sum;
}

/* The column sums of x, [lines, width]. */
OP void sum_columns(int lines, int width, int abreast, const float *x, tray to) {
    int column = blockIdx.x * abreast + thread() % abreast, deep = THREADS / abreast;
    float sum = 0;
    if (column < width) {
#pragma unroll 8
        for (unsigned line = to.copy * deep + thread() / abreast; line < lines; line += to.copies * deep)
            sum += x[line * width + column];
    }
    sum = column_total(sum, abreast);
    if (thread() < abreast && column < width) hand_in(to, width, column, sum);
}

/* Batch norm's moments of a and b, which are [lines, width]. Each block of the second axis makes one part. */
OP void sum_moments(int lines, int width, int abreast, const float *a, const float *b, const float *mask,
                    double *moments) {
    int column = min((int)blockIdx.x * abreast + thread() % abreast, width - 1), deep = THREADS / abreast,
        parts = gridDim.y;
    shifted_sums s = {a[column], b[column], 0, 0, 0, 0};
#pragma unroll 4
    for (unsigned line = blockIdx.y * deep + thread() / abreast; line < lines; line += parts * deep) {
        float live = mask ? mask[line] : 1, from_a = (a[line * width + column] - s.first_a) * live;
        float from_b = (b[line * width + column] - s.first_b) * live;
        s.a += from_a, s.b += from_b, s.product += from_a * from_b, s.count += live;
    }
    float *totals[] = {&s.a, &s.b, &s.product, &s.count};
    EACH (i, 4) {
        *totals[i] = column_total(*totals[i], abreast);
        __syncthreads();
    }
    if (thread() >= abreast || blockIdx.x * abreast + thread() >= width) return;
    moments[column * parts + blockIdx.y] = sum_of_a(s);
    moments[(width + column) * parts + blockIdx.y] = sum_of_products(s);
    if (column == 0) moments[2 * width * parts + blockIdx.y] = s.count;
}

/* Makes the moments one part, ready to be added to those of other processes. A warp takes each line. */
OP void add_parts(moments m, double *totals) {
    int line = blockIdx.x * WARPS + thread() / WARP;
    if (line > 2 * m.width) return;
    double total = total_of(m, line);
    if (is_first_lane()) totals[line] = total;
}

/* A warp takes each channel. */
OP void finish_statistics(bool back, batch_norm n) {
    int channel = blockIdx.x * WARPS + thread() / WARP;
    if (channel < n.forward.width && back) find_statistics_gradient(n, channel);
    if (channel < n.forward.width && !back) find_scale_and_shift(n, channel);
}

/* Adds the gradients of the lanes in `matches` to the warp's sums, in order. Eight are loaded before the first is
 * added, which is what keeps an id that fills half the batch from costing a trip to memory each time. */
OP void add_matches(unsigned matches, int entry, const float *gradients, int width, float *sums) {
    enum { BATCH = 8, EACH_LANE_HAS = SCATTER_COLUMNS / WARP };
    int lane = thread() % WARP, column = blockIdx.y * SCATTER_COLUMNS + lane;
    while (matches) {
        float values[BATCH][EACH_LANE_HAS];
        unsigned ahead = matches;
        EACH (i, BATCH) {
            int from = __ffs(ahead ? ahead : matches) - 1;
            EACH (j, EACH_LANE_HAS) values[i][j] = gradients[from * width + min(column + j * WARP, width - 1)];
            ahead &= ahead - 1;
        }
        EACH (i, BATCH) {
            if (!matches) break;
            int to = __shfl_sync(ALL_LANES, entry, __ffs(matches) - 1);
            EACH (j, EACH_LANE_HAS) sums[to * SCATTER_COLUMNS + j * WARP + lane] += values[i][j];
            matches &= matches - 1;
        }
    }
}

/* An embedding's gradient. The usual way is an atomic add for each id, whose order is left to chance. Here each entry
 * of the table belongs to one block, which looks through all the ids for its own: ids are few bytes, and stay in the
 * cache. Each warp looks through a share, with sums of its own, and the warps' sums are added in order.
 *
 * There are 2^`bits` blocks with `entries` each. An id's low bits name its block, so that the commonest words go to
 * different ones. */
OP void scatter_to_table(int count, int width, int vocabulary, int bits, int entries, const float *gradients,
                         const int *ids, float *table, float *sums) {
    enum { AHEAD = 8 };
    const int owned = entries * SCATTER_COLUMNS, warp = thread() / WARP, lane = thread() % WARP;
    clear(sums, WARPS * owned);
    __syncthreads();
    for (unsigned first = warp * WARP; first < count; first += AHEAD * THREADS) {
        int id[AHEAD];
        EACH (i, AHEAD) id[i] = first + i * THREADS + lane < count ? ids[first + i * THREADS + lane] : -1;
        EACH (i, AHEAD) {
            unsigned matches = __ballot_sync(ALL_LANES, id[i] >= 0 && (id[i] & (gridDim.x - 1)) == blockIdx.x);
            add_matches(matches, id[i] >> bits, gradients + (first + i * THREADS) * width, width, sums + warp * owned);
        }
    }
    __syncthreads();
    SHARE (i, owned) {
        int id = i / SCATTER_COLUMNS << bits | blockIdx.x, column = blockIdx.y * SCATTER_COLUMNS + i % SCATTER_COLUMNS;
        float sum = 0;
        EACH (w, WARPS) sum += sums[w * owned + i];
        if (sum != 0 && id < vocabulary && column < width) table[(size_t)id * width + column] += sum;
    }
}
