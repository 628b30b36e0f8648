/* Backpropagation. It walks the forward ops from last to first, and for each one whose result has a gradient, appends
 * the ops that carry it to that op's inputs. The rules are per op, so a new layer needs none. */
#include "program/program.h"

struct backward {
    struct program *program;
    bool *wanted;        /* for each forward tensor: it is a trainable weight, or depends on one */
    tensor_id *gradient; /* for each forward tensor: the sum of what has reached it so far */
};

/* A tensor that several ops read gets a gradient from each. */
static void reach(struct backward *b, tensor_id tensor, tensor_id gradient) {
    tensor_id before = b->gradient[tensor];
    struct op add = {OP_FUNCTION, .in = {before, gradient}, .width = 1, .function = add_function};
    b->gradient[tensor] = before ? program_result(b->program, size_of(b->program, tensor), add) : gradient;
}

/* Where the gradient of a tensor is written: a place in the sums for a weight, or else a new tensor. */
static tensor_id gradient_place(struct backward *b, tensor_id id) {
    struct tensor tensor = b->program->tensors[id];
    if (!b->wanted[id]) return 0;
    return tensor.kind == TENSOR_WEIGHT ? program_sum_of(b->program, id) : program_rows(b->program, tensor.size, id);
}

/* Adds the op that gives the gradient of `tensor`, if that is wanted. */
static void derive(struct backward *b, tensor_id tensor, struct op op) {
    op.out[0] = gradient_place(b, tensor);
    if (!op.out[0]) return;
    program_add(b->program, op);
    if (b->program->tensors[tensor].kind == TENSOR_ROWS) reach(b, tensor, op.out[0]);
}

/* The filter's gradient comes first. The input's can then overwrite the input, once it is fused with its slope. */
static void derive_conv(struct backward *b, const struct op *op, tensor_id d) {
    bool forward = op->kind == OP_CONV_FORWARD;
    tensor_id in = op->in[0], w = op->in[1];
    derive(b, w, (struct op){OP_CONV_FILTER, .in = {forward ? in : d, forward ? d : in}, .conv = op->conv});
    derive(b, in, (struct op){forward ? OP_CONV_DATA : OP_CONV_FORWARD, .in = {d, w}, .conv = op->conv});
}

/* Layers give an OP_ACTIVATE either a bias or an activation, never both. */
static void derive_activate(struct backward *b, const struct op *op, tensor_id d) {
    if (op->in[IN_BIAS]) {
        derive(b, op->in[IN_BIAS], (struct op){OP_SUM, .in = {d}, .width = op->width});
        if (b->wanted[op->in[0]]) reach(b, op->in[0], d);
        return;
    }
    tensor_id saved = slope_needs_input(op->activation) ? op->in[0] : op->out[0];
    derive(b, op->in[0],
           (struct op){OP_ACTIVATE, .in = {d, [IN_SAVED] = saved}, .width = op->width, .activation = op->activation});
}

static void derive_concat(struct backward *b, const struct op *op, tensor_id d) {
    size_t positions = size_of(b->program, op->out[0]) / (size_t)op->width;
    for (int i = 0, column = 0; i < OP_INPUTS && op->in[i]; i++) {
        derive(b, op->in[i], (struct op){OP_SLICE, .in = {d}, .width = op->width, .first_column = column});
        column += (int)(size_of(b->program, op->in[i]) / positions);
    }
}

static void derive_max_pool(struct backward *b, int place, tensor_id d) {
    tensor_id chosen = program_rows(b->program, size_of(b->program, d), d);
    struct op *op = &b->program->ops[place];
    op->out[1] = chosen;
    derive(b, op->in[0], (struct op){OP_MAX_POOL_BACKWARD, .in = {d, chosen}, .conv = op->conv});
}

static void derive_normalize(struct backward *b, int place, tensor_id d) {
    tensor_id scales = program_rows(b->program, size_of(b->program, d) / (size_t)b->program->ops[place].width, d);
    struct op *op = &b->program->ops[place];
    op->out[1] = scales;
    derive(b, op->in[0], (struct op){OP_NORMALIZE_BACKWARD, .in = {d, op->out[0], scales}, .width = op->width});
}

static void derive_operand(struct backward *b, const struct op *op, int operand, tensor_id d) {
    tensor_id x = op->in[operand];
    if (!b->wanted[x]) return;
    if (!(op->function.added >> operand & 1)) {
        struct op slope = *op;
        slope.function.slope_of = operand;
        slope.in[IN_GRADIENT] = d;
        if (op->function.linear >> operand & 1) slope.in[operand] = d; /* so that x need not be kept */
        d = slope.out[0] = program_rows(b->program, size_of(b->program, d), d);
        program_add(b->program, slope);
    }
    if (b->program->tensors[x].kind == TENSOR_WEIGHT)
        derive(b, x, (struct op){OP_SUM, .in = {d}, .width = op->width});
    else
        reach(b, x, d);
}

/* The operands are dy, the forward scale, x, the statistics' scale and shift, and the mask. */
WICK_FUNCTION(batch_norm_backward, 6, { return x[0] * x[1] + (x[2] * x[3] + x[4]) * x[5]; });

/* Batch norm's three ops are derived as one, so that x's gradient takes a single pass. */
static void derive_batch_norm(struct backward *b, int place, tensor_id d) {
    struct program *program = b->program;
    struct op moments = program->ops[place - 2], forward = program->ops[place - 1], back = forward;
    tensor_id x = moments.in[0], mask = moments.in[2];
    back.kind = OP_STATISTICS_BACKWARD;
    back.in[2] = program_moments(program, d, x, 0, forward.width);
    back.in[3] = back.in[4] = 0;
    for (int i = 0; i < 2; i++) {
        back.out[i] = program_tensor(program, program->tensors[forward.out[i]]);
        back.out[2 + i] = gradient_place(b, forward.in[1 + i]);
    }
    program_add(program, back);
    if (mask) mask = program_repeat(program, mask, 1, (size_t)forward.width, x);
    derive(b, x,
           (struct op){OP_FUNCTION, .in = {d, forward.out[0], x, back.out[0], back.out[1], mask},
                       .width = forward.width, .function.code = &batch_norm_backward});
}

static void derive_function(struct backward *b, const struct op *op, int place, tensor_id d) {
    const struct op *before = &b->program->ops[MAX(place - 1, 0)];
    if (before->kind == OP_STATISTICS && before->in[0])
        derive_batch_norm(b, place, d);
    else
        for (int operand = op->function.code->input_count - 1; operand >= 0; operand--)
            derive_operand(b, op, operand, d);
}

static void derive_lstm(struct backward *b, int place, tensor_id d) {
    struct program *program = b->program;
    struct op op = program->ops[place];
    op.kind = OP_LSTM_BACKWARD;
    op.in[LSTM_H] = op.out[0];
    op.in[LSTM_MEMO] = program_tensor(program, (struct tensor){.kind = TENSOR_SCRATCH});
    op.in[LSTM_DH] = d;
    for (int slot = LSTM_X; slot <= LSTM_BIAS; slot++) op.out[slot] = gradient_place(b, op.in[slot]);
    program->ops[place].out[1] = op.in[LSTM_MEMO];
    program_add(program, op);
    if (op.out[LSTM_X]) reach(b, op.in[LSTM_X], op.out[LSTM_X]);
}

static void derive_op(struct backward *b, int place) {
    struct op op = b->program->ops[place]; /* a copy, as adding ops moves them */
    tensor_id d = b->gradient[op.out[0]];
    b->program->layer = op.layer;
    if (op.kind == OP_LOSS && b->wanted[op.in[0]]) {
        tensor_id gradient = gradient_place(b, op.in[0]);
        b->program->ops[place].out[0] = gradient;
        reach(b, op.in[0], gradient);
    }
    if (!d) return;
    switch (op.kind) {
    case OP_CONV_FORWARD:
    case OP_CONV_DATA: derive_conv(b, &op, d); break;
    case OP_ACTIVATE: derive_activate(b, &op, d); break;
    case OP_CONCAT: derive_concat(b, &op, d); break;
    case OP_MAX_POOL: derive_max_pool(b, place, d); break;
    case OP_NORMALIZE: derive_normalize(b, place, d); break;
    case OP_FUNCTION: derive_function(b, &op, place, d); break;
    case OP_SUM_POOL:
    case OP_SPREAD:
        derive(b, op.in[0],
               (struct op){op.kind == OP_SPREAD ? OP_SUM_POOL : OP_SPREAD, .in = {d}, .averages = op.averages,
                           .conv = op.conv});
        break;
    case OP_LSTM: derive_lstm(b, place, d); break;
    case OP_GATHER: derive(b, op.in[0], (struct op){OP_SCATTER, .in = {d, op.in[1]}, .width = op.width}); break;
    case OP_SOFTMAX:
        derive(b, op.in[0], (struct op){OP_SOFTMAX_BACKWARD, .in = {d, op.out[0]}, .width = op.width});
        break;
    default: break;
    }
}

static void mark_wanted(const struct program *program, bool *wanted) {
    for (tensor_id id = 1; id < program->tensor_count; id++)
        wanted[id] = program->tensors[id].kind == TENSOR_WEIGHT && program->tensors[id].offset < program->trainable;
    for (const struct op *op = program->ops; op < program->ops + program->op_count; op++)
        for (int i = 0; i < OP_INPUTS && op->out[0]; i++) wanted[op->out[0]] |= wanted[op->in[i]];
}

wick_status program_add_backward(struct program *program) {
    TRY(program->status);
    struct backward b = {program, NEW(bool, program->tensor_count), NEW(tensor_id, program->tensor_count)};
    int forward_ops = program->op_count;
    if (b.wanted && b.gradient) {
        mark_wanted(program, b.wanted);
        for (int place = program->op_count - 1; place >= 0 && !program->status; place--) derive_op(&b, place);
    } else {
        program->status = failure();
    }
    for (int place = forward_ops; place < program->op_count; place++) program->ops[place].goes_back = true;
    free(b.wanted);
    free(b.gradient);
    return program->status;
}
