/* The element-wise functions that several layers and the backward pass share. They are defined as a user's are. */
#include "program/program.h"

#include <string.h>

bool mentions(const struct function *function, const char *variable) {
    return strstr(function->code->body, variable) != NULL;
}

WICK_FUNCTION(copy, 1, { return x[0]; });

WICK_FUNCTION(add, 2, { return x[0] + x[1]; });

WICK_FUNCTION(multiply, 2, {
    slope[0] = x[1];
    slope[1] = x[0];
    return x[0] * x[1];
});

WICK_FUNCTION(affine, 3, {
    slope[0] = x[1];
    slope[1] = x[0];
    return x[0] * x[1] + x[2];
});

const struct function copy_function = {&copy, .added = 1}, add_function = {&add, .added = 1 | 2},
                      multiply_function = {&multiply, .linear = 1 | 2},
                      affine_function = {&affine, .linear = 1 | 2, .added = 4};
