/* Rewriting a program so that its batch norms span all the processes. */
#include "ranks/span.h"

/* The op's moments become this process's own, and their readers get everybody's. Each OP_TOTAL also reads the one
 * before, so that no back end can change their order: it must be the same on all processes. */
static tensor_id add_total(struct program *program, const struct op *moments, tensor_id before) {
    struct op own = *moments;
    own.out[0] = program_tensor(program, program->tensors[moments->out[0]]);
    program->tensors[moments->out[0]].size = 2 * (2 * (size_t)moments->width + 1);
    program_add(program, own);
    program_add(program,
                (struct op){OP_TOTAL, .in = {own.out[0], before}, .out = {moments->out[0]}, own.layer, own.width});
    return moments->out[0];
}

wick_status program_span(struct program *program, const struct ranks *ranks) {
    struct op *ops = program->ops;
    int count = program->op_count;
    tensor_id latest = 0;
    if (!ranks || !program->couples_rows) return WICK_OK;
    program->ops = NULL;
    program->op_count = 0;
    for (struct op *op = ops; op < ops + count; op++) {
        /* Every process finds the same sums from the totals, and they must count once. */
        if (is_batch_op(op) && !is_first_rank(ranks)) op->out[2] = op->out[3] = 0;
        if (op->kind == OP_MOMENTS)
            latest = add_total(program, op, latest);
        else
            program_add(program, *op);
    }
    free(ops);
    return program->status;
}
