/* The ops that are little more than a pass over one row. Each works on views, so the same function is a kernel of its
 * own on global memory, or one call in a longer kernel on shared memory. program.h says what each computes. */
#pragma once

#include "cuda/kernels/function.cuh"
#include "math/loss.h"
#include "math/lstm.h"
#include "math/norm.h"
#include "math/pool.h"

/* Ids and indices travel as the bits of floats. */
OP int index_at(view v, unsigned i) {
    return __float_as_int(*element(v, i));
}

OP char *feed_row(const control *job, int feed, int row) {
    int place = job->place + row;
    return job->feeds[feed].at + (job->order ? job->order[place] : place) * job->feeds[feed].row_bytes;
}

/* Data comes from the card's main memory, the slowest there is. This asks for a row that is loaded later. */
OP void prefetch_row(const char *from, int count, int element_bytes) {
#ifdef __CUDA_ARCH__
    const int sector = 32;
    SHARE (i, (count * element_bytes + sector - 1) / sector)
        asm volatile("prefetch.global.L2 [%0];" ::"l"(from + i * sector));
#endif
}

OP void load_row(const char *from, int type, bool as_ids, view y) {
    fill(y, [&](unsigned i) { return as_ids ? __int_as_float(feed_id(type, from, i)) : feed_float(type, from, i); });
}

OP void copy_row(view x, view y) {
    fill(y, [&](unsigned i) { return *element(x, i); });
}

OP void store_row(char *to, view x) {
    copy_row(x, flat((float *)to, x.size));
}

OP void activate_row(int activation, int width, view x, const float *bias, view saved, view y) {
    fill(y, [&](unsigned i) {
        return finish(activation, *element(x, i), bias, bias ? i % width : 0, saved.at ? element(saved, i) : NULL, 0);
    });
}

/* Adds x's positions to the block's own `sums`, in shared memory. */
OP void sum_row(int width, view x, float *sums) {
    int vector = width % 4 == 0 && x.channels % 4 == 0 ? 4 : 1;
    auto add = [&](int at, int position, float *sum) {
        float terms[4];
        load(terms, element(x, position * width + at * vector), vector);
        EACH (j, vector) sum[j] += terms[j];
    };
    warp_sums(width / vector, x.size / width, vector, add, [&](int at, const float *sum) {
        EACH (j, vector) sums[at * vector + j] += sum[j];
    });
}

OP void hand_in_sums(const float *sums, int size, tray to) {
    SHARE (i, size) hand_in(to, size, i, sums[i]);
}

/* ---- Pools ---- */

OP void max_pool_row(conv c, view x, view y, view chosen) {
    for (unsigned at = worker(); at < y.size; at += workers()) {
        int k = at % c.channels, q = at / c.channels % c.across.out, p = at / c.channels / c.across.out, place = -1;
        float best = 0;
        for (int tap = 0; tap < c.down.taps * c.across.taps; tap++) {
            int i = tap_source(c.down, p, tap / c.across.taps), j = tap_source(c.across, q, tap % c.across.taps);
            float value = *element(x, (max(i, 0) * c.across.in + max(j, 0)) * c.channels + k);
            if (i >= 0 && j >= 0 && (place < 0 || value > best)) best = value, place = tap;
        }
        *element(y, at) = best;
        if (chosen.at) *element(chosen, at) = place;
    }
}

/* Each element of x asks the windows that cover it whether they chose it, so no two threads write the same place. */
OP void max_pool_backward_row(conv c, view dy, view chosen, view dx) {
    fill(dx, [&](unsigned at) {
        int k = at % c.channels, pixel = at / c.channels;
        int i = pixel / c.across.in, j = pixel % c.across.in;
        span down = covering_span(c.down, i), across = covering_span(c.across, j);
        float sum = 0;
        for (int p = down.first; p < down.end; p++)
            for (int q = across.first; q < across.end; q++) {
                int from = (p * c.across.out + q) * c.channels + k;
                if (*element(chosen, from) == tap_number(c, p, q, i, j)) sum += *element(dy, from);
            }
        return sum;
    });
}

/* In either direction, an element is the sum of a rectangle of the other image. */
OP void sum_windows_row(bool back, bool averages, conv c, view from, view to) {
    int width = back ? c.across.in : c.across.out, pitch = back ? c.across.out : c.across.in;
    for (unsigned at = worker(); at < to.size; at += workers()) {
        int k = at % c.channels, column = at / c.channels % width, line = at / c.channels / width;
        span down = back ? covering_span(c.down, line) : window_span(c.down, line);
        span across = back ? covering_span(c.across, column) : window_span(c.across, column);
        float sum = 0;
        for (int i = down.first; i < down.end; i++) {
            float part = 0; /* One running sum over a whole photo would be off by a percent. */
#pragma unroll 4
            for (int j = across.first; j < across.end; j++)
                part += *element(from, (i * pitch + j) * c.channels + k) * (averages && back ? cell_share(c, i, j) : 1);
            sum += part;
        }
        *element(to, at) = averages && !back ? sum * cell_share(c, line, column) : sum;
    }
}

/* ---- Moving things about ---- */

/* One input of a concatenation: x's positions go to the columns of y from `first`. */
OP void place_columns(int width, int first, int columns, view x, view y) {
    transfer(
        x.size, [&](unsigned i) { return *element(x, i); },
        [&](unsigned i, float value) { *element(y, i / columns * width + first + i % columns) = value; });
}

OP void slice_columns(int width, int first, int columns, view x, view y) {
    fill(y, [&](unsigned i) { return *element(x, i / columns * width + first + i % columns); });
}

/* The load is made whatever the index, because one behind a branch would wait for those before it. */
OP void gather_row(int width, view table, view indices, view y) {
    fill(y, [&](unsigned i) {
        int index = index_at(indices, i / width);
        float value = *element(table, max(index, 0) * width + i % width);
        return index < 0 ? 0 : value;
    });
}

/* A row's own table is only ever read through a map of steps, where equal indices stand together. So the first of each
 * run adds the run up, and no two threads write the same place. One block must have the whole row. */
OP void scatter_row(int width, view entries, view indices, view table) {
    fill(table, [](unsigned) { return 0.0F; });
    __syncthreads();
    auto starts_run = [&](unsigned at) {
        return index_at(indices, at) >= 0 && (at == 0 || index_at(indices, at - 1) != index_at(indices, at));
    };
    auto put = [&](unsigned i, float sum) {
        if (!starts_run(i / width)) return;
        int index = index_at(indices, i / width);
        for (unsigned next = i + width; next < entries.size && index_at(indices, next / width) == index; next += width)
            sum += *element(entries, next);
        *element(table, index * width + i % width) = sum;
    };
    transfer(
        entries.size, [&](unsigned i) { return *element(entries, i); }, put);
}

/* map_steps(), 32 steps at a time: a ballot tells each lane how many live steps come before its own. */
OP void map_row(int kind, bool reversed, int steps, view mask, view map) {
    if (worker() >= WARP) return;
    auto set = [&](int at, int index) { *element(map, at) = __int_as_float(index); };
    int lane = thread(), live = 0;
    for (int first = 0; first < steps; first += WARP) {
        int i = first + lane, step = reversed ? steps - 1 - i : i;
        bool is_live = i < steps && (!mask.at || *element(mask, step) != 0);
        unsigned votes = __ballot_sync(ALL_LANES, is_live);
        int slot = live + __popc(votes << (WARP - 1 - lane)) - 1;
        if (kind == MAP_PACK && is_live) set(slot, step);
        if ((kind == MAP_HOLD || kind == MAP_SPREAD) && i < steps) set(step, is_live || kind == MAP_HOLD ? slot : -1);
        live += __popc(votes);
    }
    if (kind == MAP_LAST && lane == 0) set(0, live - 1);
    for (int slot = live + lane; kind == MAP_PACK && slot < steps; slot += WARP) set(slot, -1);
}

/* ---- Softmax, layer norm and the losses. A warp takes a position, whose classes always lie side by side ---- */

#define EACH_POSITION(at, v, width) for (int at = worker() / WARP; at < (v).size / (width); at += workers() / WARP)

OP void softmax_row(int width, view z, view p) {
    EACH_POSITION (at, z, width) softmax(element(z, at * width), element(p, at * width), width);
}

OP void softmax_backward_row(int width, view dp, view p, view dz) {
    EACH_POSITION (at, p, width)
        softmax_backward(element(dp, at * width), element(p, at * width), element(dz, at * width), width);
}

OP void normalize_row(int width, int epsilon_bits, view x, view y, view scales) {
    EACH_POSITION (at, x, width) {
        float scale = normalize(element(x, at * width), element(y, at * width), width, __int_as_float(epsilon_bits));
        if (scales.at && is_first_lane()) *element(scales, at) = scale;
    }
}

OP void normalize_backward_row(int width, view dy, view y, view scales, view dx) {
    EACH_POSITION (at, y, width)
        normalize_backward(element(dy, at * width), element(y, at * width), *element(scales, at),
                           element(dx, at * width), width);
}

/* An OP_LOSS's slots. */
struct scoring {
    view y, target, mask, gradient, losses, hits;
    loss_scale scale;
};

OP loss_scale weighted(loss_scale scale, view weight) {
    float factor = weight.at ? *weight.at : 1;
    return {scale.loss * factor, scale.gradient * factor};
}

OP bool is_masked(scoring s, int position) {
    return s.mask.at && *element(s.mask, position) == 0;
}

OP void record(scoring s, int item, bool masked, score result) {
    *element(s.losses, item) = masked ? 0 : result.loss * s.scale.loss;
    if (s.hits.at) *element(s.hits, item) = masked ? 0 : result.hit;
}

OP void score_elements(int kind, int width, scoring s) {
    for (unsigned i = worker(); i < s.y.size; i += workers()) {
        bool masked = is_masked(s, i / width);
        float gradient;
        record(s, i, masked, element_loss(kind, *element(s.y, i), *element(s.target, i), &gradient));
        if (s.gradient.at) *element(s.gradient, i) = masked ? 0 : gradient * s.scale.gradient;
    }
}

OP void score_classes(int kind, bool sparse, int width, scoring s) {
    EACH_POSITION (at, s.y, width) {
        bool masked = is_masked(s, at);
        float *gradient = s.gradient.at ? element(s.gradient, at * width) : NULL;
        class_target target = {sparse ? NULL : element(s.target, at * width), sparse ? index_at(s.target, at) : 0};
        score result = {0, 0};
        if (!masked) result = classes_loss(kind, element(s.y, at * width), target, width, s.scale.gradient, gradient);
        if (masked && gradient)
            EACH_LANE (i, width) gradient[i] = 0;
        if (thread() % WARP == 0) record(s, at, masked, result);
    }
}
