/* The command line of wick-denoise. */
#include "options.h"

#include <stdlib.h>

#include "tiles.h"

struct options parse_options(int argc, char **argv) {
    const char *data = getenv("FASHION_MNIST");
    struct options options = {
        .training = {.epochs = 10, .batch_size = 32, .out = "out/denoise", .out_is_folder = true},
        .data = data && *data ? data : "/usr/share/datasets/fashion-mnist",
        .noise = 0.2,
        .tile = 384,
    };
    const struct usage usage = {
        "wick-denoise",
        .operands = "[--load MODEL --apply IMAGE...]",
        .about =
            "Trains a convolutional autoencoder to take the noise out of Fashion-MNIST's images, or of your photos.\n"
            "Writes model.safetensors, history.csv, loss.svg and denoised.png.",
        .most_operands = INT_MAX,
        .flags = {{"data", "PATH", "a folder of images or of MNIST's IDX files, or an NPY file", .text = &options.data},
                  {"noise", "AMOUNT", "its standard deviation, where white is 1", .amount = &options.noise},
                  {"apply", NULL, "do not train: clean the images with --load's model", .on = &options.apply},
                  {"tile", "N", "the most pixels across that --apply takes at once", .count = &options.tile,
                   .least = SMALLEST_TILE},
                  EXAMPLE_FLAGS(&options.training)},
    };
    options.training.line = parse_command_line(&usage, argc, argv);

    const struct command_line *line = &options.training.line;
    if (!options.apply && line->operand_count)
        usage_error(usage.command, "'%s' needs --data before it to train on it, or --apply to clean it",
                    line->operands[0]);
    if (options.apply && (!options.training.load || !line->operand_count))
        usage_error(usage.command, "--apply needs --load MODEL and at least one image");
    if (options.apply && options.training.resume)
        usage_error(usage.command, "--apply does not train, so it takes no --resume");
    return options;
}
