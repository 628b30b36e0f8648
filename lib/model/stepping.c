/* Training one step at a time, for a loop of the caller's own. */
#include "model/pass.h"

#include <limits.h>

static wick_status name_the_step(const wick_model *model, wick_status status) {
    return status == WICK_DIVERGED ? fail_in("training diverged at step %lld", (long long)model->info.steps + 1)
                                   : status;
}

wick_status wick_train_batch(wick_model *model, wick_metrics *metrics, const wick_data *data) {
    struct pass pass;
    struct tally tally = {0};
    wick_status status = pass_open(&pass, model, (struct errand){data, MODE_TRAIN, .batch = INT_MAX});
    if (!status) status = pass_run(&pass, &tally);
    if (!status && metrics) tally_metrics(model, &tally, metrics);
    pass_close(&pass);
    return settle(model, RETURNING, name_the_step(model, status));
}

/* The sums of moving averages are no gradients, so the caller does not get them. They wait here for the next step. */
static wick_status keep_average_changes(wick_model *model, const struct store *sums) {
    struct store *changes = &model->average_changes;
    changes->count = model->trainable - model->role_starts[WEIGHT_AVERAGE];
    if (!changes->count) return WICK_OK;
    if (!changes->host) changes->host = NEW(float, changes->count);
    if (!changes->host) return failure();
    return store_read(model, sums, TALLY_COUNT + model->role_starts[WEIGHT_AVERAGE], changes->count, changes->host);
}

static wick_status read_sums(wick_model *model, struct tally *tally, wick_arrays *gradients) {
    struct store sums = {.device = model->sums};
    float tallies[TALLY_COUNT];
    TRY(store_read(model, &sums, 0, TALLY_COUNT, tallies));
    for (int i = 0; i < TALLY_COUNT; i++) tally->totals[i] = tallies[i];
    for (int i = 0; i < model->weight_count; i++) {
        const struct weight *weight = model->weight_list[i];
        if (has_gradient(weight))
            TRY(add_weight_array(model, &sums, TALLY_COUNT + weight->offset, weight->path, weight->shape, gradients));
    }
    return keep_average_changes(model, &sums);
}

wick_arrays *wick_gradients(wick_model *model, wick_metrics *metrics, const wick_data *data) {
    wick_arrays *gradients = NULL;
    struct pass pass;
    struct tally tally = {0};
    wick_status status = pass_open(&pass, model, (struct errand){data, MODE_TRAIN, .batch = INT_MAX});
    pass.gradients_only = true;
    if (!status) status = pass_run(&pass, &tally);
    if (!status) gradients = arrays_new();
    if (!status) status = gradients ? read_sums(model, &tally, gradients) : failure();
    if (!status && metrics) tally_metrics(model, &tally, metrics);
    pass_close(&pass);
    return arrays_unless(settle(model, RETURNING, status), gradients);
}

static wick_status write_sums(wick_model *model, const wick_array *gradients, int count) {
    struct store sums = {.device = model->sums}, *changes = &model->average_changes;
    for (const wick_array *gradient = gradients; gradient < gradients + count; gradient++) {
        const struct weight *weight = find_weight(model, gradient->name);
        if (!weight) return failure();
        if (!has_gradient(weight))
            return fail(WICK_INVALID, "the weight \"%s\" is not trained, so it takes no gradient", weight->path);
        if (check_weight(weight, gradient)) return fail_in("the gradients");
        TRY(store_write(model, &sums, TALLY_COUNT + weight->offset, wick_elements(weight->shape), gradient->values));
    }
    if (!changes->host) return WICK_OK;
    return store_write(model, &sums, TALLY_COUNT + model->role_starts[WEIGHT_AVERAGE], changes->count, changes->host);
}

static wick_status apply_gradients(wick_model *model, const wick_array *gradients, int count) {
    struct program *program;
    struct tally tally = {0};
    struct job job = {.steps = 1, .feeds = &(struct feed){0}, .optimizer = device_optimizer(model)};
    TRY(model_program(model, NULL, (struct program){MODE_TRAIN, .rows = 1}, &program));
    if (hold_state(model, program, true) || hold(model, &model->arena, MAX(program->arena_bytes, 1), BLOCK_MODEL))
        return fail_in("taking memory for the weights and the optimizer");
    TRY(start_progress(model, &tally));
    TRY(write_sums(model, gradients, count));
    TRY(run_job(model, program, &job, NULL));
    return finish_progress(model, MODE_TRAIN, &tally);
}

wick_status wick_apply_gradients(wick_model *model, const wick_array *gradients, int count) {
    TRY(need_idle(model));
    TRY(check_list(gradients, count));
    if (model->is_part)
        return fail(WICK_INVALID, "a part of a model can only predict; give the gradients to the whole");
    wick_status status = apply_gradients(model, gradients, count);
    let_go_of_step(model);
    return name_the_step(model, status);
}
