/* The LSTM layer. Back ends run only a plain, forward LSTM over every step. Masks, the backward direction and "only the
 * last output" are all index maps around it: pack a row's live steps at the front, run, and move the results back. */
#include "layers/layer.h"

static wick_status shape(const struct wick_layer *layer, const wick_shape *in, wick_shape *out) {
    const wick_lstm_opts *opts = layer->opts;
    int width = opts->bidirectional ? 2 * opts->units : opts->units;
    if (in->rank == 1 && opts->input->type == &lstm_layer)
        return fail(WICK_INVALID, "it needs an input of [steps, features], but the LSTM before it gives only its last "
                                  "step; give that one `return_sequences`");
    TRY(need_axes(in[0], 2, "[steps, features]"));
    *out = opts->return_sequences ? WICK_SHAPE(in->size[0], width) : WICK_SHAPE(width);
    return WICK_OK;
}

static void declare_weights(struct wick_layer *layer) {
    static const char *const names[2][3] = {{"kernel", "recurrent_kernel", "bias"},
                                            {"backward_kernel", "backward_recurrent_kernel", "backward_bias"}};
    const wick_lstm_opts *opts = layer->opts;
    int features = last_size(opts->input->shape), gates = 4 * opts->units;
    for (int direction = 0; direction <= opts->bidirectional; direction++) {
        declare_weight(layer,
                       (struct weight){names[direction][0], WICK_SHAPE(features, gates), .initializer = INIT_GLOROT});
        declare_weight(layer, (struct weight){names[direction][1], WICK_SHAPE(opts->units, gates),
                                              .initializer = INIT_ORTHOGONAL});
        declare_weight(layer, (struct weight){names[direction][2], WICK_SHAPE(gates), .initializer = INIT_FORGET_BIAS});
    }
}

static tensor_id map(const struct lowering *l, enum step_map kind, bool reversed) {
    int steps = l->in->shape.size[0];
    tensor_id indices =
        kind == MAP_LAST ? program_rows(l->program, 1, 0) : program_rows(l->program, (size_t)steps, l->in->tensor);
    program_add(l->program,
                (struct op){OP_MAP_STEPS, .in = {l->in->mask}, .out = {indices}, .map = {kind, steps, reversed}});
    return indices;
}

static tensor_id move_steps(const struct lowering *l, tensor_id x, int width, tensor_id indices) {
    tensor_id moved = program_rows(l->program, size_of(l->program, indices) * (size_t)width, indices);
    program_add(l->program, (struct op){OP_GATHER, .in = {x, indices}, .out = {moved}, .width = width});
    return moved;
}

static tensor_id lower_direction(const struct lowering *l, bool reversed) {
    const wick_lstm_opts *opts = l->opts;
    const tensor_id *w = reversed ? l->weights + 3 : l->weights;
    int steps = l->in->shape.size[0], features = l->in->shape.size[1];
    bool packs = l->in->mask || reversed;

    tensor_id last = l->in->mask ? map(l, MAP_LAST, reversed) : 0;
    tensor_id x = packs ? move_steps(l, l->in->tensor, features, map(l, MAP_PACK, reversed)) : l->in->tensor;
    struct op lstm = {OP_LSTM, .in = {x, w[0], w[1], w[2], l->state, [IN_LAST_STEP] = last}, .out[2] = l->next_state,
                      .lstm = {steps, features, opts->units}};
    tensor_id h = program_result(l->program, (size_t)steps * (size_t)opts->units, lstm);
    if (!opts->return_sequences) return move_steps(l, h, opts->units, last ? last : map(l, MAP_LAST, reversed));
    return packs ? move_steps(l, h, opts->units, map(l, opts->bidirectional ? MAP_SPREAD : MAP_HOLD, reversed)) : h;
}

static void lower(const struct lowering *l) {
    const wick_lstm_opts *opts = l->opts;
    if (l->state && opts->bidirectional)
        program_refuse(l->program,
                       "layer \"%s\" is bidirectional, so it needs a whole sequence at once, and cannot keep its state",
                       l->program->layer);
    l->out->tensor = lower_direction(l, false);
    if (!opts->bidirectional) return;
    struct op both = {OP_CONCAT, .in = {l->out->tensor, lower_direction(l, true)}, .width = 2 * opts->units};
    l->out->tensor = program_result(l->program, wick_elements(l->out->shape), both);
}

static mask_set mask(const struct wick_layer *layer) {
    const wick_lstm_opts *opts = layer->opts;
    return opts->return_sequences ? pass_mask(layer) : 0;
}

static size_t state_size(const struct wick_layer *layer) {
    const wick_lstm_opts *opts = layer->opts;
    return 2 * (size_t)opts->units;
}

static const struct option options[] = {
    OPTION(wick_lstm_opts, units, OPTION_COUNT, .required = true),
    OPTION(wick_lstm_opts, return_sequences, OPTION_FLAG),
    OPTION(wick_lstm_opts, bidirectional, OPTION_FLAG),
    WEIGHT_OPTIONS(wick_lstm_opts),
    {0},
};

const struct layer_type lstm_layer = {
    .name = "lstm",
    .options = options,
    .opts_bytes = sizeof(wick_lstm_opts),
    .input_slots = 1,
    .obeys_mask = true,
    .shape = shape,
    .declare_weights = declare_weights,
    .lower = lower,
    .mask = mask,
    .state_size = state_size,
};

wick_node wick_lstm_with(wick_model *model, const wick_lstm_opts *opts) {
    return new_layer(model, &lstm_layer, opts);
}
