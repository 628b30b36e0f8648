/* Training: the loop over epochs, and what it reports. */
#include "base/os.h"
#include "model/course.h"
#include "model/pass.h"

#include <string.h>

enum { BAR_WIDTH = 24 };

static const double redraw_seconds = 0.1, quick_job_seconds = 0.02;

struct fit {
    wick_model *model;
    wick_fit_opts opts;
    struct pass train, validation;
    int batches; /* in an epoch */
    bool draws_bar;
    double next_draw; /* 0 until there has been one */

    /* While somebody waits for the bar or for a pause, jobs have only as many steps as are quickly done. */
    int pace;
    double job_began;

    /* The epoch under way, which may have been resumed at a later batch than its first. */
    int64_t first_step;
    int first_batch;
    double began;
};

static void draw_bar(struct fit *fit, const struct progress *seen, double now) {
    int done = (int)MAX(seen->steps - fit->first_step, 0), steps = fit->batches;
    double loss = 0;
    if (seen->steps < 0 || done <= fit->first_batch || now < fit->next_draw) return;
    fit->next_draw = now + redraw_seconds;

    char bar[BAR_WIDTH + 1] = "";
    for (int i = 0; i < BAR_WIDTH; i++) bar[i] = (int64_t)i * steps < (int64_t)done * BAR_WIDTH ? '#' : '.';
    for (int i = 0; i < fit->model->output_count; i++)
        loss += fit->model->outputs[i].opts.weight * seen->totals[i * TALLIES_PER_OUTPUT + TALLY_LOSS];
    device_log(fit->model->device, WICK_LOG_PROGRESS, "epoch %d/%d  [%s] %d/%d  loss %.4g  %.0f s left",
               fit->train.epoch, fit->opts.epochs, bar, done, steps, loss / ((double)done * fit->train.batch),
               (now - fit->began) * (steps - done) / (done - fit->first_batch));
}

static bool is_paused(const struct fit *fit) {
    return fit->opts.pause && *fit->opts.pause;
}

static bool steer(void *helm, struct pass *pass, int batch, const struct progress *seen) {
    struct fit *fit = helm;
    double now = os_seconds();
    if (pass->is_running)
        fit->pace = now - fit->job_began < quick_job_seconds ? MIN(2 * fit->pace, MOST_JOB_STEPS) : (fit->pace + 1) / 2;
    fit->job_began = now;
    pass->most_steps = fit->draws_bar || fit->opts.pause ? fit->pace : MOST_JOB_STEPS;
    if (pass->mode == MODE_TRAIN) {
        bool rate_lasts;
        pass->learning_rate = course_rate(fit->model, &fit->opts, batch, fit->batches, &rate_lasts);
        if (!rate_lasts) pass->most_steps = fit->pace = 1;
        if (fit->draws_bar) draw_bar(fit, seen, now);
    }
    return !is_paused(fit);
}

static void add_figure(char *line, const char *prefix, const char *output, const char *what, double value) {
    size_t used = strlen(line);
    snprintf(line + used, MESSAGE_BYTES - used, "  %s%s%s%s %.4g", prefix, output, *output ? "_" : "", what, value);
}

static void add_metrics(char *line, const wick_model *model, const char *prefix, const wick_metrics *metrics) {
    add_figure(line, prefix, "", "loss", metrics->loss);
    for (int i = 0; i < model->output_count; i++) {
        const wick_port *port = &model->output_ports[i];
        const char *name = model->output_count > 1 ? port->name : "";
        if (*name && port->loss) add_figure(line, prefix, name, "loss", metrics->outputs[i].loss);
        if (!isnan(metrics->outputs[i].accuracy))
            add_figure(line, prefix, name, "accuracy", metrics->outputs[i].accuracy);
    }
}

static void log_epoch(const struct fit *fit, const wick_epoch *epoch) {
    char line[MESSAGE_BYTES];
    snprintf(line, sizeof line, "epoch %d/%d  %.2f s", epoch->epoch, fit->opts.epochs, epoch->seconds);
    add_metrics(line, fit->model, "", epoch->train);
    if (epoch->validation) add_metrics(line, fit->model, "val_", epoch->validation);
    device_log(fit->model->device, WICK_LOG_NOTE, "%s", line);
}

static wick_status save_checkpoint(const struct fit *fit) {
    return fit->opts.checkpoint && wick_save(fit->model, fit->opts.checkpoint) ? fail_in("the checkpoint") : WICK_OK;
}

/* The checkpoint comes last, so that it has whatever the callback does to the model. */
static wick_status end_epoch(struct fit *fit, const struct tally *trained, const struct tally *validated, bool *go_on) {
    wick_model *model = fit->model;
    wick_metrics train, validation;
    bool rate_lasts;
    float rate = course_rate(model, &fit->opts, fit->batches - 1, fit->batches, &rate_lasts);
    int64_t nanoseconds = (int64_t)((os_seconds() - fit->began) * 1e9);
    TRY(ranks_most(model->device->ranks, ENDING_EPOCH, &nanoseconds, 1));
    wick_epoch epoch = {++model->info.epochs, (double)nanoseconds / 1e9, &train, validated->rows ? &validation : NULL,
                        rate};
    tally_metrics(model, trained, &train);
    if (epoch.validation) tally_metrics(model, validated, &validation);
    TRY(course_judge(model, &fit->opts, epoch.validation ? validation.loss : train.loss));
    if (!fit->opts.quiet) log_epoch(fit, &epoch);
    TRY(ranks_meet(model->device->ranks, (struct ballot){.topic = ENDING_EPOCH})); /* the callback may call wick */
    ranks_nest(model->device->ranks, 1);
    int64_t stops = fit->opts.on_epoch && !fit->opts.on_epoch(fit->opts.user, &epoch);
    ranks_nest(model->device->ranks, -1);
    TRY(ranks_most(model->device->ranks, ENDING_EPOCH, &stops, 1));
    *go_on = !stops;
    return save_checkpoint(fit);
}

/* What a pause left of the epoch, if this call divides the epoch as that one did. */
static struct tally take_paused(const struct fit *fit) {
    struct course *course = &fit->model->course;
    struct tally tally = course->paused;
    bool fits = course->rows == fit->train.rows && course->batch == fit->train.batch &&
                (tally.rows % course->batch == 0 || tally.rows == course->rows);
    if (tally.rows && !fits)
        device_log(fit->model->device, WICK_LOG_NOTE,
                   "wick: epoch %d was paused with %d rows in batches of %d, so it starts again", fit->train.epoch,
                   course->rows, course->batch);
    course->paused = (struct tally){0};
    course->rows = course->batch = 0;
    return fits ? tally : course->paused;
}

static wick_status run_epoch(struct fit *fit, bool *go_on) {
    wick_model *model = fit->model;
    fit->train.epoch = model->info.epochs + 1;
    struct tally trained = take_paused(fit), validated = {0};
    fit->first_batch = trained.rows / fit->train.batch;
    fit->first_step = model->info.steps - fit->first_batch;
    fit->began = os_seconds();

    wick_status status = pass_run(&fit->train, &trained);
    if (status == WICK_DIVERGED)
        return fail_in("training diverged in epoch %d, at step %lld", fit->train.epoch,
                       (long long)(model->info.steps - fit->first_step + 1));
    TRY(status);
    if (trained.rows == fit->train.rows && fit->validation.rows && pass_run(&fit->validation, &validated))
        return fail_in("the validation data");
    if (trained.rows == fit->train.rows && validated.rows == fit->validation.rows)
        return end_epoch(fit, &trained, &validated, go_on);

    model->course.paused = trained; /* Validation changes nothing, and so can start again. */
    model->course.rows = fit->train.rows;
    model->course.batch = fit->train.batch;
    *go_on = false;
    return WICK_OK;
}

static wick_status open_passes(struct fit *fit) {
    const wick_fit_opts *opts = &fit->opts;
    struct errand errand = {opts->data,       MODE_TRAIN,        opts->batch_size,
                            opts->epochs > 1, !opts->no_shuffle, opts->validation_split};
    TRY(pass_open(&fit->train, fit->model, errand));
    errand.data = opts->validation ? opts->validation : opts->data;
    errand.mode = MODE_EVALUATE;
    errand.shuffles = false;
    if ((opts->validation || opts->validation_split > 0) && pass_open(&fit->validation, fit->model, errand))
        return fail_in("the validation data");
    fit->train.steer = fit->validation.steer = steer;
    fit->train.helm = fit->validation.helm = fit;
    fit->train.profile = opts->profile;
    fit->train.trace = opts->trace;
    fit->batches = (int)divide_up((size_t)fit->train.rows, (size_t)fit->train.batch);
    return WICK_OK;
}

static wick_status end_run(const struct fit *fit) {
    wick_model *model = fit->model;
    const struct course *course = &model->course;
    if (course->rows) return save_checkpoint(fit); /* paused */
    if (!fit->opts.patience || !course->has_spare) return WICK_OK;
    TRY(course_choose_weights(model, true));
    if (!fit->opts.quiet && course->best_epoch < model->info.epochs)
        device_log(model->device, WICK_LOG_NOTE,
                   "wick: the loss was lowest in epoch %d, at %.4g, so those weights are kept", course->best_epoch,
                   course->best_loss);
    return save_checkpoint(fit);
}

/* The caller meant to go on from the file, and forgot to load it. */
static wick_status check_checkpoint(const struct fit *fit) {
    const wick_fit_opts *opts = &fit->opts;
    if (!opts->checkpoint || !is_first_rank(fit->model->device->ranks)) return WICK_OK;
    if (opts->resume && !fit->model->info.steps && !fit->model->was_saved && os_exists(opts->checkpoint))
        return fail(WICK_INVALID,
                    "%s exists, and this untrained model would replace it; to resume, open that file with wick_load, "
                    "or else remove it",
                    opts->checkpoint);
    return wick_check_writable(opts->checkpoint);
}

static int64_t bits_of(float value) {
    int32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* With other options, a process would take other steps, or end with other weights. */
static wick_status compare_options(struct ranks *ranks, const wick_fit_opts *opts) {
    const struct fact facts[] = {{"`resume`", opts->resume, false},
                                 {"`epochs`", opts->epochs, true},
                                 {"`schedule`", opts->schedule, false},
                                 {"`warmup_steps`", opts->warmup_steps, true},
                                 {"`decay`", bits_of(opts->decay), false},
                                 {"`decay_epochs`", opts->decay_epochs, true},
                                 {"`patience`", opts->patience, true},
                                 {"`min_delta`", bits_of(opts->min_delta), false},
                                 {"whether there is validation", opts->validation || opts->validation_split > 0, false},
                                 {"whether there is a `checkpoint`", opts->checkpoint != NULL, false}};
    return ranks_compare(ranks, facts, COUNT_OF(facts));
}

static wick_status run_epochs(struct fit *fit) {
    wick_model *model = fit->model;
    bool go_on = true;
    TRY(open_passes(fit));
    if (check_checkpoint(fit)) return fail_in("the checkpoint");
    TRY(compare_options(model->device->ranks, &fit->opts)); /* so that none changes its course unless all can begin */
    course_begin(model, &fit->opts);
    while (go_on && model->info.epochs < fit->opts.epochs && !course_has_stalled(model, &fit->opts)) {
        TRY(course_choose_weights(model, false));
        TRY(run_epoch(fit, &go_on));
    }
    return end_run(fit);
}

static wick_status fit_model(wick_model *model, const wick_fit_opts *opts) {
    struct fit fit = {.model = model, .pace = 1};
    TRY(need_compiled(model));
    TRY(copy_sized_opts(&fit.opts, sizeof fit.opts, opts));
    if (model->fitting) return fail(WICK_INVALID, "wick_fit cannot be called from its own callback");
    TRY(settle_fit(&fit.opts));
    fit.draws_bar = !fit.opts.quiet && !fit.opts.no_bar && !fit.opts.profile && !fit.opts.trace;

    model->fitting = true;
    wick_status status = run_epochs(&fit);
    model->fitting = false;
    if ((status || is_paused(&fit)) &&
        fit.next_draw != 0) /* so that the caller's message does not run on from the bar */
        device_log(model->device, WICK_LOG_PROGRESS, "%s", "");
    pass_close(&fit.train);
    pass_close(&fit.validation);
    return status;
}

wick_status wick_fit_with(wick_model *model, const wick_fit_opts *opts) {
    return settle(model, RETURNING, fit_model(model, opts));
}
