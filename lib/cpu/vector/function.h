/* Running an element-wise function, a block at a time, through the loop that WICK_FUNCTION compiled. */
#pragma once

#include "cpu/vector/movement.h"

enum { FUNCTION_BLOCK = 512 };

/* The draws for `count` elements from `at` on, which may reach into several rows. */
TEMPLATE void draw(const struct call *call, bool normal, int at, int count, float *draws) {
    int size = (int)size_of(call->program, call->op->out[0]);
    for (int end = at + count, some; at < end; at += some, draws += some) {
        unsigned long long key = row_key(call->draws, call->op->function.stream, at / size);
        int first = at % size;
        some = MIN(size - first, end - at);
        for (int i = 0; i < some; i++)
            draws[i] = normal ? normal_of(element_bits(key, first + i)) : uniform_of(element_bits(key, first + i));
    }
}

static bool repeats(const struct call *call, int operand) {
    return call->program->tensors[call->op->in[operand]].kind != TENSOR_ROWS;
}

/* A block is whole positions, for which the operands that repeat are written out once; or else a piece of one. */
static void run_function(const struct call *call) {
    static const float zeros[FUNCTION_BLOCK];
    const struct function *f = &call->op->function;
    const float *gradient = call->in[IN_GRADIENT];
    int width = call->op->width, count = extent(call, call->op->out[0]);
    int span = width > FUNCTION_BLOCK ? width : FUNCTION_BLOCK / width * width;
    float repeated[WICK_MAX_OPERANDS][FUNCTION_BLOCK], uniform[FUNCTION_BLOCK], normal[FUNCTION_BLOCK],
        y[FUNCTION_BLOCK];
    for (int j = 0; j < f->code->input_count; j++) {
        const float *x = call->in[j];
        for (int i = 0; !x && i < FUNCTION_BLOCK; i++) repeated[j][i] = 1;
        for (int i = 0; x && repeats(call, j) && span > width && i < MIN(span, count); i += width)
            copy_floats(repeated[j] + i, x, width);
    }
    wick_block_ block = {.slope_of = gradient ? f->slope_of : -1,
                         .uniform = mentions(f, "uniform") ? uniform : zeros,
                         .normal = mentions(f, "normal") ? normal : zeros,
                         .training = call->program->mode == MODE_TRAIN,
                         .constant = f->constant};
    struct range mine = my_share(call, (size_t)count, (size_t)span);
    for (int at = (int)mine.begin; at < (int)mine.end; at += block.count) {
        block.count = MIN(MIN(span - at % span, FUNCTION_BLOCK), (int)mine.end - at);
        for (int j = 0; j < f->code->input_count; j++) {
            const float *x = call->in[j];
            block.x[j] = !repeats(call, j) ? x + at : x && span == width ? x + at % width : repeated[j];
        }
        block.gradient = gradient ? gradient + at : NULL;
        if (block.uniform == uniform) draw(call, false, at, block.count, uniform);
        if (block.normal == normal) draw(call, true, at, block.count, normal);
        f->code->run(&block, y);
        finish_all(call->op->activation, y, NULL, (float *)call->out[0] + at, block.count);
    }
}
