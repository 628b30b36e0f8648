/* The loop over jobs. Each asks for its memory anew, because another process may have taken some since the last. */
#include "model/pass.h"
#include "base/random.h"

#include <string.h>

wick_status pass_open(struct pass *pass, wick_model *model, struct errand errand) {
    *pass = (struct pass){.mode = errand.mode};
    TRY(need_idle(model));
    pass->learning_rate = model->optimizer.learning_rate;
    pass->model = model;
    pass->ranks = errand.mode == MODE_PREDICT ? NULL : model->device->ranks;
    pass->next = model->passes;
    model->passes = pass;
    TRY(source_open(pass, errand));
    first_plan(pass, errand.repeats);
    return WICK_OK;
}

void pass_close(struct pass *pass) {
    wick_model *model = pass->model;
    if (!model) return;
    struct pass **link = &model->passes;
    while (*link != pass) link = &(*link)->next;
    *link = pass->next;
    if (!pass->has_shrunk) model->said_plans[pass->mode] = (struct phrase){""}; /* the next shortage is news again */

    let_go(model, &pass->data);
    let_go_of_step(model);
    source_close(pass);
    free(pass->staging);
}

wick_status start_progress(wick_model *model, const struct tally *tally) {
    struct progress progress = {.steps = model->info.steps};
    memcpy(progress.totals, tally->totals, sizeof progress.totals);
    TRY(model->device->backend->zero(model->queue, model->sums.at, model->sums.bytes));
    return model->device->backend->write(model->queue, model->progress.at, &progress, sizeof progress);
}

wick_status finish_progress(wick_model *model, enum mode mode, struct tally *tally) {
    struct progress progress;
    TRY(model->device->backend->read(model->queue, &progress, model->progress.at, sizeof progress));
    memcpy(tally->totals, progress.totals, sizeof tally->totals);
    if (mode == MODE_TRAIN && progress.steps != model->info.steps) {
        store_clear(&model->average_changes); /* They were changes from the statistics before. */
        supersede_latest_weights(model);
    }
    if (mode == MODE_TRAIN) model->info.steps = progress.steps;
    if (!progress.fault) return WICK_OK;
    return fail(WICK_DIVERGED, "the loss or a gradient is NaN or infinite. The weights are those before that step. Try "
                               "a lower learning rate, `clip_norm`, or data nearer to 1 in size");
}

wick_status run_job(wick_model *model, struct program *program, struct job *job, struct progress *seen) {
    struct arena_use use = {program, model->weights->version};
    job->weights = model->weights->device.at;
    job->arena = model->arena.at;
    job->arena_is_kept = model->arena_use.program == program && model->arena_use.weights_version == use.weights_version;
    if (program->mode != MODE_PREDICT) {
        job->sums = model->sums.at;
        job->progress = model->progress.at;
        job->moments = model->moments.device.at;
    }
    model->weights->version += program->mode == MODE_TRAIN && !job->partial;
    if (job->ranks) model->shared_version = model->weights->version;
    model->arena_use.program = NULL;
    TRY(model->device->backend->run(model->queue, program, job, seen));
    model->arena_use = use;
    return WICK_OK;
}

static wick_status run_timed(struct pass *pass, struct program *program, struct job *job, struct progress *seen) {
    job->timeline = timeline_new(program);
    wick_status status = job->timeline ? run_job(pass->model, program, job, seen) : failure();
    if (!status && pass->profile) timeline_print(job->timeline, job->steps, pass->profile);
    if (!status && pass->trace) status = timeline_write(job->timeline, pass->model->device->name, pass->trace);
    pass->trace = NULL;
    free(job->timeline);
    return status;
}

/* One call of pass_run(). */
struct walk {
    struct tally *tally;
    int place;            /* of the next row, in the pass */
    long long first_step; /* the number that the pass's first batch has, or had, among the model's steps */
    struct progress seen;
};

/* Each process has its own plan and pace, so all take as many steps as the one that would take fewest. */
static wick_status share_job(const struct pass *pass, struct slice *slice, struct job *job) {
    int64_t fewest = -slice->steps;
    if (!pass->ranks || !slice->ends_batch) return WICK_OK;
    TRY(ranks_most(pass->ranks, RUNNING, &fewest, 1));
    job->steps = slice->steps = (int)-fewest;
    job->ranks = pass->ranks;
    job->is_idle = slice->is_idle;
    return WICK_OK;
}

static wick_status run_slice(struct pass *pass, struct program *program, struct slice *slice, struct walk *walk) {
    wick_model *model = pass->model;
    struct feed feeds[MAX_FEEDS];
    struct job job = {.steps = slice->steps};
    if (pass->mode != MODE_PREDICT) {
        job.partial = pass->gradients_only || !slice->ends_batch;
        job.optimizer = device_optimizer(model);
        job.optimizer.learning_rate = pass->learning_rate;
    }
    job.draws = (struct draws){random_key(model->seed, "draws"), walk->first_step + walk->place / pass->batch,
                               slice->first % pass->batch};
    TRY(supply_send(pass, *slice, &job, feeds));
    TRY(share_job(pass, slice, &job));
    struct progress *seen = pass->mode == MODE_TRAIN || pass->steer ? &walk->seen : NULL;
    bool is_timed = (pass->profile || pass->trace) && !walk->place && is_first_rank(pass->ranks);
    TRY(is_timed ? run_timed(pass, program, &job, seen) : run_job(model, program, &job, seen));
    return supply_fetch(pass, *slice, feeds);
}

static wick_status run_next(struct pass *pass, struct walk *walk) {
    wick_model *model = pass->model;
    struct booking booking;
    int first;
    ranks_nest(pass->ranks, 1);
    wick_status status = source_reach(pass, walk->place, &first);
    ranks_nest(pass->ranks, -1);
    TRY(status);
    TRY(make_room(pass, first, &booking));
    if (!pass->is_running && pass->mode != MODE_PREDICT) TRY(start_progress(model, walk->tally));
    pass->is_running = true;
    TRY(run_slice(pass, booking.program, &booking.slice, walk));

    /* The other processes' shares count too. */
    struct slice slice = booking.slice;
    int rows = slice.first + slice.rows - first;
    if (slice.ends_batch) rows = MIN(slice.steps * pass->batch - first % pass->batch, pass->set.rows - first);
    walk->place += rows;
    for (int i = 0; pass->mode != MODE_PREDICT && i < model->output_count; i++)
        walk->tally->items[i] += dataset_items(&pass->set, model, i, pass->order, first, rows);
    return WICK_OK;
}

/* A pass stops only between batches, and then if any process wants to. */
static wick_status run_jobs(struct pass *pass, struct walk *walk) {
    TRY(compare_passes(pass, walk->place));
    while (walk->place < pass->rows) {
        if (walk->place % pass->batch == 0) {
            int64_t stops = walk->seen.fault ||
                            (pass->steer && !pass->steer(pass->helm, pass, walk->place / pass->batch, &walk->seen));
            TRY(ranks_most(pass->ranks, STEERING, &stops, 1));
            if (stops) break;
        }
        TRY(run_next(pass, walk));
    }
    return WICK_OK;
}

wick_status pass_run(struct pass *pass, struct tally *tally) {
    wick_model *model = pass->model;
    long long steps_done = pass->mode == MODE_TRAIN ? tally->rows / pass->batch : 0;
    struct walk walk = {tally, tally->rows, model->info.steps - steps_done, .seen.steps = -1};
    wick_status status = run_jobs(pass, &walk);
    if (pass->ranks) /* before waiting for a device that may itself be waiting for theirs */
        status = ranks_meet(pass->ranks, (struct ballot){RETURNING, .status = status});
    bool has_run = pass->is_running;
    pass->is_running = false;
    tally->rows = walk.place;
    if (!has_run || pass->mode == MODE_PREDICT) return status;
    if (!status) return finish_progress(model, pass->mode, tally);

    /* Even after a failure, the model must know how many updates its weights have had. */
    struct kept_error error = keep_latest_error();
    bool has_diverged = finish_progress(model, pass->mode, tally) == WICK_DIVERGED;
    if (has_diverged && !(pass->ranks && pass->ranks->ended.status)) return WICK_DIVERGED; /* that came first */
    restore_error(&error);
    return status;
}

void tally_metrics(const wick_model *model, const struct tally *tally, wick_metrics *metrics) {
    *metrics = (wick_metrics){0};
    for (int i = 0; i < model->output_count; i++) {
        const wick_output_opts *opts = &model->outputs[i].opts;
        const double *totals = tally->totals + i * TALLIES_PER_OUTPUT;
        metrics->outputs[i].loss = totals[TALLY_LOSS] / tally->rows;
        metrics->outputs[i].accuracy =
            opts->loss >= WICK_BINARY_CROSSENTROPY ? totals[TALLY_HITS] / MAX(tally->items[i], 1) : NAN;
        metrics->loss += opts->weight * metrics->outputs[i].loss;
    }
}
