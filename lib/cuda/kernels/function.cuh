/* An element-wise function on one row. Its body is text from a C program, and becomes a lambda. */
#pragma once

#include "cuda/kernels/block.cuh"

/* The C compiler has expanded the macros in that text. These are what those of <stdbool.h> and <math.h> leave. */
#ifndef _Bool
#define _Bool bool
#endif
#define __builtin_inff() __int_as_float(0x7F800000)
#define __builtin_huge_valf() __builtin_inff()
#define __builtin_nanf(payload) __int_as_float(0x7FC00000)
#define __builtin_isnan(x) (!(fabsf(x) >= 0))
#define __builtin_isfinite(x) is_finite(x)
#define __builtin_isinf(x) (fabsf(x) == __builtin_inff())
#define __builtin_isinf_sign(x) __builtin_isinf(x)
#define __builtin_signbit(x) (__float_as_int(x) < 0)

template <int COUNT> struct operands { view x[COUNT], gradient; };

/* `f` is the body of a WICK_FUNCTION. Whichever slopes and draws go unused, the compiler leaves out. The bits of
 * `repeating` are the operands that are shorter than y. */
template <int COUNT, class Function>
OP void function_row(operands<COUNT> in, unsigned repeating, int slope_of, bool training, int constant_bits,
                     unsigned long long key, int activation, view y, Function f) {
    fill(y, [&](unsigned i) {
        float x[COUNT], slope[COUNT] = {0};
        EACH (j, COUNT) x[j] = in.x[j].at ? *element(in.x[j], repeating >> j & 1 ? i % in.x[j].size : i) : 1;
        unsigned bits = element_bits(key, i);
        float value = f(x, slope, training, __int_as_float(constant_bits), uniform_of(bits), normal_of(bits));
        return slope_of < 0 ? activate(activation, value)
                            : *element(in.gradient, i) * slope[slope_of < 0 ? 0 : slope_of];
    });
}
