#include "support.h"

#include "base/arrays.h"
#include "base/random.h"

#include <ftw.h>
#include <math.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

void check_refused(bool failed, const char *const *words, const char *file, int line) {
    if (!failed) fail_msg("%s:%d: it should have failed with \"%s\"", file, line, *words);
    for (; *words; words++)
        if (!strstr(wick_error(), *words)) fail_msg("%s:%d: \"%s\" is not in: %s", file, line, *words, wick_error());
}

static _Thread_local char log_text[1 << 14];

static void keep_note(void *user, wick_log_kind kind, const char *line) {
    size_t used = strlen(log_text);
    (void)user;
    if (kind == WICK_LOG_NOTE) snprintf(log_text + used, sizeof log_text - used, "%s\n", line);
}

const char *logged(void) {
    return log_text;
}

void forget_log(void) {
    *log_text = '\0';
}

wick_device *open_device(wick_device_opts opts) {
    if (!opts.precision) opts.precision = WICK_PRECISION_F32;
    if (!opts.log) opts.log = keep_note;
    wick_device *device = wick_open(&opts);
    assert_made(device);
    return device;
}

static char scratch[256];
static pid_t scratch_owner;

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *walk) {
    (void)facts, (void)kind, (void)walk;
    return remove(path);
}

static void remove_scratch(void) {
    if (getpid() == scratch_owner) nftw(scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static void make_scratch(void) {
    snprintf(scratch, sizeof scratch, "%s/wick-test-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    scratch_owner = getpid();
    assert_non_null(mkdtemp(scratch));
    atexit(remove_scratch);
}

const char *scratch_path(const char *name) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static _Thread_local char paths[8][512];
    static _Thread_local int next;
    pthread_once(&once, make_scratch);
    char *path = paths[next++ % COUNT_OF(paths)];
    snprintf(path, sizeof paths[0], "%s/%s", scratch, name);
    return path;
}

void write_file(const char *path, const void *bytes, size_t count) {
    FILE *file = fopen(path, "wb");
    assert_made(file);
    assert_int_equal(fwrite(bytes, 1, count, file), count);
    assert_int_equal(fclose(file), 0);
}

char *read_file(const char *path, size_t *count) {
    FILE *file = fopen(path, "rb");
    assert_made(file);
    fseek(file, 0, SEEK_END);
    *count = (size_t)ftell(file);
    rewind(file);
    char *bytes = NEW(char, *count + 1);
    assert_int_equal(fread(bytes, 1, *count, file), *count);
    fclose(file);
    return bytes;
}

wick_model *model_from(wick_device *device, const char *description, uint64_t seed) {
    char *text = host_format("%s", description);
    for (char *quote = text; (quote = strchr(quote, '\''));) *quote = '"';
    const char *path = scratch_path("description.json");
    write_file(path, text, strlen(text));
    free(text);
    return wick_load(device, path, &(wick_model_opts){.seed = seed});
}

double relative_error(const wick_array *got, const wick_array *want) {
    const float *a = got->values, *b = want->values;
    double error = 0, norm = 0;
    assert_true(same_shape(got->shape, want->shape));
    for (size_t i = 0; i < wick_elements(want->shape); i++) {
        error += ((double)a[i] - b[i]) * ((double)a[i] - b[i]);
        norm += (double)b[i] * b[i];
    }
    return sqrt(error) / (sqrt(norm) + 1e-6);
}

void assert_close(const wick_arrays *got, const wick_arrays *want, double tolerance) {
    assert_made(got);
    assert_made(want);
    assert_int_equal(got->count, want->count);
    for (int i = 0; i < want->count; i++) {
        const wick_array *array = wick_arrays_find(got, want->items[i].name);
        assert_made(array);
        double error = relative_error(array, &want->items[i]);
        if (!(error <= tolerance)) fail_msg("\"%s\" is off by %g, and %g is allowed", array->name, error, tolerance);
    }
}

/* Floats from `low` to 1, or with a limit, ids below it. */
static wick_array add_random(struct sample *sample, const char *name, wick_shape shape, int limit, float low,
                             uint64_t key) {
    void *values = arrays_add(sample->arrays, name, limit ? WICK_I32 : WICK_F32, shape);
    assert_made(values);
    for (size_t i = 0; i < wick_elements(shape); i++)
        if (limit)
            ((int *)values)[i] = random_below(key, 2 * i, 4) ? random_below(key, 2 * i + 1, limit) : 0;
        else
            ((float *)values)[i] = low + (1 - low) * random_unit(key, i);
    return sample->arrays->items[sample->arrays->count - 1];
}

struct sample *sample_new(wick_model *model, int rows, int length, uint64_t seed) {
    const wick_model_info *info = wick_info(model);
    struct sample *sample = NEW(struct sample, 1);
    assert_made(info);
    sample->arrays = arrays_new();
    wick_data first = {0};
    for (int i = 0; i < info->input_count; i++) {
        wick_port port = info->inputs[i];
        for (int axis = 0; axis < port.shape.rank; axis++)
            if (port.shape.size[axis] == WICK_ANY) port.shape.size[axis] = length;
        sample->data.x[i] =
            add_random(sample, port.name, with_first(rows, port.shape), port.id_limit, -1, random_key(seed, port.name));
        first.x[i] = sample->data.x[i];
        first.x[i].shape.size[0] = 1;
    }

    bool varies = false;
    for (int i = 0; i < info->output_count; i++) varies |= has_any_axis(info->outputs[i].shape);
    wick_arrays *outputs = varies ? wick_predict(model, &first) : NULL; /* to learn their shapes */
    if (varies) assert_made(outputs);
    for (int i = 0, next = 0; i < info->output_count; i++) {
        wick_port port = info->outputs[i];
        wick_shape shape = with_first(rows, varies ? without_first(outputs->items[i].shape) : port.shape);
        bool sparse = port.loss == WICK_SPARSE_CATEGORICAL_CROSSENTROPY;
        if (port.takes_target)
            sample->data.y[next++] = add_random(sample, port.name, sparse ? without_last(shape) : shape,
                                                sparse ? last_size(shape) : 0, 0, random_key(~seed, port.name));
    }
    wick_arrays_free(outputs);
    return sample;
}

void sample_free(struct sample *sample) {
    wick_arrays_free(sample->arrays);
    free(sample);
}

void assert_close_and_free(wick_arrays *got, wick_arrays *want, double tolerance) {
    assert_close(got, want, tolerance);
    wick_arrays_free(got);
    wick_arrays_free(want);
}

static wick_arrays *change_in_an_epoch(wick_model *model, const wick_data *data, int batch) {
    wick_arrays *before = wick_get_weights(model), *change = arrays_new();
    assert_ok(wick_fit(model, data, .batch_size = batch, .quiet = true));
    wick_arrays *after = wick_get_weights(model);
    assert_made(before && after);
    size_t count = 0;
    for (int i = 0; i < after->count; i++) count += wick_elements(after->items[i].shape);
    float *values = arrays_add(change, "the change in the weights", WICK_F32, WICK_SHAPE((int)count));
    for (int i = 0; i < after->count; i++)
        for (size_t k = 0; k < wick_elements(after->items[i].shape); k++)
            *values++ = ((const float *)after->items[i].values)[k] - ((const float *)before->items[i].values)[k];
    wick_arrays_free(before);
    wick_arrays_free(after);
    return change;
}

/* The tolerances are the conformance cases'. */
void assert_models_agree(wick_model *model, wick_model *reference, int rows, int length, uint64_t seed) {
    struct sample *sample = sample_new(reference, rows, length, seed);
    const wick_data *data = &sample->data;
    int batch = rows * 2 / 5 + 1; /* so that the last one is short */
    wick_metrics got, want;
    assert_close_and_free(wick_predict(model, data, .batch_size = batch), wick_predict(reference, data), 1e-4);
    assert_close_and_free(wick_gradients(model, &got, data), wick_gradients(reference, &want, data), 1e-4);
    assert_true(fabs(got.loss - want.loss) <= 1e-4 * fabs(want.loss));
    assert_ok(wick_evaluate(model, &got, data, .batch_size = rows));
    assert_ok(wick_evaluate(reference, &want, data, .batch_size = rows));
    assert_true(fabs(got.loss - want.loss) <= 1e-4 * fabs(want.loss));
    assert_close_and_free(change_in_an_epoch(model, data, batch), change_in_an_epoch(reference, data, batch), 1e-2);
    sample_free(sample);
}
