/* The calls that take data through a model once, and change nothing: evaluate and predict. */
#include "model/pass.h"

static wick_status evaluate(wick_model *model, wick_metrics *metrics, const wick_run_opts *opts) {
    wick_run_opts run;
    TRY(need_compiled(model));
    TRY(copy_sized_opts(&run, sizeof run, opts));
    if (!metrics) return fail(WICK_INVALID, "`metrics` is NULL");

    struct pass pass;
    struct tally tally = {0};
    wick_status status = pass_open(&pass, model, (struct errand){run.data, MODE_EVALUATE, .batch = run.batch_size});
    if (!status) status = pass_run(&pass, &tally);
    if (!status) tally_metrics(model, &tally, metrics);
    pass_close(&pass);
    return status;
}

wick_status wick_evaluate_with(wick_model *model, wick_metrics *metrics, const wick_run_opts *opts) {
    return settle(model, RETURNING, evaluate(model, metrics, opts));
}

wick_arrays *wick_predict_with(wick_model *model, const wick_run_opts *opts) {
    wick_run_opts run;
    wick_arrays *results = need_compiled(model) || copy_sized_opts(&run, sizeof run, opts) ? NULL : arrays_new();
    if (!results) return NULL;

    struct pass pass;
    wick_status status = pass_open(&pass, model, (struct errand){run.data, MODE_PREDICT, .batch = run.batch_size});
    if (!status) status = dataset_bind_results(&pass.set, model, results);
    if (!status) status = pass_run(&pass, &(struct tally){0});
    pass_close(&pass);
    return arrays_unless(status, results);
}
