/* The command line of wick-compress. */
#include "options.h"

#include <stdlib.h>

#include "coding.h"

enum { MOST_FILTERS = 1024 };

static const double least_lambda = 1e-6, most_lambda = 1e3;

static double parse_lambda(const char *command, const char *text) {
    char *end = NULL;
    double lambda = strtod(text, &end);
    if (*end || !(lambda >= least_lambda && lambda <= most_lambda))
        usage_error(command, "--lambda takes a number from %g to %g, not '%s'; from 0.001 to 0.1 is useful",
                    least_lambda, most_lambda, text);
    return lambda;
}

static void check(const char *command, const struct options *options) {
    const struct training *training = &options->training;
    int images = training->line.operand_count;
    if (options->filters > MOST_FILTERS) usage_error(command, "--filters may be at most %d", MOST_FILTERS);
    if (!options->apply && images)
        usage_error(command, "'%s' needs --data before it to train on it, or --apply to code it",
                    training->line.operands[0]);
    if (options->apply && (!training->load || !images))
        usage_error(command, "--apply needs --load MODEL and at least one image");
    if (options->apply && (training->resume || options->lambda > 0))
        usage_error(command, "--apply does not train, so it takes neither --resume nor --lambda");
}

struct options parse_options(int argc, char **argv) {
    struct options options = {
        .training = {.epochs = 15, .batch_size = 2, .out = "out/compress", .out_is_folder = true},
        .data = "/usr/share/backgrounds/mate/nature",
        .filters = 32,
        .tile = 512,
    };
    const char *lambda = NULL;
    const struct usage usage = {
        "wick-compress",
        .operands = "[--load MODEL --apply IMAGE...]",
        .about =
            "Trains an image codec on photos, and reports its bits per pixel and PSNR on some that were held out.\n"
            "Writes model.safetensors, history.csv, loss.svg and each of those photos as it is decoded.",
        .most_operands = INT_MAX,
        .flags = {{"data", "DIR", "a folder of photos", .text = &options.data},
                  {"lambda", "AMOUNT", "more gives better images for more bits [0.01, or the loaded model's]",
                   .text = &lambda},
                  {"filters", "N", "the channels of a new model's layers and code", .count = &options.filters,
                   .least = 1},
                  {"apply", NULL, "do not train: code the images with --load's model", .on = &options.apply},
                  {"tile", "N", "about how many pixels across are coded at once", .count = &options.tile,
                   .least = BLOCK},
                  EXAMPLE_FLAGS(&options.training)},
    };
    options.training.line = parse_command_line(&usage, argc, argv);
    if (lambda) options.lambda = parse_lambda(usage.command, lambda);
    check(usage.command, &options);
    return options;
}
