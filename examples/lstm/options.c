/* The command line of wick-lstm. */
#include "options.h"

struct options parse_options(int argc, char **argv) {
    struct options options = {.training = {.epochs = 5, .batch_size = 32, .out = "out/lstm", .out_is_folder = true}};
    const struct usage usage = {
        "wick-lstm",
        .about = "Trains two LSTMs to give a ticket its priority and its department, on random rows or a CSV file.\n"
                 "Writes model.safetensors, history.csv and loss.svg.",
        .flags = {{"csv", "FILE", "tickets with columns title, body, tags, priority, department", .text = &options.csv},
                  {"apply", "FILE", "do not train: route these tickets with --load's model", .text = &options.apply},
                  EXAMPLE_FLAGS(&options.training)},
    };
    options.training.line = parse_command_line(&usage, argc, argv);

    if (options.apply && !options.training.load) usage_error(usage.command, "--apply needs --load MODEL");
    if (options.apply && (options.csv || options.training.resume))
        usage_error(usage.command, "--apply does not train, so it takes neither --csv nor --resume");
    return options;
}
