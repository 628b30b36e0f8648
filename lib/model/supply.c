/* Getting data to the device. What a job needs is gathered in one staging buffer and sent as one copy: its loss scales,
 * and then its order if the data is resident, or its rows if the data is streamed. */
#include "model/pass.h"

#include <string.h>

static size_t aligned(size_t bytes) {
    return round_up(bytes, POOL_ALIGNMENT);
}

static const struct column *columns_end(const struct pass *pass) {
    return pass->set.columns + feed_count(pass->model);
}

size_t supply_row_bytes(const struct pass *pass) {
    size_t bytes = 0;
    for (const struct column *column = pass->set.columns; column < columns_end(pass); column++) bytes += column->bytes;
    return bytes;
}

/* Rows that overlap, as sliding windows do, still overlap on the device. */
static size_t span_bytes(const struct pass *pass, const struct column *column) {
    return (size_t)(pass->set.rows - 1) * column->stride + column->bytes;
}

static size_t resident_bytes(const struct pass *pass) {
    size_t bytes = 0;
    for (const struct column *column = pass->set.columns; column < columns_end(pass); column++)
        bytes += aligned(span_bytes(pass, column));
    return pass->supply == SUPPLY_RESIDENT ? bytes : 0;
}

static size_t scales_bytes(const struct pass *pass, int steps) {
    return aligned((size_t)steps * (size_t)pass->model->output_count * sizeof(struct loss_scale));
}

static size_t job_bytes(const struct pass *pass, struct slice slice) {
    size_t rows = (size_t)slice.steps * (size_t)slice.rows, bytes = scales_bytes(pass, slice.steps);
    if (pass->supply == SUPPLY_RESIDENT) return bytes + rows * sizeof(int);
    for (const struct column *column = pass->set.columns; column < columns_end(pass); column++)
        bytes += pass->supply == SUPPLY_STREAMED ? aligned(rows * column->bytes) : 0;
    return bytes;
}

wick_status supply_hold(struct pass *pass, struct slice slice) {
    /* Room for the longest job that there will be, so that the block never has to grow while the device is busy. */
    if (slice.rows == pass->batch) slice.steps = MIN(pass->job_steps, pass->set.rows / pass->batch);
    size_t bytes = job_bytes(pass, slice);
    if (bytes > pass->staging_bytes) {
        free(pass->staging);
        pass->staging = NEW(char, bytes);
        pass->staging_bytes = pass->staging ? bytes : 0;
        if (!pass->staging) return failure();
    }
    if (pass->supply == SUPPLY_IN_PLACE) return WICK_OK;
    bytes += resident_bytes(pass);
    if (bytes > pass->data.bytes) pass->is_uploaded = false;
    return hold(pass->model, &pass->data, bytes, BLOCK_DATA);
}

/* A batch's loss is the mean over its live items, and counts in the epoch's by its rows. */
static void write_scales(const struct pass *pass, struct slice slice, struct loss_scale *scales) {
    const wick_model *model = pass->model;
    for (int step = 0; step < slice.steps; step++) {
        int first = (slice.first / pass->batch + step) * pass->batch, rows = MIN(pass->batch, pass->set.rows - first);
        for (int output = 0; output < model->output_count; output++) {
            double items = dataset_items(&pass->set, model, output, slice.order, first, rows);
            double share = items > 0 ? 1 / items : 0;
            *scales++ = (struct loss_scale){(float)(share * rows), (float)(share * model->outputs[output].opts.weight)};
        }
    }
}

static wick_status send_resident(struct pass *pass, struct feed *feeds) {
    char *at = pass->data.at;
    for (const struct column *column = pass->set.columns; column < columns_end(pass); column++) {
        size_t bytes = span_bytes(pass, column);
        if (bytes && !pass->is_uploaded)
            TRY(pass->model->device->backend->write(pass->model->queue, at, column->at, bytes));
        *feeds++ = (struct feed){at, column->stride};
        at += aligned(bytes);
    }
    pass->is_uploaded = true;
    return WICK_OK;
}

/* Gathers the rows into the staging buffer from `used` on, and returns how much of it there now is to send. */
static size_t gather_rows(const struct pass *pass, struct slice slice, size_t used, struct feed *feeds) {
    size_t offset = used, rows = (size_t)slice.steps * (size_t)slice.rows;
    for (const struct column *column = pass->set.columns; column < columns_end(pass); column++) {
        *feeds++ = (struct feed){(char *)pass->data.at + offset, column->bytes};
        for (size_t i = 0; column->at && !column->is_result && i < rows; i++) {
            size_t place = (size_t)slice.first + i, row = slice.order ? (size_t)slice.order[place] : place;
            memcpy(pass->staging + offset + i * column->bytes, column->at + row * column->stride, column->bytes);
            used = offset + (i + 1) * column->bytes;
        }
        offset += aligned(rows * column->bytes);
    }
    return used;
}

wick_status supply_send(struct pass *pass, struct slice slice, struct job *job, struct feed *feeds) {
    size_t used = scales_bytes(pass, slice.steps);
    char *at = pass->supply == SUPPLY_IN_PLACE ? pass->staging : (char *)pass->data.at + resident_bytes(pass);
    job->feeds = feeds;
    if (pass->mode != MODE_PREDICT) {
        write_scales(pass, slice, (struct loss_scale *)pass->staging);
        job->scales = (const struct loss_scale *)at;
    }
    switch (pass->supply) {
    case SUPPLY_IN_PLACE:
        for (const struct column *column = pass->set.columns; column < columns_end(pass); column++)
            *feeds++ = (struct feed){column->at, column->stride};
        job->order = slice.order;
        job->first = slice.first;
        return WICK_OK;
    case SUPPLY_RESIDENT:
        TRY(send_resident(pass, feeds));
        job->order = (const int *)(at + used);
        for (int place = slice.first; place < slice.first + slice.steps * slice.rows; place++, used += sizeof(int))
            *(int *)(pass->staging + used) = slice.order ? slice.order[place] : place;
        break;
    case SUPPLY_STREAMED: used = gather_rows(pass, slice, used, feeds); break;
    }
    return pass->model->device->backend->write(pass->model->queue, at, pass->staging, used);
}

wick_status supply_fetch(struct pass *pass, struct slice slice, const struct feed *feeds) {
    for (const struct column *column = pass->set.columns; column < columns_end(pass); column++, feeds++)
        if (column->is_result && pass->supply != SUPPLY_IN_PLACE)
            TRY(pass->model->device->backend->read(pass->model->queue,
                                                   column->at + (size_t)slice.first * column->stride, feeds->at,
                                                   (size_t)slice.steps * (size_t)slice.rows * column->bytes));
    return WICK_OK;
}
