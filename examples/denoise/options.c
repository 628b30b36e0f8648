/* The command line of wick-denoise. */
#include "options.h"

#include <stdlib.h>

struct options parse_options(int argc, char **argv) {
    const char *data = getenv("FASHION_MNIST");
    struct options options = {
        .training = {.epochs = 10, .batch_size = 32, .out = "out/denoise", .out_is_folder = true},
        .data = data && *data ? data : "/usr/share/datasets/fashion-mnist",
        .noise = 0.2,
    };
    const struct usage usage = {
        "wick-denoise",
        .about = "Trains a convolutional autoencoder to take the noise out of Fashion-MNIST's images.\n"
                 "Writes model.safetensors, history.csv, loss.svg and denoised.png.",
        .flags = {{"data", "DIR", "a folder of IDX files, named as MNIST's are", .text = &options.data},
                  {"noise", "AMOUNT", "its standard deviation, where white is 1", .amount = &options.noise},
                  EXAMPLE_FLAGS(&options.training)},
    };
    options.training.line = parse_command_line(&usage, argc, argv);
    return options;
}
