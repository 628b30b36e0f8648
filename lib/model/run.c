/* The calls that take data through a model once, and change nothing: evaluate, predict, and gradients. */
#include "model/pass.h"

#include <limits.h>

wick_status wick_evaluate_with(wick_model *model, wick_metrics *metrics, const wick_run_opts *opts) {
    wick_run_opts run;
    TRY(need_compiled(model));
    TRY(copy_sized_opts(&run, sizeof run, opts));
    if (!metrics) return fail(WICK_INVALID, "`metrics` is NULL");

    struct pass pass;
    struct progress progress;
    wick_status status = pass_open(&pass, model, run.data, MODE_EVALUATE, run.batch_size, false);
    if (!status) status = pass_run(&pass, NULL, &progress);
    if (!status) pass_metrics(&pass, progress.totals, metrics);
    pass_close(&pass);
    return status;
}

wick_arrays *wick_predict_with(wick_model *model, const wick_run_opts *opts) {
    wick_run_opts run;
    wick_arrays *results = need_compiled(model) || copy_sized_opts(&run, sizeof run, opts) ? NULL : arrays_new();
    if (!results) return NULL;

    struct pass pass;
    wick_status status = pass_open(&pass, model, run.data, MODE_PREDICT, run.batch_size, false);
    if (!status) status = dataset_bind_results(&pass.set, model, results);
    if (!status) status = pass_run(&pass, NULL, NULL);
    pass_close(&pass);
    return arrays_unless(status, results);
}

static wick_status read_sums(const struct pass *pass, wick_metrics *metrics, wick_arrays *gradients) {
    wick_model *model = pass->model;
    struct store sums = {.device = model->sums};
    float tallies[TALLY_COUNT];
    double totals[TALLY_COUNT];
    TRY(store_read(model, &sums, 0, TALLY_COUNT, tallies));
    for (int i = 0; i < TALLY_COUNT; i++) totals[i] = tallies[i];
    if (metrics) pass_metrics(pass, totals, metrics);

    for (int i = 0; i < model->weight_count; i++) {
        const struct weight *weight = model->weight_list[i];
        if (has_gradient(weight))
            TRY(add_weight_array(model, &sums, TALLY_COUNT + weight->offset, weight->path, weight->shape, gradients));
    }
    return WICK_OK;
}

wick_arrays *wick_gradients(wick_model *model, wick_metrics *metrics, const wick_data *data) {
    wick_arrays *gradients = need_compiled(model) ? NULL : arrays_new();
    if (!gradients) return NULL;

    struct pass pass;
    struct progress progress;
    wick_status status = pass_open(&pass, model, data, MODE_TRAIN, INT_MAX, false);
    pass.gradients_only = true;
    if (!status) status = pass_run(&pass, NULL, &progress);
    if (!status) status = read_sums(&pass, metrics, gradients);
    pass_close(&pass);
    return arrays_unless(status, gradients);
}
