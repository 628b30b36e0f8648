/* `wick fit` and `wick predict`: run a model on files of tensors. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "commands.h"
#include "common/training.h"

static void check_out(const char *command, const char *out, const char *input) {
    struct stat a, b;
    if (!out) usage_error(command, "it needs -o OUT, the file to write");
    if (stat(out, &a) == 0 && stat(input, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino)
        usage_error(command, "-o would overwrite %s; name another file", input);
}

enum { MOST_FILES = 2 * WICK_MAX_PORTS };

/* What the operands after MODEL hold, and `data` pointing into it. */
struct files {
    wick_data data;
    wick_arrays *arrays[MOST_FILES];
};

static void free_files(struct files *files) {
    for (int i = 0; i < MOST_FILES; i++) wick_arrays_free(files->arrays[i]);
}

static bool is_npy(const char *path) {
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, ".npy") == 0;
}

static bool read_tensors(const char *path, const wick_model *model, bool with_targets, struct files *files) {
    wick_arrays *tensors = files->arrays[0] = wick_read_safetensors(path);
    if (!wick_did(tensors != NULL)) return false;
    if (!find_inputs(model, tensors, &files->data) || (with_targets && !find_targets(model, tensors, &files->data)))
        return failure("%s: %s", path, wick_error());
    static const char prefix[] = "sample_weights/";
    for (int i = 0, count = 0; i < tensors->count && count < WICK_MAX_PORTS; i++) {
        wick_array weights = tensors->items[i];
        if (strncmp(weights.name, prefix, strlen(prefix)) != 0) continue;
        weights.name += strlen(prefix);
        files->data.sample_weights[count++] = weights;
    }
    return true;
}

/* The one of the paths that is NAME.npy, or NULL. */
static const char *file_named(char **paths, int count, const char *name) {
    for (int i = 0; i < count; i++) {
        const char *slash = strrchr(paths[i], '/'), *base = slash ? slash + 1 : paths[i];
        if (strncmp(base, name, strlen(name)) == 0 && strcasecmp(base + strlen(name), ".npy") == 0) return paths[i];
    }
    return NULL;
}

/* There is a file for each input, and then for each target. If all are named after theirs, any order will do. */
static bool read_npy_files(char **paths, int count, const wick_model *model, bool with_targets, struct files *files) {
    const wick_model_info *info = wick_info(model);
    const char *names[MOST_FILES];
    int wanted = 0, named = 0;
    for (int i = 0; i < info->input_count; i++) names[wanted++] = info->inputs[i].name;
    for (int i = 0; with_targets && i < info->output_count; i++)
        if (info->outputs[i].takes_target) names[wanted++] = info->outputs[i].name;
    if (count != wanted)
        return failure("the model needs %d NPY files, one for each input%s, and there are %d", wanted,
                       with_targets ? " and then each target" : "", count);
    for (int i = 0; i < count; i++) named += file_named(paths, count, names[i]) != NULL;

    for (int i = 0; i < count; i++) {
        files->arrays[i] = wick_read_npy(named == count ? file_named(paths, count, names[i]) : paths[i]);
        if (!wick_did(files->arrays[i] != NULL)) return false;
        wick_array *array = i < info->input_count ? &files->data.x[i] : &files->data.y[i - info->input_count];
        *array = files->arrays[i]->items[0];
        array->name = names[i];
    }
    return true;
}

static bool read_files(const struct command_line *line, const wick_model *model, bool with_targets,
                       struct files *files) {
    if (line->operand_count == 2 && !is_npy(line->operands[1]))
        return read_tensors(line->operands[1], model, with_targets, files);
    return read_npy_files(line->operands + 1, line->operand_count - 1, model, with_targets, files);
}

/* The flags that only `wick fit` has. */
struct regime {
    const char *schedule_name;
    wick_schedule schedule;
    double validation_split, learning_rate, decay, min_delta;
    int decay_epochs, warmup_steps, patience;
};

static void settle_regime(const char *command, struct regime *regime) {
    static const char *const names[] = {"constant", "cosine", "exponential", "plateau"};
    while (strcmp(regime->schedule_name, names[regime->schedule]) != 0)
        if (regime->schedule++ == WICK_PLATEAU)
            usage_error(command, "--schedule takes constant, cosine, exponential or plateau, not '%s'",
                        regime->schedule_name);
    if (regime->validation_split >= 1 || regime->decay >= 1)
        usage_error(command, "--%s takes a number below 1", regime->decay >= 1 ? "decay" : "validation-split");
    if ((regime->decay != 0 || regime->decay_epochs) && regime->schedule < WICK_EXPONENTIAL)
        usage_error(command, "--decay and --decay-epochs need --schedule exponential or plateau");
}

static bool train(const struct training *training, const struct regime *regime, wick_model *model,
                  const wick_data *data) {
    struct run run = begin_run(training, model);
    run.shows_rate = regime->schedule != WICK_CONSTANT || regime->warmup_steps;
    wick_status status = WICK_OK;
    if (regime->learning_rate != 0) status = wick_set_learning_rate(model, (float)regime->learning_rate);
    /* A run that was killed after its last epoch may yet have to get its best weights back. */
    if (status == WICK_OK && (run.epochs > 0 || (run.resumes && training->epochs > 0)))
        status = wick_fit(model, data, RUN_OPTIONS(&run), .validation_split = (float)regime->validation_split,
                          .schedule = regime->schedule, .decay = (float)regime->decay,
                          .decay_epochs = regime->decay_epochs, .warmup_steps = regime->warmup_steps,
                          .patience = regime->patience, .min_delta = (float)regime->min_delta);
    return end_run(&run, status);
}

bool fit_command(int argc, char **argv) {
    struct training training = {.epochs = 1, .batch_size = 32};
    struct regime regime = {.schedule_name = "constant"};
    const struct usage usage = {
        "wick fit",
        "MODEL DATA... -o OUT",
        "Trains a model, and saves it after each epoch and at Ctrl-C. DATA is a safetensors file with the tensors\n"
        "x/INPUT and y/OUTPUT, or an NPY file for each input and then each target.",
        .least_operands = 2,
        .most_operands = 1 + MOST_FILES,
        .flags = {{"out", "OUT", "the model file to write", 'o', .text = &training.out},
                  TRAINING_FLAGS(&training),
                  {"no-shuffle", NULL, "keep the rows in their order", .on = &training.no_shuffle},
                  {"validation-split", "F", "hold out this share of the rows", .amount = &regime.validation_split},
                  {"patience", "N", "stop after N epochs without a gain, and keep the best", .count = &regime.patience},
                  {"min-delta", "F", "a smaller gain is none", .amount = &regime.min_delta},
                  {"learning-rate", "F", "in place of the model's", .amount = &regime.learning_rate},
                  {"schedule", "KIND", "constant, cosine, exponential or plateau", .text = &regime.schedule_name},
                  {"decay", "F", "what the last two multiply the rate by [0.5]", .amount = &regime.decay},
                  {"decay-epochs", "N", "after how many epochs [1]", .count = &regime.decay_epochs, .least = 1},
                  {"warmup-steps", "N", "steps over which the rate first rises", .count = &regime.warmup_steps}},
    };
    const struct command_line *line = &training.line;
    training.line = parse_command_line(&usage, argc, argv);
    training.load = line->operands[0];
    settle_regime(usage.command, &regime);
    for (int i = 1; i < line->operand_count; i++) check_out(usage.command, training.out, line->operands[i]);
    if (!prepare_output(&training)) return false;

    wick_device *device = wick_open(&line->device);
    wick_model *model = NULL;
    struct files files = {0};
    bool trained = wick_did(device != NULL) && load_earlier_model(&training, device, &model) &&
                   read_files(line, model, true, &files) && train(&training, &regime, model, &files.data);
    free_files(&files);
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
        "MODEL DATA... -o OUT",
        "Runs a model, and writes the tensors predict/OUTPUT. DATA is a safetensors file with the tensors x/INPUT, or\n"
        "an NPY file for each input.",
        .least_operands = 2,
        .most_operands = 1 + WICK_MAX_PORTS,
        .flags = {{"out", "OUT", "the safetensors file to write", 'o', .text = &out},
                  {"batch-size", "N", "rows at a time", .count = &batch_size, .least = 1}},
    };
    struct command_line line = parse_command_line(&usage, argc, argv);
    for (int i = 0; i < line.operand_count; i++) check_out(usage.command, out, line.operands[i]);
    if (is_first_process() && !wick_did(wick_check_writable(out) == WICK_OK)) return false;

    struct files files = {0};
    wick_model *model = open_model(&line, line.operands[0]);
    bool read = model && read_files(&line, model, false, &files);
    bool predicts = read && is_first_process();
    wick_arrays *outputs = predicts ? wick_predict(model, &files.data, .batch_size = batch_size) : NULL;
    bool written = predicts ? wick_did(outputs && write_predictions(out, outputs)) : read;
    wick_arrays_free(outputs);
    free_files(&files);
    wick_model_free(model);
    return written;
}
