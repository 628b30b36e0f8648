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

typedef float vector __attribute__((vector_size(LANES * sizeof(float)), aligned(sizeof(float)), may_alias));
typedef int lane_mask __attribute__((vector_size(LANES * sizeof(int))));

/* A function that is written for any value of some argument, and inlined where that is a constant. */
#define TEMPLATE static inline __attribute__((always_inline))

/* A loop that is unrolled, so that the arrays it indexes can be registers. With a sanitizer that takes minutes to
 * build. */
#ifdef __SANITIZE_ADDRESS__
#define UNROLLED
#else
#define UNROLLED _Pragma("GCC unroll 16")
#endif
#define EACH(i, count) UNROLLED for (int i = 0; i < (count); i++) // NOLINT(bugprone-macro-parentheses): it declares i

/* On x86 a multiplication can load its own operand, and GCC would have several load the same one. */
#ifdef __x86_64__
#define KEEP_IN_REGISTER(v) __asm__("" : "+v"(v))
#else
#define KEEP_IN_REGISTER(v) (void)(v)
#endif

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

TEMPLATE __m256 fold_to_eight(vector v) {
    return _mm512_castps512_ps256(v) + _mm256_castpd_ps(_mm512_extractf64x4_pd(_mm512_castps_pd(v), 1));
}
#elif defined(__AVX2__)
TEMPLATE vector load_few(const float *from, int count) {
    return _mm256_maskload_ps(from, (__m256i)((lane_mask){0, 1, 2, 3, 4, 5, 6, 7} < count));
}

/* In pieces, because AVX2's masked store is very slow on AMD's processors. */
TEMPLATE void store_few(float *to, vector v, int count) {
    __m128 rest = count & 4 ? _mm256_extractf128_ps(v, 1) : _mm256_castps256_ps128(v);
    if (count & 4) _mm_storeu_ps(to, _mm256_castps256_ps128(v));
    if (count & 2) _mm_storeu_si64(to + (count & 4), _mm_castps_si128(rest));
    if (count & 1) to[count - 1] = count & 2 ? rest[2] : rest[0];
}

TEMPLATE __m256 fold_to_eight(vector v) {
    return v;
}
#else
TEMPLATE vector load_few(const float *from, int count) {
    return (vector){from[0], count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
}

TEMPLATE void store_few(float *to, vector v, int count) {
    EACH (lane, LANES - 1)
        if (lane < count) to[lane] = v[lane];
}
#endif

/* Subtracting zeros changes nothing, but makes a vector of a number. */
TEMPLATE vector repeat(float value) {
    return value - (vector){0};
}

/* Two neighbouring floats, over and over. */
TEMPLATE vector load_pair(const float *from) {
    typedef long long pairs __attribute__((vector_size(sizeof(vector))));
    long long pair;
    memcpy(&pair, from, sizeof pair);
    return (vector)((pairs){0} + pair);
}

/* The first or the second lane of each pair: a's, and then b's. */
TEMPLATE vector half_of_pairs(vector a, vector b, int second) {
#if defined(__AVX512F__)
    lane_mask even = {0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30};
    return _mm512_permutex2var_ps(a, (__m512i)(even + second), b);
#elif defined(__AVX2__)
    vector mixed = second ? _mm256_shuffle_ps(a, b, 0xDD) : _mm256_shuffle_ps(a, b, 0x88);
    return (vector)_mm256_permute4x64_pd((__m256d)mixed, 0xD8);
#else
    return (vector){a[second], a[2 + second], b[second], b[2 + second]};
#endif
}

TEMPLATE vector sum_pairs(vector a, vector b) {
#if defined(__AVX2__) && !defined(__AVX512F__) /* One move across the halves will do. */
    return (vector)_mm256_permute4x64_pd((__m256d)(_mm256_shuffle_ps(a, b, 0x88) + _mm256_shuffle_ps(a, b, 0xDD)),
                                         0xD8);
#else
    return half_of_pairs(a, b, 0) + half_of_pairs(a, b, 1);
#endif
}

/* totals[i] is the sum of v[i]'s lanes. */
TEMPLATE void sum_lanes_of_eight(const vector *v, float *totals) {
#ifdef __AVX2__
    __m256 pairs[4]; /* Each round halves the number of vectors, and interleaves what they hold. */
    EACH (i, 4) pairs[i] = _mm256_hadd_ps(fold_to_eight(v[2 * i]), fold_to_eight(v[2 * i + 1]));
    __m256 low = _mm256_hadd_ps(pairs[0], pairs[1]), high = _mm256_hadd_ps(pairs[2], pairs[3]);
    _mm256_storeu_ps(totals, _mm256_permute2f128_ps(low, high, 0x20) + _mm256_permute2f128_ps(low, high, 0x31));
#else
    EACH (i, 8) totals[i] = (v[i][0] + v[i][2]) + (v[i][1] + v[i][3]);
#endif
}

TEMPLATE bool is_zero(vector v) {
#if defined(__AVX512F__)
    return !_mm512_cmp_ps_mask(v, (vector){0}, _CMP_NEQ_UQ);
#elif defined(__AVX2__)
    return !_mm256_movemask_ps((vector)(v != 0));
#else
    lane_mask differs = v != 0;
    return !(differs[0] | differs[1] | differs[2] | differs[3]);
#endif
}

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

TEMPLATE vector choose(lane_mask mask, vector yes, vector no) {
    return (vector)((mask & (lane_mask)yes) | (~mask & (lane_mask)no));
}
