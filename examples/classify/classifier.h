/* An image classifier from a model file, which also holds its class names and the scaling of its pixels. */
#ifndef CLASSIFY_CLASSIFIER_H
#define CLASSIFY_CLASSIFIER_H

#include <wick.h>

/* Each of the model's channels takes one of the image's, and spreads its bytes from `black` to `white`. */
struct scaling {
    int channels[3];
    double black[3], white[3];
};

struct guess {
    int index;
    float score;
};

struct classifier {
    wick_model *model;
    int height, width, channels; /* the first two may be WICK_ANY */
    struct scaling scaling;
    int class_count;
    char **names;
    struct guess *guesses; /* every class for the latest image, the best first */
    double seconds;        /* that the model took for it */
};

/* Both say what is wrong if they fail. Close the classifier whether it opened or not. */
bool open_classifier(struct classifier *classifier, wick_device *device, const char *path);
bool classify(struct classifier *classifier, const char *image_path);

void close_classifier(struct classifier *classifier);

#endif
