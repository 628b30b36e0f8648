/* What a step exchanges with other processes: batch norm's totals, and the sums. The backward pass finishes the last
 * layers' gradients first, so the sums go in buckets from their end, each as soon as it is whole.
 *
 * All processes must make their exchanges in one order, though with other numbers of rows they have other stages. So
 * buckets follow from the weights alone, and the processes agree on how many totals come before each. */
#include "cuda/link.h"
#include "cuda/step.h"

enum { LEAST_BUCKET_FLOATS = 1 << 18 }; /* a smaller exchange is mostly latency */

static void find_last_writer(const struct step *step, struct bucket *bucket) {
    int totals = 0;
    for (int i = 0; i < step->stage_count; i++) {
        const struct stage *stage = &step->stages[i];
        totals += stage->method == BY_TOTAL;
        for (const struct op *op = stage->ops; op < stage->ops + stage->op_count; op++)
            for (int slot = 0; slot < OP_OUTPUTS; slot++) {
                const struct tensor *sum = &step->program->tensors[op->out[slot]];
                if (sum->kind != TENSOR_SUM || sum->offset < bucket->begin || sum->offset >= bucket->end) continue;
                bucket->last_stage = i;
                bucket->own_totals = totals;
            }
    }
}

/* MPI overlaps nothing, and so has one bucket, after all the stages. */
void plan_exchanges(struct step *step) {
    struct exchanges *all = &step->exchanges;
    struct link *link = step->queue->card->link;
    size_t end = TALLY_COUNT + step->program->trainable;
    size_t least = link->nccl ? MAX(end / MOST_BUCKETS + 1, LEAST_BUCKET_FLOATS) : SIZE_MAX;
    for (int part = 0, first = 0; part < step->part_count; part++) {
        size_t begin = part + 1 < step->part_count ? (size_t)step->parts[part].at : 0;
        if (begin && end - begin < least) continue;
        struct bucket *bucket = &all->buckets[all->bucket_count++];
        *bucket = (struct bucket){begin, end, first, part + 1 - first, .last_stage = step->stage_count - 1};
        if (link->nccl) find_last_writer(step, bucket);
        first = part + 1;
        end = begin;
    }
    if (!all->bucket_count) return;
    all->next = link->steps;
    link->steps = step;
}

void forget_exchanges(struct step *step) {
    struct step **at = &step->queue->card->link->steps;
    while (*at != step) at = &(*at)->exchanges.next;
    *at = step->exchanges.next;
}

/* NCCL also asks that all record a step together, and replay only what they recorded together. */
wick_status agree_on_launch(struct step *step, const struct job *job, struct launch_plan *plan) {
    enum { PLAIN_STEPS = MOST_BUCKETS, NEWEST, OLDEST, VALUES };
    struct exchanges *all = &step->exchanges;
    struct link *link = step->queue->card->link;
    int64_t values[VALUES] = {[PLAIN_STEPS] = plan->plain_steps,
                              [NEWEST] = plan->is_stale ? INT64_MAX : all->recording,
                              [OLDEST] = -all->recording};
    if (!job->ranks || !link->nccl) {
        *plan = (struct launch_plan){.plain_steps = job->steps};
        return WICK_OK;
    }
    for (int i = 0; i < all->bucket_count; i++) values[i] = all->buckets[i].own_totals;
    TRY(ranks_most(job->ranks, EXCHANGING, values, VALUES));
    for (int i = 0; i < all->bucket_count; i++) all->buckets[i].totals = (int)values[i];
    *plan = (struct launch_plan){(int)values[PLAIN_STEPS], values[NEWEST] != -values[OLDEST]};
    if (plan->is_stale) all->recording = ++link->recordings;
    return WICK_OK;
}

static wick_status exchange(const struct step *step, const struct job *job, float *at, size_t floats, bool doubles,
                            CUstream stream) {
    if (job->is_idle) TRY(CU(cuMemsetD32Async, (CUdeviceptr)at, 0, floats, stream));
    return link_add(step->queue->card->link, at, doubles ? floats / 2 : floats, doubles, stream);
}

wick_status exchange_total(const struct step *step, const struct stage *stage, const struct job *job,
                           struct exchanged *done, CUstream stream) {
    const struct tensor *total = &step->program->tensors[stage->ops->out[0]];
    done->totals++;
    return exchange(step, job, (float *)job->arena + total->offset, total->size, true, stream);
}

bool bucket_is_due(const struct step *step, const struct stage *latest, const struct exchanged *done) {
    const struct bucket *bucket = &step->exchanges.buckets[done->buckets];
    return done->buckets < step->exchanges.bucket_count && latest - step->stages >= bucket->last_stage &&
           done->totals >= bucket->totals;
}

wick_status exchange_bucket(const struct step *step, const struct job *job, struct exchanged *done, CUstream stream) {
    const struct bucket *bucket = &step->exchanges.buckets[done->buckets++];
    TRY(launch_combine(step, job, step->parts + bucket->first_part, bucket->part_count, false, stream));
    return exchange(step, job, job->sums + bucket->begin, bucket->end - bucket->begin, false, stream);
}
