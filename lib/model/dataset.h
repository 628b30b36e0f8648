/* A call's data, checked against the model and arranged as the feeds of its programs. */
#pragma once

#include "model/model.h"

/* One feed's rows on the host. Without `at`, the call has no use for that feed. */
struct column {
    char *at;
    size_t stride, bytes; /* from one row to the next, and of one row */
    bool is_result;
};

struct mask {
    int *live;    /* how many positions of each row are live */
    void *memory; /* those counts, and then the mask's column */
    size_t bytes;
};

struct dataset {
    int rows;
    const int *row_numbers; /* optional: what messages call the rows */
    struct layout layout;
    bool has_shapes; /* the layout's follow from those of its inputs */
    struct column columns[MAX_FEEDS];
    struct mask masks[WICK_MAX_PORTS];
};

/* Binds the inputs and, unless the mode is MODE_PREDICT, the targets and sample weights. Close it even if this fails.
 */
wick_status dataset_open(struct dataset *set, const wick_model *model, const wick_data *data, enum mode mode);
void dataset_close(struct dataset *set, const wick_model *model);

/* The same for a dataset that is zeroed or open. It allocates nothing unless the masks are larger than before. */
wick_status dataset_bind(struct dataset *set, const wick_model *model, const wick_data *data, enum mode mode);

/* Leaves only those of its rows. */
void dataset_narrow(struct dataset *set, const wick_model *model, int first, int rows);

/* Binds floats that wick has no need to check, or that it is to write. */
void dataset_bind_floats(struct dataset *set, int feed, void *values, size_t row_floats, bool is_result);

static inline wick_shape output_shape(const struct dataset *set, const wick_model *model, int output) {
    return set->layout.shapes[model->outputs[output].opts.node->index];
}

/* Adds an array for each output to `results`, and binds them as where predictions go. */
wick_status dataset_bind_results(struct dataset *set, const wick_model *model, wick_arrays *results);

/* How many items an output's loss is the mean of, in the rows at those places of `order`, which may be NULL. */
double dataset_items(const struct dataset *set, const wick_model *model, int output, const int *order, int first,
                     int count);
