/* A layer type is a row of facts and a few functions. A new one is its file here, its name in EACH_LAYER_TYPE, and its
 * declaration in wick.h. It writes forward ops only: their gradients are derived. */
#pragma once

#include "base/option.h"
#include "program/program.h"

enum initializer { INIT_EVEN, INIT_GLOROT, INIT_ORTHOGONAL, INIT_FORGET_BIAS };

enum weight_role { WEIGHT_TRAINED, WEIGHT_NON_NEGATIVE, WEIGHT_AVERAGE, WEIGHT_FROZEN };

struct weight {
    const char *name; /* NULL: the layer does without it */
    wick_shape shape;
    enum initializer initializer;
    float value, spread; /* INIT_EVEN draws evenly from that far on both sides of the value */
    enum weight_role role;
    char *path;    /* "LAYER/WEIGHT", once the model is compiled */
    size_t offset; /* among the model's weights, likewise */
};

static inline bool has_gradient(const struct weight *weight) {
    return weight->role < WEIGHT_AVERAGE;
}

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
    wick_node owner;         /* of the weights that it uses, if it has none of its own */
    int sharers;             /* the layers that use its weights */
    wick_function *function; /* its copy of the one in its options */

    mask_set ids; /* the input that its ids come from, if it holds ids */
    mask_set mask;
};

/* A layer's output inside a program. */
struct value {
    wick_shape shape;
    bool varies;
    tensor_id tensor;
    tensor_id mask;   /* 1 or 0 for each position, for a type that obeys masks; or none */
    tensor_id logits; /* what the layer's activation was applied to */
    wick_activation_kind activation;
    tensor_id constant; /* the weight that every row is a copy of, if there is one */

    tensor_id weights[MAX_WEIGHTS]; /* the layer's own, and how many layers have yet to use them */
    int later_uses;
};

/* What a layer has at hand as it writes its ops. `out` has its shape already. */
struct lowering {
    struct program *program;
    const void *opts;
    const struct value *in;
    int input_count;
    const tensor_id *weights;
    int later_uses;              /* of the same weights, by other layers */
    tensor_id state, next_state; /* to start from and to write, where a prediction keeps the state; or none */
    struct value *out;
};

struct layer_type {
    const char *name;
    const struct option *options;
    size_t opts_bytes; /* The struct starts with `size_`, then `input_slots` nodes, then `name`. */
    int input_slots;
    bool merges; /* it takes two inputs or more */
    enum { TAKES_FLOATS, TAKES_IDS, TAKES_EITHER } takes;
    bool obeys_mask;

    /* The output's shape. It is asked while building, where sizes may be WICK_ANY, and again for each call's data. */
    wick_status (*shape)(const struct wick_layer *layer, const wick_shape *in, wick_shape *out);
    void (*declare_weights)(struct wick_layer *layer); /* optional */
    void (*lower)(const struct lowering *l);
    mask_set (*mask)(const struct wick_layer *layer); /* optional: without it the layer drops masks */
    int (*id_limit)(const struct wick_layer *layer);  /* if it takes ids: they must be below this */

    /* Optional: the floats that it can keep between predictions. */
    size_t (*state_size)(const struct wick_layer *layer);
};

// clang-format off
#define EACH_LAYER_TYPE(X)                                                                        \
    X(input) X(dense) X(conv1d) X(conv2d) X(conv2d_transpose) X(embedding) X(lstm)                \
    X(concat) X(add) X(multiply) X(flatten) X(reshape) X(activation)                              \
    X(max_pool2d) X(avg_pool2d) X(global_avg_pool2d) X(upsample2d) X(zero_pad2d)                  \
    X(batch_norm) X(layer_norm) X(dropout) X(gaussian_noise) X(function) X(parameter)
// clang-format on

#define DECLARE_TYPE(name) extern const struct layer_type name##_layer;
#define NUMBER_TYPE(name) name##_place,
EACH_LAYER_TYPE(DECLARE_TYPE)
enum { EACH_LAYER_TYPE(NUMBER_TYPE) LAYER_TYPES };

int layer_type_place(const struct layer_type *type);
wick_status find_layer_type(const char *name, const struct layer_type **type);

/* The layer whose weights it uses, which may be itself. */
static inline wick_node owner_of(wick_node layer) {
    return layer->owner ? layer->owner : layer;
}

static inline bool is_input(const struct wick_layer *layer) {
    return layer->type == &input_layer;
}

/* The value of one of the layer's options, or NULL if its type has no such option. */
void *layer_option(const struct wick_layer *layer, const char *key);

static inline wick_node *opts_inputs(void *opts) {
    return (wick_node *)((size_t *)opts + 1);
}

static inline const char **opts_name(const struct layer_type *type, void *opts) {
    return (const char **)(opts_inputs(opts) + type->input_slots);
}

/* Checks the options and adds the layer to the model. */
wick_node new_layer(wick_model *model, const struct layer_type *type, const void *opts);

/* Draws a weight's first values into zeroed memory. They depend on the seed and its path alone. */
void initialize_weight(const struct weight *weight, uint64_t seed, float *values);

/* ---- For the layer types ---- */

extern const char *const activation_names[];

extern const struct option no_options[];

/* The options of every layer with weights. The model acts on them, and on `non_negative` for the first weight. */
#define WEIGHT_OPTIONS(opts_type) OPTION(opts_type, frozen, OPTION_FLAG), OPTION(opts_type, weights_of, OPTION_LAYER)

/* Gives the layer its next weight. */
void declare_weight(struct wick_layer *layer, struct weight weight);

/* Refuses an input that has no last axis, or one whose size is not fixed. */
wick_status need_last_axis(wick_shape in);

/* Refuses an input without `rank` axes, which `axes` names. */
wick_status need_axes(wick_shape in, int rank, const char *axes);

/* The mask rule of a layer that keeps each position in its place. */
mask_set pass_mask(const struct wick_layer *layer);

/* That of a layer whose positions are live if they are in any input. An input without a mask is live everywhere. */
mask_set merge_masks(const struct wick_layer *layer);

/* The shape rule of a layer that keeps its input's. */
wick_status pass_shape(const struct wick_layer *layer, const wick_shape *in, wick_shape *out);

/* Whether the last axes of `shape` can be those of `other`, whose fixed sizes then replace any WICK_ANY. */
bool unify_shapes(wick_shape *shape, wick_shape other);

/* Adds an op whose result is of the size of the layer's output, and returns that. */
tensor_id lower_op(const struct lowering *l, struct op op);

/* The same for a function of up to three operands, of which those that repeat have one size. */
tensor_id lower_function(const struct lowering *l, struct function function, tensor_id a, tensor_id b, tensor_id c);

/* The layer's own stream of random numbers. */
int random_stream(const struct lowering *l);

/* Makes the layer's output from `x`: adds the bias, which may be none, and applies the activation. It must come last,
 * as a cross-entropy takes its logits from here. */
void lower_activation(const struct lowering *l, tensor_id x, tensor_id bias, wick_activation_kind activation);
