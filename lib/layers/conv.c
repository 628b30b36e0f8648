/* Convolution, and its transpose. A transposed convolution is the data direction of the convolution that would take
 * its output back to its input, and its filter has that convolution's layout. A sequence is an image one pixel high. */
#include "layers/window.h"

static struct window window_of(const wick_conv2d_opts *opts) {
    return (struct window){opts->kernel, opts->stride, opts->dilation, opts->padding};
}

static wick_status image_shape(const wick_conv2d_opts *opts, bool transposed, wick_shape in, wick_shape *out) {
    if (opts->stride[0] * opts->stride[1] > 1 && opts->dilation[0] * opts->dilation[1] > 1)
        return fail(WICK_INVALID, "it has both a stride and a dilation above 1; use one or the other");
    if (transposed && opts->groups > 1) return fail(WICK_INVALID, "a transposed convolution has no `groups`");
    TRY(window_shape(window_of(opts), transposed, in, opts->filters, out));
    if (transposed || (last_size(in) % opts->groups == 0 && opts->filters % opts->groups == 0)) return WICK_OK;
    return fail(WICK_INVALID, "`groups` is %d, and must divide both its input's %d channels and its %d filters",
                opts->groups, last_size(in), opts->filters);
}

static void declare_filter(struct wick_layer *layer, const wick_conv2d_opts *opts, wick_shape kernel) {
    declare_weight(layer, (struct weight){"kernel", kernel, .initializer = INIT_GLOROT});
    if (!opts->no_bias) declare_weight(layer, (struct weight){"bias", WICK_SHAPE(opts->filters), .value = 0});
}

static void lower_direction(const struct lowering *l, const wick_conv2d_opts *opts, enum op_kind kind, wick_shape x,
                            wick_shape y) {
    struct op op = {kind, .in = {l->in->tensor, l->weights[0]}, .conv = window_conv(window_of(opts), x, y)};
    op.conv.groups = MAX(opts->groups, 1);
    lower_activation(l, program_result(l->program, wick_elements(l->out->shape), op), l->weights[1], opts->activation);
}

#define CONV_OPTIONS(opts_type, size_kind, paddings)                                                              \
    OPTION(opts_type, filters, OPTION_COUNT, .required = true),                                                   \
        OPTION(opts_type, kernel, size_kind, .required = true), OPTION(opts_type, stride, size_kind),             \
        OPTION(opts_type, dilation, size_kind), OPTION(opts_type, padding, OPTION_CHOICE, .choices = (paddings)), \
        OPTION(opts_type, activation, OPTION_CHOICE, .choices = activation_names),                                \
        OPTION(opts_type, no_bias, OPTION_FLAG), OPTION(opts_type, non_negative, OPTION_FLAG),                    \
        WEIGHT_OPTIONS(opts_type)

/* ---- Images ---- */

static wick_status shape_2d(const struct wick_layer *layer, const wick_shape *in, wick_shape *out) {
    return image_shape(layer->opts, layer->type == &conv2d_transpose_layer, in[0], out);
}

static void declare_2d(struct wick_layer *layer) {
    const wick_conv2d_opts *opts = layer->opts;
    int channels = last_size(opts->input->shape), height = opts->kernel[0], width = opts->kernel[1];
    declare_filter(layer, opts,
                   layer->type == &conv2d_transpose_layer
                       ? WICK_SHAPE(height, width, opts->filters, channels)
                       : WICK_SHAPE(height, width, channels / opts->groups, opts->filters));
}

static void lower_2d(const struct lowering *l) {
    lower_direction(l, l->opts, OP_CONV_FORWARD, l->in->shape, l->out->shape);
}

static void lower_transposed(const struct lowering *l) {
    lower_direction(l, l->opts, OP_CONV_DATA, l->out->shape, l->in->shape);
}

static const struct option transposed_options[] = {CONV_OPTIONS(wick_conv2d_opts, OPTION_PAIR, padding_names), {0}};
static const struct option options_2d[] = {
    CONV_OPTIONS(wick_conv2d_opts, OPTION_PAIR, padding_names), OPTION(wick_conv2d_opts, groups, OPTION_COUNT), {0}};

const struct layer_type conv2d_layer = {
    .name = "conv2d",
    .options = options_2d,
    .opts_bytes = sizeof(wick_conv2d_opts),
    .input_slots = 1,
    .shape = shape_2d,
    .declare_weights = declare_2d,
    .lower = lower_2d,
};

const struct layer_type conv2d_transpose_layer = {
    .name = "conv2d_transpose",
    .options = transposed_options,
    .opts_bytes = sizeof(wick_conv2d_opts),
    .input_slots = 1,
    .shape = shape_2d,
    .declare_weights = declare_2d,
    .lower = lower_transposed,
};

wick_node wick_conv2d_with(wick_model *model, const wick_conv2d_opts *opts) {
    return new_layer(model, &conv2d_layer, opts);
}

wick_node wick_conv2d_transpose_with(wick_model *model, const wick_conv2d_opts *opts) {
    return new_layer(model, &conv2d_transpose_layer, opts);
}

/* ---- Sequences ---- */

static wick_conv2d_opts as_2d(const wick_conv1d_opts *opts) {
    return (wick_conv2d_opts){.filters = opts->filters,
                              .kernel = {1, opts->kernel},
                              .stride = {1, opts->stride},
                              .dilation = {1, opts->dilation},
                              .padding = opts->padding,
                              .groups = opts->groups,
                              .activation = opts->activation,
                              .no_bias = opts->no_bias};
}

static wick_status shape_1d(const struct wick_layer *layer, const wick_shape *in, wick_shape *out) {
    wick_conv2d_opts opts = as_2d(layer->opts);
    TRY(need_axes(in[0], 2, "[steps, channels]"));
    if (MAX(opts.kernel[1], MAX(opts.stride[1], opts.dilation[1])) > MAX_PAIR)
        return fail(WICK_INVALID, "`kernel`, `stride` and `dilation` may each be at most %s",
                    count_phrase(MAX_PAIR).text);
    int span = (opts.kernel[1] - 1) * opts.dilation[1] + 1;
    if (opts.padding == WICK_VALID && in->size[0] != WICK_ANY && in->size[0] < span)
        return fail(WICK_INVALID,
                    "it spans %d steps, more than its input, %s; make it smaller, or use `same` or `causal` padding",
                    span, shape_phrase(in[0]).text);
    TRY(image_shape(&opts, false, with_first(1, in[0]), out));
    *out = without_first(*out);
    return WICK_OK;
}

static void declare_1d(struct wick_layer *layer) {
    wick_conv2d_opts opts = as_2d(layer->opts);
    declare_filter(layer, &opts,
                   WICK_SHAPE(opts.kernel[1], last_size(layer->inputs[0]->shape) / opts.groups, opts.filters));
}

/* A causal convolution's state is the last steps of its input, as far back as it reaches. */
static size_t state_size(const struct wick_layer *layer) {
    const wick_conv1d_opts *opts = layer->opts;
    size_t steps = opts->padding == WICK_CAUSAL ? (size_t)(opts->kernel - 1) * (size_t)opts->dilation : 0;
    return steps * (size_t)last_size(opts->input->shape);
}

/* The kept steps go before the new ones, where the padding would be. */
static struct value after_state(const struct lowering *l) {
    struct program *program = l->program;
    size_t kept = size_of(program, l->state), fresh = wick_elements(l->in->shape);
    struct value all = *l->in;
    all.tensor = program_rows(program, kept + fresh, l->in->tensor);
    all.shape.size[0] += (int)(kept / (size_t)last_size(all.shape));
    int width = (int)size_of(program, all.tensor);
    program_add(program, (struct op){OP_CONCAT, .in = {l->state, l->in->tensor}, .out = {all.tensor}, .width = width});
    program_add(program, (struct op){OP_SLICE, .in = {all.tensor}, .out = {l->next_state}, .width = width,
                                     .first_column = (int)fresh});
    return all;
}

static void lower_1d(const struct lowering *l) {
    wick_conv2d_opts opts = as_2d(l->opts);
    struct value x = l->state ? after_state(l) : *l->in;
    struct lowering on_x = *l;
    on_x.in = &x;
    if (l->state) opts.padding = WICK_VALID;
    if (l->state && l->in->shape.size[0] % opts.stride[1])
        program_refuse(
            l->program,
            "layer \"%s\" has a stride of %d, so to keep its state it needs a multiple of that many steps, and got %d",
            l->program->layer, opts.stride[1], l->in->shape.size[0]);
    lower_direction(&on_x, &opts, OP_CONV_FORWARD, with_first(1, x.shape), with_first(1, l->out->shape));
}

static const char *const paddings_1d[] = {"valid", "same", "causal", NULL};
static const struct option options_1d[] = {
    CONV_OPTIONS(wick_conv1d_opts, OPTION_COUNT, paddings_1d), OPTION(wick_conv1d_opts, groups, OPTION_COUNT), {0}};

const struct layer_type conv1d_layer = {
    .name = "conv1d",
    .options = options_1d,
    .opts_bytes = sizeof(wick_conv1d_opts),
    .input_slots = 1,
    .shape = shape_1d,
    .declare_weights = declare_1d,
    .lower = lower_1d,
    .state_size = state_size,
};

wick_node wick_conv1d_with(wick_model *model, const wick_conv1d_opts *opts) {
    return new_layer(model, &conv1d_layer, opts);
}
