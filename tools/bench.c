/* `wick bench`: times a training step on random data, in the way that bench/peers.py times other frameworks. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "common/clock.h"
#include "common/random.h"

enum { BATCHES = 16, SPANS = 5 };
static const double SPAN_SECONDS = 0.15;

struct workload {
    char *path;
    int batch, length;
    FILE *profile, *trace;
};

/* Times spans of whole epochs inside one wick_fit(). The first span holds the set-up and the warm-up. */
struct stopwatch {
    double start;
    int batches, epochs, spans;
    double step_seconds[1 + SPANS];
};

static bool time_epoch(void *user, const wick_epoch *epoch) {
    (void)epoch;
    struct stopwatch *watch = user;
    double elapsed = now() - watch->start;
    watch->epochs++;
    if (elapsed < SPAN_SECONDS || !is_first_process()) return true; /* one clock decides for all */

    watch->step_seconds[watch->spans++] = elapsed / watch->epochs / watch->batches;
    watch->start += elapsed;
    watch->epochs = 0;
    return watch->spans <= SPANS;
}

static int by_size(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static double median_step_seconds(struct stopwatch *watch) {
    qsort(watch->step_seconds + 1, SPANS, sizeof(double), by_size);
    return watch->step_seconds[1 + SPANS / 2];
}

/* Ids below `id_limit`, or floats from 0 to 1 if that is 0. */
static wick_array random_array(const char *name, wick_shape shape, int id_limit, uint64_t *random) {
    size_t count = 1;
    for (int axis = 0; axis < shape.rank; axis++)
        if (__builtin_mul_overflow(count, shape.size[axis], &count)) count = SIZE_MAX;

    void *values = zeroed(count, sizeof(float));
    for (size_t i = 0; i < count; i++) {
        if (id_limit)
            ((int32_t *)values)[i] = random_below(random, id_limit);
        else
            ((float *)values)[i] = random_fraction(random);
    }
    return (wick_array){name, values, id_limit ? WICK_I32 : WICK_F32, shape, 0};
}

static wick_shape shape_of(const wick_port *port, int rows, int length) {
    wick_shape shape = {port->shape.rank + 1, {rows}};
    for (int axis = 0; axis < port->shape.rank; axis++)
        shape.size[axis + 1] = port->shape.size[axis] == WICK_ANY ? length : port->shape.size[axis];
    return shape;
}

static wick_data first_rows(wick_data data, int rows) {
    for (int i = 0; i < WICK_MAX_PORTS; i++) {
        if (data.x[i].values) data.x[i].shape.size[0] = rows;
        if (data.y[i].values) data.y[i].shape.size[0] = rows;
    }
    return data;
}

/* A stride may change a WICK_ANY length on its way to an output, so the model is asked for one row of that output. */
static bool target_shape(wick_model *model, const wick_data *data, int output, wick_shape *shape) {
    const wick_model_info *info = wick_info(model);
    int rows = data->x[0].shape.size[0];
    *shape = shape_of(&info->outputs[output], rows, WICK_ANY);
    bool varies = false;
    for (int axis = 0; axis < shape->rank; axis++) varies |= shape->size[axis] == WICK_ANY;
    if (!varies) return true;

    wick_data first_row = first_rows(*data, 1);
    memset(first_row.y, 0, sizeof first_row.y);
    wick_arrays *predicted = wick_predict(model, &first_row);
    if (!predicted) return false;
    *shape = predicted->items[output].shape;
    shape->size[0] = rows;
    wick_arrays_free(predicted);
    return true;
}

static bool make_data(wick_model *model, const struct workload *workload, uint64_t random, wick_data *data) {
    const wick_model_info *info = wick_info(model);
    for (int i = 0; i < info->input_count; i++) {
        const wick_port *input = &info->inputs[i];
        wick_shape shape = shape_of(input, BATCHES * workload->batch, workload->length);
        data->x[i] = random_array(input->name, shape, input->type == WICK_I32 ? input->id_limit : 0, &random);
    }
    wick_array *target = data->y;
    for (int i = 0; i < info->output_count; i++) {
        const wick_port *output = &info->outputs[i];
        wick_shape shape;
        if (!output->takes_target) continue;
        if (!target_shape(model, data, i, &shape)) return false;
        int classes = output->loss == WICK_SPARSE_CATEGORICAL_CROSSENTROPY ? shape.size[--shape.rank] : 0;
        *target++ = random_array(output->name, shape, classes, &random);
    }
    return true;
}

/* Keeps the time of the latest epoch, which is the same on every process. */
static bool lap(void *user, const wick_epoch *epoch) {
    struct stopwatch *watch = user;
    watch->step_seconds[0] = epoch->seconds;
    return true;
}

/* A span is whole epochs, so slow steps get an epoch of fewer batches. Two steps show how slow they are. */
static bool fit_spans(wick_model *model, const struct workload *workload, wick_data data, struct stopwatch *watch) {
    wick_data some = first_rows(data, workload->batch);
    if (wick_fit(model, &some, .epochs = 2, .batch_size = workload->batch, .quiet = true, .on_epoch = lap,
                 .user = watch))
        return false;
    watch->batches = (int)fmin(ceil(SPAN_SECONDS / watch->step_seconds[0]), BATCHES);
    some = first_rows(data, watch->batches * workload->batch);
    watch->start = now();
    if (wick_fit(model, &some, .epochs = INT_MAX / 2, .batch_size = workload->batch, .quiet = true,
                 .on_epoch = time_epoch, .user = watch))
        return false;
    return !(workload->profile || workload->trace) ||
           wick_fit(model, &some, .batch_size = workload->batch, .quiet = true, .profile = workload->profile,
                    .trace = workload->trace) == WICK_OK;
}

static bool time_steps(wick_model *model, const struct workload *workload, uint64_t seed, double *step_seconds) {
    wick_data data = {0};
    struct stopwatch watch = {0};
    bool timed = make_data(model, workload, seed, &data) && fit_spans(model, workload, data, &watch);
    *step_seconds = median_step_seconds(&watch);
    for (int i = 0; i < WICK_MAX_PORTS; i++) {
        free((void *)data.x[i].values);
        free((void *)data.y[i].values);
    }
    return timed;
}

static void report(const struct workload *workload, wick_device *device, double step_us, bool json) {
    char *name = formatted("%s", basename(workload->path)), *dot = strrchr(name, '.');
    if (dot && dot != name) *dot = '\0';
    const char *where = wick_device_name(device);
    size_t pool = wick_memory(device).peak_without_data;

    if (json) /* the device's kind, as peers.py gives it, and then which one */
        print_json(json_pack("{s:o, s:i, s:s#, s:s, s:f, s:I}", "model", json_text(name), "batch", workload->batch,
                             "device", where, (int)strcspn(where, ":"), "device_name", where, "step_us", step_us,
                             "pool_bytes", (json_int_t)pool));
    else
        printf("%s:%d on %s: %.1f us a step, in a pool of %.1f MiB\n", name, workload->batch, where, step_us,
               (double)pool / WICK_MIB(1));
    fflush(stdout);
    free(name);
}

/* On a device of its own, so that the pool's peak is this workload's. */
static bool bench(const struct command_line *line, const struct workload *workload) {
    wick_device *device = wick_open(&line->device);
    wick_model *model = device ? wick_load(device, workload->path, &line->model) : NULL;
    double step_seconds = 0;
    bool timed =
        all_did(wick_did(model != NULL)) && wick_did(time_steps(model, workload, line->model.seed, &step_seconds));
    if (timed) report(workload, device, step_seconds * 1e6, line->json);
    wick_model_free(model);
    wick_close(device);
    return timed;
}

static int batch_of(const char *operand) {
    const char *colon = strrchr(operand, ':');
    uint64_t batch = 0;
    if (!colon || !parse_whole(colon + 1, 1, INT_MAX / BATCHES, &batch))
        usage_error("wick bench", "'%s' is not MODEL:BATCH with a batch from 1 to %d, such as model.json:32", operand,
                    INT_MAX / BATCHES);
    return (int)batch;
}

bool bench_command(int argc, char **argv) {
    int length = 32;
    bool profile = false;
    const char *trace = NULL;
    const struct usage usage = {
        "wick bench",
        "MODEL:BATCH...",
        "Times a training step on shuffled batches of random data: the median of five spans, after a warm-up.",
        .least_operands = 1,
        .most_operands = INT_MAX,
        .flags = {{"length", "N", "of every axis whose length varies", .count = &length, .least = 1},
                  {"profile", NULL, "time each op too", .on = &profile},
                  {"trace", "FILE", "write a timeline of some steps, which Perfetto opens", .text = &trace}},
    };
    struct command_line line = parse_command_line(&usage, argc, argv);
    for (int i = 0; i < line.operand_count; i++) batch_of(line.operands[i]); /* refuses a typo before any timing */

    if (trace && line.operand_count > 1) usage_error(usage.command, "--trace takes one model");
    FILE *timeline = trace ? create_file(trace) : NULL;
    if (trace && !timeline) return false;

    bool all_timed = true;
    for (int i = 0; i < line.operand_count; i++) {
        struct workload workload = {line.operands[i], batch_of(line.operands[i]), length, NULL, timeline};
        if (profile) workload.profile = line.json ? stderr : stdout;
        *strrchr(workload.path, ':') = '\0';
        all_timed &= bench(&line, &workload);
    }
    return (!trace || close_file(timeline, trace)) && all_timed;
}
