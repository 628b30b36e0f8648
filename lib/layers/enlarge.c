/* Making an image larger. Upsampling is a pool run backwards, and a border is a pool of one cell over padding. */
#include "layers/window.h"

static const int ones[2] = {1, 1};

static struct window upsampling(const wick_upsample2d_opts *opts) {
    return (struct window){opts->factor, opts->factor, ones, WICK_VALID};
}

static wick_status upsampled_shape(const struct wick_layer *layer, const wick_shape *in, wick_shape *out) {
    return window_shape(upsampling(layer->opts), true, in[0], last_size(in[0]), out);
}

static void lower_upsample(const struct lowering *l) {
    struct conv conv = window_conv(upsampling(l->opts), l->out->shape, l->in->shape);
    l->out->tensor = lower_op(l, (struct op){OP_SPREAD, .in = {l->in->tensor}, .conv = conv});
}

static const struct window one_cell = {ones, ones, ones, WICK_VALID};

static wick_status padded_shape(const struct wick_layer *layer, const wick_shape *in, wick_shape *out) {
    const wick_zero_pad2d_opts *opts = layer->opts;
    TRY(window_shape(one_cell, false, in[0], last_size(in[0]), out));
    for (int axis = 0; axis < 2; axis++)
        if (out->size[axis] != WICK_ANY) out->size[axis] += opts->padding[axis][0] + opts->padding[axis][1];
    return WICK_OK;
}

static void lower_pad(const struct lowering *l) {
    const wick_zero_pad2d_opts *opts = l->opts;
    struct conv conv = window_conv(one_cell, l->in->shape, l->out->shape);
    conv.down.pad = opts->padding[0][0];
    conv.across.pad = opts->padding[1][0];
    l->out->tensor = lower_op(l, (struct op){OP_SUM_POOL, .in = {l->in->tensor}, .conv = conv});
}

static const struct option upsample_options[] = {OPTION(wick_upsample2d_opts, factor, OPTION_PAIR, .fallback = 2), {0}};
static const struct option pad_options[] = {OPTION(wick_zero_pad2d_opts, padding, OPTION_MARGINS, .required = true),
                                            {0}};

const struct layer_type upsample2d_layer = {
    .name = "upsample2d",
    .options = upsample_options,
    .opts_bytes = sizeof(wick_upsample2d_opts),
    .input_slots = 1,
    .shape = upsampled_shape,
    .lower = lower_upsample,
};

const struct layer_type zero_pad2d_layer = {
    .name = "zero_pad2d",
    .options = pad_options,
    .opts_bytes = sizeof(wick_zero_pad2d_opts),
    .input_slots = 1,
    .shape = padded_shape,
    .lower = lower_pad,
};

wick_node wick_upsample2d_with(wick_model *model, const wick_upsample2d_opts *opts) {
    return new_layer(model, &upsample2d_layer, opts);
}

wick_node wick_zero_pad2d_with(wick_model *model, const wick_zero_pad2d_opts *opts) {
    return new_layer(model, &zero_pad2d_layer, opts);
}
