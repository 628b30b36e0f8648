/* Every entry is a whole number in decimal. A double is written as its bits, so that it comes back exactly. */
#include "model/file/course_file.h"
#include "base/json.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>

/* One list of the entries serves both ways. After a failure, nothing more is done. */
struct ledger {
    json_t *to;
    const json_t *from;
    wick_status status;
};

static wick_status parse_entry(const char *text, const char *key, uint64_t most, uint64_t *number) {
    char *end = NULL;
    errno = 0;
    if (text && *text >= '0' && *text <= '9') *number = strtoull(text, &end, 10);
    if (end && !*end && !errno && *number <= most) return WICK_OK;
    return fail(WICK_BAD_FILE, "its \"%s\" is missing, or is not a whole number up to %" PRIu64, key, most);
}

/* Writes the number and gives it back, or reads one. An optional entry is left out where it is zero. */
static uint64_t entry(struct ledger *ledger, const char *key, uint64_t number, uint64_t most, bool optional) {
    const json_t *text = json_object_get(ledger->from, key);
    if (ledger->status || (optional && (ledger->to ? !number : !text))) return number;
    if (!ledger->to)
        ledger->status = parse_entry(json_string_value(text), key, most, &number);
    else if (json_object_set_new(ledger->to, key, json_sprintf("%" PRIu64, number)))
        ledger->status = json_failure();
    return ledger->status ? 0 : number;
}

static void count(struct ledger *ledger, const char *key, int *value, int most) {
    *value = (int)entry(ledger, key, (uint64_t)*value, (uint64_t)most, true);
}

static void real(struct ledger *ledger, const char *key, double *value) {
    uint64_t bits;
    memcpy(&bits, value, sizeof bits);
    bits = entry(ledger, key, bits, UINT64_MAX, true);
    memcpy(value, &bits, sizeof bits);
}

static void paused_epoch(struct ledger *ledger, int outputs, struct course *course) {
    static const char *const figures[] = {"loss", "hits", "items"};
    struct tally *tally = &course->paused;
    count(ledger, "train/paused/rows", &course->rows, INT_MAX);
    count(ledger, "train/paused/batch_size", &course->batch, course->rows);
    count(ledger, "train/paused/rows_done", &tally->rows, course->rows);
    for (int i = 0; i < outputs; i++)
        for (int figure = 0; figure < COUNT_OF(figures); figure++) {
            char key[64];
            snprintf(key, sizeof key, "train/paused/%d/%s", i, figures[figure]);
            real(ledger, key,
                 figure < TALLIES_PER_OUTPUT ? &tally->totals[i * TALLIES_PER_OUTPUT + figure] : &tally->items[i]);
        }
}

static wick_status list_entries(struct ledger *ledger, wick_model_info *info, uint64_t *seed, struct course *course) {
    info->steps = (int64_t)entry(ledger, "train/steps", (uint64_t)info->steps, INT64_MAX / 2, false);
    info->epochs = (int)entry(ledger, "train/epochs", (uint64_t)info->epochs, INT_MAX / 2, false);
    *seed = entry(ledger, "train/seed", *seed, UINT64_MAX, false);
    count(ledger, "train/epochs_before", &course->epochs_before, info->epochs);
    count(ledger, "train/best_epoch", &course->best_epoch, info->epochs);
    real(ledger, "train/best_loss", &course->best_loss);
    count(ledger, "train/cuts", &course->cuts, info->epochs);
    count(ledger, "train/cut_epoch", &course->cut_epoch, info->epochs);
    course->has_spare = entry(ledger, "train/keeps_best", course->has_spare, 1, true);
    course->is_swapped = entry(ledger, "train/best_is_restored", course->is_swapped, course->has_spare, true);
    paused_epoch(ledger, info->output_count, course);
    return ledger->status;
}

wick_status write_course(const wick_model *model, json_t *metadata) {
    wick_model_info info = model->info;
    uint64_t seed = model->seed;
    struct course course = model->course;
    bool has_begun = info.steps || course.rows; /* A run may be paused before its first step. */
    return has_begun ? list_entries(&(struct ledger){.to = metadata}, &info, &seed, &course) : WICK_OK;
}

wick_status read_course(wick_model *model, const json_t *metadata) {
    if (!json_object_get(metadata, "train/steps")) return WICK_OK;
    model->course.spare.count = model->trainable;
    return list_entries(&(struct ledger){.from = metadata}, &model->info, &model->seed, &model->course);
}
