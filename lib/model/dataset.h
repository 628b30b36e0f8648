/* A call's data, checked against the model and arranged as the feeds of its programs. */
#pragma once

#include "model/model.h"

/* One feed's rows on the host. Without `at`, the call has no use for that feed. */
struct column {
    char *at;
    size_t stride, bytes; /* from one row to the next, and of one row */
    bool is_result;
};

struct dataset {
    int rows;
    struct layout layout;
    struct column columns[MAX_FEEDS];
    int *live[WICK_MAX_PORTS]; /* for each mask, how many positions of each row are live */
};

/* Binds the inputs and, unless the mode is MODE_PREDICT, the targets. Close it even if this fails. */
wick_status dataset_open(struct dataset *set, const wick_model *model, const wick_data *data, enum mode mode);
void dataset_close(struct dataset *set, const wick_model *model);

/* Adds an array for each output to `results`, and binds them as where predictions go. */
wick_status dataset_bind_results(struct dataset *set, const wick_model *model, wick_arrays *results);

/* How many items an output's loss is the mean of, in the rows at those places of `order`, which may be NULL. */
double dataset_items(const struct dataset *set, const wick_model *model, int output, const int *order, int first,
                     int count);
