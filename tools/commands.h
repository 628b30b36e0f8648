/* The subcommands of `wick`. Each gets the command line from its own name on, and returns whether it succeeded. */
#ifndef TOOLS_COMMANDS_H
#define TOOLS_COMMANDS_H

#include "common/flags.h"
#include "common/output.h"

bool bench_command(int argc, char **argv);
bool check_command(int argc, char **argv);
bool doctor_command(int argc, char **argv);
bool explain_command(int argc, char **argv);
bool fit_command(int argc, char **argv);
bool plot_command(int argc, char **argv);
bool predict_command(int argc, char **argv);
bool summary_command(int argc, char **argv);

/* Opens the device and loads the model on it, or says why not. Freeing the model closes the device. */
wick_model *open_model(const struct command_line *line, const char *path);

/* The same on the CPU and without its notes, for showing what is the same on any device. */
wick_model *open_model_quietly(const char *path);

/* |got - want| / (|want - origin| + 1e-6), where a NULL origin is zero. */
double relative_error(const float *got, const float *want, const float *origin, size_t count);

/* The tensor named PREFIX + NAME, or NULL with a wick_error(). */
const wick_array *find_tensor(const wick_arrays *tensors, const char *prefix, const char *name);

/* Point `data` at the tensors x/INPUT, or y/OUTPUT, that the model needs. They fail with a wick_error(). */
bool find_inputs(const wick_model *model, const wick_arrays *tensors, wick_data *data);
bool find_targets(const wick_model *model, const wick_arrays *tensors, wick_data *data);

#endif
