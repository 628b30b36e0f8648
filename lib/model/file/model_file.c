/* Saving and loading a model: its description, its weights, the state of its training, and the caller's text. */
#include "base/os.h"
#include "io/safetensors.h"
#include "model/file/course_file.h"
#include "model/file/description.h"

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

/* A tensor of the file, and where its values are in the model. */
struct saved {
    const char *name;
    const struct weight *weight;
    struct store *store;
    size_t offset;
};

typedef wick_status tensor_visit(wick_model *model, struct saved saved, void *context);

/* What training keeps beside one weight. Before the first step the moments are all zero, and are left out. */
static wick_status visit_training(wick_model *model, const struct weight *weight, tensor_visit *visit, void *context) {
    char name[NAME_BYTES];
    int moments = has_gradient(weight) && model->info.steps ? moment_count(device_optimizer(model)) : 0;
    for (int moment = 0; moment < moments; moment++) {
        bool is_square = moment == 1 || model->optimizer.optimizer == WICK_RMSPROP;
        size_t offset = (size_t)moment * model->trainable + weight->offset;
        snprintf(name, sizeof name, "%s%s/%s", train_prefix, weight->path, is_square ? "square" : "mean");
        TRY(visit(model, (struct saved){name, weight, &model->moments, offset}, context));
    }
    if (!model->course.has_spare || weight->role == WEIGHT_FROZEN) return WICK_OK;
    snprintf(name, sizeof name, "%s%s/%s", train_prefix, weight->path, model->course.is_swapped ? "latest" : "best");
    return visit(model, (struct saved){name, weight, &model->course.spare, weight->offset}, context);
}

static wick_status visit_tensors(wick_model *model, tensor_visit *visit, void *context) {
    for (int i = 0; i < model->weight_count; i++) {
        const struct weight *weight = model->weight_list[i];
        TRY(visit(model, (struct saved){weight->path, weight, model->weights, weight->offset}, context));
    }
    for (int i = 0; i < model->weight_count; i++) TRY(visit_training(model, model->weight_list[i], visit, context));
    return WICK_OK;
}

/* ---- Saving ---- */

static wick_status add_tensor(wick_model *model, struct saved saved, void *arrays) {
    return add_weight_array(model, saved.store, saved.offset, saved.name, saved.weight->shape, arrays);
}

static wick_status fill_metadata(const wick_model *model, json_t *metadata) {
    char *description;
    TRY(write_description(model, &description));
    int failed = json_object_set_new(metadata, "wick", json_string(description));
    free(description);
    const char *key;
    json_t *text;
    json_object_foreach(model->texts, key, text) {
        char *full_key = host_format("%s%s", user_prefix, key);
        failed |= json_object_set(metadata, full_key, text);
        free(full_key);
    }
    return failed ? json_failure() : write_course(model, metadata);
}

static wick_status write_model(wick_model *model, const char *path) {
    wick_arrays *arrays = initialize_weights(model) ? NULL : arrays_new();
    if (!arrays) return failure();
    json_t *metadata = json_object();
    wick_status status = visit_tensors(model, add_tensor, arrays);
    if (!status) status = fill_metadata(model, metadata);
    if (!status) status = write_safetensors(path, arrays->items, arrays->count, metadata);
    model->was_saved |= !status;
    json_decref(metadata);
    wick_arrays_free(arrays);
    return status;
}

/* The others wait for the first process, so that any can then read the file. After a card has failed in the middle of
 * an exchange the weights may be wrong, and must not replace a checkpoint. */
wick_status wick_save(wick_model *model, const char *path) {
    wick_status status = need_idle(model);
    const struct ranks *ranks = status ? NULL : model->device->ranks;
    bool is_spoilt = ranks && ranks->ended.status == WICK_DEVICE_ERROR;
    if (!status && is_first_rank(ranks) && !is_spoilt) status = write_model(model, path);
    return settle(model, SAVING, status);
}

/* ---- Loading ---- */

static wick_status load_metadata(wick_model *model, json_t *metadata) {
    const char *key;
    json_t *text;
    json_object_foreach(metadata, key, text) {
        if (starts_with(key, user_prefix))
            TRY(wick_set_text(model, key + strlen(user_prefix), json_string_value(text)));
    }
    return read_course(model, metadata);
}

struct loading {
    const wick_arrays *arrays;
    json_t *places; /* of the arrays that have not been loaded, by name */
};

static const wick_array *find_tensor(const struct loading *loading, const char *name) {
    const json_t *place = json_object_get(loading->places, name);
    return place ? &loading->arrays->items[json_integer_value(place)] : NULL;
}

static wick_status check_tensor(wick_model *model, struct saved saved, void *loading) {
    const wick_array *array = find_tensor(loading, saved.name);
    (void)model;
    if (!array) return fail(WICK_BAD_FILE, "it lacks the tensor \"%s\", which its description needs", saved.name);
    return check_weight(saved.weight, array);
}

static wick_status load_tensor(wick_model *model, struct saved saved, void *context) {
    struct loading *loading = context;
    const wick_array *array = find_tensor(loading, saved.name);
    json_object_del(loading->places, saved.name);
    return store_write(model, saved.store, saved.offset, wick_elements(array->shape), array->values);
}

/* All are checked first, so that a description cannot ask for more memory than its file backs up. */
static wick_status load_tensors(wick_model *model, struct loading *loading) {
    const char *name;
    json_t *place;
    for (int i = 0; i < loading->arrays->count; i++)
        if (json_object_set_new(loading->places, loading->arrays->items[i].name, json_integer(i)))
            return json_failure();
    TRY(visit_tensors(model, check_tensor, loading));
    TRY(visit_tensors(model, load_tensor, loading));
    json_object_foreach(loading->places, name, place) {
        if (!starts_with(name, train_prefix))
            return fail(WICK_BAD_FILE, "it has the tensor \"%s\", which is no weight of its description", name);
    }
    return WICK_OK;
}

static wick_status load_contents(wick_model *model, const wick_arrays *arrays, json_t *metadata) {
    const json_t *description = json_object_get(metadata, "wick");
    if (!json_is_string(description))
        return fail(WICK_BAD_FILE, "it holds tensors, but no model: its metadata has no \"wick\" description");
    TRY(read_description(model, json_string_value(description), json_string_length(description)));
    TRY(load_metadata(model, metadata));
    model->was_saved = true;
    struct loading loading = {arrays, json_object()};
    wick_status status = load_tensors(model, &loading);
    json_decref(loading.places);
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
static wick_status load_file(wick_model *model, FILE *file, size_t bytes) {
    char start[8] = "";
    bool is_text = fread(start, sizeof start, 1, file) == 1 && !memchr(start, 0, sizeof start);
    rewind(file);
    return is_text ? load_bare(model, file, bytes) : load_saved(model, file, bytes);
}

/* Closes the file, and gives the model, or frees it if that fails. */
static wick_model *load_and_close(wick_model *model, FILE *file, size_t bytes, const char *name) {
    wick_status status = file ? load_file(model, file, bytes) : failure();
    if (file) fclose(file);
    if (!status) return model;
    if (file) record_error(status == WICK_INVALID ? WICK_BAD_FILE : status, "%s: %s", name, wick_error());
    wick_model_free(model);
    return NULL;
}

wick_model *wick_load_with(wick_device *device, const char *path, const wick_model_opts *opts, size_t opts_size) {
    wick_model *model = wick_model_new_with(device, opts, opts_size);
    FILE *file;
    size_t bytes = 0;
    if (!model) return NULL;
    if (os_open_file(path, &file, &bytes)) file = NULL;
    return load_and_close(model, file, bytes, path);
}

wick_model *wick_load_memory_with(wick_device *device, const void *bytes, size_t count, const wick_model_opts *opts,
                                  size_t opts_size) {
    wick_model *model = wick_model_new_with(device, opts, opts_size);
    if (!model) return NULL;
    FILE *file = bytes && count ? fmemopen((void *)bytes, count, "rb") : NULL;
    if (!bytes || !count)
        record_error(WICK_INVALID, "there are no bytes to load a model from");
    else if (!file)
        record_error(WICK_NO_MEMORY, "the host is out of memory");
    return load_and_close(model, file, count, "the model in memory");
}
