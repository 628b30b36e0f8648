/* Launching one step: each stage with the addresses of a job, and then combine and apply. */
#include "cuda/step.h"
#include "cuda/vendor.h"
#include "program/print.h"

#include <nvtx3/nvToolsExt.h>
#include <string.h>

static float *arena_at(const struct job *job, size_t offset) {
    return (float *)job->arena + offset;
}

static float *address_of(const struct program *program, const struct job *job, tensor_id id) {
    const struct tensor *tensor = &program->tensors[id];
    switch (tensor->kind) {
    case TENSOR_WEIGHT: return job->weights + tensor->offset;
    case TENSOR_SUM: return job->sums + tensor->offset;
    case TENSOR_ON_CHIP: return NULL;
    default: return arena_at(job, tensor->offset);
    }
}

union value {
    int number;
    void *address;
};

static union value value_of(const struct step *step, const struct job *job, struct argument argument) {
    const struct program *program = step->program;
    switch (argument.kind) {
    case ARG_NUMBER: return (union value){.number = argument.value};
    case ARG_SIZE: return (union value){.number = (int)size_of(program, argument.value)};
    case ARG_TENSOR: return (union value){.address = address_of(program, job, argument.value)};
    case ARG_CONTROL: return (union value){.address = arena_at(job, step->control_offset)};
    default: {
        size_t before = (size_t)argument.first_copy * size_of(program, argument.value);
        return (union value){.address = arena_at(job, step->copies[argument.value].offset + before)};
    }
    }
}

static wick_status launch_vendor(const struct step *step, const struct op *op, const struct job *job, CUstream stream) {
    struct addresses at;
    for (int i = 0; i < OP_INPUTS; i++) at.in[i] = address_of(step->program, job, op->in[i]);
    for (int i = 0; i < OP_OUTPUTS; i++) at.out[i] = address_of(step->program, job, op->out[i]);
    return vendor_run(step->queue, op, &at, stream);
}

static wick_status launch_own(const struct step *step, const struct stage *stage, const struct job *job,
                              CUstream stream) {
    union value values[stage->argument_count];
    void *arguments[stage->argument_count];
    for (int i = 0; i < stage->argument_count; i++) {
        values[i] = value_of(step, job, stage->arguments[i]);
        arguments[i] = &values[i];
    }
    return CU(cuLaunchKernel, stage->kernel, stage->blocks[0], stage->blocks[1], 1, stage->threads, 1, 1,
              stage->shared_floats * sizeof(float), stream, arguments, NULL);
}

/* Nsight shows the name beside whatever is launched or recorded inside the range. Without Nsight it does nothing. */
wick_status launch_stage(const struct step *step, const struct stage *stage, const struct job *job, CUstream stream) {
    nvtxRangePushA(stage_phrase(step->program, stage->ops).text);
    wick_status status = stage->method == BY_VENDOR ? launch_vendor(step, stage->ops, job, stream)
                                                    : launch_own(step, stage, job, stream);
    nvtxRangePop();
    return status;
}

/* ---- Combine and apply ---- */

enum { WHOLES = 3 }; /* the tallies, the gradients, and the changes of moving averages */

/* Takes `elements` from the end of the arena. */
static size_t extend_arena(struct program *program, size_t elements) {
    size_t offset = program->arena_bytes / sizeof(float);
    program->arena_bytes += round_up(elements * sizeof(float), POOL_ALIGNMENT);
    return offset;
}

static size_t most_update_blocks(const struct step *step) {
    return 8 * (size_t)step->queue->card->multiprocessors;
}

static struct part part_of(const struct step *step, size_t at, size_t size, struct copies copies, int *all_blocks) {
    size_t blocks = divide_up(size, UPDATE_THREADS / combine_team(copies.count));
    struct part part = {(long long)at, (long long)copies.offset, (int)size, copies.count,
                        .blocks = (int)MIN(blocks, most_update_blocks(step))};
    *all_blocks += part.blocks;
    return part;
}

/* Sums without copies are parts too: `combine` must look at every gradient. */
static wick_status add_part(struct step *step, tensor_id id) {
    const struct tensor *tensor = &step->program->tensors[id];
    struct copies *copies = &step->copies[id];
    struct part *part = APPEND(step->parts, step->part_count);
    if (!part) return failure();
    copies->offset = extend_arena(step->program, (size_t)copies->count * tensor->size);
    *part = part_of(step, tensor->offset, tensor->size, *copies, &step->combine_blocks);
    return WICK_OK;
}

static int last_first(const void *left, const void *right) {
    const struct part *a = left, *b = right;
    return (a->at < b->at) - (a->at > b->at);
}

wick_status prepare_update(struct step *step) {
    struct program *program = step->program;
    for (tensor_id id = 1; id < program->tensor_count; id++)
        if (program->tensors[id].kind == TENSOR_SUM) TRY(add_part(step, id));
    if (step->parts) qsort(step->parts, (size_t)step->part_count, sizeof *step->parts, last_first);
    size_t whole_blocks = step->queue->card->link ? WHOLES * most_update_blocks(step) : 0;
    step->squares_offset = extend_arena(program, MAX((size_t)step->combine_blocks, whole_blocks));
    step->control_offset = extend_arena(program, sizeof(struct control) / sizeof(float));
    TRY(module_get(step->queue->card,
                   "#define THREADS UPDATE_THREADS\n#define SLICED false\n#include \"cuda/kernels/update.cuh\"\n",
                   &step->update));
    TRY(module_kernel(step->update, "combine", &step->combine));
    return module_kernel(step->update, "apply", &step->apply);
}

static wick_status launch(CUfunction kernel, size_t blocks, void **arguments, CUstream stream) {
    return CU(cuLaunchKernel, kernel, blocks, 1, 1, UPDATE_THREADS, 1, 1, 0, stream, arguments, NULL);
}

/* A kernel's arguments have room for only so many parts. */
wick_status launch_combine(const struct step *step, const struct job *job, const struct part *parts, int count,
                           bool checks, CUstream stream) {
    struct job at = *job;
    float *control = arena_at(job, step->control_offset), *squares = arena_at(job, step->squares_offset);
    int training = checks;
    for (int first = 0; first < count; first += MAX_PARTS) {
        struct parts table = {0};
        int some = MIN(count - first, MAX_PARTS), blocks = 0;
        memcpy(table.items, parts + first, (size_t)some * sizeof *parts);
        for (int i = 0; i < some; blocks += table.items[i++].blocks) table.items[i].first_block = blocks;
        TRY(launch(step->combine, blocks,
                   (void *[]){&table, &control, &at.progress, &at.sums, &at.arena, &squares, &training}, stream));
        squares += blocks;
    }
    return WICK_OK;
}

/* Sums that come from all processes have no copies left, but must still be checked. Their parts do not depend on the
 * rows, so that the norm has the same bits everywhere. */
static wick_status check_wholes(const struct step *step, const struct job *job, int *blocks) {
    size_t trainable = step->program->trainable, gradients = MIN(trainable, (size_t)job->optimizer.first_average);
    size_t starts[WHOLES + 1] = {0, TALLY_COUNT, TALLY_COUNT + gradients, TALLY_COUNT + trainable};
    struct part wholes[WHOLES];
    *blocks = 0;
    if (step->program->mode != MODE_TRAIN) return WICK_OK;
    for (int i = 0; i < WHOLES; i++)
        wholes[i] = part_of(step, starts[i], starts[i + 1] - starts[i], (struct copies){0}, blocks);
    return launch_combine(step, job, wholes, WHOLES, true, step->queue->stream);
}

wick_status launch_update(const struct step *step, const struct job *job) {
    struct program *program = step->program;
    struct job at = *job;
    float *control = arena_at(job, step->control_offset), *squares = arena_at(job, step->squares_offset);
    int training = program->mode == MODE_TRAIN, square_count = step->combine_blocks;
    TRY(job->ranks ? check_wholes(step, job, &square_count)
                   : launch_combine(step, job, step->parts, step->part_count, training, step->queue->stream));
    size_t blocks = MIN(divide_up(program->trainable, UPDATE_THREADS), most_update_blocks(step));
    return launch(step->apply, MAX(blocks, 1),
                  (void *[]){&control, &at.progress, &at.sums, &at.weights, &at.moments, &program->trainable, &squares,
                             &square_count, &program->rows, &program->output_count, &training},
                  step->queue->stream);
}
