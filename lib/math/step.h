/* What a step reads and keeps on the device, and the optimizers.
 *
 * A step has three phases. *Accumulate* takes rows forward and back, and adds what they yield into `sums`. *Combine*
 * adds the partial sums of threads or blocks in a fixed order, and looks for values that are not finite. *Apply*
 * changes the weights unless there is a fault, and leaves `sums` zero for the next step. */
#pragma once

#include "math/random.h"

/* `sums` starts with a loss and a count of hits for each output. The gradients follow, laid out as the weights are. */
enum { TALLY_LOSS, TALLY_HITS, TALLIES_PER_OUTPUT, TALLY_COUNT = 64 * TALLIES_PER_OUTPUT };

/* A column of the data, such as an input, a target, a mask, or the place for a prediction. */
struct feed {
    char *at;
    unsigned long long row_bytes;
};

enum { MAX_FEEDS = 4 * 64 + 2 };

/* The feed's element types, numbered as in wick.h. */
enum feed_type { FEED_F32, FEED_I32, FEED_U8 };

SCALAR float feed_float(int type, const char *row, int i) {
    if (type == FEED_U8) return (float)((const unsigned char *)row)[i] / 255;
    return type == FEED_I32 ? (float)((const int *)row)[i] : ((const float *)row)[i];
}

SCALAR int feed_id(int type, const char *row, int i) {
    return type == FEED_U8 ? ((const unsigned char *)row)[i] : ((const int *)row)[i];
}

/* What one output's losses and their gradients are multiplied by in one batch. They depend on the whole batch, so the
 * host works them out ahead, and any share of the rows can then be taken on its own. */
struct loss_scale {
    float loss, gradient;
};

/* How far the device has got. It stays there between steps; the host looks in now and then. */
struct progress {
    long long steps;            /* updates applied since the weights were made */
    int fault;                  /* set when a sum is not finite; from then on nothing here or in the weights changes */
    double totals[TALLY_COUNT]; /* the steps' tallies added up */
};

/* Optimizers square a gradient, so one whose square overflows is a fault too. */
SCALAR bool is_sound(float sum) {
    return is_finite(sum * sum);
}

/* Numbered as in wick.h. */
enum optimizer_kind { OPTIMIZER_RMSPROP, OPTIMIZER_SGD, OPTIMIZER_ADAM };

struct optimizer {
    int kind;
    float learning_rate;
    float mean_decay;   /* SGD's momentum, Adam's beta1 */
    float square_decay; /* RMSprop's rho, Adam's beta2 */
    float epsilon, weight_decay;
    float clip_norm; /* 0: none */

    /* The weights that change end with two special kinds. The first never go below zero. The second are moving
     * averages, whose sums are no gradients but what is to be added to them, and which do not count in the norm. */
    long long first_non_negative, first_average;
};

/* With a rate so large that the step could overflow, a gradient is a fault too. */
SCALAR bool is_sound_at_rate(struct optimizer o, float gradient) {
    return is_sound(gradient * o.learning_rate);
}

/* How many floats of state each trainable weight has. */
SCALAR int moment_count(struct optimizer o) {
    return o.kind == OPTIMIZER_ADAM ? 2 : o.kind == OPTIMIZER_RMSPROP || o.mean_decay != 0;
}

SCALAR double power_of(double base, long long exponent) {
    double result = 1;
    for (; exponent; exponent /= 2) {
        result *= exponent % 2 ? base : 1;
        base *= base;
    }
    return result;
}

/* The rate of update number `step`, from 1. Adam's corrects for moments that started at zero. */
SCALAR float step_rate(struct optimizer o, long long step) {
    if (o.kind != OPTIMIZER_ADAM) return o.learning_rate;
    return o.learning_rate * sqrtf((float)(1 - power_of(o.square_decay, step))) /
           (float)(1 - power_of(o.mean_decay, step));
}

/* What every gradient is multiplied by, given the sum of all their squares. */
SCALAR float clip_factor(struct optimizer o, float squares) {
    return o.clip_norm != 0 && sqrtf(squares) > o.clip_norm ? o.clip_norm / sqrtf(squares) : 1;
}

/* The next value of weight `i` of `count`, for the clipped gradient `g`. `moments` is [moment_count, count]. */
SCALAR float update_weight(struct optimizer o, float rate, float weight, float g, float *moments, long long count,
                           long long i) {
    float change = -rate * g;
    if (o.kind == OPTIMIZER_ADAM) {
        float mean = moments[i] += (g - moments[i]) * (1 - o.mean_decay);
        float square = moments[count + i] += (g * g - moments[count + i]) * (1 - o.square_decay);
        change = -rate * mean / (sqrtf(square) + o.epsilon);
    } else if (o.kind == OPTIMIZER_RMSPROP) {
        moments[i] = o.square_decay * moments[i] + (1 - o.square_decay) * g * g;
        change /= sqrtf(moments[i] + o.epsilon);
    } else if (o.mean_decay != 0) {
        change = moments[i] = o.mean_decay * moments[i] + change;
    }
    float next = weight - o.learning_rate * o.weight_decay * weight + change;
    return is_finite(next) ? next : weight;
}

/* The same for a weight of either special kind. One that is non-negative has had update_weight() first. */
SCALAR float update_special(struct optimizer o, float weight, float sum, long long i) {
    return i >= o.first_average ? weight + sum : weight < 0 ? 0 : weight;
}
