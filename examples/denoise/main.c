/* wick-denoise: a convolutional autoencoder learns to take the noise out of images of clothes. */
#include <wick.h>

#include "images.h"
#include "options.h"
#include "picture.h"

/* Two strided convolutions squeeze the image to a quarter of its height and width, which leaves room for the shapes but
 * not for the noise. Two transposed convolutions bring the size back, and the last layer paints the pixels. */
static bool build_model(wick_model *m, int height, int width) {
    wick_node x = wick_input(m, "noisy", WICK_F32, WICK_SHAPE(height, width, 1));

    x = wick_conv2d(m, x, .name = "enc1", .filters = 16, .kernel = {3}, .stride = {2}, .padding = WICK_SAME,
                    .activation = WICK_RELU);
    x = wick_conv2d(m, x, .name = "enc2", .filters = 8, .kernel = {3}, .stride = {2}, .padding = WICK_SAME,
                    .activation = WICK_RELU);

    x = wick_conv2d_transpose(m, x, .name = "dec1", .filters = 8, .kernel = {3}, .stride = {2}, .padding = WICK_SAME,
                              .activation = WICK_RELU);
    x = wick_conv2d_transpose(m, x, .name = "dec2", .filters = 16, .kernel = {3}, .stride = {2}, .padding = WICK_SAME,
                              .activation = WICK_RELU);
    x = wick_conv2d(m, x, .name = "clean", .filters = 1, .kernel = {3}, .padding = WICK_SAME,
                    .activation = WICK_SIGMOID);

    wick_output(m, x, .loss = WICK_MSE);

    /* A mistake in any call above is reported here. */
    return wick_did(wick_compile(m, .optimizer = WICK_ADAM) == WICK_OK);
}

/* The model sees the noisy images and is asked for the clean ones. Both stay bytes: wick scales them to 0..1. */
static wick_data data_of(const struct images *images) {
    return (wick_data){
        .x = {WICK_ARRAY("noisy", images->noisy, images->count, images->height, images->width, 1)},
        .y = {WICK_ARRAY("clean", images->clean, images->count, images->height, images->width, 1)},
    };
}

static bool train(const struct training *training, wick_model *model, const struct image_sets *images) {
    wick_data data = data_of(&images->train), validation = data_of(&images->test);

    /* After each epoch, end_epoch() prints the losses, draws their curve and calls wick_save(). */
    struct run run = begin_run(training, model);
    wick_status status = WICK_OK;
    if (run.epochs > 0)
        status = wick_fit(model, &data, .validation = &validation, .epochs = run.epochs,
                          .batch_size = training->batch_size, .on_epoch = end_epoch, .user = &run, .quiet = run.quiet);
    return end_run(&run, status);
}

/* Cleans the first few images that the model was not trained on, and draws them. */
static bool show(wick_model *model, struct images images, const char *folder) {
    if (images.count > PICTURE_COLUMNS) images.count = PICTURE_COLUMNS;
    wick_data data = data_of(&images);

    wick_arrays *outputs = wick_predict(model, &data);
    bool drawn = wick_did(outputs != NULL) && draw_picture(&images, &outputs->items[0], folder);
    wick_arrays_free(outputs);
    return drawn;
}

static bool denoise(const struct training *training, wick_device *device, const struct image_sets *images) {
    wick_model *model = NULL;
    bool ready = load_earlier_model(training, device, &model); /* for --load and --resume */
    if (ready && !model) {
        model = wick_model_new(device, &training->line.model);
        ready = build_model(model, images->train.height, images->train.width);
    }
    bool done = ready && train(training, model, images) && show(model, images->test, training->out);
    wick_model_free(model);
    return done;
}

int main(int argc, char **argv) {
    struct options options = parse_options(argc, argv);
    const struct training *training = &options.training;
    struct image_sets images = {0};

    wick_device *device = wick_open(&training->line.device);
    bool done = wick_did(device != NULL) && read_images(options.data, &images) && prepare_output(training);
    if (done) {
        add_noise(&images, options.noise, training->line.model.seed);
        done = denoise(training, device, &images);
    }
    free_images(&images);
    wick_close(device);
    return exit_status(done);
}
