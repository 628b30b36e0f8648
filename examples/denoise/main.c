/* wick-denoise: a convolutional autoencoder learns to take the noise out of images of clothes, or out of photos. */
#include <wick.h>

#include "apply.h"
#include "images.h"
#include "picture.h"

/* A convolution that halves the height and the width, and a transposed one that doubles them. */
static wick_node down(wick_model *m, wick_node x, const char *name, int filters) {
    return wick_conv2d(m, x, .name = name, .filters = filters, .kernel = {3}, .stride = {2}, .padding = WICK_SAME,
                       .activation = WICK_RELU);
}

static wick_node up(wick_model *m, wick_node x, const char *name, int filters) {
    return wick_conv2d_transpose(m, x, .name = name, .filters = filters, .kernel = {3}, .stride = {2},
                                 .padding = WICK_SAME, .activation = WICK_RELU);
}

/* The last layer paints the pixels. A mistake in any call before wick_compile() is reported there. */
static bool finish_model(wick_model *m, wick_node x, int channels, float learning_rate) {
    x = wick_conv2d(m, x, .name = "clean", .filters = channels, .kernel = {3}, .padding = WICK_SAME,
                    .activation = WICK_SIGMOID);
    wick_output(m, x, .loss = WICK_MSE);
    return wick_did(wick_compile(m, .optimizer = WICK_ADAM, .learning_rate = learning_rate) == WICK_OK);
}

/* At a quarter of its height and width, the image has room for the shapes but not for the noise. */
static bool build_autoencoder(wick_model *m, int height, int width) {
    wick_node x = wick_input(m, "noisy", WICK_F32, WICK_SHAPE(height, width, 1));
    x = down(m, x, "enc1", 16);
    x = down(m, x, "enc2", 8);
    x = up(m, x, "dec1", 8);
    x = up(m, x, "dec2", 16);
    return finish_model(m, x, 1, 0.001F);
}

/* That would blur a photo, so here the way up also sees each size from the way down: a U-Net. It takes any size. */
static bool build_photo_model(wick_model *m, int channels) {
    wick_node x = wick_input(m, "noisy", WICK_F32, WICK_SHAPE(WICK_ANY, WICK_ANY, channels));
    wick_node full = wick_conv2d(m, x, .name = "features", .filters = 16, .kernel = {3}, .padding = WICK_SAME,
                                 .activation = WICK_RELU);
    wick_node half = down(m, full, "enc1", 32);
    x = down(m, half, "enc2", 32);
    x = wick_conv2d(m, x, .name = "middle", .filters = 32, .kernel = {3}, .padding = WICK_SAME,
                    .activation = WICK_RELU);
    x = wick_add(m, up(m, x, "dec1", 32), half);
    x = wick_add(m, up(m, x, "dec2", 16), full);
    return finish_model(m, x, channels, 0.003F);
}

/* The model sees the noisy images and is asked for the clean ones. Both stay bytes: wick scales them to 0..1. */
static wick_data data_of(const struct pairs *p) {
    return (wick_data){
        .x = {WICK_ARRAY("noisy", p->noisy, p->count, p->height, p->width, p->channels)},
        .y = {WICK_ARRAY("clean", p->clean, p->count, p->height, p->width, p->channels)},
    };
}

/* Photos may not fit in memory, so wick asks for their patches a batch at a time. */
static wick_status fill_batch(void *user, const wick_batch *batch, wick_data *data) {
    struct patches *patches = user;
    if (!read_patches(patches, batch)) return WICK_BAD_FILE;
    *data = data_of(&patches->batch);
    return WICK_OK;
}

static wick_data stream_of(struct patches *patches) {
    return (wick_data){.fill = fill_batch, .user = patches, .rows = patches->cut.count};
}

static bool train(const struct training *training, wick_model *model, struct images *images) {
    wick_data data = images->are_photos ? stream_of(&images->photos.train) : data_of(&images->idx.train);
    wick_data validation = images->are_photos ? stream_of(&images->photos.test) : data_of(&images->idx.test);

    /* After each epoch, end_epoch() prints the losses, draws their curve and calls wick_save(). */
    struct run run = begin_run(training, model);
    run.shows_rate = images->are_photos;
    wick_schedule schedule = images->are_photos ? WICK_PLATEAU : WICK_CONSTANT;
    wick_status status = WICK_OK;
    if (run.epochs > 0)
        status = wick_fit(model, &data, .validation = &validation, .schedule = schedule, RUN_OPTIONS(&run));
    return end_run(&run, status);
}

/* Cleans a few images that the model was not trained on, and draws them. */
static bool show(wick_model *model, struct images *images, const char *folder) {
    if (!is_first_process()) return true;
    if (images->are_photos && !read_sample(&images->photos.test)) return false;
    struct pairs few = images->are_photos ? images->photos.test.batch : images->idx.test;
    if (few.count > PICTURE_COLUMNS) few.count = PICTURE_COLUMNS;
    wick_data data = data_of(&few);

    wick_arrays *outputs = wick_predict(model, &data);
    bool drawn = wick_did(outputs != NULL) && draw_picture(&few, &outputs->items[0], folder);
    wick_arrays_free(outputs);
    return drawn;
}

static bool learn(const struct options *options, wick_device *device, wick_model **model, struct images *images) {
    const struct training *training = &options->training;
    if (!read_images(options, *model, images) || !prepare_output(training)) return false;

    if (!*model) {
        *model = wick_model_new(device, &training->line.model);
        bool built = images->are_photos ? build_photo_model(*model, images->photos.train.channels)
                                        : build_autoencoder(*model, images->idx.train.height, images->idx.train.width);
        if (!built) return false;
    }
    return train(training, *model, images) && show(*model, images, training->out);
}

int main(int argc, char **argv) {
    struct options options = parse_options(argc, argv);
    struct images images = {0};
    wick_model *model = NULL;

    wick_device *device = wick_open(&options.training.line.device);
    bool done =
        wick_did(device != NULL) && load_earlier_model(&options.training, device, &model) &&
        (options.apply ? !is_first_process() || apply(&options, model) : learn(&options, device, &model, &images));
    free_images(&images);
    wick_model_free(model);
    wick_close(device);
    return exit_status(done);
}
