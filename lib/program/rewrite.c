/* The passes that change a list of ops without changing what it computes. */
#include "program/program.h"

#include <string.h>

wick_status program_prune(struct program *program) {
    if (program->status || !program->op_count) return program->status; /* A step that only applies has no ops. */
    bool *used = NEW(bool, program->tensor_count);
    if (!used) return failure();
    struct op *end = program->ops + program->op_count, *kept = end;
    for (int place = program->op_count - 1; place >= 0; place--) {
        struct op op = program->ops[place];
        bool matters = op.kind == OP_STORE;
        for (int i = 0; i < OP_OUTPUTS; i++)
            matters |= op.out[i] && (used[op.out[i]] || program->tensors[op.out[i]].kind == TENSOR_SUM);
        if (!matters) continue;
        for (int i = 0; i < OP_INPUTS; i++) used[op.in[i]] = true;
        *--kept = op;
    }
    program->op_count = (int)(end - kept);
    memmove(program->ops, kept, (size_t)program->op_count * sizeof *kept);
    free(used);
    return WICK_OK;
}

wick_status program_replace_ops(struct program *program, op_replacer *replace, void *context) {
    struct op *ops = program->ops;
    int count = program->op_count;
    program->ops = NULL;
    program->op_count = 0;
    for (int place = 0; place < count; place++) {
        program->layer = ops[place].layer;
        replace(program, &ops[place], context);
    }
    free(program->status ? program->ops : ops);
    if (program->status) {
        program->ops = ops;
        program->op_count = count;
    }
    return program->status;
}

/* Only the recurrence has to go step by step. Everything else in an LSTM is a product over all the steps at once. */
static void expand_forward(struct program *program, const struct op *op, tensor_id *cells_of) {
    int steps = op->lstm.steps, width = 4 * op->lstm.units;
    size_t size = (size_t)steps * (size_t)width;
    tensor_id h = op->out[0], memo = op->out[1], last = op->in[IN_LAST_STEP];
    struct op project = {OP_CONV_FORWARD, .in = {op->in[LSTM_X], op->in[LSTM_KERNEL], [IN_LAST_STEP] = last},
                         .conv = product_conv(steps, op->lstm.features, width)};
    tensor_id z = program_result(program, size, project);
    z = program_result(program, size,
                       (struct op){OP_ACTIVATE, .in = {z, [IN_BIAS] = op->in[LSTM_BIAS]}, .width = width});
    if (memo) {
        program->tensors[memo] = program->tensors[z]; /* It becomes the gates. */
        cells_of[memo] = program_rows(program, size / 4, h);
    }
    program_add(program,
                (struct op){OP_RECUR, .in = {z, op->in[LSTM_RECURRENT], op->in[LSTM_STATE], [IN_LAST_STEP] = last},
                            .out = {memo, cells_of[memo], h, op->out[2]}, .lstm = op->lstm});
}

static void expand_backward(struct program *program, const struct op *op, const tensor_id *cells_of) {
    int steps = op->lstm.steps, width = 4 * op->lstm.units;
    struct conv input = product_conv(steps, op->lstm.features, width);
    struct conv recurrent = product_conv(steps, op->lstm.units, width);
    tensor_id gates = op->in[LSTM_MEMO], h = op->in[LSTM_H];
    tensor_id dz = program_rows(program, size_of(program, gates), gates);
    tensor_id h_before = op->out[LSTM_RECURRENT] ? program_rows(program, size_of(program, h), h) : 0;
    struct op parts[] = {
        {OP_RECUR_BACKWARD, .in = {gates, op->in[LSTM_RECURRENT], cells_of[gates], op->in[LSTM_DH]},
         .out = {dz, h_before}, .lstm = op->lstm},
        {OP_CONV_FILTER, .in = {h_before, dz}, .out = {op->out[LSTM_RECURRENT]}, .conv = recurrent},
        {OP_CONV_FILTER, .in = {op->in[LSTM_X], dz}, .out = {op->out[LSTM_KERNEL]}, .conv = input},
        {OP_SUM, .in = {dz}, .out = {op->out[LSTM_BIAS]}, .width = width},
        {OP_CONV_DATA, .in = {dz, op->in[LSTM_KERNEL]}, .out = {op->out[LSTM_X]}, .conv = input},
    };
    for (int i = 0; i < COUNT_OF(parts); i++) {
        if (parts[i].kind != OP_SUM) parts[i].in[IN_LAST_STEP] = op->in[IN_LAST_STEP];
        if (parts[i].out[0]) program_add(program, parts[i]);
    }
}

struct expansion {
    op_test *test;
    const void *context;
    tensor_id *cells_of; /* by the memo */
};

static void expand(struct program *program, const struct op *op, void *context) {
    const struct expansion *e = context;
    if (!is_whole_lstm(op) || (e->test && !e->test(program, op, e->context)))
        program_add(program, *op);
    else if (op->kind == OP_LSTM)
        expand_forward(program, op, e->cells_of);
    else
        expand_backward(program, op, e->cells_of);
}

wick_status program_expand_lstms(struct program *program, op_test *test, const void *context) {
    struct expansion expansion = {test, context, NEW(tensor_id, program->tensor_count)};
    wick_status status = expansion.cells_of ? program_replace_ops(program, expand, &expansion) : failure();
    free(expansion.cells_of);
    return status;
}

/* finish() does one thing: a bias and then an activation, or else a slope. */
static bool can_finish(const struct op *maker, const struct op *activate) {
    if (maker->kind == OP_FUNCTION)
        return maker->activation == LINEAR && !activate->in[IN_BIAS] && !activate->in[IN_SAVED];
    if (maker->kind != OP_ACTIVATE && maker->kind != OP_CONV_FORWARD && maker->kind != OP_CONV_DATA) return false;
    if (maker->activation != LINEAR || maker->in[IN_SAVED]) return false;
    return !maker->in[IN_BIAS] || (!activate->in[IN_BIAS] && !activate->in[IN_SAVED]);
}

static void fold(struct op *maker, const struct op *activate) {
    if (activate->in[IN_BIAS]) {
        maker->in[IN_BIAS] = activate->in[IN_BIAS];
        maker->width = activate->width;
    }
    if (activate->in[IN_SAVED]) maker->in[IN_SAVED] = activate->in[IN_SAVED];
    maker->activation = activate->activation;
    maker->out[0] = activate->out[0];
}

wick_status program_fuse(struct program *program, op_test *test, const void *context) {
    struct use {
        int readers;
        struct op *maker;
    } *uses = NEW(struct use, program->tensor_count);
    if (!uses) return failure();
    for (int place = 0; place < program->op_count; place++)
        for (int i = 0; i < OP_INPUTS; i++) uses[program->ops[place].in[i]].readers++;

    int kept = 0;
    for (int place = 0; place < program->op_count; place++) {
        struct op op = program->ops[place], *maker = uses[op.in[0]].maker;
        if (op.kind == OP_ACTIVATE && uses[op.in[0]].readers == 1 && maker && can_finish(maker, &op) &&
            (!is_conv(maker) || !test || test(program, maker, context))) {
            fold(maker, &op);
        } else {
            maker = &program->ops[kept++];
            *maker = op;
        }
        uses[op.out[0]].maker = maker;
    }
    program->op_count = kept;
    free(uses);
    return WICK_OK;
}

/* The OP_GATHER, with entries of that width, that makes the op's first input; or NULL. */
static const struct op *find_gather(const struct program *program, const struct op *op, int width) {
    int place = program->tensors[op->in[0]].maker;
    const struct op *maker = place < 0 ? NULL : &program->ops[place];
    return maker && maker->kind == OP_GATHER && maker->width == width ? maker : NULL;
}

struct lookup program_find_lookup(const struct program *program, const struct op *op) {
    if (!is_conv(op) || op->kind == OP_CONV_DATA || !conv_is_product(op->conv)) return (struct lookup){0};
    const struct op *gather = find_gather(program, op, op->conv.channels), *map = NULL;
    if (gather && program->tensors[gather->in[0]].kind != TENSOR_WEIGHT)
        gather = find_gather(program, map = gather, op->conv.channels);
    if (!gather || program->tensors[gather->in[0]].kind != TENSOR_WEIGHT) return (struct lookup){0};
    return (struct lookup){gather->in[0], gather->in[1], map ? map->in[1] : 0};
}
