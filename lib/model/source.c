/* Where a pass's rows come from, and in what order: the caller's arrays, or a callback that fills each batch. */
#include "base/random.h"
#include "model/pass.h"

/* The row at that place of a shuffled order. It takes no memory however many rows there are: the place is two digits,
 * each of which in turn has a random function of the other added to it. That is Feistel's network, which is one to one.
 * A result that is past the last row goes through again. */
static int shuffled(uint64_t key, int rows, int place) {
    enum { ROUNDS = 4, LEAST_BASE = 32 };
    uint64_t base = MAX((uint64_t)sqrt(rows) + 1, LEAST_BASE), high = (unsigned)place / (unsigned)base,
             low = (uint64_t)place - high * base;
    do {
        for (uint64_t round = 0; round < ROUNDS; round++) {
            uint64_t sum = high + ((random_bits(key, low * ROUNDS + round) >> 32) * base >> 32);
            high = low;
            low = sum < base ? sum : sum - base;
        }
    } while (high * base + low >= (uint64_t)rows);
    return (int)(high * base + low);
}

/* Whatever is drawn for an epoch follows from the seed and its number, so a resumed run draws the same. */
static uint64_t epoch_key(const struct pass *pass, const char *purpose) {
    return random_bits(random_key(pass->model->seed, purpose), (uint64_t)pass->epoch);
}

static void list_rows(const struct pass *pass, int place, int count, int *rows) {
    uint64_t key = epoch_key(pass, "shuffle");
    for (int i = 0; i < count; i++) rows[i] = pass->shuffles ? shuffled(key, pass->rows, place + i) : place + i;
}

static wick_status check_callback(const wick_data *data, enum mode mode) {
    if (mode == MODE_PREDICT)
        return fail(WICK_INVALID, "wick_predict takes arrays, not a batch callback; call it for each batch");
    if (data->x[0].values || data->y[0].values || data->sample_weights[0].values)
        return fail(WICK_INVALID, "the data has both arrays and a batch callback; give one or the other");
    if (data->rows >= 1) return WICK_OK;
    return fail(WICK_INVALID, "the data has a batch callback, so its `rows` must say how many there are; it is %d",
                data->rows);
}

/* As in Keras, the rows are held out before any shuffling. */
static wick_status take_share(struct pass *pass, int rows, float held_out) {
    int held = (int)lround((double)held_out * rows);
    bool takes_held = held_out > 0 && pass->mode == MODE_EVALUATE;
    if (held_out > 0 && (held == 0 || held == rows))
        return fail(WICK_INVALID, "a `validation_split` of %g leaves none of the %d rows for %s", held_out, rows,
                    held ? "training" : "validation");
    pass->first_row = takes_held ? rows - held : 0;
    pass->rows = takes_held ? held : rows - held;
    return WICK_OK;
}

static wick_status make_filling(struct pass *pass) {
    struct filling *filling = pass->filling = NEW(struct filling, 1);
    if (!filling) return failure();
    pass->set.row_numbers = filling->rows = NEW(int, pass->batch);
    filling->seeds = NEW(uint64_t, pass->batch);
    return filling->rows && filling->seeds ? WICK_OK : failure();
}

wick_status source_open(struct pass *pass, struct errand errand) {
    const wick_data *data = pass->source = errand.data;
    if (errand.batch < 0) return fail(WICK_INVALID, "`batch_size` is %d, and must be at least 1", errand.batch);
    if (!data) return fail(WICK_INVALID, "the data is NULL");
    TRY(data->fill ? check_callback(data, pass->mode) : dataset_open(&pass->set, pass->model, data, pass->mode));
    TRY(take_share(pass, data->fill ? data->rows : pass->set.rows, errand.held_out));
    pass->batch = MIN(errand.batch ? errand.batch : DEFAULT_BATCH, pass->rows);
    pass->shuffles = errand.shuffles;
    if (data->fill) return make_filling(pass);

    dataset_narrow(&pass->set, pass->model, pass->first_row, pass->rows);
    if (pass->shuffles) pass->order = NEW(int, pass->rows);
    return pass->shuffles && !pass->order ? failure() : WICK_OK;
}

void source_close(struct pass *pass) {
    dataset_close(&pass->set, pass->model);
    free(pass->order);
    if (!pass->filling) return;
    free(pass->filling->rows);
    free(pass->filling->seeds);
    free(pass->filling);
}

/* The error is cleared first, to tell whether the callback has left one. */
static wick_status call_back(struct pass *pass, const wick_batch *batch) {
    struct kept_error before = keep_latest_error();
    pass->filling->data = (wick_data){0};
    restore_error(&(struct kept_error){0});
    pass->model->weights->filling = true;
    wick_status status = pass->source->fill(pass->source->user, batch, &pass->filling->data);
    pass->model->weights->filling = false;
    if (status) return fail(status, "%s", wick_error_status() ? wick_error() : "the callback failed");
    restore_error(&before);
    return WICK_OK;
}

static wick_status fill_batch(struct pass *pass, int place) {
    struct filling *filling = pass->filling;
    wick_batch batch = {pass->epoch, place / pass->batch, MIN(pass->batch, pass->rows - place), filling->rows,
                        filling->seeds};
    uint64_t key = epoch_key(pass, "rows");
    list_rows(pass, place, batch.count, filling->rows);
    for (int i = 0; i < batch.count; i++) {
        filling->rows[i] += pass->first_row;
        filling->seeds[i] = random_bits(key, (uint64_t)filling->rows[i]);
    }
    TRY(call_back(pass, &batch));

    wick_shape given = filling->data.x[0].shape;
    if (given.rank && given.size[0] != batch.count)
        return fail(WICK_INVALID, "it has %d rows, but %d were asked for", given.size[0], batch.count);
    return dataset_bind(&pass->set, pass->model, &filling->data, pass->mode);
}

wick_status source_reach(struct pass *pass, int place, int *place_in_set) {
    *place_in_set = pass->filling ? place % pass->batch : place;
    if (pass->order && !pass->is_running) list_rows(pass, 0, pass->rows, pass->order);
    if (!pass->filling || *place_in_set || !fill_batch(pass, place)) return WICK_OK;
    return fail_in("the callback's batch %d", place / pass->batch);
}
