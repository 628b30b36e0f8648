/* A model: its graph of layers, its weights, and the programs that it has been lowered to. */
#pragma once

#include "device/device.h"
#include "layers/layer.h"

#include <jansson.h>

enum { MAX_LAYERS = 4096, MAX_NAME_BYTES = 200, DEFAULT_BATCH = 32 };

struct output {
    wick_output_opts opts;
    int mask; /* the place of its loss's mask among the model's, or -1 */
};

/* A block from the pool. */
struct holding {
    void *at;
    size_t bytes;
};

/* Floats that are on the host until a program needs them, and then on the device. In neither, they are zeros.
 * So a model can be loaded, looked at and saved without taking any of the device's memory. */
struct store {
    size_t count;
    float *host;
    struct holding device;
    int users;        /* of the weights: a model, and the parts that were made of it */
    unsigned version; /* changes whenever the values may have */
    bool filling;     /* one of the users is inside a batch callback */
};

/* What the first rows of a pass, always whole batches, have added up to. */
struct tally {
    int rows;
    double items[WICK_MAX_PORTS]; /* that each output's loss was taken over */
    double totals[TALLY_COUNT];
};

/* Where the latest run of wick_fit() has got to. It is saved with the model, so that the run can be resumed. */
struct course {
    int epochs_before; /* where its schedule starts */
    int best_epoch;    /* 0 until there has been one */
    double best_loss;
    int cuts, cut_epoch; /* of the rate, on plateaus: how many, and when the latest was */

    /* With early stopping, the best epoch's weights that can change. When the run ends they swap places with the latest
     * ones, from which it can then still be resumed. */
    struct store spare;
    bool has_spare, is_swapped;

    /* An epoch that was paused, and how it was divided. */
    struct tally paused;
    int rows, batch;
};

/* What the arena was last used for. */
struct arena_use {
    const struct program *program;
    unsigned weights_version;
};

struct wick_model {
    wick_device *device;
    uint64_t seed;
    json_t *texts; /* the caller's, by key */

    /* Building. */
    struct kept_error error;               /* the first, which every later call reports */
    wick_node *layers;                     /* each after its inputs */
    json_t *names;                         /* the layers that have names, by name */
    const wick_function *const *functions; /* the caller's, while a file is being loaded */
    bool is_part, was_saved;               /* the second: its weights have been in a file */
    bool keeps_order;                      /* the layers come from a file, whose order does not depend on a compiler */
    int layer_count, output_count;
    struct output outputs[WICK_MAX_PORTS];

    /* From wick_compile(). The inputs are the first layers. */
    bool compiled;
    int input_count, mask_count, weight_count;
    mask_set masks[WICK_MAX_PORTS]; /* those that an LSTM or a loss obeys */
    struct weight **weight_list;
    size_t role_starts[WEIGHT_FROZEN + 1]; /* the weights are laid out by role */
    size_t trainable;                      /* elements before the frozen ones */
    int state_size;                        /* the floats that its layers can keep for one row between predictions */
    wick_compile_opts optimizer;
    wick_port input_ports[WICK_MAX_PORTS], output_ports[WICK_MAX_PORTS];
    wick_model_info info;

    /* Running. */
    struct queue *queue;
    struct store *weights, moments;
    struct holding sums, progress, arena; /* held only during a call, but for wick_predict_one()'s arena */
    struct arena_use arena_use;
    struct cached_program *programs; /* the most recently used first */
    struct pass *passes;             /* those that are open: training, validation, and a call from a callback */
    struct phrase said_plans[MODE_PREDICT + 1]; /* the smaller plan that was last logged, by mode */
    bool fitting;                               /* inside wick_fit() */
    struct course course;
    struct store average_changes; /* from wick_gradients(), for wick_apply_gradients() */
    struct predictor *predictor;  /* what wick_predict_one() keeps */

    /* With other processes. */
    uint64_t digest;         /* of the description, or 0 until it is needed */
    unsigned shared_version; /* of the weights, when all were known to have the same */
};

/* A job's feeds are the inputs, each output's target or prediction, the masks, each output's sample weights, and the
 * layers' state before and after a prediction. */
static inline int output_feed(const wick_model *model, int output) {
    return model->input_count + output;
}

static inline int mask_feed(const wick_model *model, int mask) {
    return model->input_count + model->output_count + mask;
}

static inline int weight_feed(const wick_model *model, int output) {
    return mask_feed(model, model->mask_count) + output;
}

static inline int state_feed(const wick_model *model, bool after) {
    return weight_feed(model, model->output_count) + after;
}

static inline int feed_count(const wick_model *model) {
    return state_feed(model, true) + 1;
}

/* ---- build.c ---- */

/* For messages: `layer "enc1" (conv2d)`. */
struct layer_phrase {
    char text[MAX_NAME_BYTES + 64];
};

struct layer_phrase layer_phrase(const struct wick_layer *layer);
void layer_free(struct wick_layer *layer);

/* The layer of that name, or NULL; and giving a layer a copy of a name that no other has. */
wick_node find_layer(const wick_model *model, const char *name);
wick_status name_layer(struct wick_layer *layer, const char *name);

/* Works out the layer's shape from those of its inputs, which `shapes` has by index; with NULL, their declared ones. */
wick_status infer_shape(const struct wick_layer *layer, const wick_shape *shapes, wick_shape *shape);

extern const struct option output_options[];

/* Passes on the error of a NULL model, or of one whose building failed. */
wick_status need_model(const wick_model *model);
wick_status need_compiled(const wick_model *model);

/* ---- compile.c ---- */

/* The place of a mask among the model's, or -1 for the empty one. */
int find_mask(const wick_model *model, mask_set mask);

/* ---- optimizer.c ---- */

extern const char *const optimizer_names[];
const struct option *optimizer_options(wick_optimizer optimizer);
wick_status settle_optimizer(wick_compile_opts *opts);
struct optimizer device_optimizer(const wick_model *model);

/* ---- weights.c ---- */

/* Frees what the model keeps on its weights, and the weights too unless another model uses them. */
void release_weights(wick_model *model);

/* Gives the weights their first values, unless they have values. */
wick_status initialize_weights(wick_model *model);

/* For when the weights change after early stopping has restored the best. Resuming then goes on from the changed ones,
 * and not from those that the run ended with. */
void supersede_latest_weights(wick_model *model);

/* The weight named "LAYER/WEIGHT", or NULL with an error. */
const struct weight *find_weight(const wick_model *model, const char *path);

/* Checks that an array can be the values of a weight. */
wick_status check_weight(const struct weight *weight, const wick_array *array);

/* Adds a copy of one weight's part of a store to the arrays. */
wick_status add_weight_array(wick_model *model, const struct store *store, size_t offset, const char *name,
                             wick_shape shape, wick_arrays *arrays);

/* ---- predictor.c ---- */

void free_predictor(wick_model *model);

/* ---- holding.c ---- */

/* Refuses a model that is not compiled, or whose device may be at work because a batch callback is the caller. */
wick_status need_idle(const wick_model *model);

/* Ends a call that all processes make together. The model may be NULL, or broken. */
static inline wick_status settle(const wick_model *model, enum topic topic, wick_status status) {
    return ranks_settle(model && model->device ? model->device->ranks : NULL, topic, status);
}

/* Makes the model's queue, if it has none yet. */
wick_status open_queue(wick_model *model);

/* Waits for the queue before something that it may be using is freed. A failure is not recorded: a device that has
 * failed has said so already, or will at the next read. */
void drain(wick_model *model);

/* Makes the holding at least that large. If it has to grow, its contents are lost. */
wick_status hold(wick_model *model, struct holding *holding, size_t bytes, enum block_use use);
void let_go(wick_model *model, struct holding *holding);

/* Lets go of the arena, the sums and the progress. */
void let_go_of_step(wick_model *model);

wick_status store_to_device(wick_model *model, struct store *store);
wick_status store_to_host(wick_model *model, struct store *store);
wick_status store_read(wick_model *model, const struct store *store, size_t offset, size_t count, float *to);
wick_status store_write(wick_model *model, struct store *store, size_t offset, size_t count, const float *from);
void store_free(wick_model *model, struct store *store);

/* Frees the values on the host. */
void store_clear(struct store *store);

/* ---- lower.c, programs.c ---- */

/* What a program depends on in a call's data. */
struct layout {
    wick_shape *shapes; /* of each layer's output, with real sizes */
    unsigned char types[MAX_FEEDS];
    uint64_t weighted; /* a bit for each output that has sample weights: one float for each row */
    bool keeps_state;  /* layers start from one state feed, and end in the other */
};

/* Fills in the shapes of the layers that follow the inputs. */
wick_status infer_shapes(const wick_model *model, wick_shape *shapes);

/* Writes a step's ops, for the mode, rows and frugality in `head`. The rows may come out fewer, at a limit. */
wick_status lower_model(const wick_model *model, const struct layout *layout, struct program head,
                        struct program **program);

/* That program, prepared by the back end. It lasts until the next call of this function. Without a layout, it is a
 * training step that has no ops, and so only applies the sums that it is given. */
wick_status model_program(wick_model *model, const struct layout *layout, struct program head,
                          struct program **program);

/* Frees them, and the predictor that runs one. */
void free_programs(wick_model *model);

static inline size_t sums_bytes(const struct program *program) {
    return (TALLY_COUNT + program->trainable) * sizeof(float);
}
