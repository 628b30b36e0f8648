/* `wick fit` and `wick predict`: run a model on a file of tensors. */
#include <stdlib.h>
#include <sys/stat.h>

#include "commands.h"
#include "common/training.h"

static void check_out(const char *command, const char *out, const char *input) {
    struct stat a, b;
    if (!out) usage_error(command, "it needs -o OUT, the file to write");
    if (stat(out, &a) == 0 && stat(input, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino)
        usage_error(command, "-o would overwrite %s; name another file", input);
}

/* Reads DATA and points `data` into it. The caller frees the result. */
static wick_arrays *read_data(const char *path, const wick_model *model, bool with_targets, wick_data *data) {
    wick_arrays *tensors = wick_read_safetensors(path);
    if (!wick_did(tensors != NULL)) return NULL;
    if (find_inputs(model, tensors, data) && (!with_targets || find_targets(model, tensors, data))) return tensors;
    say("%s: %s", path, wick_error());
    wick_arrays_free(tensors);
    return NULL;
}

static bool train(const struct training *training, wick_model *model, const wick_data *data) {
    struct run run = begin_run(training, model);
    wick_status status = WICK_OK;
    if (run.epochs > 0)
        status = wick_fit(model, data, .epochs = run.epochs, .batch_size = training->batch_size,
                          .no_shuffle = training->no_shuffle, .quiet = run.quiet, .on_epoch = end_epoch, .user = &run);
    return end_run(&run, status);
}

bool fit_command(int argc, char **argv) {
    struct training training = {.epochs = 1, .batch_size = 32};
    const struct usage usage = {
        "wick fit",
        "MODEL DATA -o OUT",
        "Trains a model on the tensors x/INPUT and y/OUTPUT of a safetensors file, and saves it after each epoch.",
        .least_operands = 2,
        .most_operands = 2,
        .flags = {{"out", "OUT", "the model file to write", 'o', .text = &training.out},
                  TRAINING_FLAGS(&training),
                  {"no-shuffle", NULL, "keep the rows in their order", .on = &training.no_shuffle}},
    };
    training.line = parse_command_line(&usage, argc, argv);
    training.load = training.line.operands[0];
    const char *data_path = training.line.operands[1];
    check_out(usage.command, training.out, data_path);
    if (!prepare_output(&training)) return false;

    wick_device *device = wick_open(&training.line.device);
    wick_model *model = NULL;
    wick_data data = {0};
    bool loaded = wick_did(device != NULL) && load_earlier_model(&training, device, &model);
    wick_arrays *tensors = loaded ? read_data(data_path, model, true, &data) : NULL;
    bool trained = tensors && train(&training, model, &data);
    wick_arrays_free(tensors);
    wick_model_free(model);
    wick_close(device);
    return trained;
}

static bool write_predictions(const char *path, const wick_arrays *outputs) {
    wick_array named[WICK_MAX_PORTS];
    for (int i = 0; i < outputs->count; i++) {
        named[i] = outputs->items[i];
        named[i].name = formatted("predict/%s", outputs->items[i].name);
    }
    bool written = wick_write_safetensors(path, named, outputs->count) == WICK_OK;
    for (int i = 0; i < outputs->count; i++) free((char *)named[i].name);
    return written;
}

bool predict_command(int argc, char **argv) {
    int batch_size = 32;
    const char *out = NULL;
    const struct usage usage = {
        "wick predict",
        "MODEL DATA -o OUT",
        "Runs a model on the tensors x/INPUT of a safetensors file, and writes the tensors predict/OUTPUT.",
        .least_operands = 2,
        .most_operands = 2,
        .flags = {{"out", "OUT", "the safetensors file to write", 'o', .text = &out},
                  {"batch-size", "N", "rows at a time", .count = &batch_size, .least = 1}},
    };
    struct command_line line = parse_command_line(&usage, argc, argv);
    for (int i = 0; i < line.operand_count; i++) check_out(usage.command, out, line.operands[i]);
    if (!wick_did(wick_check_writable(out) == WICK_OK)) return false;

    wick_data data = {0};
    wick_model *model = open_model(&line, line.operands[0]);
    wick_arrays *tensors = model ? read_data(line.operands[1], model, false, &data) : NULL;
    wick_arrays *outputs = tensors ? wick_predict(model, &data, .batch_size = batch_size) : NULL;
    bool written = tensors && wick_did(outputs && write_predictions(out, outputs));
    wick_arrays_free(outputs);
    wick_arrays_free(tensors);
    wick_model_free(model);
    return written;
}
