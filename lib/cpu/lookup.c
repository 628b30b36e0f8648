/* Finding the products whose x is looked up in a table, which vector/twins.h runs once for each id. */
#include "cpu/cpu.h"

#include <limits.h>

static struct tiling *tiling_of(const struct op *op) {
    return is_conv(op) ? ((struct op_plan *)op->plan)->tiling : NULL;
}

/* Whether the op is a product in that direction which can take any list of its positions. */
static bool takes_list(const struct op *op, enum op_kind direction) {
    return op->kind == direction && tiling_of(op) && conv_is_product(op->conv) && !tiling_of(op)->copy_floats &&
           !op->in[IN_SAVED];
}

static void run_by_id(const struct program *program, struct op *op, tensor_id twins) {
    const struct program_plan *whole = program->plan;
    ((struct op_plan *)op->plan)->run = whole->kernels->conv_by_id;
    op->kernel = "tiles, once an id";
    *(op->kind == OP_CONV_FORWARD ? &op->out[OUT_SCRATCH] : &op->in[IN_TWINS]) = twins;
}

static bool reads(const struct op *op, tensor_id tensor) {
    for (int i = 0; i < OP_INPUTS; i++)
        if (op->in[i] == tensor) return true;
    return false;
}

/* Moving gradients to other positions is harmless if only the data direction and the bias read them afterwards. */
static void go_back_by_id(const struct program *program, const struct op *forward, struct op *filter) {
    struct op *data = NULL;
    for (struct op *op = filter + 1; op < program->ops + program->op_count; op++) {
        if (!reads(op, filter->in[1]) || (op->kind == OP_SUM && op->width == filter->conv.filters)) continue;
        if (data || !takes_list(op, OP_CONV_DATA) || op->in[1] != forward->in[1]) return;
        data = op;
    }
    run_by_id(program, filter, forward->out[OUT_SCRATCH]);
    if (data) run_by_id(program, data, forward->out[OUT_SCRATCH]);
}

static void go_forward_by_id(struct program *program, struct op *forward) {
    struct lookup lookup = program_find_lookup(program, forward);
    if (!lookup.table) return;
    size_t scratch = TWINS_SCRATCH * size_of(program, forward->in[0]) / (size_t)forward->conv.channels;
    if (scratch > (size_t)(INT_MAX / program->rows)) return;
    forward->in[IN_IDS] = lookup.ids;
    forward->in[IN_ID_MAP] = lookup.map;
    run_by_id(program, forward, program_rows(program, scratch, 0));

    for (struct op *op = forward; op < program->ops + program->op_count; op++)
        if (takes_list(op, OP_CONV_FILTER) && op->in[0] == forward->in[0] &&
            op->in[IN_LAST_STEP] == forward->in[IN_LAST_STEP] && op->out[0] == program->tensors[forward->in[1]].sum)
            go_back_by_id(program, forward, op);
}

wick_status cpu_take_ids_once(struct program *program) {
    program_trace(program);
    for (struct op *op = program->ops; op < program->ops + program->op_count; op++)
        if (takes_list(op, OP_CONV_FORWARD)) go_forward_by_id(program, op);
    return program->status;
}
