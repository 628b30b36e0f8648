/* Writing a kernel's source. The body is a few calls to the functions of kernels/, and each number in it is either
 * spelled out or made an argument. Nothing of the user's goes in but numbers, and the code of a WICK_FUNCTION. */
#pragma once

#include "cuda/step.h"

struct writer {
    struct step *step;
    struct program *program;
    struct stage *stage;
    FILE *body;
    const char *header; /* the file of kernels/ that the body needs, beside rows.cuh */
    bool general;       /* every size is an argument, so that one compile serves all layers of the kind */
    bool sliced;        /* see block.cuh */
    int resident;       /* blocks that a multiprocessor must have registers for; left to itself, the compiler spills */
    wick_status status;
};

/* An expression, returned by value like a `struct phrase`. */
struct code {
    char text[256];
};

struct code code_of(const char *format, ...) PRINTF_LIKE(1);
void write_line(struct writer *w, const char *format, ...) PRINTF_LIKE(2);

/* A number that is always an argument, and one that is only in a general kernel. */
struct code variable(struct writer *w, int value);
struct code number(struct writer *w, int value);

/* A float's bits, as an argument. Its digits would depend on the locale. */
struct code float_bits(struct writer *w, float value);

/* A tensor's elements in a row, and its address in global memory, or NULL for none. */
struct code size_code(struct writer *w, tensor_id tensor);
struct code address(struct writer *w, tensor_id tensor);

/* The job's control block. */
struct code control_code(struct writer *w);

/* Where the blocks along one axis of the grid, which must be set, hand in their shares of a TENSOR_SUM. */
struct code tray(struct writer *w, tensor_id sum, int axis);

/* Where `varies`, the images' sizes and the padding are arguments. */
struct code conv_code(struct writer *w, struct conv c, bool varies);

const char *activation_code(enum activation activation);
const char *ending_code(const struct op *op);

static inline const char *truth(bool value) {
    return value ? "true" : "false";
}

/* `wanted` blocks, or if that is more, as many as the card can run at once. For kernels that loop over their work. */
int blocks_at_once(const struct writer *w, long wanted);

/* Each sets the stage's threads, blocks and shared memory, and writes the body. */
void write_row_kernel(struct writer *w);
void write_layer_kernel(struct writer *w);
