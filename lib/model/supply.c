/* Getting data to the device. What a job needs is gathered in one staging buffer and sent as one copy: its loss scales,
 * and then its order if the data is resident, or its rows if the data is streamed. */
#include "model/pass.h"

#include <string.h>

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
        bytes += pool_block_bytes(span_bytes(pass, column));
    return pass->supply == SUPPLY_RESIDENT ? bytes : 0;
}

static size_t scales_bytes(const struct pass *pass, int steps) {
    return pool_block_bytes((size_t)steps * (size_t)pass->model->output_count * sizeof(struct loss_scale));
}

/* A process's shares of several batches are not next to each other in the pass's order. */
static bool lists_rows(const struct pass *pass) {
    return pass->supply == SUPPLY_RESIDENT || (pass->supply == SUPPLY_IN_PLACE && pass->ranks);
}

static int row_of(const struct pass *pass, struct slice slice, int step, int row) {
    int place = slice.first + step * pass->batch + row;
    return slice.order ? slice.order[place] : place;
}

static size_t job_bytes(const struct pass *pass, struct slice slice) {
    size_t rows = (size_t)slice.steps * (size_t)slice.rows, bytes = scales_bytes(pass, slice.steps);
    if (lists_rows(pass)) return bytes + rows * sizeof(int);
    for (const struct column *column = pass->set.columns; column < columns_end(pass); column++)
        bytes += pass->supply == SUPPLY_STREAMED ? pool_block_bytes(rows * column->bytes) : 0;
    return bytes;
}

/* Room for the longest job that there will be, so that the block never has to grow while the device is busy. */
static size_t longest_job_bytes(const struct pass *pass, struct slice slice) {
    if (slice.is_whole) slice.steps = MIN(pass->job_steps, pass->set.rows / pass->batch);
    return job_bytes(pass, slice);
}

size_t supply_bytes(const struct pass *pass, struct slice slice) {
    if (pass->supply == SUPPLY_IN_PLACE) return 0;
    return pool_block_bytes(resident_bytes(pass) + longest_job_bytes(pass, slice));
}

wick_status supply_hold(struct pass *pass, struct slice slice) {
    size_t on_device = supply_bytes(pass, slice), on_host = longest_job_bytes(pass, slice);
    if (on_device > pass->data.bytes) pass->is_uploaded = false;
    TRY(hold(pass->model, &pass->data, on_device, BLOCK_DATA));
    if (on_host <= pass->staging_bytes) return WICK_OK;
    free(pass->staging);
    pass->staging = NEW(char, on_host);
    pass->staging_bytes = pass->staging ? on_host : 0;
    return pass->staging ? WICK_OK : failure();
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
        at += pool_block_bytes(bytes);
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
            size_t row = (size_t)row_of(pass, slice, (int)i / slice.rows, (int)i % slice.rows);
            memcpy(pass->staging + offset + i * column->bytes, column->at + row * column->stride, column->bytes);
            used = offset + (i + 1) * column->bytes;
        }
        offset += pool_block_bytes(rows * column->bytes);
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
    if (lists_rows(pass)) {
        job->order = (const int *)(at + used);
        for (int step = 0; step < slice.steps; step++)
            for (int row = 0; row < slice.rows; row++, used += sizeof(int))
                *(int *)(pass->staging + used) = row_of(pass, slice, step, row);
    }
    switch (pass->supply) {
    case SUPPLY_IN_PLACE:
        for (const struct column *column = pass->set.columns; column < columns_end(pass); column++)
            *feeds++ = (struct feed){column->at, column->stride};
        if (lists_rows(pass)) return WICK_OK;
        job->order = slice.order;
        job->first = slice.first;
        return WICK_OK;
    case SUPPLY_RESIDENT: TRY(send_resident(pass, feeds)); break;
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
