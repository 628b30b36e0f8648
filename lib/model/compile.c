/* Ending the building of a model: its layers get their order and names, and its weights their places. */
#include "model/model.h"

#include <limits.h>
#include <string.h>

enum { WEIGHT_ALIGNMENT = 16, UNSEEN = -1, SEEN = -2 }; /* the first in floats: a cache line */

/* An input that has no number yet, or else the owner of its weights if that has none, or NULL. */
static wick_node next_unseen(wick_node layer, bool with_owner) {
    for (int i = 0; i < layer->input_count; i++)
        if (layer->inputs[i]->index == UNSEEN) return layer->inputs[i];
    return with_owner && layer->owner && layer->owner->index == UNSEEN ? layer->owner : NULL;
}

/* Numbers the layers that the outputs depend on, depth first, each after its inputs. That follows the graph alone. The
 * order of the calls would not do: compilers differ in the order in which they evaluate arguments. */
static void number_from_outputs(wick_model *model, wick_node *stack, bool with_owners) {
    int next = 0;
    for (int i = 0; i < model->layer_count; i++) model->layers[i]->index = UNSEEN;
    for (int output = 0; output < model->output_count; output++) {
        int depth = 0;
        if (model->outputs[output].opts.node->index == UNSEEN) stack[depth++] = model->outputs[output].opts.node;
        while (depth) {
            wick_node layer = stack[depth - 1], before = next_unseen(layer, with_owners);
            layer->index = before ? SEEN : next++;
            if (before)
                stack[depth++] = before;
            else
                depth--;
        }
    }
}

static int inputs_first(const void *left, const void *right) {
    wick_node a = *(const wick_node *)left, b = *(const wick_node *)right;
    return is_input(a) != is_input(b) ? is_input(b) - is_input(a) : a->index - b->index;
}

/* The weights of a layer that leads to no output go to the first that uses them and does. */
static void inherit_weights(struct wick_layer *layer) {
    wick_node owner = layer->owner;
    if (!owner || layer->index == UNSEEN || owner->index != UNSEEN) return;
    layer->owner = *(wick_node *)layer_option(layer, "weights_of") = owner->owner;
    if (layer->owner) return;
    memcpy(layer->weights, owner->weights, sizeof layer->weights);
    layer->weight_count = owner->weight_count;
    for (const char *const *key = (const char *const[]){"frozen", "non_negative", NULL}; *key; key++)
        if (layer_option(layer, *key)) *(bool *)layer_option(layer, *key) = *(bool *)layer_option(owner, *key);
    owner->owner = layer;
}

static wick_status order_layers(wick_model *model) {
    wick_node *stack = NEW(wick_node, model->layer_count); // NOLINT(bugprone-sizeof-expression)
    if (!stack) return failure();
    number_from_outputs(model, stack, false);
    for (int i = 0; i < model->layer_count; i++) inherit_weights(model->layers[i]);
    number_from_outputs(model, stack, true);
    free(stack);

    int kept = 0;
    for (int i = 0; i < model->layer_count; i++) {
        wick_node layer = model->layers[i];
        bool is_used = layer->index != UNSEEN;
        if (!is_used || model->keeps_order || is_input(layer)) layer->index = i;
        if (is_used) {
            model->layers[kept++] = layer;
            continue;
        }
        if (layer->name) json_object_del(model->names, layer->name);
        if (!model->is_part)
            device_log(model->device, WICK_LOG_NOTE, "wick: %s leads to no output, and is left out",
                       layer_phrase(layer).text);
        layer_free(layer);
    }
    model->layer_count = kept;
    qsort(model->layers, (size_t)kept, sizeof(wick_node), inputs_first);
    for (int i = 0; i < kept; i++) {
        model->layers[i]->index = i;
        model->input_count += is_input(model->layers[i]);
    }
    if (!model->input_count) return fail(WICK_INVALID, "no output of the model depends on an input");
    if (model->input_count <= WICK_MAX_PORTS) return WICK_OK;
    return fail(WICK_INVALID, "the model has %d inputs, and the limit is %d", model->input_count, WICK_MAX_PORTS);
}

/* As in Keras: dense, dense_1, dense_2. `next` has the next number for each type. */
static wick_status name_after_type(struct wick_layer *layer, int next[LAYER_TYPES]) {
    char name[64];
    int *number = &next[layer_type_place(layer->type)];
    do {
        snprintf(name, sizeof name, *number ? "%s_%d" : "%s", layer->type->name, *number);
        ++*number;
    } while (find_layer(layer->model, name));
    return name_layer(layer, name);
}

int find_mask(const wick_model *model, mask_set mask) {
    for (int i = 0; i < model->mask_count; i++)
        if (model->masks[i] == mask) return i;
    return -1;
}

static wick_status use_mask(wick_model *model, mask_set mask) {
    if (!mask || find_mask(model, mask) >= 0) return WICK_OK;
    if (model->mask_count == WICK_MAX_PORTS)
        return fail(WICK_INVALID, "the model has more than the limit of %d different masks", WICK_MAX_PORTS);
    model->masks[model->mask_count++] = mask;
    return WICK_OK;
}

/* Ids reach an embedding unchanged from an input, so their range and the masks can be worked out from the data. */
static wick_status trace_ids(wick_model *model, struct wick_layer *layer) {
    const struct layer_type *type = layer->type;
    if (layer->dtype == WICK_I32) layer->ids = layer->input_count ? layer->inputs[0]->ids : (mask_set)1 << layer->index;
    if (is_input(layer))
        model->input_ports[layer->index] = (wick_port){layer->name, layer->dtype, .shape = layer->shape};
    if (type->id_limit) {
        int *limit = &model->input_ports[__builtin_ctzll(layer->inputs[0]->ids)].id_limit;
        *limit = *limit ? MIN(*limit, type->id_limit(layer)) : type->id_limit(layer);
    }
    if (type->mask) layer->mask = type->mask(layer);
    for (int i = 0; type->obeys_mask && i < layer->input_count; i++) TRY(use_mask(model, layer->inputs[i]->mask));
    return WICK_OK;
}

static wick_status list_weights(wick_model *model, struct wick_layer *layer) {
    for (struct weight *weight = layer->weights; weight < layer->weights + layer->weight_count; weight++) {
        if (!weight->name) continue;
        weight->path = host_format("%s/%s", layer->name, weight->name);
        // NOLINTNEXTLINE(bugprone-sizeof-expression)
        struct weight **listed = weight->path ? APPEND(model->weight_list, model->weight_count) : NULL;
        if (!listed) return failure();
        *listed = weight;
    }
    return WICK_OK;
}

/* Gives the weights of one role their places. */
static void place_weights(wick_model *model, enum weight_role role) {
    model->role_starts[role] = model->weights->count;
    for (int i = 0; i < model->weight_count; i++) {
        struct weight *weight = model->weight_list[i];
        if (weight->role != role) continue;
        weight->offset = model->weights->count;
        model->info.parameters += wick_elements(weight->shape);
        if (has_gradient(weight)) model->info.trainable_parameters += wick_elements(weight->shape);
        model->weights->count += round_up(wick_elements(weight->shape), WEIGHT_ALIGNMENT);
    }
}

static wick_status lay_out_weights(wick_model *model) {
    for (enum weight_role role = WEIGHT_TRAINED; role <= WEIGHT_FROZEN; role++) place_weights(model, role);
    model->trainable = model->role_starts[WEIGHT_FROZEN];
    model->moments.count = (size_t)moment_count(device_optimizer(model)) * model->trainable;
    if (model->weights->count <= INT_MAX - TALLY_COUNT) return WICK_OK;
    return fail(WICK_INVALID, "the model has %s parameters, and the limit is just under 2^31",
                count_phrase(model->info.parameters).text);
}

/* Keras takes both, so neither is an error. But neither can learn. */
static void warn_of_output(const wick_model *model, const wick_output_opts *output) {
    const wick_activation_kind *activation = layer_option(output->node, "activation");
    if (activation && *activation == WICK_LINEAR && output->node->type->declare_weights &&
        output->loss >= WICK_BINARY_CROSSENTROPY)
        device_log(model->device, WICK_LOG_NOTE,
                   "wick: a cross-entropy takes probabilities, but %s has no activation; give it a %s",
                   layer_phrase(output->node).text, output->loss == WICK_BINARY_CROSSENTROPY ? "sigmoid" : "softmax");
    if (activation && *activation == WICK_SOFTMAX && last_size(output->node->shape) == 1)
        device_log(model->device, WICK_LOG_NOTE,
                   "wick: %s is a softmax over one number, which is always 1; use a sigmoid",
                   layer_phrase(output->node).text);
}

static wick_status settle_graph(wick_model *model) {
    int next_numbers[LAYER_TYPES] = {0};
    TRY(order_layers(model));
    for (int i = 0; i < model->layer_count; i++) {
        wick_node layer = model->layers[i];
        if (!layer->name) TRY(name_after_type(layer, next_numbers));
        TRY(trace_ids(model, layer));
        TRY(list_weights(model, layer));
        if (layer->owner) layer->owner->sharers++;
        size_t state_size = layer->type->state_size ? layer->type->state_size(layer) : 0;
        if (state_size > (size_t)(INT_MAX - model->state_size))
            return fail(WICK_INVALID, "%s reaches so far back that a state would pass the limit of 2^31 - 1 elements",
                        layer_phrase(layer).text);
        model->state_size += (int)state_size;
    }
    for (int i = 0; i < model->output_count; i++) {
        const wick_output_opts *opts = &model->outputs[i].opts;
        mask_set mask = opts->loss ? opts->node->mask : 0;
        warn_of_output(model, opts);
        TRY(use_mask(model, mask));
        model->outputs[i].mask = find_mask(model, mask);
        model->output_ports[i] =
            (wick_port){opts->node->name, WICK_F32, opts->node->shape, 0, opts->loss, opts->loss > WICK_MEAN};
    }
    model->info = (wick_model_info){.input_count = model->input_count,
                                    .output_count = model->output_count,
                                    .inputs = model->input_ports,
                                    .outputs = model->output_ports};
    return lay_out_weights(model);
}

wick_status wick_compile_with(const wick_compile_opts *opts) {
    wick_compile_opts settled;
    TRY(copy_sized_opts(&settled, sizeof settled, opts));
    wick_model *model = settled.model;
    TRY(need_model(model));
    if (model->compiled) return fail(WICK_INVALID, "the model is compiled already");
    if (!model->output_count) return fail(WICK_INVALID, "the model has no output; name one with wick_output");
    TRY(settle_optimizer(&settled));

    model->optimizer = settled;
    model->compiled = !settle_graph(model);
    if (!model->compiled) model->error = keep_latest_error();
    return model->error.status;
}

const wick_model_info *wick_info(const wick_model *model) {
    return need_compiled(model) ? NULL : &model->info;
}
