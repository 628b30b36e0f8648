/* A model's memory on its device. */
#include "model/model.h"

#include <string.h>

wick_status need_idle(const wick_model *model) {
    TRY(need_compiled(model));
    if (!model->weights->filling) return WICK_OK;
    return fail(WICK_INVALID, "neither a model nor a part of it can be used from its own batch callback");
}

wick_status open_queue(wick_model *model) {
    if (!model->queue) model->queue = model->device->backend->open_queue(model->device);
    return model->queue ? WICK_OK : failure();
}

void drain(wick_model *model) {
    struct kept_error error = keep_latest_error();
    if (model->device->backend->wait(model->queue)) restore_error(&error);
}

void let_go(wick_model *model, struct holding *holding) {
    if (!holding->at) return;
    drain(model);
    pool_give(model->device->pool, holding->at);
    *holding = (struct holding){0};
    if (holding == &model->arena) model->arena_use.program = NULL;
}

void let_go_of_step(wick_model *model) {
    let_go(model, &model->arena);
    let_go(model, &model->sums);
    let_go(model, &model->progress);
}

wick_status hold(wick_model *model, struct holding *holding, size_t bytes, enum block_use use) {
    if (bytes <= holding->bytes) return WICK_OK;
    let_go(model, holding);
    TRY(pool_take(model->device->pool, bytes, use, &holding->at));
    holding->bytes = bytes;
    return WICK_OK;
}

wick_status store_to_device(wick_model *model, struct store *store) {
    const struct backend *backend = model->device->backend;
    size_t bytes = store->count * sizeof(float);
    if (store->device.at || !bytes) return WICK_OK;
    TRY(hold(model, &store->device, bytes, BLOCK_MODEL));
    wick_status status = store->host ? backend->write(model->queue, store->device.at, store->host, bytes)
                                     : backend->zero(model->queue, store->device.at, bytes);
    if (status) {
        let_go(model, &store->device);
        return status;
    }
    store_clear(store);
    return WICK_OK;
}

wick_status store_to_host(wick_model *model, struct store *store) {
    if (!store->device.at) return WICK_OK;
    float *values = NEW(float, store->count);
    if (!values || store_read(model, store, 0, store->count, values)) {
        free(values);
        return failure();
    }
    let_go(model, &store->device);
    store->host = values;
    return WICK_OK;
}

wick_status store_read(wick_model *model, const struct store *store, size_t offset, size_t count, float *to) {
    if (store->device.at)
        return model->device->backend->read(model->queue, to, (float *)store->device.at + offset, count * sizeof *to);
    if (store->host)
        memcpy(to, store->host + offset, count * sizeof *to);
    else
        memset(to, 0, count * sizeof *to);
    return WICK_OK;
}

wick_status store_write(wick_model *model, struct store *store, size_t offset, size_t count, const float *from) {
    store->version++;
    if (store->device.at) {
        TRY(model->device->backend->write(model->queue, (float *)store->device.at + offset, from,
                                          count * sizeof *from));
        return store->users > 1 ? model->device->backend->wait(model->queue) : WICK_OK; /* others have other queues */
    }
    if (!store->host) store->host = NEW(float, store->count);
    if (!store->host) return failure();
    memcpy(store->host + offset, from, count * sizeof *from);
    return WICK_OK;
}

void store_clear(struct store *store) {
    free(store->host);
    store->host = NULL;
}

void store_free(wick_model *model, struct store *store) {
    let_go(model, &store->device);
    free(store->host);
}
