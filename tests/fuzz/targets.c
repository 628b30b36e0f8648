#include "targets.h"

#include "model/file/description.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ROWS = 3, LENGTH = 5, MOST_PARAMETERS = 4096, MOST_ELEMENTS = 4096 };

static void require(bool holds, const char *promise) {
    if (holds) return;
    fprintf(stderr, "broken: %s; the last error was: %s\n", promise, wick_error());
    abort();
}

/* The path of a file in memory that holds the bytes. */
static const char *as_file(const uint8_t *bytes, size_t count) {
    static int file;
    static char path[32];
    if (!*path) {
        file = memfd_create("input", 0);
        snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    }
    require(!ftruncate(file, (off_t)count) && pwrite(file, bytes, count, 0) == (ssize_t)count, "the input is written");
    return path;
}

static bool refused(const char *path) {
    require(wick_error_status() == WICK_BAD_FILE && strstr(wick_error(), path), "a refusal names the bad file");
    return false;
}

static bool read_with(wick_arrays *(*read)(const char *), const uint8_t *bytes, size_t count) {
    const char *path = as_file(bytes, count);
    wick_arrays *arrays = read(path);
    if (!arrays) return refused(path);
    for (int i = 0; i < arrays->count; i++) {
        const wick_array *array = &arrays->items[i];
        size_t length = wick_elements(array->shape) * dtype_bytes(array->type);
        require(!check_array(array) && wick_arrays_find(arrays, array->name) == array, "each array is sound");
        memset((void *)array->values, 0, length); /* so that the sanitizer sees one that is too short */
    }
    wick_arrays_free(arrays);
    return true;
}

bool fuzz_safetensors(const uint8_t *bytes, size_t count) {
    return read_with(wick_read_safetensors, bytes, count);
}

bool fuzz_idx(const uint8_t *bytes, size_t count) {
    return read_with(wick_read_idx, bytes, count);
}

bool fuzz_npy(const uint8_t *bytes, size_t count) {
    return read_with(wick_read_npy, bytes, count);
}

static void check_description(const wick_model *model) {
    char *first = NULL, *second = NULL;
    wick_model *copy = wick_model_new(model->device, NULL);
    require(!write_description(model, &first) && !read_description(copy, first, strlen(first)) &&
                !write_description(copy, &second) && strcmp(first, second) == 0,
            "a description reads back as it was written");
    free(first);
    free(second);
    wick_model_free(copy);
}

/* Gives each layer's shape for inputs of LENGTH, and says whether a step would be quick. */
static bool is_small(const wick_model *model, wick_shape *shapes) {
    for (int i = 0; i < model->input_count; i++) {
        shapes[i] = model->input_ports[i].shape;
        for (int axis = 0; axis < shapes[i].rank; axis++)
            if (shapes[i].size[axis] == WICK_ANY) shapes[i].size[axis] = LENGTH;
    }
    if (model->info.parameters > MOST_PARAMETERS || infer_shapes(model, shapes)) return false;
    size_t elements = 0;
    for (int i = 0; i < model->layer_count; i++) elements += wick_elements(shapes[i]);
    return elements <= MOST_ELEMENTS;
}

static void run(wick_model *model, const wick_shape *shapes) {
    static const uint8_t zeros[ROWS * MOST_ELEMENTS];
    static uint8_t bits[ROWS * MOST_ELEMENTS], pixels[ROWS * MOST_ELEMENTS];
    for (int i = 0; i < COUNT_OF(bits); i++) {
        bits[i] = i % 3 != 0;
        pixels[i] = bits[i] ? UINT8_MAX : 0;
    }

    wick_data data = {0};
    for (int i = 0; i < model->input_count; i++) {
        const wick_port *port = &model->input_ports[i];
        data.x[i] =
            (wick_array){port->name, port->id_limit == 1 ? zeros : bits, WICK_U8, with_first(ROWS, shapes[i]), 0};
    }
    for (int i = 0, next = 0; i < model->output_count; i++) {
        const wick_port *port = &model->output_ports[i];
        wick_shape shape = with_first(ROWS, shapes[model->outputs[i].opts.node->index]);
        bool sparse = port->loss == WICK_SPARSE_CATEGORICAL_CROSSENTROPY;
        if (sparse) shape = without_last(shape);
        if (port->takes_target) data.y[next++] = (wick_array){port->name, sparse ? bits : pixels, WICK_U8, shape, 0};
    }
    wick_arrays *outputs = wick_predict(model, &data);
    require(outputs || wick_error_status() == WICK_NO_MEMORY, "a model predicts, unless memory is short");
    wick_arrays_free(outputs);
    wick_status status = data.y[0].values ? wick_fit(model, &data, .quiet = true) : WICK_OK;
    require(!status || status == WICK_NO_MEMORY || status == WICK_DIVERGED, "a model trains, or diverges");
}

static void ignore_line(void *user, wick_log_kind kind, const char *line) {
    (void)user, (void)kind, (void)line;
}

bool fuzz_load(const uint8_t *bytes, size_t count) {
    static wick_shape shapes[MAX_LAYERS];
    static wick_device *devices[WICK_KERNELS_PLAIN];
    size_t kind = count % COUNT_OF(devices); // NOLINT(bugprone-sizeof-expression)
    if (!devices[kind])
        devices[kind] = wick_open(&(wick_device_opts){"cpu", WICK_MIB(32), .kernels = (wick_kernels)(kind + 1),
                                                      .threads = 1, .log = ignore_line});

    const char *path = as_file(bytes, count);
    wick_model *model = wick_load(devices[kind], path, NULL);
    if (!model) return refused(path);
    check_description(model);
    if (is_small(model, shapes)) run(model, shapes);
    wick_model_free(model);
    return true;
}

void mend_header_length(uint8_t *bytes, size_t old_count, size_t count) {
    uint64_t length;
    if (count < sizeof length) return;
    memcpy(&length, bytes, sizeof length);
    if (length < old_count) length += count - old_count;
    memcpy(bytes, &length, sizeof length);
}
