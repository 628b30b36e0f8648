/* The functions of one number. The headers in this folder are compiled twice: by the C compiler for the CPU, and by
 * NVRTC, as C++, for the GPU. So each formula is written once, and they include nothing but each other. */
#pragma once

#ifdef __CUDACC__
#define SCALAR static __device__ __forceinline__

SCALAR float exp_of(float x) {
    return __expf(x);
}

SCALAR float tanh_of(float x) {
    return tanhf(x);
}
#else
#include <math.h>
#include <stdbool.h>
#define SCALAR static inline __attribute__((always_inline))

/* libm's functions are calls, which stop a loop from being vectorised. These are a few multiplications instead.
 * With x = n ln 2 + r, this is 2^n times the Taylor series of e^r. */
SCALAR float exp_of(float x) {
    const float rounder = 12582912.0F; /* 1.5 x 2^23: adding it leaves a whole number in the low bits */
    x = fabsf(x) > 87.0F ? copysignf(87.0F, x) : x;
    float shifted = x * 1.44269504F + rounder, n = shifted - rounder, power;
    float r = x - n * 0.693145752F - n * 1.42860677e-6F;
    unsigned bits;
    __builtin_memcpy(&bits, &shifted, sizeof bits);
    bits = (bits + 127) << 23;
    __builtin_memcpy(&power, &bits, sizeof bits);
    return power * (r + r * r * (1 / 2.0F + r * (1 / 6.0F + r * (1 / 24.0F + r * (1 / 120.0F + r * (1 / 720.0F)))))) +
           power;
}

/* The ratio of polynomials with the least relative error up to 9, beyond which a float's tanh is 1. It is a little
 * faster than going through e^x. */
SCALAR float tanh_of(float x) {
    float q = x * x > 81 ? 81 : x * x;
    float above = 1 + q * (0.133839786F + q * (3.49899405e-3F + q * (2.06612312e-5F + q * 1.34197773e-8F)));
    float below = 1 + q * (0.46717301F + q * (2.58901995e-2F + q * (3.29103525e-4F + q * 7.80471112e-7F)));
    float ratio = x * above / below;
    return fabsf(ratio) > 1 ? copysignf(1, x) : ratio;
}
#endif

/* Not x - x == 0: where x is a product, a compiler may fuse it into the subtraction, which leaves its rounding error.
 */
SCALAR bool is_finite(float x) {
    return fabsf(x) <= 3.40282347e38F;
}

SCALAR float sigmoid_of(float x) {
#ifdef __CUDACC__
    return __fdividef(1, 1 + exp_of(-x));
#else
    return 1 / (1 + exp_of(-x));
#endif
}

/* A sigmoid whose smallest values may be as coarse as its largest, which is all that an LSTM's gate needs. */
SCALAR float valve_of(float x) {
#ifdef __CUDACC__
    return sigmoid_of(x);
#else
    return 0.5F + 0.5F * tanh_of(0.5F * x);
#endif
}

/* log(1 + x) for x from 0 to 1. It is 2 atanh(s), whose series is short because s is at most 1/3. */
SCALAR float log_near_one(float x) {
    float s = x / (2 + x), q = s * s;
    return 2 * s * (1 + q * (1 / 3.0F + q * (1 / 5.0F + q * (1 / 7.0F + q * (1 / 9.0F + q * (1 / 11.0F + q / 13))))));
}

/* For x above 0. */
SCALAR float log_of(float x) {
#ifdef __CUDACC__
    return logf(x);
#else
    int bits;
    __builtin_memcpy(&bits, &x, sizeof bits);
    int exponent = (bits >> 23) - 127;
    bits -= exponent * (1 << 23);
    __builtin_memcpy(&x, &bits, sizeof bits);
    return (float)exponent * 0.693147181F + log_near_one(x - 1);
#endif
}

/* log(1 + e^x), without overflow. */
SCALAR float softplus_of(float x) {
    return (x < 0 ? 0 : x) + log_near_one(exp_of(-fabsf(x)));
}

/* The element-wise activations, numbered as in wick.h. */
enum activation { LINEAR, RELU, LEAKY_RELU, SIGMOID, TANH, GELU, SILU };

/* The normal distribution's share below x, to within 1e-7: Abramowitz and Stegun's 7.1.26, which unlike erff
 * vectorises. */
SCALAR float normal_below(float x) {
    float t = 1 / (1 + 0.231641888F * fabsf(x));
    float series = 0.254829592F + t * (-0.284496736F + t * (1.421413741F + t * (-1.453152027F + t * 1.061405429F)));
    float tail = 0.5F * t * series * exp_of(-0.5F * x * x);
    return x < 0 ? tail : 1 - tail;
}

/* A NaN stays a NaN in each of these, so that it reaches the loss and is reported. */
SCALAR float activate(int activation, float x) {
    switch (activation) {
    case RELU: return x < 0 ? 0 : x;
    case LEAKY_RELU: return x < 0 ? 0.2F * x : x;
    case SIGMOID: return sigmoid_of(x);
    case TANH: return tanh_of(x);
    case GELU: return x * normal_below(x);
    case SILU: return x * sigmoid_of(x);
    default: return x;
    }
}

/* Most slopes follow from the activation's output, which the next layer keeps anyway. The others need its input. */
SCALAR bool slope_needs_input(int activation) {
    return activation == GELU || activation == SILU;
}

SCALAR float slope(int activation, float saved) {
    switch (activation) {
    case RELU: return saved > 0 ? 1.0F : 0.0F;
    case LEAKY_RELU: return saved > 0 ? 1.0F : 0.2F;
    case SIGMOID: return saved * (1 - saved);
    case TANH: return 1 - saved * saved;
    case GELU: return normal_below(saved) + saved * 0.398942280F * exp_of(-0.5F * saved * saved);
    case SILU: return sigmoid_of(saved) * (1 + saved * (1 - sigmoid_of(saved)));
    default: return 1;
    }
}

/* How an op finishes element `at` of its result, in `channel`. Going forward it adds the bias, if there is one, and
 * activates. Going backward, where `saved` is given, it multiplies by the activation's slope. */
SCALAR float finish(int activation, float value, const float *bias, int channel, const float *saved, int at) {
    if (saved) return value * slope(activation, saved[at]);
    return activate(activation, bias ? value + bias[channel] : value);
}
