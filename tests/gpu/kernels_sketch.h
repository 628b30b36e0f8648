/* Small models in a line or two. */
#pragma once

#include "support.h"

/* A sketch gives only the fields that it needs. */
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

struct layer_sketch {
    enum { NO_LAYER, CONV, TRANSPOSE, POOL, DENSE, LSTM, EMBEDDING, FLATTEN } type;
    int size; /* filters or units */
    int kernel[2], stride[2], dilation[2];
    int vocabulary;
    bool valid, sequences, bidirectional, masked;
    int repeats; /* further layers like this one */
};

enum { MOST_SKETCHED = 6 };

/* A chain of layers under a squared error. Activations are smooth, so that rounding never flips a slope. */
struct sketch {
    int input[3];
    struct layer_sketch layers[MOST_SKETCHED];
    wick_compile_opts compile;
};

/* A model with a device of its own. */
struct trial {
    wick_device *device;
    wick_model *model;
};

struct trial trial_start(wick_device_opts device, const struct sketch *sketch);
void trial_stop(struct trial trial);

#define ON_GPU ((wick_device_opts){.name = "gpu"})
#define ON_CPU ((wick_device_opts){.name = "cpu"})

/* What wick_explain() prints. The caller frees it. */
char *explanation(wick_model *model, int rows, int length);
