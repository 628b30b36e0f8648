/* `wick summary` and `wick explain`: describe a model without running it. */
#include "commands.h"

bool summary_command(int argc, char **argv) {
    const struct usage usage = {"wick summary", "MODEL",
                                "Prints the layers of a model file or a JSON description: shapes, parameters, inputs.",
                                .least_operands = 1, .most_operands = 1};
    struct command_line line = parse_command_line(&usage, argc, argv);
    wick_model *model = open_model_quietly(line.operands[0]);
    if (!model) return false;

    const wick_model_info *info = wick_info(model);
    if (line.json)
        print_json(json_pack("{s:I, s:I, s:i}", "parameters", (json_int_t)info->parameters, "trainable_parameters",
                             (json_int_t)info->trainable_parameters, "epochs", info->epochs));
    bool printed = line.json || wick_did(wick_summary(model, stdout) == WICK_OK);
    wick_model_free(model);
    return printed;
}

bool explain_command(int argc, char **argv) {
    int batch_size = 32, length = 32;
    const char *picture = NULL, *source = NULL;
    const struct usage usage = {
        "wick explain",
        "MODEL",
        "Prints the ops of a training step, the kernel for each and the memory plan, without taking the memory.",
        .least_operands = 1,
        .most_operands = 1,
        .flags = {{"batch-size", "N", "rows in a step", .count = &batch_size, .least = 1},
                  {"length", "N", "of every axis whose length varies", .count = &length, .least = 1},
                  {"out", "FILE.svg", "draw each tensor by its lifetime and offset", 'o', .text = &picture},
                  {"source", "OP", "print the CUDA kernels of a layer, an op or a GPU's stage instead",
                   .text = &source}},
    };
    struct command_line line = parse_command_line(&usage, argc, argv);
    if (source && (picture || line.json)) usage_error(usage.command, "--source goes with neither --out nor --json");
    wick_model *model = open_model(&line, line.operands[0]);
    FILE *svg = model && picture ? create_file(picture) : NULL;

    size_t pool = 0;
    bool explained =
        model && (svg || !picture) &&
        wick_did(wick_explain(model, .batch_size = batch_size, .length = length, .svg = svg,
                              .text = line.json ? NULL : stdout, .pool_bytes = &pool, .source = source) == WICK_OK);
    if (svg) explained &= close_file(svg, picture);
    if (explained && line.json)
        print_json(json_pack("{s:i, s:I}", "batch", batch_size, "pool_bytes", (json_int_t)pool));
    wick_model_free(model);
    return explained;
}
