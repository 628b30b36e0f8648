#include "kernels_sketch.h"

#include <string.h>

static wick_node add_layer(wick_model *m, wick_node x, const struct layer_sketch *l) {
    wick_conv2d_opts conv = {sizeof conv, x, .filters = l->size, .padding = l->valid ? WICK_VALID : WICK_SAME,
                             .activation = WICK_TANH};
    memcpy(conv.kernel, l->kernel, sizeof conv.kernel);
    memcpy(conv.stride, l->stride, sizeof conv.stride);
    memcpy(conv.dilation, l->dilation, sizeof conv.dilation);
    switch (l->type) {
    case CONV: return wick_conv2d_with(m, &conv);
    case TRANSPOSE: return wick_conv2d_transpose_with(m, &conv);
    case POOL:
        return wick_max_pool2d(m, x, .window = {l->kernel[0], l->kernel[1]}, .stride = {l->stride[0], l->stride[1]},
                               .padding = conv.padding);
    case DENSE: return wick_dense(m, x, .units = l->size, .activation = WICK_TANH);
    case LSTM:
        return wick_lstm(m, x, .units = l->size, .return_sequences = l->sequences, .bidirectional = l->bidirectional);
    case EMBEDDING: return wick_embedding(m, x, .vocabulary = l->vocabulary, .units = l->size, .mask_zero = l->masked);
    case FLATTEN: return wick_flatten(m, x);
    default: return x;
    }
}

struct trial trial_start(wick_device_opts device, const struct sketch *sketch) {
    wick_device *opened = open_device(device);
    wick_model *m = wick_model_new(opened, &(wick_model_opts){.seed = 7});
    wick_shape shape = {0};
    for (; shape.rank < 3 && sketch->input[shape.rank]; shape.rank++)
        shape.size[shape.rank] = sketch->input[shape.rank];
    wick_node x = wick_input(m, "x", sketch->layers->type == EMBEDDING ? WICK_I32 : WICK_F32, shape);
    for (const struct layer_sketch *l = sketch->layers; l < sketch->layers + MOST_SKETCHED; l++)
        for (int i = 0; i <= l->repeats; i++) x = add_layer(m, x, l);
    wick_output(m, x, .loss = WICK_MSE);

    wick_compile_opts compile = sketch->compile;
    compile.size_ = sizeof compile;
    compile.model = m;
    assert_ok(wick_compile_with(&compile));
    return (struct trial){opened, m};
}

void trial_stop(struct trial trial) {
    wick_model_free(trial.model);
    wick_close(trial.device);
}

char *explanation(wick_model *model, int rows, int length) {
    char *text = NULL;
    size_t bytes = 0;
    FILE *to = open_memstream(&text, &bytes);
    assert_non_null(to);
    assert_ok(wick_explain(model, .batch_size = rows, .length = length, .text = to));
    assert_int_equal(fclose(to), 0);
    return text;
}
