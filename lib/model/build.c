/* Making a model, adding layers and outputs to it, and freeing it. */
#include "base/json.h"
#include "model/model.h"

#include <limits.h>
#include <string.h>

wick_model *wick_model_new_with(wick_device *device, const wick_model_opts *opts, size_t opts_size) {
    wick_model_opts settled;
    if (!device && !wick_error_status()) record_error(WICK_INVALID, "the device is NULL");
    if (!device || copy_opts(&settled, sizeof settled, opts, opts_size)) return NULL;
    wick_model *model = NEW(wick_model, 1);
    if (!model) return NULL;
    model->weights = NEW(struct store, 1);
    if (!model->weights) {
        free(model);
        return NULL;
    }
    model->weights->users = 1;
    model->functions = settled.functions;
    model->device = device;
    model->seed = settled.seed;
    device->users++;
    return model;
}

void layer_free(struct wick_layer *layer) {
    if (!layer) return;
    for (int i = 0; i < layer->weight_count; i++) free(layer->weights[i].path);
    free(layer->name);
    free(layer->opts);
    free(layer->function);
    free(layer);
}

void wick_model_free(wick_model *model) {
    if (!model) return;
    release_weights(model);
    store_free(model, &model->moments);
    free_programs(model);
    if (model->queue) model->device->backend->close_queue(model->queue);
    for (int i = 0; i < model->layer_count; i++) layer_free(model->layers[i]);
    free(model->layers);
    free(model->weight_list);
    json_decref(model->names);
    json_decref(model->texts);
    wick_trim(model->device);
    wick_close(model->device);
    free(model);
}

wick_status need_model(const wick_model *model) {
    if (!model) return wick_error_status() ? failure() : fail(WICK_INVALID, "the model is NULL");
    if (model->error.status) restore_error(&model->error);
    return model->error.status;
}

wick_status need_compiled(const wick_model *model) {
    TRY(need_model(model));
    return model->compiled ? WICK_OK : fail(WICK_INVALID, "the model is not compiled; call wick_compile first");
}

/* Whether building can go on. A mistake after compiling is reported, but does not spoil the model. */
static bool can_build(const wick_model *model) {
    if (need_model(model)) return false;
    if (model->compiled) record_error(WICK_INVALID, "the model is compiled, so nothing can be added to it");
    return !model->compiled;
}

struct layer_phrase layer_phrase(const struct wick_layer *layer) {
    struct layer_phrase phrase;
    if (layer->name)
        snprintf(phrase.text, sizeof phrase.text, "layer \"%s\" (%s)", layer->name, layer->type->name);
    else
        snprintf(phrase.text, sizeof phrase.text, "layer %d (%s)", layer->index + 1, layer->type->name);
    return phrase;
}

wick_status infer_shape(const struct wick_layer *layer, const wick_shape *shapes, wick_shape *shape) {
    wick_shape in[WICK_MAX_PORTS];
    for (int i = 0; i < layer->input_count; i++)
        in[i] = shapes ? shapes[layer->inputs[i]->index] : layer->inputs[i]->shape;
    return layer->type->shape(layer, in, shape);
}

wick_node find_layer(const wick_model *model, const char *name) {
    return (wick_node)(intptr_t)json_integer_value(json_object_get(model->names, name)); // NOLINT(*-int-to-ptr)
}

wick_status name_layer(struct wick_layer *layer, const char *name) {
    wick_model *model = layer->model;
    layer->name = host_format("%s", name);
    if (!layer->name) return failure();
    if (find_layer(model, name)) return fail(WICK_INVALID, "another layer has that name already; each needs its own");
    if (!model->names) model->names = json_object();
    return json_object_set_new(model->names, name, json_integer((intptr_t)layer)) ? json_failure() : WICK_OK;
}

static wick_status take_name(struct wick_layer *layer, const char *name) {
    if (!name) return WICK_OK;
    size_t length = strlen(name);
    bool printable = length && length <= MAX_NAME_BYTES && is_utf8(name);
    for (size_t i = 0; printable && i < length; i++) printable = name[i] != '/' && (unsigned char)name[i] >= ' ';
    if (!printable)
        return fail(WICK_INVALID, "its name must be 1 to %d bytes of UTF-8, without '/' or control characters",
                    MAX_NAME_BYTES);
    return name_layer(layer, name);
}

static wick_status check_node(const wick_model *model, wick_node node) {
    if (!node) return fail(WICK_INVALID, "it was given a NULL node");
    return node->model == model ? WICK_OK : fail(WICK_INVALID, "it was given a node of another model");
}

static wick_status check_input(const struct wick_layer *layer, wick_node input) {
    TRY(check_node(layer->model, input));
    if (layer->type->takes == TAKES_IDS && input->dtype != WICK_I32)
        return fail(WICK_INVALID, "it needs ids, but %s gives floats; make the input i32", layer_phrase(input).text);
    if (layer->type->takes == TAKES_FLOATS && input->dtype != WICK_F32)
        return fail(WICK_INVALID,
                    "it needs floats, but %s gives ids; put an embedding between them, or make the "
                    "input f32",
                    layer_phrase(input).text);
    return WICK_OK;
}

static wick_status connect(struct wick_layer *layer) {
    const struct layer_type *type = layer->type;
    layer->inputs = opts_inputs(layer->opts);
    layer->input_count = type->input_slots;
    while (layer->input_count > 1 && !layer->inputs[layer->input_count - 1]) layer->input_count--;
    for (int i = 0; i < layer->input_count; i++) TRY(check_input(layer, layer->inputs[i]));
    if (type->merges && layer->input_count < 2) return fail(WICK_INVALID, "it needs two or more inputs");

    const wick_dtype *dtype = layer_option(layer, "dtype");
    if (dtype) layer->dtype = *dtype;
    if (type->takes == TAKES_EITHER) layer->dtype = layer->inputs[0]->dtype;
    return WICK_OK;
}

static wick_status check_sizes(const struct wick_layer *layer) {
    wick_shape smallest = layer->shape;
    for (int i = 0; i < smallest.rank; i++) smallest.size[i] = abs(smallest.size[i]); /* WICK_ANY counts as 1 */
    if (wick_elements(smallest) > INT_MAX)
        return fail(WICK_INVALID, "its output, %s, has more than the limit of 2^31 - 1 elements",
                    shape_phrase(layer->shape).text);
    for (int i = 0; i < layer->weight_count; i++)
        if (wick_elements(layer->weights[i].shape) > INT_MAX)
            return fail(WICK_INVALID, "its %s, %s, has more than the limit of 2^31 - 1 elements",
                        layer->weights[i].name, shape_phrase(layer->weights[i].shape).text);
    return WICK_OK;
}

/* The caller's function need not outlast the call, and one that a file only names has no other home. */
static wick_status keep_function(struct wick_layer *layer) {
    const wick_function **given = layer_option(layer, "function");
    if (!given) return WICK_OK;
    size_t name_bytes = strlen((*given)->name) + 1;
    layer->function = host_alloc(1, sizeof **given + name_bytes);
    if (!layer->function) return failure();
    *layer->function = **given;
    layer->function->name = memcpy(layer->function + 1, (*given)->name, name_bytes);
    *given = layer->function;
    return WICK_OK;
}

static wick_status share_weights(struct wick_layer *layer, wick_node *named) {
    TRY(check_node(layer->model, *named));
    wick_node owner = owner_of(*named);
    if (owner->type != layer->type)
        return fail(WICK_INVALID, "`weights_of` is %s, and must be of its own type", layer_phrase(owner).text);
    for (int i = 0; i < MAX_WEIGHTS; i++) {
        const struct weight *own = &layer->weights[i], *theirs = &owner->weights[i];
        if (!own->name != !theirs->name)
            return fail(WICK_INVALID, "`weights_of` is %s, but only one of the two has a %s", layer_phrase(owner).text,
                        own->name ? own->name : theirs->name);
        if (!same_shape(own->shape, theirs->shape))
            return fail(WICK_INVALID, "it needs a %s of %s, but that of %s is %s", own->name,
                        shape_phrase(own->shape).text, layer_phrase(owner).text, shape_phrase(theirs->shape).text);
        if (own->role > theirs->role)
            return fail(WICK_INVALID, "its weights are those of %s, so only that can make them frozen or non-negative",
                        layer_phrase(owner).text);
    }
    layer->weight_count = 0;
    layer->owner = *named = owner;
    return WICK_OK;
}

static wick_status give_weights(struct wick_layer *layer) {
    if (!layer->type->declare_weights) return WICK_OK;
    layer->type->declare_weights(layer);
    const bool *frozen = layer_option(layer, "frozen"), *non_negative = layer_option(layer, "non_negative");
    if (non_negative && *non_negative) layer->weights[0].role = WEIGHT_NON_NEGATIVE;
    for (int i = 0; frozen && *frozen && i < layer->weight_count; i++) layer->weights[i].role = WEIGHT_FROZEN;
    wick_node *weights_of = layer_option(layer, "weights_of");
    return weights_of && *weights_of ? share_weights(layer, weights_of) : WICK_OK;
}

static wick_status make_layer(struct wick_layer *layer, const void *opts) {
    const struct layer_type *type = layer->type;
    wick_model *model = layer->model;
    if (model->layer_count == MAX_LAYERS) return fail(WICK_INVALID, "a model may have at most %d layers", MAX_LAYERS);
    layer->opts = host_alloc(1, type->opts_bytes);
    if (!layer->opts) return failure();
    TRY(copy_sized_opts(layer->opts, type->opts_bytes, opts));
    TRY(take_name(layer, *opts_name(type, layer->opts)));
    TRY(settle_options(type->options, layer->opts));
    TRY(keep_function(layer));
    TRY(connect(layer));
    TRY(infer_shape(layer, NULL, &layer->shape));
    TRY(give_weights(layer));
    TRY(check_sizes(layer));

    wick_node *added = APPEND(model->layers, model->layer_count); // NOLINT(bugprone-sizeof-expression)
    if (!added) return failure();
    *added = layer;
    return WICK_OK;
}

wick_node new_layer(wick_model *model, const struct layer_type *type, const void *opts) {
    if (!can_build(model)) return NULL;
    struct wick_layer *layer = NEW(struct wick_layer, 1);
    if (layer) {
        *layer = (struct wick_layer){.model = model, .type = type, .index = model->layer_count};
        if (!make_layer(layer, opts)) return layer;
        prefix_error("%s", layer_phrase(layer).text);
    }
    model->error = keep_latest_error();
    layer_free(layer);
    return NULL;
}

static const char *const loss_names[] = {
    "none", "mean", "mse", "mae", "binary_crossentropy", "categorical_crossentropy", "sparse_categorical_crossentropy",
    NULL};

const struct option output_options[] = {
    OPTION(wick_output_opts, loss, OPTION_CHOICE, .choices = loss_names),
    OPTION(wick_output_opts, weight, OPTION_AMOUNT, .fallback = 1),
    {0},
};

static wick_status check_output(const wick_model *model, wick_output_opts *opts) {
    wick_node node = opts->node;
    TRY(settle_options(output_options, opts));
    if (node->dtype != WICK_F32)
        return fail(WICK_INVALID, "it gives ids, and an output must be floats; put an embedding after it");
    for (int i = 0; i < model->output_count; i++)
        if (model->outputs[i].opts.node == node) return fail(WICK_INVALID, "it is an output already");
    if (model->output_count == WICK_MAX_PORTS)
        return fail(WICK_INVALID, "a model may have at most %d outputs", WICK_MAX_PORTS);
    if (opts->loss >= WICK_CATEGORICAL_CROSSENTROPY && last_size(node->shape) < 2)
        return fail(WICK_INVALID,
                    "%s needs a last axis of two or more classes, but the shape is %s; for one "
                    "probability use binary_crossentropy",
                    loss_names[opts->loss], shape_phrase(node->shape).text);
    return WICK_OK;
}

static wick_status add_output(wick_model *model, const wick_output_opts *given) {
    wick_output_opts opts;
    TRY(copy_sized_opts(&opts, sizeof opts, given));
    if (check_node(model, opts.node)) return fail_in("wick_output");
    if (check_output(model, &opts)) return fail_in("the output at %s", layer_phrase(opts.node).text);
    model->outputs[model->output_count++].opts = opts;
    return WICK_OK;
}

void wick_output_with(wick_model *model, const wick_output_opts *opts) {
    if (can_build(model) && add_output(model, opts)) model->error = keep_latest_error();
}
