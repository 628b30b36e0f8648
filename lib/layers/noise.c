/* Dropout and Gaussian noise, which act only in training. Going back, dropout draws the same numbers again. */
#include "layers/layer.h"

WICK_FUNCTION(dropout, 1, {
    slope[0] = uniform < constant ? 0 : 1 / (1 - constant);
    return x[0] * slope[0];
});

WICK_FUNCTION(gaussian_noise, 1, { return x[0] + constant * normal; });

static void lower_noise(const struct lowering *l, struct function function) {
    bool acts = l->program->mode == MODE_TRAIN && function.constant != 0;
    function.stream = random_stream(l);
    l->out->tensor = acts ? lower_function(l, function, l->in->tensor, 0, 0) : l->in->tensor;
}

static void lower_dropout(const struct lowering *l) {
    const wick_dropout_opts *opts = l->opts;
    lower_noise(l, (struct function){&dropout, .linear = 1, .constant = opts->rate});
}

static void lower_gaussian(const struct lowering *l) {
    const wick_gaussian_noise_opts *opts = l->opts;
    lower_noise(l, (struct function){&gaussian_noise, .added = 1, .constant = opts->stddev});
}

static const struct option dropout_options[] = {OPTION(wick_dropout_opts, rate, OPTION_FRACTION, .required = true),
                                                {0}};
static const struct option gaussian_options[] = {
    OPTION(wick_gaussian_noise_opts, stddev, OPTION_AMOUNT, .required = true), {0}};

const struct layer_type dropout_layer = {
    .name = "dropout",
    .options = dropout_options,
    .opts_bytes = sizeof(wick_dropout_opts),
    .input_slots = 1,
    .shape = pass_shape,
    .lower = lower_dropout,
    .mask = pass_mask,
};

const struct layer_type gaussian_noise_layer = {
    .name = "gaussian_noise",
    .options = gaussian_options,
    .opts_bytes = sizeof(wick_gaussian_noise_opts),
    .input_slots = 1,
    .shape = pass_shape,
    .lower = lower_gaussian,
    .mask = pass_mask,
};

wick_node wick_dropout_with(wick_model *model, const wick_dropout_opts *opts) {
    return new_layer(model, &dropout_layer, opts);
}

wick_node wick_gaussian_noise_with(wick_model *model, const wick_gaussian_noise_opts *opts) {
    return new_layer(model, &gaussian_noise_layer, opts);
}
