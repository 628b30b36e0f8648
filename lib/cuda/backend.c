/* The GPU back end's table: preparing a program, and running jobs of it. step.h says which file does what. */
#include "cuda/link.h"
#include "cuda/step.h"
#include "cuda/vendor.h"

#include <string.h>

/* A module is shared, so its limit is set to the card's and not to this stage's need. */
static wick_status allow_shared_memory(const struct card *card, const struct stage *stage) {
    enum { WITHOUT_ASKING = 48 << 10 };
    if (stage->shared_floats * sizeof(float) <= WITHOUT_ASKING) return WICK_OK;
    return CU(cuFuncSetAttribute, stage->kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, card->shared_bytes);
}

static wick_status compile_stage(struct step *step, struct stage *stage) {
    char *source;
    if (stage->method == BY_VENDOR) return WICK_OK;
    TRY(generate_stage(step, stage, &source));
    wick_status status = module_get(step->queue->card, source, &stage->module);
    free(source);
    TRY(status);
    TRY(module_kernel(stage->module, "stage", &stage->kernel));
    return allow_shared_memory(step->queue->card, stage);
}

/* Tensors that share memory cannot be in use at once, so overlaying them makes separate branches take turns. That is
 * no loss where each kernel fills the card. But a small step lives on running branches side by side, and has little
 * memory to save. */
static wick_status plan_arena(struct program *program) {
    enum { SMALL_ARENA = 16 << 20 };
    program->keep_apart = !program->frugal;
    TRY(program_plan(program, program->rows, POOL_ALIGNMENT));
    if (!program->keep_apart || program->arena_bytes <= SMALL_ARENA) return WICK_OK;
    program->keep_apart = false;
    return program_plan(program, program->rows, POOL_ALIGNMENT);
}

static wick_status prepare_step(struct step *step) {
    TRY(choose_stages(step));
    for (int i = 0; i < step->stage_count; i++) TRY(compile_stage(step, &step->stages[i]));
    TRY(plan_arena(step->program));
    assign_lanes(step);
    TRY(prepare_update(step));
    if (step->queue->card->link && step->program->mode != MODE_PREDICT) plan_exchanges(step);
    return WICK_OK;
}

static wick_status prepare(struct queue *queue, struct program *program) {
    struct step *step = program->plan = NEW(struct step, 1);
    if (!step) return failure();
    step->queue = cuda_queue_of(queue);
    step->program = program;
    TRY(card_enter(step->queue->card));
    wick_status status = prepare_step(step);
    card_leave();
    return status;
}

static void release(struct queue *queue, struct program *program) {
    struct step *step = program->plan;
    struct card *card = cuda_queue_of(queue)->card;
    if (!step) return;
    if (!card_enter(card)) {
        forget_graphs(step);
        for (int i = 0; i < program->op_count; i++) vendor_release(step->queue, &program->ops[i]);
        for (int i = 0; i < step->stage_count; i++) module_release(card, step->stages[i].module);
        module_release(card, step->update);
        card_leave();
    }
    if (step->exchanges.bucket_count) forget_exchanges(step);
    free_stages(step);
    free(step->parts);
    free(step);
    program->plan = NULL;
}

static wick_status send_control(const struct step *step, const struct job *job) {
    struct control control = {job->first,  job->partial, job->order,
                              job->scales, job->draws,   .optimizer = job->optimizer};
    size_t feed_bytes = (size_t)step->program->feed_count * sizeof *job->feeds;
    memcpy(control.feeds, job->feeds, feed_bytes);
    return queue_write(&step->queue->base, (float *)job->arena + step->control_offset, &control,
                       offsetof(struct control, feeds) + feed_bytes);
}

/* Each job is followed by a copy of the progress, and the host picks up the one from two jobs ago. Waiting for that
 * keeps the host from running far ahead, while the card still has two jobs to get on with. */
static wick_status look_in(struct cuda_queue *queue, const struct job *job, struct progress *seen) {
    int turn = (int)(queue->progress_copies % PROGRESS_COPIES);
    if (queue->progress_copies >= PROGRESS_COPIES) {
        TRY(CU(cuEventSynchronize, queue->progress_copied[turn]));
        *seen = queue->progress[turn];
    }
    TRY(CU(cuMemcpyDtoHAsync, &queue->progress[turn], (CUdeviceptr)job->progress, sizeof *seen, queue->stream));
    TRY(CU(cuEventRecord, queue->progress_copied[turn], queue->stream));
    queue->progress_copies++;
    return WICK_OK;
}

static wick_status run(struct queue *queue, struct program *program, const struct job *job, struct progress *seen) {
    TRY(card_enter(cuda_queue_of(queue)->card));
    wick_status status = send_control(program->plan, job);
    if (!status) status = run_steps(program->plan, job);
    if (!status && seen && job->progress) status = look_in(cuda_queue_of(queue), job, seen);
    card_leave();
    /* Whatever the cause, the other cards may now be waiting for this one. */
    return status && job->ranks && !job->ranks->has_failed ? fail(WICK_DEVICE_ERROR, "%s", wick_error()) : status;
}

const struct backend cuda_backend = {
    .open = card_open,
    .close = card_close,
    .connect = link_open,
    .open_queue = queue_open,
    .close_queue = queue_close,
    .prepare = prepare,
    .release = release,
    .run = run,
    .write = queue_write,
    .zero = queue_zero,
    .read = queue_read,
    .wait = queue_wait,
};
