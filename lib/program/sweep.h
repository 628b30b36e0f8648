/* Placing buffers as malloc would, in the order in which they are needed. */
#pragma once

#include "program/program.h"

/* The memory of one tensor, and of the results that overwrite it in turn. */
struct buffer {
    size_t size, offset; /* in elements */
    int first, last;     /* stages */
    tensor_id owner;
};

/* Sets the buffers' offsets, and changes their order. `total` gets the size of the arena. */
wick_status place_in_a_sweep(struct buffer *buffers, int count, size_t *total);
