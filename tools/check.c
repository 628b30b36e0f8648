/* `wick check`: compares wick's answers with those in conformance cases. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"

static const double TOLERANCE = 1e-4;
static const double CHANGE_TOLERANCE = 1e-2; /* a weight's change is small beside the weight, so it has fewer digits */
enum { STEPS = 3 };

struct trial {
    wick_model *model;
    wick_arrays *expected;
    wick_data data;
    char *worst;        /* the tensor that used most of its tolerance */
    double error, used; /* that tensor's relative error, and the same as a share of the tolerance */
    char *cause;        /* why the case could not be run to its end */
};

static bool stop(struct trial *trial, char *cause) {
    trial->cause = cause;
    return false;
}

static bool stop_for_wick(struct trial *trial) {
    return stop(trial, formatted("%s", wick_error()));
}

double relative_error(const float *got, const float *want, const float *origin, size_t count) {
    double difference = 0, size = 0;
    for (size_t i = 0; i < count; i++) {
        difference += pow((double)got[i] - want[i], 2);
        size += pow((double)want[i] - (origin ? origin[i] : 0), 2);
    }
    return sqrt(difference) / (sqrt(size) + 1e-6);
}

static bool same_shape(wick_shape a, wick_shape b) {
    return a.rank == b.rank && memcmp(a.size, b.size, (size_t)a.rank * sizeof *a.size) == 0;
}

/* With an `origin`, it compares the changes from there. */
static bool compare(struct trial *trial, const char *prefix, const wick_array *got, const float *origin) {
    const wick_array *want = find_tensor(trial->expected, prefix, got->name);
    if (!want) return stop_for_wick(trial);
    if (want->type != WICK_F32 || !same_shape(got->shape, want->shape))
        return stop(trial, formatted("the case's %s has another type or shape than wick's", want->name));

    double error = relative_error(got->values, want->values, origin, wick_elements(got->shape));
    double used = isnan(error) ? INFINITY : error / (origin ? CHANGE_TOLERANCE : TOLERANCE);
    if (!trial->worst || used > trial->used) {
        free(trial->worst);
        trial->worst = formatted("%s", want->name);
        trial->error = error;
        trial->used = used;
    }
    return true;
}

static bool has_every_expected(struct trial *trial, const char *prefix, const wick_arrays *got) {
    size_t length = strlen(prefix);
    for (int i = 0; i < trial->expected->count; i++) {
        const char *name = trial->expected->items[i].name;
        if (strncmp(name, prefix, length) == 0 && !wick_arrays_find(got, name + length))
            return stop(trial, formatted("the case expects %s, which wick does not give", name));
    }
    return true;
}

/* Compares all that a call of wick returned with the case's tensors under the prefix, and frees it. */
static bool compare_all(struct trial *trial, const char *prefix, wick_arrays *got, const wick_arrays *origins) {
    if (!got) return stop_for_wick(trial);
    bool compared = has_every_expected(trial, prefix, got);
    for (int i = 0; compared && i < got->count; i++)
        compared = compare(trial, prefix, &got->items[i], origins ? origins->items[i].values : NULL);
    wick_arrays_free(got);
    return compared;
}

static bool compare_gradients(struct trial *trial) {
    wick_metrics metrics = {0};
    if (!compare_all(trial, "grad/", wick_gradients(trial->model, &metrics, &trial->data), NULL)) return false;
    float loss = (float)metrics.loss;
    return compare(trial, "", &WICK_ARRAY("loss", &loss, 1), NULL);
}

static bool compare_steps(struct trial *trial) {
    wick_arrays *before = wick_get_weights(trial->model);
    int rows = trial->data.x[0].shape.size[0];
    bool trained = before && wick_fit(trial->model, &trial->data, .epochs = STEPS, .batch_size = rows,
                                      .no_shuffle = true, .quiet = true) == WICK_OK;
    bool compared = compare_all(trial, "after/", trained ? wick_get_weights(trial->model) : NULL, before);
    wick_arrays_free(before);
    return compared;
}

static bool open_case(struct trial *trial, wick_device *device, const char *folder) {
    char *model = formatted("%s/model.safetensors", folder), *expected = formatted("%s/expect.safetensors", folder);
    trial->model = wick_load(device, model, NULL);
    if (trial->model) trial->expected = wick_read_safetensors(expected);
    free(model);
    free(expected);
    bool opened = trial->expected && find_inputs(trial->model, trial->expected, &trial->data) &&
                  find_targets(trial->model, trial->expected, &trial->data);
    return opened || stop_for_wick(trial);
}

/* The last part of the path. */
static char *case_name(const char *folder) {
    size_t end = strlen(folder);
    while (end > 1 && folder[end - 1] == '/') end--;
    const char *slash = memrchr(folder, '/', end), *start = slash ? slash + 1 : folder;
    return formatted("%.*s", (int)(folder + end - start), start);
}

static void report(const struct trial *trial, const char *name, bool passed, bool json) {
    if (json && trial->cause)
        print_json(json_pack("{s:o, s:b, s:n, s:n, s:o}", "case", json_text(name), "ok", passed, "worst", "error",
                             "cause", json_text(trial->cause)));
    else if (json)
        print_json(json_pack("{s:o, s:b, s:o, s:o}", "case", json_text(name), "ok", passed, "worst",
                             json_text(trial->worst), "error", json_number(trial->error)));
    else if (trial->cause)
        printf("FAIL  %-32s %s\n", name, trial->cause);
    else
        printf("%-4s  %-32s %.1e in %s\n", passed ? "ok" : "FAIL", name, trial->error, trial->worst);
    fflush(stdout);
}

static bool check_case(wick_device *device, const char *folder, bool json) {
    struct trial trial = {0};
    bool passed = open_case(&trial, device, folder) &&
                  compare_all(&trial, "predict/", wick_predict(trial.model, &trial.data), NULL) &&
                  compare_gradients(&trial) && compare_steps(&trial) && trial.used <= 1;
    char *name = case_name(folder);
    report(&trial, name, passed, json);
    free(name);
    free(trial.cause);
    free(trial.worst);
    wick_arrays_free(trial.expected);
    wick_model_free(trial.model);
    return passed;
}

bool check_command(int argc, char **argv) {
    const struct usage usage = {
        "wick check", "CASE...",
        "Runs conformance cases in float32. Each is a folder with model.safetensors and expect.safetensors.",
        .least_operands = 1, .most_operands = INT_MAX};
    struct command_line line = parse_command_line(&usage, argc, argv);
    line.device.precision = WICK_PRECISION_F32;
    wick_device *device = wick_open(&line.device);
    if (!wick_did(device != NULL)) return false;

    int passed = 0;
    for (int i = 0; i < line.operand_count; i++) passed += check_case(device, line.operands[i], line.json);
    say("%d of %d cases pass on %s", passed, line.operand_count, wick_device_name(device));
    wick_close(device);
    return passed == line.operand_count;
}
