/* A layer type is a row of facts and three functions. A new one is its file here, its line in layer_types, and its
 * declaration in wick.h. It writes forward ops only: their gradients are derived. */
#pragma once

#include "base/option.h"
#include "program/program.h"

enum initializer { INIT_ZEROS, INIT_GLOROT, INIT_SMALL, INIT_ORTHOGONAL, INIT_FORGET_BIAS };

struct weight {
    const char *name;
    wick_shape shape;
    enum initializer initializer;
    bool frozen;
    char *path;    /* "LAYER/WEIGHT", once the model is compiled */
    size_t offset; /* among the model's weights, likewise */
};

enum { MAX_WEIGHTS = 6 };

/* A mask is a set of the model's inputs, one bit for each. A position is live where any of them has a non-zero id. */
typedef uint64_t mask_set;

struct wick_layer {
    wick_model *model;
    const struct layer_type *type;
    char *name; /* NULL until the model is compiled, unless the caller gave one */
    int index;  /* in the model's layers */
    void *opts; /* the type's struct from wick.h, with the defaults filled in */
    const wick_node *inputs;
    int input_count;

    wick_dtype dtype;
    wick_shape shape; /* may hold WICK_ANY */
    struct weight weights[MAX_WEIGHTS];
    int weight_count;

    mask_set ids; /* the input that its ids come from, if it holds ids */
    mask_set mask;
};

/* A layer's output inside a program. */
struct value {
    wick_shape shape;
    tensor_id tensor;
    tensor_id mask;   /* 1 or 0 for each position, for a type that obeys masks; or none */
    tensor_id logits; /* what the layer's activation was applied to */
    wick_activation_kind activation;
};

/* What a layer has at hand as it writes its ops. `out` has its shape already. */
struct lowering {
    struct program *program;
    const void *opts;
    const struct value *in;
    int input_count;
    tensor_id weights[MAX_WEIGHTS];
    struct value *out;
};

struct layer_type {
    const char *name;
    const struct option *options;
    size_t opts_bytes; /* The struct starts with `size_`, then `input_slots` nodes, then `name`. */
    int input_slots;   /* more than one: it takes two or more */
    enum { TAKES_FLOATS, TAKES_IDS, TAKES_EITHER } takes;
    bool obeys_mask;

    /* The output's shape. It is asked while building, where sizes may be WICK_ANY, and again for each call's data. */
    wick_status (*shape)(const struct wick_layer *layer, const wick_shape *in, wick_shape *out);
    void (*declare_weights)(struct wick_layer *layer); /* optional */
    void (*lower)(const struct lowering *l);
    mask_set (*mask)(const struct wick_layer *layer); /* optional: without it the layer drops masks */
    int (*id_limit)(const struct wick_layer *layer);  /* if it takes ids: they must be below this */
};

extern const struct layer_type input_layer, dense_layer, conv2d_layer, conv2d_transpose_layer, embedding_layer,
    lstm_layer, concat_layer, flatten_layer, reshape_layer, activation_layer, max_pool2d_layer;

wick_status find_layer_type(const char *name, const struct layer_type **type);

static inline wick_node *opts_inputs(void *opts) {
    return (wick_node *)((size_t *)opts + 1);
}

static inline const char **opts_name(const struct layer_type *type, void *opts) {
    return (const char **)(opts_inputs(opts) + type->input_slots);
}

/* Checks the options and adds the layer to the model. */
wick_node add_layer(wick_model *model, const struct layer_type *type, const void *opts);

/* Draws a weight's first values into zeroed memory. They depend on the seed and its path alone. */
void initialize_weight(const struct weight *weight, uint64_t seed, float *values);

/* ---- For the layer types ---- */

extern const char *const activation_names[];

void declare_weight(struct wick_layer *layer, const char *name, wick_shape shape, enum initializer initializer,
                    bool frozen);

/* Refuses an input that has no last axis, or one whose size is not fixed. */
wick_status need_last_axis(wick_shape in);

/* Refuses an input without `rank` axes, which `axes` names. */
wick_status need_axes(wick_shape in, int rank, const char *axes);

/* The mask rule of a layer that keeps each position in its place. */
mask_set pass_mask(const struct wick_layer *layer);

/* Makes the layer's output from `x`: adds the bias, which may be none, and applies the activation. */
void lower_activation(const struct lowering *l, tensor_id x, tensor_id bias, wick_activation_kind activation);
