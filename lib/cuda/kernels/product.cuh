/* A matrix product for small layers, where cuBLASLt would spend longer starting than multiplying. It takes any sizes,
 * and all three directions of a dense layer are this one function with its operands read in different orders. */
#pragma once

#include "cuda/kernels/sums.cuh"

/* With ids, a matrix's vectors in memory are entries of an embedding's table. A map has `steps` places in each row of
 * `row_ids` ids, or -1 for zeros. */
struct lookup {
    const int *ids, *map;
    int steps, row_ids;
};

/* A position beyond the last reads the last id, so that no load waits behind a branch. */
OP int entry_at(lookup by, int position, int positions) {
    if (!by.ids) return position;
    position = min(position, positions - 1);
    if (!by.map) return by.ids[position];
    int place = by.map[position], id = by.ids[position / by.steps * by.row_ids + max(place, 0)];
    return place < 0 ? -1 : id;
}

/* A matrix of `lines` vectors, each as long as the product is deep. In memory either a line or a depth is in one piece.
 */
struct operand {
    const float *at;
    int lines;
    bool by_line;
    lookup by;
};

/* A block works on a chunk of each operand at a time: TILE lines, and as deep as makes eight values for each thread. */
enum { CHUNK_SHARE = 8, CHUNK_FLOATS = CHUNK_SHARE * THREADS };

/* Where a thread's jth value lies in the chunk. Either way a warp reads whole 32-byte sectors, and writes to 32
 * different banks: that is what the four spare floats in each of the chunk's rows are for. */
template <int TILE> OP int2 chunk_place(operand m, int j) {
    int i = j * THREADS + thread();
    return m.by_line ? make_int2(i / 8 % TILE, i / (8 * TILE) * 8 + i % 8) : make_int2(i % TILE, i / TILE);
}

/* The ids are all asked for before the first value, so that the loads overlap. */
template <int TILE> OP void fetch_chunk(float *values, operand m, int first_line, int first_depth, int depth) {
    int entries[CHUNK_SHARE];
    EACH (j, CHUNK_SHARE) {
        int2 place = chunk_place<TILE>(m, j);
        entries[j] =
            m.by_line ? entry_at(m.by, first_line + place.x, m.lines) : entry_at(m.by, first_depth + place.y, depth);
    }
    EACH (j, CHUNK_SHARE) {
        int2 place = chunk_place<TILE>(m, j);
        int line = first_line + place.x, d = first_depth + place.y;
        bool exists = line < m.lines && d < depth && (!m.by.map || entries[j] >= 0);
        values[j] = exists ? m.at[m.by_line ? entries[j] * depth + d : entries[j] * m.lines + line] : 0;
    }
}

template <int TILE> OP void put_chunk(float *chunk, operand m, const float *values) {
    EACH (j, CHUNK_SHARE) {
        int2 place = chunk_place<TILE>(m, j);
        chunk[place.y * (TILE + 4) + place.x] = values[j];
    }
}

/* One TILE x TILE square of a b', over the chunks that fall to blockIdx.y. A thread makes 4 x 4 results from two vector
 * loads. A small tile gives more blocks, and keeps their threads busy by sharing each chunk's depth among groups.
 * Element `at` of the result, in `column`, ends as put(at, end(sum, at, column)). It returns the sum of the values of b
 * that this thread fetched. */
template <int TILE, class End, class Put> OP float multiply(operand a, operand b, int depth, End end, Put put) {
    enum { DEEP = CHUNK_FLOATS / TILE, SIDE = TILE / 4, GROUPS = THREADS / (SIDE * SIDE), PITCH = TILE + 4 };
    __shared__ __align__(16) float shared[2 * DEEP * PITCH];
    float *a_chunk = shared, *b_chunk = shared + DEEP * PITCH;
    int across = (b.lines + TILE - 1) / TILE, top = blockIdx.x / across * TILE, left = blockIdx.x % across * TILE;
    int group = thread() / (SIDE * SIDE), down = thread() / SIDE % SIDE * 4, right = thread() % SIDE * 4;

    /* The next chunk is on its way to registers while this one is multiplied. */
    float sum[4][4] = {0}, b_sum = 0, a_next[CHUNK_SHARE], b_next[CHUNK_SHARE];
    fetch_chunk<TILE>(a_next, a, top, blockIdx.y * DEEP, depth);
    fetch_chunk<TILE>(b_next, b, left, blockIdx.y * DEEP, depth);
    for (int first = blockIdx.y * DEEP; first < depth;) {
        put_chunk<TILE>(a_chunk, a, a_next);
        put_chunk<TILE>(b_chunk, b, b_next);
        EACH (j, CHUNK_SHARE) b_sum += b_next[j];
        __syncthreads();
        first += gridDim.y * DEEP;
        if (first < depth) {
            fetch_chunk<TILE>(a_next, a, top, first, depth);
            fetch_chunk<TILE>(b_next, b, left, first, depth);
        }
        EACH (step, DEEP / GROUPS) {
            float x[4], y[4];
            load(x, a_chunk + (group * (DEEP / GROUPS) + step) * PITCH + down, 4);
            load(y, b_chunk + (group * (DEEP / GROUPS) + step) * PITCH + right, 4);
            EACH (i, 4)
                EACH (j, 4) sum[i][j] += x[i] * y[j];
        }
        __syncthreads();
    }

    /* The groups meet in shared memory, from where a warp also writes whole lines. */
    EACH (i, 4) store(shared + (group * TILE + down + i) * TILE + right, sum[i], 4);
    __syncthreads();
    auto finished = [&](unsigned i) {
        int line = min(top + (int)i / TILE, a.lines - 1), column = min(left + (int)i % TILE, b.lines - 1);
        float total = 0;
        EACH (g, GROUPS) total += shared[g * TILE * TILE + i];
        return end(total, line * b.lines + column, column);
    };
    transfer(TILE * TILE, finished, [&](unsigned i, float value) {
        int line = top + i / TILE, column = left + i % TILE;
        if (line < a.lines && column < b.lines) put(line * b.lines + column, value);
    });
    return b_sum;
}

/* y = x w, or going back, x = y w'. There are `lines` positions in all the rows. */
template <int TILE>
OP void product(bool back, int lines, int channels, int filters, int activation, const float *from, lookup by,
                const float *w, const float *bias, const float *saved, float *to) {
    multiply<TILE>(
        {from, lines, true, by}, {w, back ? channels : filters, back}, back ? filters : channels,
        [&](float sum, int at, int column) { return finish(activation, sum, bias, column, saved, at); },
        [&](int at, float value) { to[at] = value; });
}

/* w's gradient, x' y. It is small and very deep, so the blocks of the grid's second axis share the depth. A thread
 * fetches from one column of y only, so the first row of tiles gets the bias's gradient almost for free. */
template <int TILE, bool HAS_BIAS>
OP void product_filter(int lines, int channels, int filters, const float *x, lookup by, const float *y, tray to,
                       tray bias) {
    static_assert(THREADS % TILE == 0, "a thread keeps to one column");
    float y_sum = multiply<TILE>(
        {x, channels, false, by}, {y, filters, false}, lines, [](float sum, int, int) { return sum; },
        [&](int at, float value) { hand_in(to, channels * filters, at, value); });
    int left = blockIdx.x * TILE;
    if (!HAS_BIAS || left >= filters) return;
    y_sum = column_total(y_sum, TILE);
    if (thread() < TILE && left + thread() < filters) hand_in(bias, filters, left + thread(), y_sum);
}
