/* The command line of wick-compress. */
#ifndef COMPRESS_OPTIONS_H
#define COMPRESS_OPTIONS_H

#include "common/training.h"

#define DEFAULT_LAMBDA 0.01F

struct options {
    struct training training;
    const char *data;
    double lambda; /* 0 keeps the model's own */
    int filters;
    bool apply; /* to the images that are the operands */
    int tile;
};

struct options parse_options(int argc, char **argv);

#endif
