/* From an image file to its classes in order. */
#include "classifier.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/output.h"

static bool read_shapes(struct classifier *classifier, const char *path) {
    const wick_model_info *info = wick_info(classifier->model);
    wick_shape in = info->inputs[0].shape, out = info->outputs[0].shape;
    if (info->input_count != 1 || info->inputs[0].type != WICK_F32 || in.rank != 3 ||
        (in.size[2] != 1 && in.size[2] != 3) || (in.size[0] == WICK_ANY) != (in.size[1] == WICK_ANY))
        return failure("%s is not a model of images: it needs one input of [height, width, 1 or 3]", path);
    if (info->output_count != 1 || out.rank != 1 || out.size[0] == WICK_ANY)
        return failure("%s is not a classifier: it needs one output, with a score for each class", path);

    classifier->height = in.size[0];
    classifier->width = in.size[1];
    classifier->channels = in.size[2];
    classifier->class_count = out.size[0];
    classifier->guesses = zeroed((size_t)out.size[0], sizeof *classifier->guesses);
    return true;
}

static bool read_scaling(struct classifier *classifier, const char *path) {
    struct scaling *s = &classifier->scaling;
    const char *text = wick_get_text(classifier->model, "scaling");
    if (!text) {
        say("%s does not say how to scale pixels, so they go in as 0 to 1", path);
        *s = (struct scaling){.channels = {0, 1, 2}, .white = {1, 1, 1}};
        return true;
    }
    json_t *json = json_loads(text, 0, NULL);
    bool good =
        json_unpack(json, "{s:[iii!], s:[FFF!], s:[FFF!]}", "channels", s->channels, s->channels + 1, s->channels + 2,
                    "black", s->black, s->black + 1, s->black + 2, "white", s->white, s->white + 1, s->white + 2) == 0;
    json_decref(json);
    for (int i = 0; i < classifier->channels; i++) good &= s->channels[i] >= 0 && s->channels[i] < classifier->channels;
    return good || failure("the text \"scaling\" in %s is wrong for its input; export the model again", path);
}

/* One name on each line. Without the text, a class goes by its number. */
static bool read_names(struct classifier *classifier, const char *path) {
    const char *text = wick_get_text(classifier->model, "classes");
    int count = 0;
    classifier->names = zeroed((size_t)classifier->class_count, sizeof *classifier->names);
    for (; count < classifier->class_count && (!text || *text); count++) {
        int length = text ? (int)strcspn(text, "\n") : 0;
        classifier->names[count] = text ? formatted("%.*s", length, text) : formatted("class %d", count);
        if (text) text += length + (text[length] == '\n');
    }
    if (count == classifier->class_count && (!text || !*text)) return true;
    return failure("%s has %d classes, but %s names for them", path, classifier->class_count, *text ? "more" : "fewer");
}

bool open_classifier(struct classifier *classifier, wick_device *device, const char *path) {
    *classifier = (struct classifier){.model = wick_load(device, path, NULL)};
    return wick_did(classifier->model != NULL) && read_shapes(classifier, path) && read_scaling(classifier, path) &&
           read_names(classifier, path);
}

void close_classifier(struct classifier *classifier) {
    for (int i = 0; classifier->names && i < classifier->class_count; i++) free(classifier->names[i]);
    free(classifier->names);
    free(classifier->guesses);
    wick_model_free(classifier->model);
}

static float *scaled_pixels(const struct classifier *classifier, const wick_array *image) {
    const struct scaling *s = &classifier->scaling;
    const uint8_t *bytes = image->values;
    size_t count = wick_elements(image->shape);
    float *values = zeroed(count, sizeof *values);
    for (size_t at = 0; at < count; at += (size_t)classifier->channels)
        for (int c = 0; c < classifier->channels; c++)
            values[at + c] = (float)(s->black[c] + (s->white[c] - s->black[c]) / 255 * bytes[at + s->channels[c]]);
    return values;
}

static int best_first(const void *left, const void *right) {
    const struct guess *a = left, *b = right;
    return a->score != b->score ? (a->score < b->score) - (a->score > b->score) : a->index - b->index;
}

static bool rank(struct classifier *classifier, const float *scores, const char *image_path) {
    for (int i = 0; i < classifier->class_count; i++) {
        if (!isfinite(scores[i])) return failure("the model's scores for %s are not finite", image_path);
        classifier->guesses[i] = (struct guess){i, scores[i]};
    }
    qsort(classifier->guesses, (size_t)classifier->class_count, sizeof *classifier->guesses, best_first);
    return true;
}

bool classify(struct classifier *classifier, const char *image_path) {
    bool stretches = classifier->height != WICK_ANY;
    wick_arrays *image =
        wick_read_image(image_path, .channels = classifier->channels, .height = stretches ? classifier->height : 0,
                        .width = stretches ? classifier->width : 0);
    if (!wick_did(image != NULL)) return false;
    float *pixels = scaled_pixels(classifier, image->items);
    float *scores = zeroed((size_t)classifier->class_count, sizeof *scores);
    const int *size = image->items->shape.size;
    wick_shape shape = WICK_SHAPE(size[1], size[2], size[3]);

    double start = now();
    wick_status status = wick_predict_one(classifier->model, .x = {pixels}, .y = {scores}, .shapes = &shape);
    classifier->seconds = now() - start;

    bool ranked = wick_did(status == WICK_OK) && rank(classifier, scores, image_path);
    free(scores);
    wick_arrays_free(image);
    free(pixels);
    return ranked;
}
