/* Steps as CUDA graphs. Launching a kernel costs the host more than a small one costs the card, so whole steps are
 * recorded once and replayed. While recording, stages that do not depend on each other go to different streams, here
 * called lanes, and the graph then lets them run side by side. */
#include "cuda/step.h"

enum { EVENTS_PER_LANE = (QUEUE_EVENTS - 1) / LANES };

/* ---- What must wait for what ---- */

/* By bytes, not by name: the planner gives the same memory to tensors that the list never needs together. */
static bool overlap(const struct program *program, tensor_id first, tensor_id second) {
    const struct tensor *a = &program->tensors[first], *b = &program->tensors[second];
    bool same_memory = in_arena(a) ? in_arena(b) : a->kind == TENSOR_SUM && b->kind == TENSOR_SUM;
    return same_memory && a->offset < b->offset + tensor_extent(b, program->rows) &&
           b->offset < a->offset + tensor_extent(a, program->rows);
}

static bool touches(const struct program *program, const struct op *op, tensor_id tensor) {
    bool found = false;
    for (int i = 0; i < OP_INPUTS && tensor; i++) found |= overlap(program, op->in[i], tensor);
    for (int i = 0; i < OP_OUTPUTS && tensor; i++) found |= overlap(program, op->out[i], tensor);
    return found;
}

static bool disturbs(const struct program *program, const struct op *writer, const struct op *other) {
    if (is_whole_lstm(writer) && is_whole_lstm(other)) return true; /* they share cuDNN's handle */
    bool found = writer->kind == OP_LSTM_BACKWARD && touches(program, other, writer->in[LSTM_MEMO]);
    for (int i = 0; i < OP_OUTPUTS; i++) found |= touches(program, other, writer->out[i]);
    return found;
}

static bool conflict(const struct program *program, const struct stage *first, const struct stage *second) {
    for (const struct op *a = first->ops; a < first->ops + first->op_count; a++)
        for (const struct op *b = second->ops; b < second->ops + second->op_count; b++)
            if (disturbs(program, a, b) || disturbs(program, b, a)) return true;
    return false;
}

static void follow(struct stage *stage, const struct stage *before) {
    for (int lane = 0; lane < LANES; lane++) stage->after[lane] = MAX(stage->after[lane], before->after[lane]);
}

/* Best is a lane whose last stage must be waited for anyway, and the latest such. Next is an empty lane. Failing both,
 * the stage queues behind the one that has had longest to finish. */
static int best_lane(const struct stage *stage, const struct stage *const last[LANES]) {
    int awaited = -1, empty = -1, oldest = -1;
    for (int lane = LANES - 1; lane >= 0; lane--) {
        if (!last[lane]) {
            empty = lane;
            continue;
        }
        if (stage->after[lane] == last[lane]->turn && (awaited < 0 || last[lane] > last[awaited])) awaited = lane;
        if (oldest < 0 || last[lane] < last[oldest]) oldest = lane;
    }
    if (awaited >= 0) return awaited;
    return empty >= 0 ? empty : oldest;
}

/* A stage waits for all those that are far before it, so that a long step need not compare every pair. */
void assign_lanes(struct step *step) {
    enum { MOST_OVERTAKEN = 32 };
    const struct stage *last[LANES] = {0};
    int distant[LANES] = {0};
    for (struct stage *stage = step->stages; stage < step->stages + step->stage_count; stage++) {
        if (stage - step->stages > MOST_OVERTAKEN) {
            follow(stage, stage - MOST_OVERTAKEN - 1);
            for (int lane = 0; lane < LANES; lane++)
                stage->after[lane] = distant[lane] = MAX(distant[lane], stage->after[lane]);
        }
        for (const struct stage *before = stage - MIN(stage - step->stages, MOST_OVERTAKEN); before < stage; before++)
            if (conflict(step->program, before, stage)) follow(stage, before);
        stage->lane = best_lane(stage, last);
        if (last[stage->lane]) follow(stage, last[stage->lane]);
        stage->turn = ++stage->after[stage->lane];
        last[stage->lane] = stage;
    }
}

/* ---- Recording ---- */

static CUstream stream_of(const struct cuda_queue *queue, int lane) {
    return lane ? queue->sides[lane - 1] : queue->stream;
}

/* A lane's events are used in turn. One that has been used again stands for a later stage, which is safe to wait for.
 */
static CUevent event_of(const struct cuda_queue *queue, int lane, int turn) {
    return queue->events[1 + lane * EVENTS_PER_LANE + turn % EVENTS_PER_LANE];
}

/* Makes a lane wait for the turns in `after`, but for those in `known`, which it has waited for already. */
static wick_status catch_up(const struct cuda_queue *queue, int lane, const int after[LANES], int known[LANES]) {
    for (int other = 0; other < LANES; other++) {
        if (other != lane && after[other] > known[other])
            TRY(CU(cuStreamWaitEvent, stream_of(queue, lane), event_of(queue, other, after[other]), 0));
        known[other] = after[other];
    }
    return WICK_OK;
}

/* Makes the stream of exchanges wait for the lanes' turns, and another stream wait for it. */
static wick_status await_lanes(const struct cuda_queue *queue, const int turns[LANES]) {
    for (int lane = 0; lane < LANES; lane++)
        if (turns[lane]) TRY(CU(cuStreamWaitEvent, queue->exchange, event_of(queue, lane, turns[lane]), 0));
    return WICK_OK;
}

static wick_status await_exchanges(const struct cuda_queue *queue, CUstream stream) {
    TRY(CU(cuEventRecord, queue->exchanged, queue->exchange));
    return CU(cuStreamWaitEvent, stream, queue->exchanged, 0);
}

/* A total counts as part of its stage. Nothing waits for a bucket until the update, so it overlaps the later stages. */
static wick_status record_exchanges(const struct step *step, const struct stage *stage, const struct job *job,
                                    const int ends[LANES], struct exchanged *done) {
    const struct cuda_queue *queue = step->queue;
    if (stage->method == BY_TOTAL) {
        TRY(await_lanes(queue, stage->after));
        TRY(exchange_total(step, stage, job, done, queue->exchange));
        TRY(await_exchanges(queue, stream_of(queue, stage->lane)));
        TRY(CU(cuEventRecord, event_of(queue, stage->lane, stage->turn), stream_of(queue, stage->lane)));
    }
    while (bucket_is_due(step, stage, done)) {
        TRY(await_lanes(queue, ends));
        TRY(exchange_bucket(step, job, done, queue->exchange));
    }
    return WICK_OK;
}

/* All lanes leave from the queue's own stream, and return to it for the update. */
static wick_status record_step(const struct step *step, const struct job *job) {
    const struct cuda_queue *queue = step->queue;
    int known[LANES][LANES] = {0}, ends[LANES] = {0};
    struct exchanged done = {0};
    TRY(CU(cuEventRecord, queue->events[0], queue->stream));
    for (const struct stage *stage = step->stages; stage < step->stages + step->stage_count; stage++) {
        CUstream stream = stream_of(queue, stage->lane);
        if (stage->lane && stage->turn == 1) TRY(CU(cuStreamWaitEvent, stream, queue->events[0], 0));
        TRY(catch_up(queue, stage->lane, stage->after, known[stage->lane]));
        TRY(launch_stage(step, stage, job, stream));
        TRY(CU(cuEventRecord, event_of(queue, stage->lane, stage->turn), stream));
        ends[stage->lane] = stage->turn;
        if (job->ranks) TRY(record_exchanges(step, stage, job, ends, &done));
    }
    if (job->ranks) TRY(await_exchanges(queue, queue->stream));
    TRY(catch_up(queue, 0, ends, known[0]));
    return launch_update(step, job);
}

static wick_status capture(const struct step *step, const struct job *job, int steps, CUgraphExec *replayable) {
    CUgraph graph = NULL;
    wick_status status = WICK_OK;
    TRY(CU(cuStreamBeginCapture, step->queue->stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    for (int i = 0; i < steps && !status; i++) status = record_step(step, job);
    CUresult ended = driver.cuStreamEndCapture(step->queue->stream, &graph); /* also after a failure */
    if (!status) status = driver_status(ended, "cuStreamEndCapture");
    if (!status) status = CU(cuGraphInstantiate, replayable, graph, 0);
    if (status) *replayable = NULL;
    if (graph) driver.cuGraphDestroy(graph);
    return status;
}

/* ---- Replaying ---- */

/* A graph that is still running is freed when it ends. */
void forget_graphs(struct step *step) {
    if (step->one_step) driver.cuGraphExecDestroy(step->one_step);
    if (step->many_steps) driver.cuGraphExecDestroy(step->many_steps);
    step->one_step = step->many_steps = NULL;
}

static bool same_addresses(const struct job *a, const struct job *b) {
    return a->arena == b->arena && a->weights == b->weights && a->moments == b->moments && a->sums == b->sums &&
           a->progress == b->progress && a->is_idle == b->is_idle;
}

/* In a timed job, waits for the card and ends the lap. */
static wick_status lap(const struct step *step, const struct job *job, const struct op *op) {
    if (job->timeline) TRY(CU(cuStreamSynchronize, step->queue->stream));
    timeline_lap(job->timeline, 0, op);
    return WICK_OK;
}

static wick_status launch_one_by_one(struct step *step, const struct job *job) {
    CUstream stream = step->queue->stream;
    struct exchanged done = {0};
    if (job->timeline) TRY(CU(cuStreamSynchronize, stream));
    timeline_restart(job->timeline);
    for (const struct stage *stage = step->stages; stage < step->stages + step->stage_count; stage++) {
        TRY(launch_stage(step, stage, job, stream));
        if (stage->method == BY_TOTAL) TRY(exchange_total(step, stage, job, &done, stream));
        TRY(lap(step, job, stage->ops));
        while (job->ranks && bucket_is_due(step, stage, &done)) {
            TRY(exchange_bucket(step, job, &done, stream));
            TRY(lap(step, job, NULL));
        }
    }
    TRY(launch_update(step, job));
    step->has_run = true;
    return lap(step, job, NULL);
}

/* A recording can fail through no fault of the step's: any thread of the process spoils it by waiting for the whole
 * card, as cuDNN and cuBLASLt do when a handle is freed. Nothing has run by then, so the job can go on without it.
 * Then the other processes must too. */
static wick_status try_capture(struct step *step, const struct job *job, int steps, CUgraphExec *graph) {
    int64_t missed = capture(step, job, steps, graph) != WICK_OK;
    if (missed && !step->missed_graph)
        device_log_own(step->queue->base.device,
                       "a step could not be recorded, so it runs kernel by kernel until it can: %s", wick_error());
    step->missed_graph |= missed;
    TRY(ranks_most(job->ranks, EXCHANGING, &missed, 1));
    if (missed && *graph) driver.cuGraphExecDestroy(*graph);
    if (missed) *graph = NULL;
    return WICK_OK;
}

/* A program's first step is launched kernel by kernel. The vendor's libraries need that, and a shape that never comes
 * again is spared the recording. */
wick_status run_steps(struct step *step, const struct job *job) {
    int left = job->steps;
    struct launch_plan plan = {job->timeline ? job->steps : !step->has_run, !same_addresses(job, &step->captured)};
    if (step->exchanges.bucket_count) TRY(agree_on_launch(step, job, &plan));
    if (plan.is_stale) {
        forget_graphs(step);
        step->captured = *job;
    }
    for (; left > job->steps - plan.plain_steps; left--) TRY(launch_one_by_one(step, job));
    while (left) {
        int steps = left >= LONG_GRAPH_STEPS ? LONG_GRAPH_STEPS : 1;
        CUgraphExec *graph = steps > 1 ? &step->many_steps : &step->one_step;
        if (!*graph) TRY(try_capture(step, job, steps, graph));
        if (!*graph) break;
        TRY(CU(cuGraphLaunch, *graph, step->queue->stream));
        left -= steps;
    }
    for (; left; left--) TRY(launch_one_by_one(step, job));
    return WICK_OK;
}
