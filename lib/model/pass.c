/* The loop over jobs, and what wick does when memory is short. It gives up, in this order: the kernels with large
 * workspaces, keeping the data on the device, and taking a batch all at once. None of them changes the result by more
 * than rounding. Each job asks for its memory anew, because another process may have taken some since the last. */
#include "model/pass.h"
#include "base/os.h"

enum { MOST_JOB_STEPS = 256, MOST_JOB_ROWS = 1 << 15, MOST_STREAMED_BYTES = 4 << 20 };

static const double quick_job_seconds = 0.02;

static void set_supply(struct pass *pass, enum supply supply) {
    size_t rows = supply == SUPPLY_STREAMED ? MOST_STREAMED_BYTES / supply_row_bytes(pass) : MOST_JOB_ROWS;
    pass->supply = supply;
    pass->job_steps = (int)MAX(MIN(rows / (size_t)pass->batch, MOST_JOB_STEPS), 1);
}

wick_status pass_open(struct pass *pass, wick_model *model, const wick_data *data, enum mode mode, int batch,
                      bool repeats) {
    *pass = (struct pass){.model = model, .mode = mode, .pace = 1};
    if (batch < 0) return fail(WICK_INVALID, "`batch_size` is %d, and must be at least 1", batch);
    TRY(dataset_open(&pass->set, model, data, mode));
    pass->part = pass->batch = MIN(batch ? batch : DEFAULT_BATCH, pass->set.rows);
    if (model->device->backend->shares_host_memory)
        set_supply(pass, SUPPLY_IN_PLACE);
    else
        set_supply(pass, repeats ? SUPPLY_RESIDENT : SUPPLY_STREAMED);
    return WICK_OK;
}

void pass_close(struct pass *pass) {
    wick_model *model = pass->model;
    if (!model) return;
    let_go(model, &pass->data);
    let_go(model, &model->arena);
    let_go(model, &model->sums);
    let_go(model, &model->progress);
    dataset_close(&pass->set, model);
    free(pass->staging);
}

/* The next job: whole batches while there are any, and otherwise one part of one batch. */
static struct slice next_slice(const struct pass *pass, const int *order, int first) {
    int left = pass->set.rows - first, left_in_batch = MIN(pass->batch - first % pass->batch, left);
    int rows = MIN(pass->part, left_in_batch), most = pass->watch ? MIN(pass->pace, pass->job_steps) : pass->job_steps;
    return (struct slice){order, first, rows == pass->batch ? MIN(left / rows, most) : 1, rows};
}

/* What the model needs whatever the batch size. */
static wick_status hold_state(struct pass *pass, const struct program *program) {
    wick_model *model = pass->model;
    TRY(initialize_weights(model));
    if (store_to_device(model, &model->weights)) return fail_in("for the weights");
    if (pass->mode == MODE_PREDICT) return WICK_OK;
    if (pass->mode == MODE_TRAIN && !pass->gradients_only && store_to_device(model, &model->moments))
        return fail_in("for the optimizer's state");
    if (hold(model, &model->sums, sums_bytes(program), BLOCK_MODEL) ||
        hold(model, &model->progress, sizeof(struct progress), BLOCK_MODEL))
        return fail_in("for the gradients");
    return WICK_OK;
}

static const char *largest_layer(const struct program *program) {
    const char *layer = "";
    size_t most = 0;
    for (const struct op *op = program->ops; op < program->ops + program->op_count; op++)
        for (int i = 0; i < OP_OUTPUTS; i++) {
            const struct tensor *tensor = &program->tensors[op->out[i]];
            if (!in_arena(tensor) || tensor_extent(tensor, program->rows) <= most) continue;
            most = tensor_extent(tensor, program->rows);
            layer = op->layer;
        }
    return layer;
}

/* Makes the plan smaller by one step, if it can be. */
static bool shrink(struct pass *pass, int rows) {
    if (!pass->frugal)
        pass->frugal = true;
    else if (pass->supply == SUPPLY_RESIDENT)
        set_supply(pass, SUPPLY_STREAMED);
    else if (pass->supply == SUPPLY_STREAMED && pass->job_steps > 1)
        pass->job_steps /= 2;
    else if (rows > 1)
        pass->part = (rows + 1) / 2;
    else
        return false;
    let_go(pass->model, &pass->data);
    let_go(pass->model, &pass->model->arena);
    return true;
}

static void log_plan(const struct pass *pass, const char *cause) {
    char parts[64] = "";
    if (pass->part < pass->batch) snprintf(parts, sizeof parts, ", and batches go in parts of %d rows", pass->part);
    device_log(pass->model->device, WICK_LOG_NOTE, "wick: memory is short (%s), so kernels use small workspaces%s%s",
               cause, pass->supply == SUPPLY_STREAMED ? ", the data stays on the host" : "", parts);
}

/* Finds the largest job from `first` on for which there is memory, and takes that. */
static wick_status make_room(struct pass *pass, const int *order, int first, struct slice *slice,
                             struct program **program) {
    wick_model *model = pass->model;
    struct kept_error shortage;
    for (shortage.status = WICK_OK;;) {
        *slice = next_slice(pass, order, first);
        struct program head = {.mode = pass->mode, .rows = slice->rows, .frugal = pass->frugal};
        wick_status status = model_program(model, &pass->set.layout, head, program);
        if (!status && (*program)->rows < slice->rows) { /* at a limit on sizes, not on memory */
            pass->part = (*program)->rows;
            continue;
        }
        if (!status) TRY(hold_state(pass, *program));
        if (!status && hold(model, &model->arena, (*program)->arena_bytes, BLOCK_MODEL))
            status = fail_in("for the activations of %d row%s, the largest being those of layer \"%s\"", slice->rows,
                             slice->rows == 1 ? "" : "s", largest_layer(*program));
        if (!status && supply_hold(pass, *slice)) status = fail_in("for the data");
        if (!status && shortage.status) log_plan(pass, shortage.message);
        if (status != WICK_NO_MEMORY) return status;
        if (!shortage.status) shortage = keep_latest_error();
        if (!shrink(pass, slice->rows)) return status;
    }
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
    struct job job = {.steps = slice.steps, .weights = model->weights.device.at, .arena = model->arena.at};
    if (pass->mode != MODE_PREDICT) {
        job.partial = pass->gradients_only || (end % pass->batch && end < pass->set.rows);
        job.sums = model->sums.at;
        job.progress = model->progress.at;
        job.moments = model->moments.device.at;
        job.optimizer = device_optimizer(&model->optimizer);
    }
    double began = pass->watch ? os_seconds() : 0;
    TRY(supply_send(pass, slice, &job, feeds));
    TRY(model->device->backend->run(model->queue, program, &job, pass->mode == MODE_TRAIN ? seen : NULL));
    if (pass->watch) {
        if (os_seconds() - began < quick_job_seconds) pass->pace = MIN(2 * pass->pace, MOST_JOB_STEPS);
        pass->watch(pass->watcher, seen);
    }
    return supply_fetch(pass, slice, feeds);
}

static wick_status run_slices(struct pass *pass, const int *order, bool *started) {
    struct progress seen = {.steps = pass->model->info.steps};
    for (int first = 0; first < pass->set.rows && !seen.fault;) {
        struct slice slice;
        struct program *program;
        wick_status status = make_room(pass, order, first, &slice, &program);
        if (status == WICK_NO_MEMORY)
            return fail(status, "out of memory on %s %s. No batch size fits; free some memory, or raise the limit",
                        pass->model->device->name, wick_error());
        TRY(status);
        if (!first) TRY(start(pass));
        *started = true;
        TRY(run_slice(pass, program, slice, &seen));
        first += slice.steps * slice.rows;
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
