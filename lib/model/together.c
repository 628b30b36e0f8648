/* Making sure that processes which share a pass have the same model, weights and data. Each holds all of them, so a
 * difference would not fail, but give each process other weights. */
#include "base/random.h"
#include "model/file/description.h"
#include "model/pass.h"

#include <string.h>

static uint64_t digest(uint64_t key, const void *bytes, size_t count) {
    for (size_t done = 0; done < count; done += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, (const char *)bytes + done, MIN(sizeof word, count - done));
        key = random_bits(key, word);
    }
    return key;
}

static wick_status digest_model(wick_model *model) {
    char *description;
    if (model->digest) return WICK_OK;
    TRY(write_description(model, &description));
    model->digest = random_key(1, description);
    free(description);
    return WICK_OK;
}

static wick_status digest_weights(wick_model *model, uint64_t *key) {
    size_t count = model->weights->count, most = MIN(count, WICK_MIB(1));
    float *some = initialize_weights(model) ? NULL : NEW(float, most);
    wick_status status = some ? WICK_OK : failure();
    for (size_t done = 0; !status && done < count; done += most) {
        status = store_read(model, model->weights, done, MIN(most, count - done), some);
        *key = digest(*key, some, MIN(most, count - done) * sizeof *some);
    }
    free(some);
    return status;
}

/* A few rows are enough to catch a program that gives each process a share of the data. */
static uint64_t digest_data(const struct pass *pass) {
    enum { SAMPLES = 4 };
    uint64_t key = 0;
    for (int feed = 0; !pass->filling && feed < feed_count(pass->model); feed++) {
        const struct column *column = &pass->set.columns[feed];
        for (size_t i = 0; column->at && i < SAMPLES; i++)
            key =
                digest(key, column->at + (size_t)(pass->rows - 1) * i / (SAMPLES - 1) * column->stride, column->bytes);
    }
    return key;
}

wick_status compare_passes(const struct pass *pass, int first_row) {
    wick_model *model = pass->model;
    uint64_t weights = 0;
    if (!pass->ranks) return WICK_OK;

    /* Steps that all took together keep the weights the same, so those are read only if somebody has set them. */
    int64_t may_differ = !model->digest || model->shared_version != model->weights->version;
    TRY(ranks_most(pass->ranks, STEERING, &may_differ, 1));
    TRY(digest_model(model));
    if (may_differ) TRY(digest_weights(model, &weights));

    const struct fact facts[] = {
        {"the model", (int64_t)model->digest, false},
        {"the seed", (int64_t)model->seed, true},
        {"the steps that the model has had", model->info.steps, true},
        {"the weights", (int64_t)weights, false},
        {"what they do with the data", pass->mode * 4 + pass->gradients_only * 2 + pass->shuffles, false},
        {"the number of rows", pass->rows, true},
        {"the batch size", pass->batch, true},
        {"the epoch", pass->epoch, true},
        {"the rows that the epoch has had", first_row, true},
        {"the data", (int64_t)digest_data(pass), false},
        {"the learning rate", (int64_t)digest(0, &model->optimizer.learning_rate, sizeof(float)), false}};
    wick_status status = ranks_compare(pass->ranks, facts, COUNT_OF(facts));
    model->shared_version = model->weights->version - (status != WICK_OK);
    return status;
}
