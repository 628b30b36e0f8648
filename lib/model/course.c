#include "model/course.h"

#include <limits.h>

static wick_status check_count(const char *key, int count) {
    return count >= 0 ? WICK_OK : fail(WICK_INVALID, "`%s` is %d, and must be at least 1", key, count);
}

wick_status settle_fit(wick_fit_opts *opts) {
    static const char *const schedules[] = {"constant", "cosine", "exponential", "plateau", NULL};
    static const struct option options[] = {OPTION(wick_fit_opts, validation_split, OPTION_FRACTION),
                                            OPTION(wick_fit_opts, schedule, OPTION_CHOICE, .choices = schedules),
                                            OPTION(wick_fit_opts, decay, OPTION_FRACTION, .fallback = 0.5F),
                                            OPTION(wick_fit_opts, decay_epochs, OPTION_COUNT),
                                            OPTION(wick_fit_opts, min_delta, OPTION_AMOUNT),
                                            {0}};
    TRY(check_count("epochs", opts->epochs));
    TRY(check_count("warmup_steps", opts->warmup_steps));
    TRY(check_count("patience", opts->patience));
    if ((opts->decay != 0 || opts->decay_epochs) && opts->schedule < WICK_EXPONENTIAL)
        return fail(WICK_INVALID, "`decay` and `decay_epochs` need a `schedule` that is exponential or plateau");
    TRY(settle_options(options, opts));
    if (opts->validation && opts->validation_split > 0)
        return fail(WICK_INVALID, "there are both `validation` and `validation_split`; give one or the other");
    opts->epochs = MAX(MIN(opts->epochs, INT_MAX / 2), 1); /* INT_MAX means "until stopped" */
    return WICK_OK;
}

void course_begin(wick_model *model, wick_fit_opts *opts) {
    if (opts->resume) return;
    store_clear(&model->course.spare);
    model->course = (struct course){.epochs_before = opts->schedule || opts->warmup_steps ? model->info.epochs : 0};
    opts->epochs += model->info.epochs;
}

float course_rate(const wick_model *model, const wick_fit_opts *opts, int batch, int batches, bool *lasts) {
    int epochs = model->info.epochs - model->course.epochs_before, decays = epochs / opts->decay_epochs;
    double step = (double)epochs * batches + batch, warmup = opts->warmup_steps;
    double steps = (double)(opts->epochs - model->course.epochs_before) * batches;
    double factor = step < warmup ? (step + 1) / warmup : 1;
    *lasts = step >= warmup && opts->schedule != WICK_COSINE;
    if (opts->schedule == WICK_COSINE && step > warmup)
        factor = (1 + cos(M_PI * (step - warmup) / (steps - warmup))) / 2;
    if (opts->schedule == WICK_EXPONENTIAL) factor *= power_of(opts->decay, decays);
    if (opts->schedule == WICK_PLATEAU) factor *= power_of(opts->decay, model->course.cuts);
    return (float)(model->optimizer.learning_rate * factor);
}

static wick_status keep_best_weights(wick_model *model) {
    struct store *spare = &model->course.spare;
    spare->count = model->trainable;
    if (!spare->host) spare->host = NEW(float, spare->count);
    if (!spare->host) return failure();
    TRY(store_read(model, model->weights, 0, spare->count, spare->host));
    model->course.has_spare = true;
    return WICK_OK;
}

wick_status course_judge(wick_model *model, const wick_fit_opts *opts, double loss) {
    struct course *course = &model->course;
    if (!opts->patience && opts->schedule != WICK_PLATEAU && !course->best_epoch) return WICK_OK;
    if (!course->best_epoch || loss < course->best_loss - opts->min_delta) {
        course->best_epoch = model->info.epochs;
        course->best_loss = isnan(loss) ? INFINITY : loss;
        course->has_spare = false;
        return opts->patience ? keep_best_weights(model) : WICK_OK;
    }
    if (opts->schedule == WICK_PLATEAU &&
        model->info.epochs - MAX(course->best_epoch, course->cut_epoch) >= opts->decay_epochs) {
        course->cuts++;
        course->cut_epoch = model->info.epochs;
    }
    return WICK_OK;
}

bool course_has_stalled(const wick_model *model, const wick_fit_opts *opts) {
    int best = model->course.best_epoch;
    return opts->patience && best && model->info.epochs - best >= opts->patience;
}

wick_status course_choose_weights(wick_model *model, bool best) {
    struct course *course = &model->course;
    if (!course->has_spare || !course->spare.host || course->is_swapped == best) return WICK_OK;
    float *own = NEW(float, model->trainable);
    if (!own || store_read(model, model->weights, 0, model->trainable, own) ||
        store_write(model, model->weights, 0, model->trainable, course->spare.host)) {
        free(own);
        return failure();
    }
    free(course->spare.host);
    course->spare.host = own;
    course->is_swapped = best;
    return WICK_OK;
}
