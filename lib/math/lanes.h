/* Functions over one position's channels or classes are run by a whole warp on the GPU, and by a loop on the CPU. */
#pragma once

#include "math/scalar.h"

#ifdef __CUDACC__
#define EACH_LANE(i, count) for (int i = threadIdx.x % 32; i < (count); i += 32)
#define ADDING_TO(...)

template <class Number> SCALAR Number lanes_sum(Number value) {
    for (int lane = 16; lane; lane /= 2) value += __shfl_xor_sync(~0U, value, lane);
    return value;
}

SCALAR float lanes_max(float value) {
    for (int lane = 16; lane; lane /= 2) value = fmaxf(value, __shfl_xor_sync(~0U, value, lane));
    return value;
}

SCALAR bool is_first_lane(void) {
    return threadIdx.x % 32 == 0;
}
#else
#define EACH_LANE(i, count) for (int i = 0; i < (count); i++) // NOLINT(bugprone-macro-parentheses): declares i

/* Before a loop: it may keep several partial sums, and so be vectorised. */
#define ADDING_TO(...) LANES_PRAGMA(omp simd reduction(+ : __VA_ARGS__))
#define LANES_PRAGMA(...) _Pragma(#__VA_ARGS__)

#define lanes_sum(value) (value)
#define lanes_max(value) (value)
#define is_first_lane() true
#endif
