/* Saving and loading a model: its description, its weights, the state of its training, and the caller's text. */
#include "base/os.h"
#include "io/description.h"
#include "io/safetensors.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>

enum { MAX_DESCRIPTION_BYTES = 16 << 20, NAME_BYTES = MAX_NAME_BYTES + 64 };

static const char user_prefix[] = "user/", train_prefix[] = "train/";

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

wick_status wick_set_text(wick_model *model, const char *key, const char *text) {
    TRY(need_model(model));
    if (!key || !text || !is_utf8(key) || !is_utf8(text))
        return fail(WICK_INVALID, "a text and its key must both be UTF-8");
    if (!model->texts) model->texts = json_object();
    return json_object_set_new(model->texts, key, json_string(text)) ? json_failure() : WICK_OK;
}

const char *wick_get_text(const wick_model *model, const char *key) {
    return model ? json_string_value(json_object_get(model->texts, key)) : NULL;
}

wick_status wick_check_writable(const char *path) {
    return os_replace_file(path, NULL, NULL);
}

/* How many moments the file keeps for a weight. Before the first step they are all zero, and none is kept. */
static int saved_moments(const wick_model *model, const struct weight *weight) {
    return !has_gradient(weight) || !model->info.steps ? 0 : moment_count(device_optimizer(model));
}

static void name_moment(const wick_model *model, const struct weight *weight, int moment, char *name) {
    bool is_square = moment == 1 || model->optimizer.optimizer == WICK_RMSPROP;
    snprintf(name, NAME_BYTES, "%s%s/%s", train_prefix, weight->path, is_square ? "square" : "mean");
}

static size_t moment_offset(const wick_model *model, const struct weight *weight, int moment) {
    return (size_t)moment * model->trainable + weight->offset;
}

/* ---- Saving ---- */

static wick_status add_moments(wick_model *model, wick_arrays *arrays) {
    for (int i = 0; i < model->weight_count; i++)
        for (int moment = 0; moment < saved_moments(model, model->weight_list[i]); moment++) {
            const struct weight *weight = model->weight_list[i];
            char name[NAME_BYTES];
            name_moment(model, weight, moment, name);
            TRY(add_weight_array(model, &model->moments, moment_offset(model, weight, moment), name, weight->shape,
                                 arrays));
        }
    return WICK_OK;
}

static int set_number(json_t *metadata, const char *key, uint64_t number) {
    return json_object_set_new(metadata, key, json_sprintf("%" PRIu64, number));
}

static wick_status fill_metadata(const wick_model *model, json_t *metadata) {
    char *description;
    TRY(write_description(model, &description));
    int failed = json_object_set_new(metadata, "wick", json_string(description));
    free(description);
    if (model->info.steps)
        failed |= set_number(metadata, "train/steps", (uint64_t)model->info.steps) ||
                  set_number(metadata, "train/epochs", (uint64_t)model->info.epochs) ||
                  set_number(metadata, "train/seed", model->seed);
    const char *key;
    json_t *text;
    json_object_foreach(model->texts, key, text) {
        char *full_key = host_format("%s%s", user_prefix, key);
        failed |= json_object_set(metadata, full_key, text);
        free(full_key);
    }
    return failed ? json_failure() : WICK_OK;
}

wick_status wick_save(wick_model *model, const char *path) {
    wick_arrays *arrays = wick_get_weights(model);
    if (!arrays) return failure();
    json_t *metadata = json_object();
    wick_status status = add_moments(model, arrays);
    if (!status) status = fill_metadata(model, metadata);
    if (!status) status = write_safetensors(path, arrays->items, arrays->count, metadata);
    json_decref(metadata);
    wick_arrays_free(arrays);
    return status;
}

/* ---- Loading ---- */

static wick_status get_number(const json_t *metadata, const char *key, uint64_t most, uint64_t *number) {
    const char *text = json_string_value(json_object_get(metadata, key));
    char *end = NULL;
    errno = 0;
    if (text && *text >= '0' && *text <= '9') *number = strtoull(text, &end, 10);
    if (end && !*end && !errno && *number <= most) return WICK_OK;
    return fail(WICK_BAD_FILE, "its \"%s\" is missing, or is not a whole number up to %" PRIu64, key, most);
}

static wick_status load_metadata(wick_model *model, json_t *metadata) {
    const char *key;
    json_t *text;
    json_object_foreach(metadata, key, text) {
        if (starts_with(key, user_prefix))
            TRY(wick_set_text(model, key + strlen(user_prefix), json_string_value(text)));
    }
    if (!json_object_get(metadata, "train/steps")) return WICK_OK;
    uint64_t steps = 0, epochs = 0;
    TRY(get_number(metadata, "train/steps", INT64_MAX / 2, &steps));
    TRY(get_number(metadata, "train/epochs", INT_MAX / 2, &epochs));
    model->info.steps = (int64_t)steps;
    model->info.epochs = (int)epochs;
    return get_number(metadata, "train/seed", UINT64_MAX, &model->seed);
}

/* Checks the tensor of that name against the weight, or with a store, copies it there. Marks it as used. */
static wick_status load_tensor(wick_model *model, const wick_arrays *arrays, bool *used, const char *name,
                               const struct weight *weight, struct store *store, size_t offset) {
    const wick_array *array = wick_arrays_find(arrays, name);
    if (!array) return fail(WICK_BAD_FILE, "it lacks the tensor \"%s\", which its description needs", name);
    used[array - arrays->items] = true;
    if (!store) return check_weight(weight, array);
    return store_write(model, store, offset, wick_elements(weight->shape), array->values);
}

/* Without `copy` it only checks, so that a description cannot ask for more memory than its file backs up. */
static wick_status load_tensors(wick_model *model, const wick_arrays *arrays, bool *used, bool copy) {
    for (int i = 0; i < model->weight_count; i++) {
        const struct weight *weight = model->weight_list[i];
        TRY(load_tensor(model, arrays, used, weight->path, weight, copy ? model->weights : NULL, weight->offset));
        for (int moment = 0; moment < saved_moments(model, weight); moment++) {
            char name[NAME_BYTES];
            name_moment(model, weight, moment, name);
            TRY(load_tensor(model, arrays, used, name, weight, copy ? &model->moments : NULL,
                            moment_offset(model, weight, moment)));
        }
    }
    for (int i = 0; i < arrays->count; i++)
        if (!used[i] && !starts_with(arrays->items[i].name, train_prefix))
            return fail(WICK_BAD_FILE, "it has the tensor \"%s\", which is no weight of its description",
                        arrays->items[i].name);
    return WICK_OK;
}

static wick_status load_contents(wick_model *model, const wick_arrays *arrays, json_t *metadata) {
    const json_t *description = json_object_get(metadata, "wick");
    if (!json_is_string(description))
        return fail(WICK_BAD_FILE, "it holds tensors, but no model: its metadata has no \"wick\" description");
    TRY(read_description(model, json_string_value(description), json_string_length(description)));
    TRY(load_metadata(model, metadata));
    bool *used = NEW(bool, arrays->count);
    wick_status status = used ? load_tensors(model, arrays, used, false) : failure();
    if (!status) status = load_tensors(model, arrays, used, true);
    free(used);
    return status;
}

static wick_status load_saved(wick_model *model, FILE *file, size_t bytes) {
    wick_arrays *arrays;
    json_t *metadata = NULL;
    TRY(read_safetensors(file, bytes, &arrays, &metadata));
    wick_status status = load_contents(model, arrays, metadata);
    json_decref(metadata);
    wick_arrays_free(arrays);
    return status;
}

static wick_status load_bare(wick_model *model, FILE *file, size_t bytes) {
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    if (bytes > MAX_DESCRIPTION_BYTES)
        return fail(WICK_BAD_FILE, "it is not a safetensors file, and is over the limit of %s for a description",
                    bytes_phrase(MAX_DESCRIPTION_BYTES).text);
    char *text = NEW(char, bytes + 1);
    if (!text) return failure();
    bytes = fread(text, 1, bytes, file);
    size_t start = starts_with(text, byte_order_mark) ? strlen(byte_order_mark) : 0;
    wick_status status = read_description(model, text + start, bytes - start);
    free(text);
    return status;
}

/* The length that starts a safetensors file has zero bytes in it, and JSON text has none. */
static wick_status load_file(wick_model *model, const char *path) {
    FILE *file;
    size_t bytes;
    char start[8] = "";
    TRY(os_open_file(path, &file, &bytes));
    bool is_text = fread(start, sizeof start, 1, file) == 1 && !memchr(start, 0, sizeof start);
    rewind(file);
    wick_status status = is_text ? load_bare(model, file, bytes) : load_saved(model, file, bytes);
    fclose(file);
    return status ? fail(status == WICK_INVALID ? WICK_BAD_FILE : status, "%s: %s", path, wick_error()) : WICK_OK;
}

wick_model *wick_load_with(wick_device *device, const char *path, const wick_model_opts *opts, size_t opts_size) {
    wick_model *model = wick_model_new_with(device, opts, opts_size);
    if (!model || !load_file(model, path)) return model;
    wick_model_free(model);
    return NULL;
}
