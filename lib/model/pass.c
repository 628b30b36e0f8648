/* The loop over jobs. Each asks for its memory anew, because another process may have taken some since the last. */
#include "model/pass.h"
#include "base/os.h"
#include "base/random.h"
#include "program/print.h"

static const double quick_job_seconds = 0.02;

wick_status pass_open(struct pass *pass, wick_model *model, const wick_data *data, enum mode mode, int batch,
                      bool repeats) {
    *pass = (struct pass){.model = model, .next = model->passes, .mode = mode, .pace = 1};
    model->passes = pass;
    if (batch < 0) return fail(WICK_INVALID, "`batch_size` is %d, and must be at least 1", batch);
    TRY(dataset_open(&pass->set, model, data, mode));
    first_plan(pass, batch, repeats);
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
    let_go(model, &model->arena);
    let_go(model, &model->sums);
    let_go(model, &model->progress);
    dataset_close(&pass->set, model);
    free(pass->staging);
}

static wick_status start(const struct pass *pass) {
    wick_model *model = pass->model;
    struct progress progress = {.steps = model->info.steps};
    if (pass->mode == MODE_PREDICT) return WICK_OK;
    TRY(model->device->backend->zero(model->queue, model->sums.at, model->sums.bytes));
    return model->device->backend->write(model->queue, model->progress.at, &progress, sizeof progress);
}

static wick_status run_slice(struct pass *pass, struct program *program, struct slice slice, struct progress *seen) {
    wick_model *model = pass->model;
    int end = slice.first + slice.steps * slice.rows;
    struct feed feeds[MAX_FEEDS];
    struct job job = {.steps = slice.steps, .weights = model->weights->device.at, .arena = model->arena.at};
    if (pass->mode != MODE_PREDICT) {
        job.partial = pass->gradients_only || (end % pass->batch && end < pass->set.rows);
        job.sums = model->sums.at;
        job.progress = model->progress.at;
        job.moments = model->moments.device.at;
        job.optimizer = device_optimizer(model);
    }
    job.draws = (struct draws){random_key(model->seed, "draws"), model->info.steps + slice.first / pass->batch,
                               slice.first % pass->batch};
    model->weights->version += pass->mode == MODE_TRAIN;
    job.timed = pass->profile && !slice.first;
    double began = pass->watch ? os_seconds() : 0;
    TRY(supply_send(pass, slice, &job, feeds));
    TRY(model->device->backend->run(model->queue, program, &job, pass->mode == MODE_TRAIN ? seen : NULL));
    if (job.timed) program_print_times(program, job.steps, pass->profile);
    if (pass->watch) {
        if (os_seconds() - began < quick_job_seconds) pass->pace = MIN(2 * pass->pace, MOST_JOB_STEPS);
        pass->watch(pass->watcher, seen);
    }
    return supply_fetch(pass, slice, feeds);
}

static wick_status run_slices(struct pass *pass, const int *order, bool *started) {
    struct progress seen = {.steps = pass->model->info.steps};
    for (int first = 0; first < pass->set.rows && !seen.fault;) {
        struct booking booking;
        TRY(make_room(pass, order, first, &booking));
        if (!first) TRY(start(pass));
        *started = true;
        TRY(run_slice(pass, booking.program, booking.slice, &seen));
        first += booking.slice.steps * booking.slice.rows;
    }
    return WICK_OK;
}

wick_status pass_run(struct pass *pass, const int *order, struct progress *progress) {
    wick_model *model = pass->model;
    bool started = false;
    wick_status status = run_slices(pass, order, &started);
    if (!started || pass->mode == MODE_PREDICT) return status;

    /* Even after a failure, the model must know how many updates its weights have had. */
    struct kept_error error = keep_latest_error();
    wick_status read = model->device->backend->read(model->queue, progress, model->progress.at, sizeof *progress);
    if (!read && pass->mode == MODE_TRAIN) model->info.steps = progress->steps;
    if (status) restore_error(&error);
    return status ? status : read;
}

void pass_metrics(const struct pass *pass, const double *totals, wick_metrics *metrics) {
    const wick_model *model = pass->model;
    *metrics = (wick_metrics){0};
    for (int i = 0; i < model->output_count; i++, totals += TALLIES_PER_OUTPUT) {
        const wick_output_opts *opts = &model->outputs[i].opts;
        double items = dataset_items(&pass->set, model, i, NULL, 0, pass->set.rows);
        metrics->outputs[i].loss = totals[TALLY_LOSS] / pass->set.rows;
        metrics->outputs[i].accuracy =
            opts->loss >= WICK_BINARY_CROSSENTROPY ? totals[TALLY_HITS] / MAX(items, 1) : NAN;
        metrics->loss += opts->weight * metrics->outputs[i].loss;
    }
}
