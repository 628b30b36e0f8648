/* Where a stage of joined ops keeps things in a block's shared memory. */
#pragma once

#include "cuda/blocking.h"

enum { MAX_JOINED = 64, MAX_SLOTS = 4 * MAX_JOINED + 1 };

/* How a convolution sees one of its tensors, and what it reads of it. */
struct image {
    int rows, columns, channels;
    struct reach down, across;
};

/* The memory of one tensor: a weight, a block's sums, or one row of a TENSOR_ROWS. */
struct slot {
    tensor_id tensor;
    bool is_copy;       /* for convolutions, of a tensor that is in global memory or has another shape */
    int owner;          /* the slot whose memory it takes, by overwriting it; or itself */
    struct image image; /* no channels: flat */
    int floats, offset;
};

struct chip {
    const struct program *program;
    const struct op *ops;
    int op_count, threads;

    struct slot slots[MAX_SLOTS]; /* from 1; 0 is none */
    int slot_count;
    int images[MAX_JOINED][2]; /* the slots where each convolution reads its first two inputs */
    struct blocking blockings[MAX_JOINED];

    /* Weights come first. From there to the scratch, everything starts as zeros: the sums, and the images' borders. */
    int zeros_offset, scratch_offset, floats;
};

/* Lays out ops that follow one another in a traced program. False if they need more than `shared_floats`. */
bool chip_lay_out(struct chip *chip, const struct program *program, const struct op *ops, int op_count,
                  int shared_floats);

/* The slot that owns a tensor's memory, or 0 if the tensor is in global memory. */
int chip_home(const struct chip *chip, tensor_id tensor);

/* A dense layer on one vector, as opposed to a convolution on an image. */
static inline bool is_vector_product(const struct op *op) {
    return is_conv(op) && conv_is_product(op->conv) && op->conv.down.out * op->conv.across.out == 1;
}

static inline bool is_image_conv(const struct op *op) {
    return is_conv(op) && !is_vector_product(op);
}

static inline bool reads_filter(const struct op *op) {
    return op->kind == OP_CONV_FORWARD || op->kind == OP_CONV_DATA;
}

/* Whether a warp takes each of its positions. */
static inline bool works_on_classes(const struct op *op) {
    return op->kind == OP_SOFTMAX || op->kind == OP_SOFTMAX_BACKWARD || op->kind == OP_NORMALIZE ||
           op->kind == OP_NORMALIZE_BACKWARD || (op->kind == OP_LOSS && op->loss.kind >= LOSS_CLASSES);
}

/* The elements of one row that an op goes through. */
size_t row_work(const struct program *program, const struct op *op);
