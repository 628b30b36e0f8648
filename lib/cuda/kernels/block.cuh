/* What all device code shares: how a block's threads divide work, and how they see a tensor.
 *
 * An op is an ordinary function that all the threads of a block call together. Its sizes are ordinary arguments, and it
 * is always inlined: where the generated kernel passes a constant, loops unroll and divisions become multiplications.
 * The generated source defines THREADS, and SLICED if the blocks of the grid's second axis share each row. */
#pragma once

#include "cuda/kernels/layout.h"

#define OP static __device__ __forceinline__
#define PRAGMA(text) _Pragma(#text)
#define EACH(i, count) PRAGMA(unroll) for (int i = 0; i < (count); i++)
#define SHARE(i, count) for (int i = thread(); i < (count); i += THREADS)

enum { WARP = 32, WARPS = THREADS / WARP };
#define ALL_LANES (~0U)

/* Volatile, or the compiler works out every op's addresses ahead of the loop over rows, and spills them. */
OP int thread(void) {
    unsigned index = threadIdx.x;
#ifdef __CUDA_ARCH__
    asm volatile("mov.u32 %0, %%tid.x;" : "=r"(index));
#endif
    __builtin_assume(index < THREADS);
    return index;
}

/* This thread's number among all that work on a row, and how many they are. */
OP int worker(void) {
    return SLICED ? blockIdx.y * THREADS + thread() : thread();
}

OP int workers(void) {
    return SLICED ? gridDim.y * THREADS : THREADS;
}

/* put(i, get(i)) for each i. A load from global memory takes hundreds of cycles, and may not pass a store that could
 * change it. So a thread asks for four values before it stores any. */
template <class Get, class Put> OP void transfer(int count, Get get, Put put) {
#pragma unroll 1
    for (unsigned first = worker(); first < count; first += 4 * workers()) {
        float values[4];
        EACH (j, 4)
            if (j * THREADS < count) values[j] = get(min(first + j * workers(), count - 1U));
        EACH (j, 4)
            if (j * THREADS < count && first + j * workers() < count) put(first + j * workers(), values[j]);
    }
}

/* ---- Tensors ---- */

/* One row of a tensor, in global or shared memory. It is flat where `channels` is 0. Otherwise it is an image, with
 * gaps between its pixels and a border, and `at` is its first pixel. A tensor that an op can do without has a NULL
 * `at`. */
struct view {
    float *at;
    int size;
    int columns, channels, row_pitch;
};

OP view flat(float *at, int size) {
    return {at, size, 0, 0, 0};
}

OP view none(void) {
    return flat(NULL, 0);
}

OP float *pixel(view image, int row, int column) {
    return image.at + row * image.row_pitch + column * pitch_of(image.channels);
}

OP float *element(view v, unsigned i) {
    if (!v.channels) return v.at + i;
    return pixel(v, i / v.channels / v.columns, i / v.channels % v.columns) + i % v.channels;
}

/* y[i] = get(i) for all of y. */
template <class Get> OP void fill(view y, Get get) {
    transfer(y.size, get, [&](unsigned i, float value) { *element(y, i) = value; });
}

/* These move `count` floats between registers and memory, in the widest vectors that divide it. */
OP void load(float *to, const float *from, int count) {
    if (count % 4 == 0) {
        EACH (i, count / 4) {
            float4 v = ((const float4 *)from)[i];
            to[4 * i] = v.x, to[4 * i + 1] = v.y, to[4 * i + 2] = v.z, to[4 * i + 3] = v.w;
        }
    } else if (count == 2) {
        float2 v = *(const float2 *)from;
        to[0] = v.x, to[1] = v.y;
    } else {
        to[0] = from[0];
    }
}

OP void store(float *to, const float *from, int count) {
    if (count == 4) *(float4 *)to = make_float4(from[0], from[1], from[2], from[3]);
    if (count == 2) *(float2 *)to = make_float2(from[0], from[1]);
    if (count == 1) to[0] = from[0];
}

OP void clear(float *shared, int floats) {
    const float zeros[4] = {0};
    SHARE (i, floats / 4) store(shared + 4 * i, zeros, 4);
}

/* Starts to copy one vector from global to shared memory, or zeros if it is not `wanted`. Since Ampere such copies
 * need no register, so any number can be under way at once. They are there after await_copies(). */
template <int COUNT> OP void start_copy(float *to, const float *from, bool wanted) {
    float values[COUNT] = {0};
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    if (wanted) {
        unsigned address = __cvta_generic_to_shared(to);
        asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(address), "l"(from), "n"(4 * COUNT) : "memory");
        return;
    }
#endif
    if (wanted) load(values, from, COUNT);
    store(to, values, COUNT);
}

OP void await_copies(void) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
    __syncthreads();
}

/* ---- Sums ---- */

/* Blocks that add to the same sums would need atomics, whose order changes from run to run. So each hands in a copy of
 * its own, and `combine` adds the copies in order. Where there is only one, `to` is the sums themselves. */
struct tray {
    float *to;
    int copy, copies;
};

OP void hand_in(tray t, int size, int i, float value) {
    t.to[(size_t)t.copy * size + i] = t.copies == 1 ? t.to[i] + value : value;
}

/* Makes `count` sums of `depth` terms, each a vector of up to four, without a barrier: some lanes of one warp share a
 * sum, and meet by shuffles. add(at, i, sum) adds a term, and put(at, sum) takes the result. The last warps go first,
 * because other ops leave those idle. */
template <class Add, class Put> OP void warp_sums(int count, int depth, int vector, Add add, Put put) {
    int team = 1;
    EACH (doubling, 5) team *= 2 * team * count <= THREADS && 4 * team < depth ? 2 : 1;
    int abreast = WARP / team, lane = thread() % WARP;
    for (int first = (WARPS - 1 - thread() / WARP) * abreast; first < count; first += WARPS * abreast) {
        int at = first + lane % abreast;
        float sum[4] = {0};
        if (at < count) {
#pragma unroll 4
            for (int i = lane / abreast; i < depth; i += team) add(at, i, sum);
        }
        for (int flip = WARP / 2; flip >= abreast; flip /= 2)
            EACH (j, vector) sum[j] += __shfl_xor_sync(ALL_LANES, sum[j], flip);
        if (lane < abreast && at < count) put(at, sum);
    }
}
