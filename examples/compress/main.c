/* wick-compress: a learned image codec, after Ballé, Laparra and Simoncelli, "End-to-end Optimized Image Compression".
 * None of its normalization, rounding, entropy model or loss is a layer of wick: they are made from functions.h. */
#include <stdlib.h>
#include <wick.h>

#include "coding.h"
#include "functions.h"
#include "options.h"
#include "photos.h"
#include "report.h"

static const float gain = 16;

/* Generalized divisive normalization divides each channel by beta + gamma |x|, which mixes those of the same position.
 * Its inverse multiplies. The layer of gamma has that name. */
static wick_node gdn(wick_model *m, wick_node x, const wick_function *direction, const char *name, int filters) {
    wick_node mixed = wick_dense(m, wick_apply(m, magnitude, x), .name = name, .units = filters, .no_bias = true,
                                 .non_negative = true);
    wick_node beta = wick_parameter(m, .shape = WICK_SHAPE(filters), .value = 1, .non_negative = true);
    return wick_apply(m, *direction, x, mixed, beta);
}

static wick_node down(wick_model *m, wick_node x, int filters, int kernel, int stride) {
    return wick_conv2d(m, x, .filters = filters, .kernel = {kernel}, .stride = {stride}, .padding = WICK_SAME);
}

static wick_node up(wick_model *m, wick_node x, int filters, int kernel, int stride) {
    return wick_conv2d_transpose(m, x, .filters = filters, .kernel = {kernel}, .stride = {stride},
                                 .padding = WICK_SAME);
}

/* The analysis transform turns each block of 16 x 16 pixels into `filters` whole numbers. Without the gain, a new
 * model's would all round to zero. */
static wick_node encode(wick_model *m, wick_node image, int filters) {
    wick_node x = wick_apply(m, plus, image, .constant = -0.5F);
    x = gdn(m, down(m, x, filters, 9, 4), &normalize, "gdn1", filters);
    x = gdn(m, down(m, x, filters, 5, 2), &normalize, "gdn2", filters);
    x = wick_apply(m, times, down(m, x, filters, 5, 2), .constant = gain);
    return wick_apply(m, quantize, x, .name = "code");
}

/* The synthesis transform is its mirror. */
static wick_node decode(wick_model *m, wick_node code, int filters) {
    wick_node x = wick_apply(m, times, code, .constant = 1 / gain);
    x = gdn(m, up(m, x, filters, 5, 2), &denormalize, "gdn3", filters);
    x = gdn(m, up(m, x, filters, 5, 2), &denormalize, "gdn4", filters);
    return wick_apply(m, plus, up(m, x, 3, 9, 4), .constant = 0.5F, .name = "decoded");
}

/* A number for each channel. It has further to go than a kernel's weights, so a gain makes it learn faster. */
static wick_node quick_parameter(wick_model *m, const char *name, int filters, float start) {
    wick_node weight = wick_parameter(m, .name = name, .shape = WICK_SHAPE(filters), .value = start / gain);
    return wick_apply(m, times, weight, .constant = gain);
}

/* The entropy model says what each number of the code costs. Most of a photo is smooth and a little of it is not, so
 * each channel has a narrow and a wide distribution. The mean of the result is in bits per pixel. */
static wick_node rate_of(wick_model *m, wick_node code, int filters) {
    wick_node narrow = quick_parameter(m, "narrow", filters, -1), wide = quick_parameter(m, "wide", filters, 1);
    wick_node share = quick_parameter(m, "share", filters, 0);
    return wick_apply(m, mixture_bits, wick_apply(m, logistic_chance, code, narrow),
                      wick_apply(m, logistic_chance, code, wide), share, .name = "rate",
                      .constant = (float)filters / (BLOCK * BLOCK));
}

/* A dense layer starts with random signs, but gamma must start non-negative: each channel damps only itself. */
static bool start_gammas(wick_model *m, int filters) {
    float *gamma = zeroed((size_t)filters * filters, sizeof *gamma);
    for (size_t i = 0; i < (size_t)filters; i++) gamma[i * filters + i] = 0.1F;
    wick_array gammas[] = {
        WICK_ARRAY("gdn1/kernel", gamma, filters, filters), WICK_ARRAY("gdn2/kernel", gamma, filters, filters),
        WICK_ARRAY("gdn3/kernel", gamma, filters, filters), WICK_ARRAY("gdn4/kernel", gamma, filters, filters)};
    wick_status status = wick_set_weights(m, gammas, 4);
    free(gamma);
    return status == WICK_OK;
}

/* The loss is rate + lambda * distortion, and needs no targets. As a frozen parameter, lambda is saved with the model
 * and can still be changed, which the weight of an output cannot. */
static bool build_model(wick_model *m, int filters) {
    wick_node image = wick_input(m, "image", WICK_F32, WICK_SHAPE(WICK_ANY, WICK_ANY, 3));
    wick_node code = encode(m, image, filters), decoded = decode(m, code, filters);
    wick_node lambda = wick_parameter(m, .name = "lambda", .value = DEFAULT_LAMBDA, .frozen = true);

    wick_output(m, rate_of(m, code, filters), .loss = WICK_MEAN);
    wick_output(m, wick_apply(m, weighted_error, decoded, image, lambda, .name = "distortion"), .loss = WICK_MEAN);

    /* A mistake in any call above is reported here. */
    wick_status status =
        wick_compile(m, .optimizer = WICK_ADAM, .learning_rate = 7e-4F, .beta2 = 0.95F, .clip_norm = 1);
    return wick_did(status == WICK_OK && start_gammas(m, filters));
}

static bool train(const struct options *options, wick_model *model, const struct photos *photos) {
    float lambda = (float)options->lambda;
    if (lambda > 0 && !wick_did(wick_set_weights(model, &WICK_ARRAY("lambda/value", &lambda, 1), 1) == WICK_OK))
        return false;

    wick_data data = {.x = {photos->train.rows}}, validation = {.x = {photos->test.rows}};
    struct run run = begin_run(&options->training, model);
    run.shows_rate = true;
    wick_status status = WICK_OK;
    if (run.epochs > 0)
        status = wick_fit(model, &data, .validation = &validation, .schedule = WICK_COSINE, .warmup_steps = 100,
                          RUN_OPTIONS(&run));
    return end_run(&run, status);
}

/* Two parts of the model, on its own weights. The decoder sees nothing of an image but its code. */
static bool split(wick_model *model, struct codec *codec) {
    codec->encoder = wick_part(model, .outputs = {"code", "rate"});
    if (codec->encoder) codec->decoder = wick_part(model, .inputs = {"code"}, .outputs = {"decoded"});
    return codec->decoder || failure("the model is not one of wick-compress: %s", wick_error());
}

static bool run_codec(const struct options *options, wick_model *model, struct codec *codec, struct photos *photos) {
    const struct training *training = &options->training;
    const struct command_line *line = &training->line;
    if (!split(model, codec)) return false;
    if (options->apply)
        return prepare_output(training) && report(training, codec, (const char **)line->operands, line->operand_count);
    return read_photos(options->data, line->model.seed, photos) && prepare_output(training) &&
           train(options, model, photos) && report(training, codec, photos->held_out, photos->held_out_count);
}

int main(int argc, char **argv) {
    struct options options = parse_options(argc, argv);
    struct training *training = &options.training;
    training->line.model.functions = codec_functions;
    struct codec codec = {.tile = options.tile};
    struct photos photos = {0};
    wick_model *model = NULL;

    wick_device *device = wick_open(&training->line.device);
    bool ready = wick_did(device != NULL) && load_earlier_model(training, device, &model);
    if (ready && !model) {
        model = wick_model_new(device, &training->line.model);
        ready = build_model(model, options.filters);
    }
    bool done = ready && run_codec(&options, model, &codec, &photos);

    free_photos(&photos);
    wick_model_free(codec.encoder);
    wick_model_free(codec.decoder);
    wick_model_free(model);
    wick_close(device);
    return exit_status(done);
}
