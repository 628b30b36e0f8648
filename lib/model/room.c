/* Fitting a pass into the memory there is. When that is short, wick first lets go of whatever the model holds and can
 * do without. Then it gives up, in this order: the kernels with large workspaces, keeping the data on the device, and
 * taking a batch all at once. None of them changes the result by more than rounding. */
#include "model/pass.h"

#include <string.h>

enum { MOST_JOB_ROWS = 1 << 15, MOST_STREAMED_BYTES = 4 << 20 };

/* ---- What a job needs ---- */

static void set_supply(struct pass *pass, enum supply supply) {
    size_t rows = supply == SUPPLY_STREAMED ? MOST_STREAMED_BYTES / MAX(supply_row_bytes(pass), 1) : MOST_JOB_ROWS;
    pass->supply = supply;
    pass->job_steps = (int)MAX(MIN(rows / (size_t)pass->batch, MOST_JOB_STEPS), 1);
}

void first_plan(struct pass *pass, bool repeats) {
    pass->part = pass->batch;
    pass->most_steps = MOST_JOB_STEPS;
    if (pass->model->device->backend->shares_host_memory)
        set_supply(pass, SUPPLY_IN_PLACE);
    else
        set_supply(pass, repeats && !pass->filling ? SUPPLY_RESIDENT : SUPPLY_STREAMED);
}

/* Where a process's share of a batch begins. It is rounded up, so that the first process always has rows. */
static int share_start(const struct ranks *ranks, int rank, int rows) {
    return (int)divide_up((size_t)rows * (size_t)rank, ranks ? (size_t)ranks->count : 1);
}

/* The next job: whole shares of batches while there are any, and otherwise one part of one. */
static struct slice next_slice(const struct pass *pass, int first) {
    int batch_start = first - first % pass->batch, left = pass->set.rows - batch_start;
    int rank = pass->ranks ? pass->ranks->rank : 0, batch = MIN(pass->batch, left);
    int begin = batch_start + share_start(pass->ranks, rank, batch);
    int end = batch_start + share_start(pass->ranks, rank + 1, batch);
    struct slice slice = {pass->order, MAX(first, begin), .steps = 1, .is_idle = begin == end};
    slice.rows = MIN(pass->part, end - slice.first);
    slice.ends_batch = slice.first + slice.rows == end;
    slice.is_whole = slice.rows == end - begin && batch == pass->batch;
    if (slice.is_whole) slice.steps = MIN(left / pass->batch, MIN(pass->most_steps, pass->job_steps));
    if (slice.is_idle) slice.first = batch_start, slice.rows = 1;
    return slice;
}

static bool updates(const struct pass *pass) {
    return pass->mode == MODE_TRAIN && !pass->gradients_only;
}

/* Moments that are on the device stay there, also for a pass that has no use for them. */
static size_t optimizer_bytes(const struct pass *pass, const struct program *program) {
    const struct store *moments = &pass->model->moments;
    size_t bytes = updates(pass) || moments->device.at ? pool_block_bytes(moments->count * sizeof(float)) : 0;
    if (pass->mode == MODE_PREDICT) return bytes;
    return bytes + pool_block_bytes(sums_bytes(program)) + pool_block_bytes(sizeof(struct progress));
}

/* Preparing the program makes the libraries' handles and loads the kernels, so those come before the pool's pages. If
 * it fails, the booking has only its slice and its data. */
static wick_status book(struct pass *pass, int first, struct booking *booking) {
    *booking = (struct booking){.slice = next_slice(pass, first)};
    booking->data = supply_bytes(pass, booking->slice);
    struct program head = {.mode = pass->mode, .rows = booking->slice.rows, .frugal = pass->frugal};
    TRY(model_program(pass->model, &pass->set.layout, head, &booking->program));
    if (booking->program->rows < head.rows) { /* at a limit on sizes, not on memory */
        pass->part = booking->program->rows;
        booking->slice = next_slice(pass, first);
        booking->data = supply_bytes(pass, booking->slice);
    }
    booking->weights = pool_block_bytes(pass->model->weights->count * sizeof(float));
    booking->optimizer = optimizer_bytes(pass, booking->program);
    booking->arena = pool_block_bytes(booking->program->arena_bytes);
    return WICK_OK;
}

static size_t total_bytes(const struct booking *booking) {
    return booking->weights + booking->optimizer + booking->arena + booking->data;
}

size_t model_room(const wick_model *model) {
    const struct holding holdings[] = {model->weights->device, model->moments.device, model->sums, model->progress,
                                       model->arena};
    size_t room = pool_room(model->device->pool);
    for (int i = 0; i < COUNT_OF(holdings); i++) room += pool_block_bytes(holdings[i].bytes);
    for (const struct pass *pass = model->passes; pass; pass = pass->next) room += pass->data.bytes;
    return room;
}

bool booking_fits(const wick_model *model, const struct booking *booking) {
    return total_bytes(booking) <= model_room(model);
}

/* ---- Taking it ---- */

static const char *largest_weight(const wick_model *model) {
    const struct weight *largest = NULL;
    for (int i = 0; i < model->weight_count; i++)
        if (!largest || wick_elements(model->weight_list[i]->shape) > wick_elements(largest->shape))
            largest = model->weight_list[i];
    return largest ? largest->path : "";
}

static const char *largest_layer(const struct program *program) {
    const char *layer = "";
    size_t most = 0;
    for (const struct op *op = program->ops; op < program->ops + program->op_count; op++)
        for (int i = 0; i < OP_OUTPUTS; i++) {
            const struct tensor *tensor = &program->tensors[op->out[i]];
            if (!in_arena(tensor) || tensor_extent(tensor, program->arena_rows) <= most) continue;
            most = tensor_extent(tensor, program->arena_rows);
            layer = op->layer;
        }
    return layer;
}

wick_status hold_state(wick_model *model, const struct program *program, bool updates) {
    TRY(initialize_weights(model));
    TRY(store_to_device(model, model->weights));
    if (program->mode == MODE_PREDICT) return WICK_OK;
    if (updates) TRY(store_to_device(model, &model->moments));
    TRY(hold(model, &model->sums, sums_bytes(program), BLOCK_MODEL));
    return hold(model, &model->progress, sizeof(struct progress), BLOCK_MODEL);
}

static wick_status hold_all(struct pass *pass, const struct booking *booking) {
    wick_model *model = pass->model;
    int rows = booking->slice.rows;
    if (hold_state(model, booking->program, updates(pass)))
        return fail_in("taking %s for the weights%s, the largest being \"%s\"",
                       bytes_phrase(booking->weights + booking->optimizer).text,
                       pass->mode == MODE_TRAIN ? " and the optimizer" : "", largest_weight(model));
    if (hold(model, &model->arena, booking->arena, BLOCK_MODEL))
        return fail_in("taking %s for the activations of %d row%s, the largest being those of layer \"%s\"",
                       bytes_phrase(booking->arena).text, rows, rows == 1 ? "" : "s", largest_layer(booking->program));
    return supply_hold(pass, booking->slice) ? fail_in("taking %s for the data", bytes_phrase(booking->data).text)
                                             : WICK_OK;
}

/* ---- Giving way ---- */

/* The model's other passes are between runs, and take again what they lose. The sums matter only once a run is on. */
static void let_go_of_spare(wick_model *model, bool running) {
    for (struct pass *pass = model->passes; pass; pass = pass->next) let_go(model, &pass->data);
    let_go(model, &model->arena);
    if (!running) let_go_of_step(model);
}

/* Makes the plan smaller than the booking that did not fit, if it can be. Trying a plan may mean compiling it, so
 * those that plainly cannot fit either are passed over. */
static bool shrink(struct pass *pass, const struct booking *booking) {
    size_t all = model_room(pass->model), room = all - MIN(booking->weights + booking->optimizer, all);
    size_t rows = (size_t)booking->slice.rows;
    if (pass->supply == SUPPLY_RESIDENT && (pass->frugal || booking->data > room)) {
        set_supply(pass, SUPPLY_STREAMED);
    } else if (!pass->frugal) {
        pass->frugal = true;
    } else if (pass->supply == SUPPLY_STREAMED && pass->job_steps > 1 && !pass->filling) {
        do pass->job_steps /= 2;
        while (pass->job_steps > 1 && booking->arena + supply_bytes(pass, booking->slice) > room);
    } else if (rows > 1 && !(booking->program && booking->program->couples_rows)) {
        size_t row_bytes = (booking->arena + supply_bytes(pass, booking->slice)) / rows, part = rows;
        do part = divide_up(part, 2);
        while (part > 1 && part * row_bytes > room);
        pass->part = (int)part;
    } else {
        return false;
    }
    pass->has_shrunk = true;
    return true;
}

struct phrase plan_phrase(const struct pass *pass) {
    struct phrase phrase = {""};
    char parts[48];
    snprintf(parts, sizeof parts, "batches go in parts of %d row%s", pass->part, pass->part == 1 ? "" : "s");
    if (pass->frugal) list_item(phrase.text, sizeof phrase.text, "kernels use small workspaces");
    if (pass->supply == SUPPLY_STREAMED) list_item(phrase.text, sizeof phrase.text, "the data stays on the host");
    if (pass->part < pass->batch) list_item(phrase.text, sizeof phrase.text, parts);
    return phrase;
}

/* Once, however many calls in a row come to the same plan. */
static void log_plan(const struct pass *pass, const char *cause) {
    struct phrase plan = plan_phrase(pass), *said = &pass->model->said_plans[pass->mode];
    if (strcmp(plan.text, said->text) == 0) return;
    *said = plan;
    device_log_own(pass->model->device, "memory is short, so %s (%s)", plan.text, cause);
}

static wick_status refuse(const struct pass *pass, const struct booking *booking) {
    const wick_device *device = pass->model->device;
    char least[MESSAGE_BYTES / 4] = "";
    size_t all = model_room(pass->model), room = all - MIN(booking->weights + booking->optimizer, all);
    size_t fitting =
        booking->program ? room / divide_up(booking->arena + booking->data + 1, (size_t)booking->slice.rows) : 0;
    if (fitting && booking->program->couples_rows && booking->slice.rows > 1)
        return fail(WICK_NO_MEMORY,
                    "out of memory on %s, %s. Batch norm needs a whole batch at once, so it cannot go in parts; a "
                    "batch of about %zu fits",
                    device->name, wick_error(), MAX(MIN(fitting, (size_t)booking->slice.rows) * 9 / 10, 1));
    if (booking->program)
        snprintf(least, sizeof least, ", as even one row at a time needs at least %s in all",
                 bytes_phrase(pool_footprint(device->pool, total_bytes(booking))).text);
    return fail(WICK_NO_MEMORY,
                "out of memory on %s, %s. No batch size fits%s; free some memory, allow wick more, or make the model "
                "or its rows smaller",
                device->name, wick_error(), least);
}

/* A model that cannot run stands in no other's way, and its next try is not split by the gaps of this one. */
static wick_status withdraw(wick_model *model) {
    struct kept_error error = keep_latest_error();
    store_to_host(model, model->weights);
    store_to_host(model, &model->moments);
    pool_trim(model->device->pool);
    restore_error(&error);
    return error.status;
}

wick_status make_room(struct pass *pass, int first, struct booking *booking) {
    struct kept_error cause;
    for (int shortages = 0;; shortages++) {
        unsigned refusals = pool_refusals();
        wick_status status = book(pass, first, booking);
        if (!status) status = hold_all(pass, booking);
        if (!status && shortages > 1) log_plan(pass, cause.message);
        if (status != WICK_NO_MEMORY) return status;

        /* The host or a library may do with the pages that the pool can spare, but gains nothing by a smaller plan. */
        bool in_pool = pool_refusals() != refusals;
        if (shortages && !in_pool) return status;
        if (shortages == 1) cause = keep_latest_error();
        let_go_of_spare(pass->model, pass->is_running);
        if (!in_pool) pool_trim(pass->model->device->pool);
        if (shortages && !shrink(pass, booking)) {
            refuse(pass, booking);
            return withdraw(pass->model);
        }
    }
}

wick_status foresee_room(struct pass *pass, struct booking *booking) {
    for (;;) {
        unsigned refusals = pool_refusals();
        wick_status status = book(pass, 0, booking); /* vetting cuDNN's engines borrows from the pool */
        bool is_short = status ? pool_refusals() != refusals : !booking_fits(pass->model, booking);
        if (!is_short) return status;
        if (!shrink(pass, booking)) return status ? refuse(pass, booking) : WICK_OK;
    }
}
