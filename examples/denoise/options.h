/* The command line of wick-denoise. */
#ifndef DENOISE_OPTIONS_H
#define DENOISE_OPTIONS_H

#include "common/training.h"

struct options {
    struct training training;
    const char *data;
    double noise;
    bool apply; /* to the images that are the operands */
    int tile;
};

struct options parse_options(int argc, char **argv);

#endif
