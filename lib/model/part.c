/* A part of a model is a model of its own, built from copies of the layers, whose weights are the whole's. */
#include "base/json.h"
#include "model/model.h"

#include <string.h>

static wick_status find_layers(const wick_model *whole, const char *const *names, wick_node *layers) {
    for (int i = 0; i < WICK_MAX_PORTS && names[i]; i++) {
        layers[i] = find_layer(whole, names[i]);
        if (!layers[i])
            return fail(WICK_INVALID, "the model has no layer named \"%.200s\"; wick_summary lists them", names[i]);
    }
    return WICK_OK;
}

/* `copies` has those of the layers before it, by their places in the whole. */
static wick_node copy_layer(wick_model *part, wick_node layer, const wick_node *copies) {
    const struct layer_type *type = layer->type;
    struct wick_layer draft = {.type = type, .opts = host_alloc(1, type->opts_bytes)};
    if (!draft.opts) return NULL;
    memcpy(draft.opts, layer->opts, type->opts_bytes);
    unsettle_options(type->options, draft.opts);
    *opts_name(type, draft.opts) = layer->name;
    for (int i = 0; i < layer->input_count; i++) opts_inputs(draft.opts)[i] = copies[layer->inputs[i]->index];
    if (layer->owner) {
        wick_node owner = copies[layer->owner->index];
        *(wick_node *)layer_option(&draft, "weights_of") = is_input(owner) ? NULL : owner;
    }
    wick_node copy = new_layer(part, type, draft.opts);
    free(draft.opts);
    return copy;
}

static wick_status copy_graph(wick_model *part, const wick_part_opts *opts, wick_node *copies) {
    const wick_model *whole = opts->model;
    wick_node inputs[WICK_MAX_PORTS] = {0}, outputs[WICK_MAX_PORTS] = {0};
    for (int i = 0; !opts->outputs[0] && i < whole->output_count; i++) outputs[i] = whole->outputs[i].opts.node;
    TRY(find_layers(whole, opts->inputs, inputs));
    TRY(find_layers(whole, opts->outputs, outputs));
    for (int i = 0; i < WICK_MAX_PORTS && inputs[i]; i++)
        copies[inputs[i]->index] = wick_input(part, inputs[i]->name, inputs[i]->dtype, inputs[i]->shape);
    for (int i = 0; i < whole->layer_count; i++) {
        if (!copies[i]) copies[i] = copy_layer(part, whole->layers[i], copies);
        if (!copies[i]) return failure();
    }
    for (int i = 0; i < WICK_MAX_PORTS && outputs[i]; i++) wick_output(part, copies[outputs[i]->index]);
    return wick_compile(part);
}

/* Either model may be the one to move the weights, so both need their queues. */
static wick_status use_weights_of(wick_model *part, wick_model *whole) {
    TRY(initialize_weights(whole));
    TRY(open_queue(whole));
    TRY(open_queue(part));
    TRY(whole->device->backend->wait(whole->queue));
    for (int i = 0; i < part->layer_count; i++) {
        wick_node layer = part->layers[i], original = owner_of(find_layer(whole, layer->name));
        for (int j = 0; j < layer->weight_count; j++) layer->weights[j].offset = original->weights[j].offset;
    }
    release_weights(part);
    part->weights = whole->weights;
    part->weights->users++;
    part->texts = json_copy(whole->texts);
    return whole->texts && !part->texts ? json_failure() : WICK_OK;
}

/* A mask comes from ids, so the values that the caller gives in place of a layer's have none. */
static void note_lost_masks(const wick_model *part, const wick_model *whole) {
    for (int i = 0; i < part->input_count; i++)
        if (find_layer(whole, part->layers[i]->name)->mask)
            device_log(part->device, WICK_LOG_NOTE,
                       "wick: the part's input \"%s\" has lost its mask, so give it sequences without padding",
                       part->layers[i]->name);
}

wick_model *wick_part_with(const wick_part_opts *opts) {
    wick_part_opts settled;
    if (copy_sized_opts(&settled, sizeof settled, opts) || need_compiled(settled.model)) return NULL;
    wick_model *whole = settled.model, *part = wick_model_new(whole->device, &(wick_model_opts){.seed = whole->seed});
    wick_node *copies = part ? NEW(wick_node, whole->layer_count) : NULL; // NOLINT(bugprone-sizeof-expression)
    if (copies) part->is_part = part->keeps_order = true;
    bool made = copies && !copy_graph(part, &settled, copies) && !use_weights_of(part, whole);
    free(copies);
    if (made) note_lost_masks(part, whole);
    if (made) return part;
    wick_model_free(part);
    return NULL;
}
