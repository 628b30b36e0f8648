/* Lowering a model to a program: load the inputs, let each layer write its ops, then the losses and their gradients. */
#include "model/model.h"
#include "ranks/span.h"

#include <limits.h>

_Static_assert((int)FEED_I32 == (int)WICK_I32 && (int)FEED_U8 == (int)WICK_U8, "step.h numbers types as wick.h does");
_Static_assert(TALLY_COUNT == WICK_MAX_PORTS * TALLIES_PER_OUTPUT, "every output has its tallies");

struct lowerer {
    const wick_model *model;
    const struct layout *layout;
    struct program *program;
    struct value *values; /* by layer */
    tensor_id state,
        next_state; /* of the layers that keep one: as loaded, and what those lowered so far have made of it */
};

wick_status infer_shapes(const wick_model *model, wick_shape *shapes) {
    for (int i = 0; i < model->layer_count; i++) {
        const struct wick_layer *layer = model->layers[i];
        if (!is_input(layer) && infer_shape(layer, shapes, &shapes[i]))
            return fail_in("with this data, %s", layer_phrase(layer).text);
        if (wick_elements(shapes[i]) > INT_MAX)
            return fail(WICK_INVALID, "with this data, a row of %s is %s, more than the limit of 2^31 - 1 elements",
                        layer_phrase(layer).text, shape_phrase(shapes[i]).text);
    }
    return WICK_OK;
}

/* `like` is the layer whose shape the feed's follows. */
static tensor_id load(const struct lowerer *l, int feed, wick_shape shape, wick_node like, bool as_ids) {
    struct tensor rows = {TENSOR_ROWS, wick_elements(shape), .varies = has_any_axis(like->shape)};
    tensor_id id = program_tensor(l->program, rows);
    program_add(l->program, (struct op){OP_LOAD, .out = {id}, .feed = {feed, l->layout->types[feed], as_ids}});
    return id;
}

static tensor_id load_mask(const struct lowerer *l, wick_node layer) {
    int mask = find_mask(l->model, layer->mask);
    if (mask < 0) return 0;
    return load(l, mask_feed(l->model, mask), without_last(l->layout->shapes[layer->index]), layer, false);
}

/* A weight is one tensor however many layers use it, and so is its gradient. */
static void find_weights(const struct lowerer *l, wick_node layer, struct lowering *lowering) {
    struct value *home = &l->values[owner_of(layer)->index];
    if (!layer->owner) home->later_uses = layer->sharers + 1;
    for (int i = 0; i < layer->weight_count; i++) {
        const struct weight *weight = &layer->weights[i];
        struct tensor tensor = {TENSOR_WEIGHT, wick_elements(weight->shape), .offset = weight->offset};
        if (weight->name) home->weights[i] = program_tensor(l->program, tensor);
    }
    lowering->weights = home->weights;
    lowering->later_uses = --home->later_uses;
}

/* Each layer with a state takes the next columns of the model's. */
static void lower_with_state(struct lowerer *l, wick_node layer, struct lowering *lowering) {
    struct program *program = l->program;
    size_t size = layer->type->state_size(layer), before = size_of(program, l->next_state);
    struct op slice = {OP_SLICE, .in = {l->state}, .width = l->model->state_size, .first_column = (int)before};
    lowering->state = program_result(program, size, slice);
    lowering->next_state = program_rows(program, size, 0);
    layer->type->lower(lowering);
    struct op join = {OP_CONCAT, .in = {l->next_state, lowering->next_state}, .width = (int)(before + size)};
    l->next_state = before ? program_result(program, before + size, join) : lowering->next_state;
}

static void lower_layer(struct lowerer *l, wick_node layer) {
    struct value in[WICK_MAX_PORTS], *out = &l->values[layer->index];
    struct lowering lowering = {l->program, layer->opts, in, layer->input_count, .out = out};
    l->program->layer = layer->name;
    out->shape = l->layout->shapes[layer->index];
    out->varies = has_any_axis(layer->shape);
    if (is_input(layer)) {
        out->tensor = load(l, layer->index, out->shape, layer, layer->dtype == WICK_I32);
        return;
    }
    for (int i = 0; i < layer->input_count; i++) {
        in[i] = l->values[layer->inputs[i]->index];
        if (layer->type->obeys_mask) in[i].mask = load_mask(l, layer->inputs[i]);
    }
    find_weights(l, layer, &lowering);
    if (l->state && layer->type->state_size && layer->type->state_size(layer))
        lower_with_state(l, layer, &lowering);
    else
        layer->type->lower(&lowering);
}

/* Floats, of a size that never varies. */
static tensor_id load_floats(const struct lowerer *l, int feed, int size) {
    return program_result(l->program, (size_t)size, (struct op){OP_LOAD, .feed = {feed, FEED_F32, false}});
}

static enum loss_kind loss_kind(wick_loss loss, wick_activation_kind activation) {
    switch (loss) {
    case WICK_MEAN: return LOSS_ITSELF;
    case WICK_MSE: return LOSS_SQUARED;
    case WICK_MAE: return LOSS_ABSOLUTE;
    case WICK_BINARY_CROSSENTROPY: return activation == WICK_SIGMOID ? LOSS_BINARY_LOGITS : LOSS_BINARY;
    default: return activation == WICK_SOFTMAX ? LOSS_CLASSES_LOGITS : LOSS_CLASSES;
    }
}

static void add_to_tally(struct program *program, tensor_id items, int output, int which) {
    struct tensor tally = {TENSOR_SUM, 1, .offset = (size_t)(output * TALLIES_PER_OUTPUT + which)};
    if (items)
        program_add(program, (struct op){OP_SUM, .in = {items}, .out = {program_tensor(program, tally)}, .width = 1});
}

static void lower_loss(const struct lowerer *l, int output) {
    const wick_output_opts *opts = &l->model->outputs[output].opts;
    const struct value *y = &l->values[opts->node->index];
    enum loss_kind kind = loss_kind(opts->loss, y->activation);
    bool sparse = opts->loss == WICK_SPARSE_CATEGORICAL_CROSSENTROPY;
    size_t items = wick_elements(kind >= LOSS_CLASSES ? without_last(y->shape) : y->shape);

    struct op op = {OP_LOSS, .loss = {kind, sparse, output}};
    op.in[0] = kind == LOSS_BINARY_LOGITS || kind == LOSS_CLASSES_LOGITS ? y->logits : y->tensor;
    wick_shape target = sparse ? without_last(y->shape) : y->shape;
    op.in[1] = kind == LOSS_ITSELF ? y->tensor : load(l, output_feed(l->model, output), target, opts->node, sparse);
    op.in[2] = load_mask(l, opts->node);
    op.in[3] = l->layout->weighted >> output & 1 ? load_floats(l, weight_feed(l->model, output), 1) : 0;
    op.width = kind >= LOSS_CLASSES || op.in[2] ? last_size(y->shape) : 1;
    op.out[1] = program_rows(l->program, items, op.in[0]);
    op.out[2] = kind >= LOSS_BINARY ? program_rows(l->program, items, op.in[0]) : 0;
    program_add(l->program, op);
    add_to_tally(l->program, op.out[1], output, TALLY_LOSS);
    add_to_tally(l->program, op.out[2], output, TALLY_HITS);
}

static wick_status write_ops(struct lowerer *l) {
    const wick_model *model = l->model;
    struct program *program = l->program;
    program->layer = model->layers[0]->name;
    if (l->layout->keeps_state && model->state_size)
        l->state = load_floats(l, state_feed(model, false), model->state_size);
    for (int i = 0; i < model->layer_count; i++) lower_layer(l, model->layers[i]);
    if (l->state)
        program_add(program, (struct op){OP_STORE, .in = {l->next_state}, .feed = {.index = state_feed(model, true)}});
    for (int i = 0; i < model->output_count; i++) {
        const wick_output_opts *opts = &model->outputs[i].opts;
        program->layer = opts->node->name;
        if (program->mode == MODE_PREDICT)
            program_add(program, (struct op){OP_STORE, .in = {l->values[opts->node->index].tensor},
                                             .feed = {.index = output_feed(model, i)}});
        else if (opts->loss)
            lower_loss(l, i);
    }
    if (program->mode == MODE_TRAIN) TRY(program_add_backward(program));
    TRY(program_prune(program));
    TRY(program_span(program, model->device->ranks));

    int most_rows = 0;
    TRY(program_most_rows(program, &most_rows));
    if (program->couples_rows && most_rows < program->rows)
        return fail(WICK_INVALID,
                    "batch norm needs a whole batch at once, and with rows of this size the limit on a tensor allows "
                    "%d; use a smaller batch",
                    most_rows);
    program->rows = MIN(program->rows, most_rows);
    return WICK_OK;
}

wick_status lower_model(const wick_model *model, const struct layout *layout, struct program head,
                        struct program **program) {
    head.feed_count = feed_count(model);
    head.output_count = model->output_count;
    head.trainable = head.mode == MODE_TRAIN ? model->trainable : 0;
    struct lowerer l = {model, layout, program_new(&head), .values = NEW(struct value, model->layer_count)};
    wick_status status = l.program && l.values ? write_ops(&l) : failure();
    free(l.values);
    if (status) program_free(l.program);
    *program = status ? NULL : l.program;
    return status;
}
