/* Writing a program, and simple questions about its ops. */
#include "program/program.h"

#include <limits.h>

enum { MAX_ROWS = 65535 }; /* the blocks that a CUDA grid may have along y and z */

struct program *program_new(const struct program *head) {
    struct program *program = NEW(struct program, 1);
    if (!program) return NULL;
    *program = *head;
    program_tensor(program, (struct tensor){.kind = TENSOR_ON_CHIP}); /* number 0, which is none */
    if (!program->status) return program;
    program_free(program);
    return NULL;
}

void program_free(struct program *program) {
    if (!program) return;
    free(program->tensors);
    free(program->ops);
    free(program);
}

static wick_status check_row_size(const char *layer, size_t size) {
    if (size <= INT_MAX) return WICK_OK;
    return fail(WICK_INVALID, "layer \"%s\" needs a tensor of %s elements for one row, and the limit is 2^31 - 1",
                layer, count_phrase(size).text);
}

tensor_id program_tensor(struct program *program, struct tensor tensor) {
    if (!program->status && tensor.kind == TENSOR_ROWS) program->status = check_row_size(program->layer, tensor.size);
    if (program->status) return 0;
    struct tensor *added = APPEND(program->tensors, program->tensor_count);
    if (!added) {
        program->status = failure();
        return 0;
    }
    *added = tensor;
    return program->tensor_count - 1;
}

void program_add(struct program *program, struct op op) {
    if (program->status) return;
    if (!op.layer) op.layer = program->layer;
    struct op *added = APPEND(program->ops, program->op_count);
    if (added)
        *added = op;
    else
        program->status = failure();
}

tensor_id program_rows(struct program *program, size_t size, tensor_id like) {
    return program_tensor(program,
                          (struct tensor){.kind = TENSOR_ROWS, .size = size, .varies = program->tensors[like].varies});
}

tensor_id program_result(struct program *program, size_t size, struct op op) {
    op.out[0] = program_rows(program, size, op.in[0]);
    program_add(program, op);
    return op.out[0];
}

tensor_id program_sum_of(struct program *program, tensor_id weight) {
    struct tensor tensor = program->tensors[weight];
    if (tensor.sum || tensor.kind != TENSOR_WEIGHT || tensor.offset >= program->trainable) return tensor.sum;
    tensor_id sum =
        program_tensor(program, (struct tensor){TENSOR_SUM, tensor.size, .offset = TALLY_COUNT + tensor.offset});
    return program->tensors[weight].sum = sum;
}

wick_status program_most_rows(const struct program *program, int *rows) {
    size_t largest = 1;
    for (const struct op *op = program->ops; op < program->ops + program->op_count; op++) {
        size_t size = size_of(program, op->out[0]) * (op->kind == OP_LSTM ? 4 : 1); /* its gates */
        if (op->kind == OP_LOSS) size = size_of(program, op->in[0]);
        if (program->tensors[op->out[0]].kind == TENSOR_SUM) continue;
        TRY(check_row_size(op->layer, size));
        largest = MAX(largest, size);
    }
    *rows = (int)MIN(INT_MAX / largest, MAX_ROWS);
    return WICK_OK;
}

struct conv product_conv(int positions, int channels, int filters) {
    struct conv_axis one = {.in = 1, .out = 1, .taps = 1, .stride = 1, .dilation = 1}, all = one;
    all.in = all.out = positions;
    return (struct conv){one, all, channels, filters, 1};
}

/* Parts of at least 64 positions take a sixteenth of the memory of what they sum, and 256 of them fill a card. */
tensor_id program_moments(struct program *program, tensor_id a, tensor_id b, tensor_id mask, int width) {
    enum { LEAST_POSITIONS = 64, MOST_PARTS = 256 };
    size_t positions = (size_t)program->rows * size_of(program, a) / (size_t)width;
    size_t parts = MAX(MIN(positions / LEAST_POSITIONS, MOST_PARTS), 1);
    tensor_id moments =
        program_tensor(program, (struct tensor){TENSOR_SCRATCH, .size = 2 * (2 * (size_t)width + 1) * parts});
    program_add(program, (struct op){OP_MOMENTS, .in = {a, b, mask}, .out = {moments}, .width = width});
    program->couples_rows = true;
    return moments;
}

tensor_id program_repeat(struct program *program, tensor_id x, size_t width, size_t times, tensor_id like) {
    if (program->status || times == 1) return x;
    struct op op = {OP_SPREAD, .in = {x},
                    .conv = product_conv((int)(size_of(program, x) / width), (int)width, (int)width)};
    op.conv.across.in *= op.conv.across.taps = op.conv.across.stride = (int)times;
    op.out[0] = program_rows(program, size_of(program, x) * times, like);
    program_add(program, op);
    return op.out[0];
}

bool op_varies(const struct program *program, const struct op *op) {
    bool varies = false;
    for (int i = 0; i < OP_INPUTS; i++) varies |= program->tensors[op->in[i]].varies;
    for (int i = 0; i < OP_OUTPUTS; i++) varies |= program->tensors[op->out[i]].varies;
    return varies;
}

int stage_length(const struct program *program, int first) {
    int length = 1;
    while (first + length < program->op_count && program->ops[first + length].joined) length++;
    return length;
}

void program_trace(struct program *program) {
    for (struct tensor *tensor = program->tensors; tensor < program->tensors + program->tensor_count; tensor++)
        tensor->maker = tensor->first_reader = tensor->last_reader = -1;
    for (int place = 0; place < program->op_count; place++) {
        const struct op *op = &program->ops[place];
        for (int i = 0; i < OP_OUTPUTS; i++)
            if (op->out[i]) program->tensors[op->out[i]].maker = place;
        for (int i = 0; i < OP_INPUTS; i++) {
            struct tensor *read = &program->tensors[op->in[i]];
            if (op->in[i] && read->first_reader < 0) read->first_reader = place;
            if (op->in[i]) read->last_reader = place;
        }
    }
}

const char *op_name(const struct op *op) {
    static const char *const names[] = {
        [OP_LOAD] = "load",
        [OP_STORE] = "store",
        [OP_ACTIVATE] = "activate",
        [OP_CONV_FORWARD] = "conv_forward",
        [OP_CONV_DATA] = "conv_data",
        [OP_CONV_FILTER] = "conv_filter",
        [OP_SUM] = "sum",
        [OP_SOFTMAX] = "softmax",
        [OP_SOFTMAX_BACKWARD] = "softmax_backward",
        [OP_CONCAT] = "concat",
        [OP_SLICE] = "slice",
        [OP_MAX_POOL] = "max_pool",
        [OP_MAX_POOL_BACKWARD] = "max_pool_backward",
        [OP_SUM_POOL] = "sum_pool",
        [OP_SPREAD] = "spread",
        [OP_NORMALIZE] = "normalize",
        [OP_NORMALIZE_BACKWARD] = "normalize_backward",
        [OP_MOMENTS] = "moments",
        [OP_TOTAL] = "total",
        [OP_STATISTICS] = "statistics",
        [OP_STATISTICS_BACKWARD] = "statistics_backward",
        [OP_GATHER] = "gather",
        [OP_SCATTER] = "scatter",
        [OP_MAP_STEPS] = "map_steps",
        [OP_LSTM] = "lstm",
        [OP_LSTM_BACKWARD] = "lstm_backward",
        [OP_RECUR] = "recur",
        [OP_RECUR_BACKWARD] = "recur_backward",
        [OP_LOSS] = "loss",
    };
    return op->kind == OP_FUNCTION ? op->function.code->name : names[op->kind];
}

tensor_id op_overwritable(const struct program *program, const struct op *op) {
    tensor_id input = 0;
    if (op->kind == OP_ACTIVATE || op->kind == OP_RECUR || op->kind == OP_RECUR_BACKWARD) input = op->in[0];
    if (op->kind == OP_FUNCTION) input = op->in[op->in[IN_GRADIENT] ? IN_GRADIENT : 0];
    if ((op->kind == OP_CONV_FORWARD || op->kind == OP_CONV_DATA) && op->in[IN_SAVED] != op->in[0])
        input = op->in[IN_SAVED];
    bool is_rows = program->tensors[input].kind == TENSOR_ROWS || program->tensors[input].kind == TENSOR_ON_CHIP;
    return op->out[0] && is_rows && size_of(program, input) == size_of(program, op->out[0]) ? input : 0;
}
