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

struct span {
    const struct ranks *ranks;
    tensor_id latest_total;
};

/* Every process finds the same sums from the totals, and they must count once. */
static void span_op(struct program *program, const struct op *op, void *context) {
    struct span *span = context;
    struct op own = *op;
    if (is_batch_op(op) && !is_first_rank(span->ranks)) own.out[2] = own.out[3] = 0;
    if (op->kind == OP_MOMENTS)
        span->latest_total = add_total(program, &own, span->latest_total);
    else
        program_add(program, own);
}

wick_status program_span(struct program *program, const struct ranks *ranks) {
    if (!ranks || !program->couples_rows) return WICK_OK;
    return program_replace_ops(program, span_op, &(struct span){.ranks = ranks});
}
