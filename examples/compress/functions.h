/* The codec's element-wise functions. Each returns its value, and sets slope[i] to its derivative by x[i]. */
#ifndef COMPRESS_FUNCTIONS_H
#define COMPRESS_FUNCTIONS_H

#include <math.h>
#include <wick.h>

WICK_FUNCTION(plus, 1, {
    slope[0] = 1;
    return x[0] + constant;
});

WICK_FUNCTION(times, 1, {
    slope[0] = constant;
    return x[0] * constant;
});

WICK_FUNCTION(magnitude, 1, {
    slope[0] = x[0] < 0 ? -1 : 1;
    return fabsf(x[0]);
});

/* A value, over the sum of two others that may both be zero. */
WICK_FUNCTION(normalize, 3, {
    float share = 1 / (x[1] + x[2] + 0.001F);
    slope[0] = share;
    slope[1] = slope[2] = -x[0] * share * share;
    return x[0] * share;
});

WICK_FUNCTION(denormalize, 3, {
    slope[0] = x[1] + x[2];
    slope[1] = slope[2] = x[0];
    return x[0] * (x[1] + x[2]);
});

/* Rounding has no slope to learn from, so training gets noise that is as large as its error. */
WICK_FUNCTION(quantize, 1, {
    slope[0] = 1;
    return training ? x[0] + uniform - 0.5F : rintf(x[0]);
});

/* What a logistic distribution around zero holds within a half of x[0]; x[1] is the logarithm of its width. Both sides
 * are measured on the left one, where the two sigmoids are small and a float keeps their difference. */
WICK_FUNCTION(logistic_chance, 2, {
    float steepness = expf(-x[1]);
    float to = (0.5F - fabsf(x[0])) * steepness, from = to - steepness;
    float below_to = 1 / (1 + expf(-to)), below_from = 1 / (1 + expf(-from));
    float density_to = below_to * (1 - below_to), density_from = below_from * (1 - below_from);
    slope[0] = (x[0] < 0 ? steepness : -steepness) * (density_to - density_from);
    slope[1] = density_from * from - density_to * to;
    return below_to - below_from;
});

/* The bits that an ideal coder spends on a value, times the constant, if its chance is a mixture of x[0] and x[1], in
 * the proportion that the sigmoid of x[2] gives. No value costs more than 30 bits. */
WICK_FUNCTION(mixture_bits, 3, {
    float share = 1 / (1 + expf(-x[2])), chance = share * x[0] + (1 - share) * x[1] + 1e-9F;
    float by_chance = -constant / (chance * logf(2));
    slope[0] = by_chance * share;
    slope[1] = by_chance * (1 - share);
    slope[2] = by_chance * share * (1 - share) * (x[0] - x[1]);
    return -constant * log2f(chance);
});

/* The square of x[0] - x[1] in levels of a byte, times x[2]. */
WICK_FUNCTION(weighted_error, 3, {
    float error = 255 * (x[0] - x[1]);
    slope[0] = 2 * 255 * error * x[2];
    slope[1] = -slope[0];
    slope[2] = error * error;
    return error * error * x[2];
});

/* A model file only names its functions, so loading one needs this list. */
static const wick_function *const codec_functions[] = {&plus,           &times,    &magnitude,       &normalize,
                                                       &denormalize,    &quantize, &logistic_chance, &mixture_bits,
                                                       &weighted_error, NULL};

#endif
