/* The files that subcommands are given: a MODEL, and DATA with tensors x/INPUT and y/OUTPUT. */
#include <stdlib.h>

#include "commands.h"

wick_model *open_model(const struct command_line *line, const char *path) {
    wick_device *device = wick_open(&line->device);
    wick_model *model = device ? wick_load(device, path, &line->model) : NULL;
    wick_did(model != NULL);
    wick_close(device);
    return model;
}

const wick_array *find_tensor(const wick_arrays *tensors, const char *prefix, const char *name) {
    char *whole_name = formatted("%s%s", prefix, name);
    const wick_array *tensor = wick_arrays_find(tensors, whole_name);
    free(whole_name);
    return tensor;
}

static bool find_port(const wick_arrays *tensors, const char *prefix, const wick_port *port, wick_array *array) {
    const wick_array *tensor = find_tensor(tensors, prefix, port->name);
    if (!tensor) return false;
    *array = *tensor;
    array->name = port->name;
    return true;
}

bool find_inputs(const wick_model *model, const wick_arrays *tensors, wick_data *data) {
    const wick_model_info *info = wick_info(model);
    for (int i = 0; i < info->input_count; i++)
        if (!find_port(tensors, "x/", &info->inputs[i], &data->x[i])) return false;
    return true;
}

bool find_targets(const wick_model *model, const wick_arrays *tensors, wick_data *data) {
    const wick_model_info *info = wick_info(model);
    wick_array *target = data->y;
    for (int i = 0; i < info->output_count; i++)
        if (info->outputs[i].takes_target && !find_port(tensors, "y/", &info->outputs[i], target++)) return false;
    return true;
}

static void log_nothing(void *user, wick_log_kind kind, const char *line) {
    (void)user, (void)kind, (void)line;
}

wick_model *open_model_quietly(const char *path) {
    return open_model(&(struct command_line){.device = {.name = "cpu", .log = log_nothing}}, path);
}
