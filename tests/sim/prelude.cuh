/* CUDA C for a host C++ compiler. Like NVRTC, it offers no standard header. The words __global__, __launch_bounds__ and
   __shared__ are left for translate.c. */
#include "abi.h"

#define __CUDACC__ 1
#define __CUDACC_RTC__ 1
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __forceinline__ inline
#define __noinline__ __attribute__((noinline))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define NULL 0

typedef decltype(sizeof 0) size_t;
typedef long ptrdiff_t;
typedef sim_index uint3, dim3;

#define SIM_EXPORT __attribute__((visibility("default")))
SIM_EXPORT struct sim_link sim_link = {.lane = 1};
asm(".comm sim_shared, 8, 256"); /* Each `extern __shared__` array becomes a name for this pointer. */

#define threadIdx ((const uint3 &)sim_link.thread)
#define blockIdx ((const uint3 &)sim_link.block)
#define blockDim ((const dim3 &)sim_link.block_size)
#define gridDim ((const dim3 &)sim_link.grid_size)
constexpr int warpSize = SIM_WARP;

/* The compiler's own checks of alignment and of array bounds call these, each with the place in the source. */
struct sim_place {
    const char *file;
    unsigned line;
};

extern "C" void __ubsan_handle_type_mismatch_v1_abort(void *place, void *) {
    sim_link.fault(716, "a misaligned access", ((sim_place *)place)->file, ((sim_place *)place)->line);
}

extern "C" void __ubsan_handle_out_of_bounds_abort(void *place, void *) {
    sim_link.fault(700, "an index outside its array", ((sim_place *)place)->file, ((sim_place *)place)->line);
}

#define __builtin_assume(fact) ((fact) ? (void)0 : sim_link.fault(719, "a false assumption", __FILE__, __LINE__))
#define __trap() sim_link.fault(719, "a trap", __FILE__, __LINE__)

#define SIM_VECTORS(name, type)                                     \
    struct __align__(2 * sizeof(type)) name##2 {                    \
        type x, y;                                                  \
    };                                                              \
    struct __align__(4 * sizeof(type)) name##4 {                    \
        type x, y, z, w;                                            \
    };                                                              \
    inline name##2 make_##name##2(type x, type y) {                 \
        return {x, y};                                              \
    }                                                               \
    inline name##4 make_##name##4(type x, type y, type z, type w) { \
        return {x, y, z, w};                                        \
    }
SIM_VECTORS(float, float)
SIM_VECTORS(int, int)
SIM_VECTORS(uint, unsigned)
SIM_VECTORS(uchar, unsigned char)

template <class To, class From> inline To sim_bits(From from) {
    To to{};
    __builtin_memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
    return to;
}

/* A lane that takes no part gives a NaN. */
template <class T> inline T sim_shuffle(unsigned mask, T value, int lane) {
    const sim_exchange *all = sim_link.exchange(mask, sim_bits<unsigned long long>(value));
    return sim_bits<T>((all->lanes & mask) >> lane & 1 ? all->values[lane] : 0x7ffdead07ffdead0);
}

inline unsigned __ballot_sync(unsigned mask, int vote) {
    const sim_exchange *all = sim_link.exchange(mask, vote != 0);
    unsigned votes = 0;
    for (int lane = 0; lane < SIM_WARP; lane++) votes |= (unsigned)(all->values[lane] & 1) << lane;
    return votes & all->lanes & mask;
}

/* clang-format off */
#define SIM_LANE ((int)sim_link.lane)
inline void __syncthreads() { sim_link.barrier(); }
inline void __syncwarp(unsigned mask = ~0u) { sim_link.exchange(mask, 0); }
inline void __threadfence() {}
inline void __threadfence_block() {}
inline void __threadfence_system() {}
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }
template <class T> inline T __shfl_sync(unsigned mask, T value, int from, int width = SIM_WARP) {
    return sim_shuffle(mask, value, (SIM_LANE & -width) | (from & (width - 1)));
}
template <class T> inline T __shfl_xor_sync(unsigned mask, T value, int flip, int width = SIM_WARP) {
    return sim_shuffle(mask, value, (SIM_LANE ^ flip) <= (SIM_LANE | (width - 1)) ? SIM_LANE ^ flip : SIM_LANE);
}
template <class T> inline T __shfl_down_sync(unsigned mask, T value, unsigned by, int width = SIM_WARP) {
    return sim_shuffle(mask, value, SIM_LANE % width + by < width ? SIM_LANE + by : SIM_LANE);
}
template <class T> inline T __shfl_up_sync(unsigned mask, T value, unsigned by, int width = SIM_WARP) {
    return sim_shuffle(mask, value, SIM_LANE % width >= by ? SIM_LANE - by : SIM_LANE);
}

/* Threads never run at once, so atomics are plain. */
#define SIM_ATOMIC(name, result) \
    template <class T, class U> inline T name(T *at, U given) { T old = *at, value = given; *at = result; return old; }
SIM_ATOMIC(atomicAdd, old + value)
SIM_ATOMIC(atomicSub, old - value)
SIM_ATOMIC(atomicExch, value)
SIM_ATOMIC(atomicMin, value < old ? value : old)
SIM_ATOMIC(atomicMax, value > old ? value : old)
SIM_ATOMIC(atomicAnd, old & value)
SIM_ATOMIC(atomicOr, old | value)
SIM_ATOMIC(atomicXor, old ^ value)
SIM_ATOMIC(atomicInc, old >= value ? 0 : old + 1)
template <class T, class U, class V> inline T atomicCAS(T *at, U expected, V value) {
    T old = *at;
    if (old == (T)expected) *at = value;
    return old;
}

template <class T> inline T __ldg(const T *at) { return *at; }
template <class T> inline T __ldcg(const T *at) { return *at; }
template <class A, class B> inline auto min(A a, B b) { return b < a || a != a ? b : a; }
template <class A, class B> inline auto max(A a, B b) { return b > a || a != a ? b : a; }
template <class T> inline T abs(T x) { return x < 0 ? -x : x; }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline int __float_as_int(float x) { return sim_bits<int>(x); }
inline unsigned __float_as_uint(float x) { return sim_bits<unsigned>(x); }
inline float __int_as_float(int x) { return sim_bits<float>(x); }
inline float __uint_as_float(unsigned x) { return sim_bits<float>(x); }

#define SIM_UNARY(name) extern "C" double name(double); extern "C" float name##f(float); \
    inline float name(float x) { return name##f(x); }
#define SIM_BINARY(name) extern "C" double name(double, double); extern "C" float name##f(float, float); \
    inline float name(float x, float y) { return name##f(x, y); }
SIM_UNARY(exp) SIM_UNARY(exp2) SIM_UNARY(expm1) SIM_UNARY(log) SIM_UNARY(log2) SIM_UNARY(log10) SIM_UNARY(log1p)
SIM_UNARY(sqrt) SIM_UNARY(sin) SIM_UNARY(cos) SIM_UNARY(tanh) SIM_UNARY(erf) SIM_UNARY(erfc) SIM_UNARY(fabs)
SIM_UNARY(floor) SIM_UNARY(ceil) SIM_UNARY(round) SIM_UNARY(rint) SIM_UNARY(trunc)
SIM_BINARY(pow) SIM_BINARY(fmod) SIM_BINARY(copysign) SIM_BINARY(fmin) SIM_BINARY(fmax)
extern "C" float fmaf(float, float, float), ldexpf(float, int);
extern "C" void *memcpy(void *, const void *, size_t), *memset(void *, int, size_t);
extern "C" int printf(const char *, ...);
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline float __frcp_rn(float x) { return 1 / x; }
inline float __fdividef(float x, float y) { return x / y; }
inline float __fadd_rn(float x, float y) { return x + y; }
inline float __fmul_rn(float x, float y) { return x * y; }
inline float __saturatef(float x) { return x > 0 ? min(x, 1.f) : 0; }
#define __expf expf
#define __logf logf
#define __powf powf
#define __sinf sinf
#define __cosf cosf
template <class T> inline bool isfinite(T x) { return __builtin_isfinite(x); }
template <class T> inline bool isnan(T x) { return __builtin_isnan(x); }
template <class T> inline bool isinf(T x) { return __builtin_isinf(x); }
/* clang-format on */

/* A kernel's row of `sim_kernels`, with the sizes of its parameters taken from its type. */
template <auto kernel, class... Parameters> void sim_run(void **arguments) {
    struct call {
        call(Parameters... values) {
            kernel(values...);
        }
    };
    call{*(Parameters *)*arguments++...}; /* Braces evaluate from left to right. */
}

template <auto kernel, class... Parameters>
constexpr sim_kernel sim_describe(void (*)(Parameters...), const char *name, long most_threads = 1024, long = 0) {
    return {name, sim_run<kernel, Parameters...>, most_threads, {sizeof(Parameters)...}};
}
