/* Initialising, reading and replacing a model's weights. */
#include "model/model.h"

#include <string.h>

void release_weights(wick_model *model) {
    store_free(model, &model->course.spare);
    store_free(model, &model->average_changes);
    if (--model->weights->users) return;
    store_free(model, model->weights);
    free(model->weights);
}

wick_status initialize_weights(wick_model *model) {
    struct store *store = model->weights;
    if (store->host || store->device.at) return WICK_OK;
    store->host = NEW(float, store->count);
    if (!store->host) return failure();
    for (int i = 0; i < model->weight_count; i++)
        initialize_weight(model->weight_list[i], model->seed, store->host + model->weight_list[i]->offset);
    return WICK_OK;
}

wick_status add_weight_array(wick_model *model, const struct store *store, size_t offset, const char *name,
                             wick_shape shape, wick_arrays *arrays) {
    float *values = arrays_add(arrays, name, WICK_F32, shape);
    return values ? store_read(model, store, offset, wick_elements(shape), values) : failure();
}

wick_arrays *wick_get_weights(wick_model *model) {
    wick_arrays *arrays = need_idle(model) || initialize_weights(model) ? NULL : arrays_new();
    wick_status status = WICK_OK;
    for (int i = 0; arrays && !status && i < model->weight_count; i++) {
        const struct weight *weight = model->weight_list[i];
        status = add_weight_array(model, model->weights, weight->offset, weight->path, weight->shape, arrays);
    }
    return arrays_unless(status, arrays);
}

wick_status check_weight(const struct weight *weight, const wick_array *array) {
    size_t count = wick_elements(weight->shape);
    if (check_array(array)) return fail_in("\"%s\"", array->name);
    if (array->type != WICK_F32) return fail(WICK_INVALID, "\"%s\" must be float32", array->name);
    if (!same_shape(array->shape, weight->shape))
        return fail(WICK_INVALID, "\"%s\" has the shape %s, but its layer needs %s", array->name,
                    shape_phrase(array->shape).text, shape_phrase(weight->shape).text);
    if (array->row_stride && array->row_stride != wick_elements(without_first(weight->shape)))
        return fail(WICK_INVALID, "\"%s\" has a row stride, and a weight must be contiguous", array->name);
    size_t bad = first_not_finite(array->values, count);
    bool is_variance = strcmp(weight->name, "moving_variance") == 0;
    for (size_t i = 0; is_variance && i < bad; i++) bad = ((const float *)array->values)[i] < 0 ? i : bad;
    if (bad == count) return WICK_OK;
    return fail(WICK_INVALID, "\"%s\" holds %g at element %zu", array->name, ((const float *)array->values)[bad], bad);
}

const struct weight *find_weight(const wick_model *model, const char *path) {
    char name[MAX_NAME_BYTES + 1] = "";
    if (path) memcpy(name, path, MIN(strcspn(path, "/"), MAX_NAME_BYTES));
    wick_node layer = find_layer(model, name);
    for (int i = 0; path && layer && i < layer->weight_count; i++)
        if (layer->weights[i].path && strcmp(layer->weights[i].path, path) == 0) return &layer->weights[i];
    record_error(WICK_INVALID,
                 "the model has no weight named \"%s\"; the names are LAYER/WEIGHT, as wick_get_weights gives them",
                 path ? path : "");
    return NULL;
}

void supersede_latest_weights(wick_model *model) {
    if (model->course.is_swapped) model->course.has_spare = model->course.is_swapped = false;
}

wick_status wick_set_weights(wick_model *model, const wick_array *weights, int count) {
    TRY(need_idle(model));
    TRY(check_list(weights, count));
    for (int i = 0; i < count; i++) {
        const struct weight *weight = find_weight(model, weights[i].name);
        TRY(weight ? check_weight(weight, &weights[i]) : failure());
    }
    TRY(initialize_weights(model));
    supersede_latest_weights(model);
    for (int i = 0; i < count; i++)
        TRY(store_write(model, model->weights, find_weight(model, weights[i].name)->offset,
                        wick_elements(weights[i].shape), weights[i].values));
    return WICK_OK;
}
