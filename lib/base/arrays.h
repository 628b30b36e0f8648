/* Shapes, and the arrays that wick hands to its caller. */
#pragma once

#include "base/host.h"

/* "[28, any, 1]". */
struct phrase shape_phrase(wick_shape shape);

bool same_shape(wick_shape a, wick_shape b);
bool has_any_axis(wick_shape shape);

/* The shape with one more axis in front or behind, which there must be room for, or with one fewer. */
wick_shape with_first(int size, wick_shape shape);
wick_shape with_last(wick_shape shape, int size);
wick_shape without_first(wick_shape shape);
wick_shape without_last(wick_shape shape);

/* 1 for a shape with no axis. */
static inline int last_size(wick_shape shape) {
    return shape.rank ? shape.size[shape.rank - 1] : 1;
}

static inline size_t dtype_bytes(wick_dtype type) {
    return type == WICK_U8 ? 1 : 4;
}

/* Refuses a caller's array whose type, rank or sizes are not possible. */
wick_status check_array(const wick_array *array);

/* Refuses a caller's list of arrays that cannot have that many. */
wick_status check_list(const wick_array *arrays, int count);

/* The place of the first value that is not finite, or `count`. */
size_t first_not_finite(const float *values, size_t count);

/* Refuses a file's values if they are more than the machine's memory. Taking them might succeed, and filling them would
 * then get the process killed. */
wick_status need_memory_for(size_t bytes);

wick_arrays *arrays_new(void);

/* Adds an array of zeros with a copy of the name, and returns its values, or NULL. */
void *arrays_add(wick_arrays *arrays, const char *name, wick_dtype type, wick_shape shape);

/* `arrays`, or if `status` is a failure, NULL after freeing them. */
wick_arrays *arrays_unless(wick_status status, wick_arrays *arrays);
