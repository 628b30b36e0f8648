/* Training: the loop over epochs, and what it reports. */
#include "base/os.h"
#include "base/random.h"
#include "model/pass.h"

#include <limits.h>
#include <string.h>

enum { BAR_WIDTH = 24 };

static const double redraw_seconds = 0.1;

struct fit {
    wick_model *model;
    wick_fit_opts opts;
    struct pass train, validation;
    int *order;
    int last_epoch;
    double next_draw; /* of the progress bar; 0 until there has been one */

    /* The epoch under way. */
    int64_t first_step;
    double began;
};

/* Fisher and Yates. An epoch's order follows from the seed and its number, so a resumed run has the same ones. */
static void shuffle(int *order, int rows, uint64_t seed, int epoch) {
    uint64_t key = random_bits(random_key(seed, "shuffle"), (uint64_t)epoch);
    for (int i = 0; i < rows; i++) {
        int other = random_below(key, (uint64_t)i, i + 1);
        order[i] = order[other];
        order[other] = i;
    }
}

static void draw_bar(void *watcher, const struct progress *seen) {
    struct fit *fit = watcher;
    const struct pass *pass = &fit->train;
    int done = (int)(seen->steps - fit->first_step);
    int steps = (int)divide_up((size_t)pass->set.rows, (size_t)pass->batch);
    double now = os_seconds(), loss = 0;
    if (done <= 0 || now < fit->next_draw) return;
    fit->next_draw = now + redraw_seconds;

    char bar[BAR_WIDTH + 1] = "";
    for (int i = 0; i < BAR_WIDTH; i++) bar[i] = (int64_t)i * steps < (int64_t)done * BAR_WIDTH ? '#' : '.';
    for (int i = 0; i < fit->model->output_count; i++)
        loss += fit->model->outputs[i].opts.weight * seen->totals[i * TALLIES_PER_OUTPUT + TALLY_LOSS];
    device_log(fit->model->device, WICK_LOG_PROGRESS, "epoch %d/%d  [%s] %d/%d  loss %.4g  %.0f s left",
               fit->model->info.epochs + 1, fit->last_epoch, bar, done, steps,
               loss / MIN((double)done * pass->batch, pass->set.rows), (now - fit->began) * (steps - done) / done);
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
    snprintf(line, sizeof line, "epoch %d/%d  %.2f s", epoch->epoch, fit->last_epoch, epoch->seconds);
    add_metrics(line, fit->model, "", epoch->train);
    if (epoch->validation) add_metrics(line, fit->model, "val_", epoch->validation);
    device_log(fit->model->device, WICK_LOG_NOTE, "%s", line);
}

static wick_status run_epoch(struct fit *fit, bool *go_on) {
    wick_model *model = fit->model;
    wick_metrics train, validation;
    wick_epoch epoch = {model->info.epochs + 1, 0, &train, fit->opts.validation ? &validation : NULL};
    struct progress progress;
    fit->first_step = model->info.steps;
    fit->began = os_seconds();

    if (fit->order) shuffle(fit->order, fit->train.set.rows, model->seed, epoch.epoch);
    TRY(pass_run(&fit->train, fit->order, &progress));
    if (progress.fault)
        return fail(
            WICK_DIVERGED,
            "training diverged in epoch %d, at step %lld: the loss or a gradient is NaN or infinite. The weights "
            "are those before that step. Try a lower learning rate, `clip_norm`, or data nearer to 1 in size",
            epoch.epoch, progress.steps - fit->first_step + 1);
    model->info.epochs++;
    pass_metrics(&fit->train, progress.totals, &train);
    if (epoch.validation) {
        TRY(pass_run(&fit->validation, NULL, &progress));
        pass_metrics(&fit->validation, progress.totals, &validation);
    }
    epoch.seconds = os_seconds() - fit->began;
    if (!fit->opts.quiet) log_epoch(fit, &epoch);
    *go_on = !fit->opts.on_epoch || fit->opts.on_epoch(fit->opts.user, &epoch);
    return WICK_OK;
}

static wick_status run_epochs(struct fit *fit) {
    wick_model *model = fit->model;
    const wick_fit_opts *opts = &fit->opts;
    bool repeats = opts->epochs > 1, go_on = true;
    TRY(pass_open(&fit->train, model, opts->data, MODE_TRAIN, opts->batch_size, repeats));
    if (opts->validation &&
        pass_open(&fit->validation, model, opts->validation, MODE_EVALUATE, opts->batch_size, repeats))
        return fail_in("the validation data");
    if (!opts->no_shuffle) {
        fit->order = NEW(int, fit->train.set.rows);
        if (!fit->order) return failure();
    }
    fit->train.watch = opts->quiet || opts->profile ? NULL : draw_bar;
    fit->train.watcher = fit;
    fit->train.profile = opts->profile;
    fit->last_epoch = model->info.epochs + MAX(opts->epochs, 1);
    while (go_on && model->info.epochs < fit->last_epoch) TRY(run_epoch(fit, &go_on));
    return WICK_OK;
}

wick_status wick_fit_with(wick_model *model, const wick_fit_opts *opts) {
    struct fit fit = {.model = model};
    TRY(need_compiled(model));
    TRY(copy_sized_opts(&fit.opts, sizeof fit.opts, opts));
    if (model->fitting) return fail(WICK_INVALID, "wick_fit cannot be called from its own callback");
    if (fit.opts.epochs < 0) return fail(WICK_INVALID, "`epochs` is %d, and must be at least 1", fit.opts.epochs);
    fit.opts.epochs = MIN(fit.opts.epochs, INT_MAX - 1 - model->info.epochs); /* INT_MAX means "until stopped" */

    model->fitting = true;
    wick_status status = run_epochs(&fit);
    model->fitting = false;
    if (status && fit.next_draw != 0) /* so that the caller's message does not run on from the bar */
        device_log(model->device, WICK_LOG_PROGRESS, "%s", "");
    pass_close(&fit.train);
    pass_close(&fit.validation);
    free(fit.order);
    return status;
}
