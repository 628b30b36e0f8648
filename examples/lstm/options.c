/* The command line of wick-lstm. */
#include "options.h"

struct options parse_options(int argc, char **argv) {
    struct options options = {
        .training = {.epochs = 5, .batch_size = 32, .out = "out/lstm", .out_is_folder = true},
        .format = {"UTF-8", {"title", "body", "tags", "priority", "department"}},
    };
    const char **names = options.format.names;
    const struct usage usage = {
        "wick-lstm",
        .about = "Trains two LSTMs to give a ticket its priority and its department, on random rows or a CSV file.\n"
                 "Writes model.safetensors, history.csv and loss.svg.",
        .flags = {{"csv", "FILE", "the tickets to learn from", .text = &options.csv},
                  {"apply", "FILE", "do not train: route these tickets with --load's model", .text = &options.apply},
                  {"encoding", "NAME", "of the file, such as windows-1252 or utf-16", .text = &options.format.encoding},
                  {"title", "COLUMN", "its name in the file's header", .text = &names[TITLE]},
                  {"body", "COLUMN", "likewise", .text = &names[BODY]},
                  {"tags", "COLUMN", "likewise; the file need not have it", .text = &names[TAG_LIST]},
                  {"priority", "COLUMN", "likewise; the file need not have it", .text = &names[PRIORITY]},
                  {"department", "COLUMN", "likewise; only training needs it", .text = &names[DEPARTMENT]},
                  EXAMPLE_FLAGS(&options.training)},
    };
    options.training.line = parse_command_line(&usage, argc, argv);

    if (options.apply && !options.training.load) usage_error(usage.command, "--apply needs --load MODEL");
    if (options.apply && (options.csv || options.training.resume))
        usage_error(usage.command, "--apply does not train, so it takes neither --csv nor --resume");
    return options;
}
