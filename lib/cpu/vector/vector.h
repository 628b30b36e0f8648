/* Vectors as wide as the instruction set that this folder is being compiled for, in GCC's vector extensions. */
#pragma once

#include "cpu/cpu.h"

#include <string.h>

#if defined(__AVX512F__)
#include <immintrin.h>
enum { LANES = 16, PANEL_VECTORS = 4 };
#elif defined(__AVX2__)
#include <immintrin.h>
enum { LANES = 8, PANEL_VECTORS = 2 };
#else
enum { LANES = 4, PANEL_VECTORS = 2 };
#endif

enum { PANEL = LANES * PANEL_VECTORS };

typedef float vector __attribute__((vector_size(LANES * sizeof(float)), aligned(sizeof(float)), may_alias));
typedef int lane_mask __attribute__((vector_size(LANES * sizeof(int))));

/* A function that is written for any value of some argument, and inlined where that is a constant. */
#define TEMPLATE static inline __attribute__((always_inline))

// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares i
#define EACH(i, count) _Pragma("GCC unroll 16") for (int i = 0; i < (count); i++)

TEMPLATE vector load(const float *from) {
    return *(const vector *)from;
}

TEMPLATE void store(float *to, vector v) {
    *(vector *)to = v;
}

#if defined(__AVX512F__)
TEMPLATE vector load_few(const float *from, int count) {
    return _mm512_maskz_loadu_ps((__mmask16)((1U << count) - 1), from);
}

TEMPLATE void store_few(float *to, vector v, int count) {
    _mm512_mask_storeu_ps(to, (__mmask16)((1U << count) - 1), v);
}

TEMPLATE float sum_of_lanes(vector v) {
    return _mm512_reduce_add_ps(v);
}
#elif defined(__AVX2__)
TEMPLATE vector load_few(const float *from, int count) {
    return _mm256_maskload_ps(from, (__m256i)((lane_mask){0, 1, 2, 3, 4, 5, 6, 7} < count));
}

TEMPLATE void store_few(float *to, vector v, int count) {
    _mm256_maskstore_ps(to, (__m256i)((lane_mask){0, 1, 2, 3, 4, 5, 6, 7} < count), v);
}

TEMPLATE float sum_of_lanes(vector v) {
    __m128 half = _mm256_castps256_ps128(v) + _mm256_extractf128_ps(v, 1);
    half += _mm_movehl_ps(half, half);
    return half[0] + half[1];
}
#else
TEMPLATE vector load_few(const float *from, int count) {
    return (vector){from[0], count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
}

TEMPLATE void store_few(float *to, vector v, int count) {
    EACH (lane, LANES - 1)
        if (lane < count) to[lane] = v[lane];
}

TEMPLATE float sum_of_lanes(vector v) {
    return (v[0] + v[2]) + (v[1] + v[3]);
}
#endif

/* The first `count` lanes, or all if that is more than there are. The others load as zero. */
TEMPLATE vector load_some(const float *from, int count) {
    return count >= LANES ? load(from) : load_few(from, count);
}

TEMPLATE void store_some(float *to, vector v, int count) {
    if (count >= LANES)
        store(to, v);
    else
        store_few(to, v, count);
}

TEMPLATE vector keep_where(lane_mask mask, vector v) {
    return (vector)(mask & (lane_mask)v);
}
