/* Everything that can be wrong with data is found here, on the host and before any step uses it. So the message is the
 * same on every device, no weight has changed, and no kernel needs a range check. */
#include "model/dataset.h"

#include <string.h>

/* One of the data's lists, with the ports that it is for. */
struct side {
    const char *list, *port_kind;
    const wick_array *arrays;
    const wick_port *ports;
    int port_count;
    enum { INPUTS, TARGETS, SAMPLE_WEIGHTS } holds;
};

static bool takes_array(const struct side *side, int port) {
    if (side->holds == SAMPLE_WEIGHTS) return side->ports[port].loss != WICK_NO_LOSS;
    return side->holds == INPUTS || side->ports[port].takes_target;
}

static wick_status find_port(const struct side *side, const char *name, int *found) {
    int candidates = 0;
    *found = -1;
    for (int port = 0; port < side->port_count; port++) {
        if (!takes_array(side, port)) continue;
        if (!name || strcmp(name, side->ports[port].name) == 0) *found = port;
        candidates++;
    }
    if (*found >= 0 && (name || candidates == 1)) return WICK_OK;
    char names[MESSAGE_BYTES / 2] = "";
    for (int port = 0; port < side->port_count; port++)
        if (takes_array(side, port)) list_item(names, sizeof names, side->ports[port].name);
    if (!name) return fail(WICK_INVALID, "an array in the data's %s needs a name: one of %s", side->list, names);
    return fail(WICK_INVALID, "the data's %s has \"%s\", but the model has no such %s; it has %s", side->list, name,
                side->port_kind, names);
}

static wick_status place_array(const struct side *side, const wick_array *array, int port, const wick_array **by_port) {
    const char *name = side->ports[port].name;
    if (by_port[port]) return fail(WICK_INVALID, "the data's %s has \"%s\" twice", side->list, name);
    by_port[port] = array;
    return check_array(array) ? fail_in("the array for \"%s\"", name) : WICK_OK;
}

/* Puts each array at the place of its port. */
static wick_status match_arrays(const struct side *side, const wick_array **by_port) {
    for (int port = 0; port < side->port_count; port++) by_port[port] = NULL;
    for (const wick_array *array = side->arrays; array < side->arrays + WICK_MAX_PORTS; array++) {
        int port;
        if (!array->values && !array->name) break;
        if (!array->name && side->holds == SAMPLE_WEIGHTS) {
            for (port = 0; port < side->port_count; port++)
                if (takes_array(side, port)) TRY(place_array(side, array, port, by_port));
        } else {
            TRY(find_port(side, array->name, &port));
            TRY(place_array(side, array, port, by_port));
        }
    }
    for (int port = 0; port < side->port_count; port++)
        if (!by_port[port] && takes_array(side, port) && side->holds != SAMPLE_WEIGHTS)
            return fail(WICK_INVALID, "the data's %s has no array for the %s \"%s\"", side->list, side->port_kind,
                        side->ports[port].name);
    return WICK_OK;
}

/* Fills in the WICK_ANY sizes of `row` from the array's rows, which must fit it but for a last axis of size 1. */
static wick_status fit_shape(const wick_array *array, wick_shape *row) {
    wick_shape given = without_first(array->shape);
    if (given.rank == row->rank + 1 && last_size(given) == 1) given = without_last(given);
    if (given.rank == row->rank - 1 && last_size(*row) == 1) given = with_last(given, 1);
    bool fits = array->shape.rank && given.rank == row->rank;
    for (int i = 0; fits && i < given.rank; i++)
        fits = given.size[i] == row->size[i] || (row->size[i] == WICK_ANY && given.size[i] > 0);
    if (!fits)
        return fail(WICK_INVALID, "the array is %s, but it must be [rows%s%s", shape_phrase(array->shape).text,
                    row->rank ? ", " : "", shape_phrase(*row).text + 1);
    *row = given;
    return WICK_OK;
}

static int row_number(const struct dataset *set, int row) {
    return set->row_numbers ? set->row_numbers[row] : row;
}

static wick_status check_floats(const struct dataset *set, const struct column *column) {
    size_t count = column->bytes / sizeof(float);
    for (int row = 0; row < set->rows; row++) {
        const float *values = (const float *)(column->at + (size_t)row * column->stride);
        size_t bad = first_not_finite(values, count);
        if (bad < count)
            return fail(WICK_INVALID, "row %d holds %s, at element %zu", row_number(set, row),
                        isnan(values[bad]) ? "a NaN" : "an infinity", bad);
    }
    return WICK_OK;
}

static wick_status check_ids(const struct dataset *set, const struct column *column, wick_dtype type, int limit,
                             const char *what) {
    int count = (int)(column->bytes / dtype_bytes(type));
    if (type == WICK_F32) return fail(WICK_INVALID, "the array is of floats, but each %s must be an integer", what);
    for (int row = 0; row < set->rows; row++)
        for (int i = 0; i < count; i++) {
            int id = feed_id((int)type, column->at + (size_t)row * column->stride, i);
            if (id < 0 || id >= limit)
                return fail(WICK_INVALID, "row %d holds the %s %d, which is out of range: it must be from 0 to %d",
                            row_number(set, row), what, id, limit - 1);
        }
    return WICK_OK;
}

/* With an `id_limit`, the array must hold ids below it. The first input sets the number of rows. */
static wick_status bind(struct dataset *set, const wick_model *model, int feed, const wick_array *array,
                        wick_shape *row, int id_limit) {
    TRY(fit_shape(array, row));
    int rows = array->shape.size[0];
    if (!rows) return fail(WICK_INVALID, "the array has no rows");
    if (feed && rows != set->rows)
        return fail(WICK_INVALID, "the array has %d rows, but the input \"%s\" has %d", rows,
                    model->input_ports[0].name, set->rows);
    size_t element = dtype_bytes(array->type), bytes = wick_elements(*row) * element;
    struct column *column = &set->columns[feed];
    *column =
        (struct column){(char *)array->values, array->row_stride ? array->row_stride * element : bytes, bytes, false};
    set->rows = rows;
    set->layout.types[feed] = (unsigned char)array->type;
    if (id_limit) return check_ids(set, column, array->type, id_limit, feed < model->input_count ? "id" : "label");
    return array->type == WICK_F32 ? check_floats(set, column) : WICK_OK;
}

static wick_status bind_inputs(struct dataset *set, const wick_model *model, const wick_data *data) {
    const wick_array *arrays[WICK_MAX_PORTS];
    TRY(match_arrays(&(struct side){"x", "input", data->x, model->input_ports, model->input_count, INPUTS}, arrays));
    for (int i = 0; i < model->input_count; i++) {
        const wick_port *port = &model->input_ports[i];
        wick_shape shape = port->shape;
        if (bind(set, model, i, arrays[i], &shape, port->id_limit)) return fail_in("the input \"%s\"", port->name);
        set->has_shapes &= same_shape(shape, set->layout.shapes[i]);
        set->layout.shapes[i] = shape;
    }
    if (!set->has_shapes) TRY(infer_shapes(model, set->layout.shapes));
    set->has_shapes = true;
    return WICK_OK;
}

/* Bytes load as pixels, so a cross-entropy's 0s and 1s would silently become 0 and 1/255. */
static wick_status check_not_flags(const struct column *column, int rows) {
    unsigned char bits = 0;
    for (size_t row = 0; row < (size_t)rows && bits <= 1; row++)
        for (size_t i = 0; i < column->bytes; i++) bits |= (unsigned char)column->at[row * column->stride + i];
    if (bits != 1) return WICK_OK;
    return fail(WICK_INVALID, "the array is bytes of 0 and 1, but bytes are pixels, and 1 would count as 1/255; give "
                              "floats or int32, or use 255");
}

static wick_status bind_target(struct dataset *set, const wick_model *model, int output, const wick_array *array) {
    wick_loss loss = model->output_ports[output].loss;
    bool sparse = loss == WICK_SPARSE_CATEGORICAL_CROSSENTROPY;
    wick_shape y = output_shape(set, model, output), row = sparse ? without_last(y) : y;
    wick_shape other = sparse ? y : without_last(y);
    if (loss >= WICK_CATEGORICAL_CROSSENTROPY && fit_shape(array, &row)) {
        struct kept_error error = keep_latest_error();
        const char *other_loss =
            sparse ? "; it suits categorical_crossentropy" : "; it suits sparse_categorical_crossentropy";
        return fail(WICK_INVALID, "%s%s", error.message, fit_shape(array, &other) ? "" : other_loss);
    }
    TRY(bind(set, model, output_feed(model, output), array, &row, sparse ? last_size(y) : 0));
    if (sparse || loss < WICK_BINARY_CROSSENTROPY || array->type != WICK_U8) return WICK_OK;
    return check_not_flags(&set->columns[output_feed(model, output)], set->rows);
}

static wick_status bind_targets(struct dataset *set, const wick_model *model, const wick_data *data) {
    const wick_array *arrays[WICK_MAX_PORTS];
    bool has_loss = false;
    for (int i = 0; i < model->output_count; i++) has_loss |= model->output_ports[i].loss != WICK_NO_LOSS;
    if (model->is_part) return fail(WICK_INVALID, "a part of a model can only predict; train and evaluate the whole");
    if (!has_loss) return fail(WICK_INVALID, "no output of the model has a loss, so it can only predict");

    struct side side = {"y", "output with a target", data->y, model->output_ports, model->output_count, TARGETS};
    TRY(match_arrays(&side, arrays));
    for (int i = 0; i < model->output_count; i++)
        if (arrays[i] && bind_target(set, model, i, arrays[i]))
            return fail_in("the target of \"%s\"", model->output_ports[i].name);
    return WICK_OK;
}

static wick_status bind_sample_weights(struct dataset *set, const wick_model *model, const wick_data *data) {
    const wick_array *arrays[WICK_MAX_PORTS];
    struct side side = {"sample_weights",    "output with a loss", data->sample_weights,
                        model->output_ports, model->output_count,  SAMPLE_WEIGHTS};
    TRY(match_arrays(&side, arrays));
    for (int i = 0; i < model->output_count; i++) {
        if (!arrays[i]) continue;
        wick_status status = arrays[i]->type == WICK_F32 ? WICK_OK : fail(WICK_INVALID, "the array must be of floats");
        if (status || bind(set, model, weight_feed(model, i), arrays[i], &(wick_shape){0}, 0))
            return fail_in("the sample weights of \"%s\"", model->output_ports[i].name);
        set->layout.weighted |= (uint64_t)1 << i;
    }
    return WICK_OK;
}

static wick_status clear_mask(struct mask *mask, size_t bytes) {
    if (bytes > mask->bytes) {
        free(mask->memory);
        mask->memory = NEW(char, bytes);
        mask->bytes = mask->memory ? bytes : 0;
    }
    if (!mask->memory) return failure();
    mask->live = memset(mask->memory, 0, bytes);
    return WICK_OK;
}

/* A mask is a column of bytes, in which 255 loads as 1. */
static wick_status make_mask(struct dataset *set, const wick_model *model, int mask) {
    int positions = (int)wick_elements(set->layout.shapes[__builtin_ctzll(model->masks[mask])]);
    TRY(clear_mask(&set->masks[mask], (size_t)set->rows * (sizeof(int) + (size_t)positions)));
    int *live = set->masks[mask].live;
    unsigned char *bytes = (unsigned char *)(live + set->rows);
    set->columns[mask_feed(model, mask)] = (struct column){(char *)bytes, (size_t)positions, (size_t)positions, false};
    set->layout.types[mask_feed(model, mask)] = FEED_U8;

    for (int row = 0; row < set->rows; row++, bytes += positions) {
        for (mask_set inputs = model->masks[mask]; inputs; inputs &= inputs - 1) {
            int input = __builtin_ctzll(inputs);
            const char *ids = set->columns[input].at + (size_t)row * set->columns[input].stride;
            for (int i = 0; i < positions; i++) bytes[i] |= feed_id(set->layout.types[input], ids, i) ? UINT8_MAX : 0;
        }
        for (int i = 0; i < positions; i++) live[row] += bytes[i] != 0;
    }
    return WICK_OK;
}

wick_status dataset_bind(struct dataset *set, const wick_model *model, const wick_data *data, enum mode mode) {
    if (!set->layout.shapes) set->layout.shapes = NEW(wick_shape, model->layer_count);
    if (!set->layout.shapes) return failure();
    memset(set->columns, 0, (size_t)feed_count(model) * sizeof *set->columns);
    set->layout.weighted = 0;
    TRY(bind_inputs(set, model, data));
    if (mode != MODE_PREDICT) {
        TRY(bind_targets(set, model, data));
        TRY(bind_sample_weights(set, model, data));
    }
    for (int mask = 0; mask < model->mask_count; mask++) TRY(make_mask(set, model, mask));
    return WICK_OK;
}

wick_status dataset_open(struct dataset *set, const wick_model *model, const wick_data *data, enum mode mode) {
    *set = (struct dataset){0};
    return dataset_bind(set, model, data, mode);
}

void dataset_close(struct dataset *set, const wick_model *model) {
    for (int mask = 0; mask < model->mask_count; mask++) free(set->masks[mask].memory);
    free(set->layout.shapes);
}

void dataset_narrow(struct dataset *set, const wick_model *model, int first, int rows) {
    for (struct column *column = set->columns; column < set->columns + feed_count(model); column++)
        if (column->at) column->at += (size_t)first * column->stride;
    for (int mask = 0; mask < model->mask_count; mask++) set->masks[mask].live += first;
    set->rows = rows;
}

void dataset_bind_floats(struct dataset *set, int feed, void *values, size_t row_floats, bool is_result) {
    size_t bytes = row_floats * sizeof(float);
    set->columns[feed] = (struct column){values, bytes, bytes, is_result};
}

wick_status dataset_bind_results(struct dataset *set, const wick_model *model, wick_arrays *results) {
    for (int i = 0; i < model->output_count; i++) {
        wick_shape row = output_shape(set, model, i);
        float *values = arrays_add(results, model->output_ports[i].name, WICK_F32, with_first(set->rows, row));
        if (!values) return failure();
        dataset_bind_floats(set, output_feed(model, i), values, wick_elements(row), true);
    }
    return WICK_OK;
}

double dataset_items(const struct dataset *set, const wick_model *model, int output, const int *order, int first,
                     int count) {
    wick_shape y = output_shape(set, model, output);
    int mask = model->outputs[output].mask;
    double positions = mask < 0 ? (double)count * (double)wick_elements(without_last(y)) : 0;
    for (int place = first; mask >= 0 && place < first + count; place++)
        positions += set->masks[mask].live[order ? order[place] : place];
    return model->output_ports[output].loss >= WICK_CATEGORICAL_CROSSENTROPY ? positions : positions * last_size(y);
}
