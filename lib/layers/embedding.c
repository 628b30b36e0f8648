/* An embedding looks ids up in a table, and is where masks begin. */
#include "layers/layer.h"

static wick_status shape(const struct wick_layer *layer, const wick_shape *in, wick_shape *out) {
    const wick_embedding_opts *opts = layer->opts;
    if (in->rank == WICK_MAX_RANK - 1)
        return fail(WICK_INVALID, "it adds an axis, and its input has the most there may be, %d", in->rank);
    *out = with_last(in[0], opts->units);
    return WICK_OK;
}

static void declare_weights(struct wick_layer *layer) {
    const wick_embedding_opts *opts = layer->opts;
    declare_weight(layer, (struct weight){"embeddings", WICK_SHAPE(opts->vocabulary, opts->units), .spread = 0.05F});
}

static void lower(const struct lowering *l) {
    tensor_id ids = l->in->tensor, y = program_rows(l->program, wick_elements(l->out->shape), ids);
    program_add(l->program,
                (struct op){OP_GATHER, .in = {l->weights[0], ids}, .out = {y}, .width = last_size(l->out->shape)});
    l->out->tensor = y;
}

static mask_set mask(const struct wick_layer *layer) {
    const wick_embedding_opts *opts = layer->opts;
    return opts->mask_zero ? opts->input->ids : 0;
}

static int id_limit(const struct wick_layer *layer) {
    const wick_embedding_opts *opts = layer->opts;
    return opts->vocabulary;
}

static const struct option options[] = {
    OPTION(wick_embedding_opts, vocabulary, OPTION_COUNT, .required = true),
    OPTION(wick_embedding_opts, units, OPTION_COUNT, .required = true),
    OPTION(wick_embedding_opts, mask_zero, OPTION_FLAG),
    WEIGHT_OPTIONS(wick_embedding_opts),
    {0},
};

const struct layer_type embedding_layer = {
    .name = "embedding",
    .options = options,
    .opts_bytes = sizeof(wick_embedding_opts),
    .input_slots = 1,
    .takes = TAKES_IDS,
    .shape = shape,
    .declare_weights = declare_weights,
    .lower = lower,
    .mask = mask,
    .id_limit = id_limit,
};

wick_node wick_embedding_with(wick_model *model, const wick_embedding_opts *opts) {
    return new_layer(model, &embedding_layer, opts);
}
