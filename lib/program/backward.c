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
    struct op add = {OP_ADD, .in = {before, gradient}};
    b->gradient[tensor] = before ? program_result(b->program, size_of(b->program, tensor), add) : gradient;
}

/* Where the gradient of a tensor is written: a place in the sums for a weight, or else a new tensor. */
static tensor_id gradient_place(struct backward *b, tensor_id id) {
    struct tensor tensor = b->program->tensors[id];
    if (!b->wanted[id]) return 0;
    if (tensor.kind != TENSOR_WEIGHT) return program_rows(b->program, tensor.size, id);
    tensor.kind = TENSOR_SUM;
    tensor.offset += TALLY_COUNT;
    return program_tensor(b->program, tensor);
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
    if (b.wanted && b.gradient) {
        mark_wanted(program, b.wanted);
        for (int place = program->op_count - 1; place >= 0; place--) derive_op(&b, place);
    } else {
        program->status = failure();
    }
    free(b.wanted);
    free(b.gradient);
    return program->status;
}
