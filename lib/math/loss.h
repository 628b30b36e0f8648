/* Softmax and the losses, with their gradients. */
#pragma once

#include "math/lanes.h"

#define LOWEST (-3.4e38F)

SCALAR float largest(const float *values, int count) {
    float top = LOWEST;
    EACH_LANE (i, count) top = values[i] > top ? values[i] : top;
    return lanes_max(top);
}

/* The first place of the largest value. Lanes agree on the lowest place as the largest negated one. */
SCALAR int place_of_largest(const float *values, int count) {
    float top = largest(values, count), place = -(float)count;
    EACH_LANE (i, count) place = values[i] == top && -(float)i > place ? -(float)i : place;
    return (int)-lanes_max(place);
}

/* The sum of exp(z - top). */
SCALAR float exp_sum(const float *z, float top, int count) {
    float sum = 0;
    ADDING_TO(sum)
    EACH_LANE (i, count) sum += exp_of(z[i] - top);
    return lanes_sum(sum);
}

SCALAR void softmax(const float *z, float *p, int count) {
    float top = largest(z, count), scale = 1 / exp_sum(z, top, count);
    EACH_LANE (i, count) p[i] = exp_of(z[i] - top) * scale;
}

SCALAR void softmax_backward(const float *dp, const float *p, float *dz, int count) {
    float dot = 0;
    EACH_LANE (i, count) dot += dp[i] * p[i];
    dot = lanes_sum(dot);
    EACH_LANE (i, count) dz[i] = p[i] * (dp[i] - dot);
}

/* A cross-entropy is taken from the logits where it can be, so that it stays finite when they saturate. */
enum loss_kind {
    LOSS_ITSELF,
    LOSS_SQUARED,
    LOSS_ABSOLUTE,
    LOSS_BINARY,
    LOSS_BINARY_LOGITS,
    LOSS_CLASSES, /* this and the next work on all the classes of a position; those before on one element */
    LOSS_CLASSES_LOGITS,
};

/* `hit` is 1 where the prediction counts as right. */
struct score {
    float loss, hit;
};

#define LEAST_PROBABILITY 1e-7F

SCALAR float clip_probability(float p) {
    return p < LEAST_PROBABILITY ? LEAST_PROBABILITY : p > 1 - LEAST_PROBABILITY ? 1 - LEAST_PROBABILITY : p;
}

SCALAR struct score element_loss(int kind, float y, float target, float *gradient) {
    float error = y - target, p = clip_probability(y);
    struct score score = {0, (float)((y > (kind == LOSS_BINARY ? 0.5F : 0.0F)) == (target > 0.5F))};
    switch (kind) {
    case LOSS_ITSELF:
        score.loss = y;
        *gradient = 1;
        break;
    case LOSS_SQUARED:
        score.loss = error * error;
        *gradient = 2 * error;
        break;
    case LOSS_ABSOLUTE:
        score.loss = fabsf(error);
        *gradient = (float)(error > 0) - (float)(error < 0);
        break;
    case LOSS_BINARY:
        score.loss = -target * logf(p) - (1 - target) * logf(1 - p);
        *gradient = p == y ? (p - target) / (p * (1 - p)) : 0;
        break;
    default:
        score.loss = softplus_of(y) - y * target;
        *gradient = sigmoid_of(y) - target;
        break;
    }
    return score;
}

/* A position's target is a weight for each class or, where `weights` is NULL, the one class `label`. */
struct class_target {
    const float *weights;
    int label;
};

SCALAR float class_weight(struct class_target target, int i) {
    return target.weights ? target.weights[i] : (float)(i == target.label);
}

SCALAR float logits_loss(const float *z, struct class_target target, int count, float scale, float *gradient) {
    float top = largest(z, count), sum = exp_sum(z, top, count), log_sum = logf(sum), mass = 0, loss = 0;
    EACH_LANE (i, count) {
        mass += class_weight(target, i);
        loss += class_weight(target, i) * (log_sum - (z[i] - top));
    }
    mass = lanes_sum(mass);
    if (gradient)
        EACH_LANE (i, count) gradient[i] = scale * (exp_of(z[i] - top) / sum * mass - class_weight(target, i));
    return lanes_sum(loss);
}

/* As in Keras, the outputs are first divided by their sum, and a clipped one has no gradient of its own. */
SCALAR float probabilities_loss(const float *y, struct class_target target, int count, float scale, float *gradient) {
    float sum = 0, mass = 0, loss = 0;
    EACH_LANE (i, count) sum += y[i];
    sum = lanes_sum(sum);
    EACH_LANE (i, count) {
        float p = y[i] / sum;
        mass += clip_probability(p) == p ? class_weight(target, i) : 0;
        loss -= class_weight(target, i) * logf(clip_probability(p));
    }
    mass = lanes_sum(mass);
    if (gradient)
        EACH_LANE (i, count) {
            float p = y[i] / sum;
            gradient[i] = scale * (mass - (clip_probability(p) == p ? class_weight(target, i) / p : 0)) / sum;
        }
    return lanes_sum(loss);
}

/* One position's score. Unless `gradient` is NULL, it gets the loss's gradient times `scale`. */
SCALAR struct score classes_loss(int kind, const float *y, struct class_target target, int count, float scale,
                                 float *gradient) {
    int wanted = target.weights ? place_of_largest(target.weights, count) : target.label;
    struct score score = {0, (float)(place_of_largest(y, count) == wanted)};
    score.loss = kind == LOSS_CLASSES_LOGITS ? logits_loss(y, target, count, scale, gradient)
                                             : probabilities_loss(y, target, count, scale, gradient);
    return score;
}
