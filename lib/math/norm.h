/* Layer norm and batch norm, with their gradients. */
#pragma once

#include "math/lanes.h"

/* Gives one position a mean of 0 and a variance of 1, and returns what it was multiplied by. */
SCALAR float normalize(const float *x, float *y, int count, float epsilon) {
    float sum = 0, squares = 0;
    ADDING_TO(sum)
    EACH_LANE (i, count) sum += x[i];
    float mean = lanes_sum(sum) / (float)count;
    ADDING_TO(squares)
    EACH_LANE (i, count) squares += (x[i] - mean) * (x[i] - mean);
    float scale = 1 / sqrtf(lanes_sum(squares) / (float)count + epsilon);
    EACH_LANE (i, count) y[i] = (x[i] - mean) * scale;
    return scale;
}

/* What would only move the mean or the variance is taken out of the gradient. */
SCALAR void normalize_backward(const float *dy, const float *y, float scale, float *dx, int count) {
    float sum = 0, dot = 0;
    ADDING_TO(sum, dot)
    EACH_LANE (i, count) {
        sum += dy[i];
        dot += dy[i] * y[i];
    }
    float mean = lanes_sum(sum) / (float)count, along = lanes_sum(dot) / (float)count;
    EACH_LANE (i, count) dx[i] = scale * (dy[i] - mean - y[i] * along);
}

/* ---- Batch norm ----
 *
 * Each channel needs the sums of a and of a b over the whole batch: of x and x going forward, and of dy and x going
 * back. Several parts of the batch are summed side by side. Their moments are doubles, [2 width + 1, parts]: the first
 * sums, the second sums, and the count of positions. */

/* A variance is a small difference of large sums. So floats add up only the distances from the first a and b. */
struct shifted_sums {
    float first_a, first_b, a, b, product, count;
};

SCALAR double sum_of_a(struct shifted_sums s) {
    return s.a + (double)s.count * s.first_a;
}

SCALAR double sum_of_products(struct shifted_sums s) {
    return s.product + (double)s.first_a * s.b + s.first_b * sum_of_a(s);
}

struct moments {
    const double *at;
    int width, parts;
};

SCALAR double total_of(struct moments m, int line) {
    double total = 0;
    EACH_LANE (part, m.parts) total += m.at[line * m.parts + part];
    return lanes_sum(total);
}

struct statistics {
    double count, mean, variance;
};

/* If every position is masked, the mean and the variance are zero. */
SCALAR struct statistics statistics_of(struct moments m, int channel) {
    struct statistics s = {fmax(total_of(m, 2 * m.width), 1.0), 0, 0};
    s.mean = total_of(m, channel) / s.count;
    s.variance = total_of(m, m.width + channel) / s.count - s.mean * s.mean;
    s.variance = s.variance < 0 ? 0 : s.variance;
    return s;
}

/* The slots of OP_STATISTICS and its backward op. */
struct batch_norm {
    struct moments forward, back;
    const float *gamma, *beta, *mean, *variance;
    float *scale, *shift, *first_sum, *second_sum;
    float epsilon, pull;
};

/* Normalising a channel comes to x scale + shift. The sums get the moving mean's change, and the moving variance's. */
SCALAR void find_scale_and_shift(struct batch_norm n, int channel) {
    float mean = n.mean[channel], variance = n.variance[channel];
    if (n.forward.at) {
        struct statistics batch = statistics_of(n.forward, channel);
        mean = (float)batch.mean, variance = (float)batch.variance;
    }
    if (!is_first_lane()) return;
    n.scale[channel] = (n.gamma ? n.gamma[channel] : 1) / sqrtf(variance + n.epsilon);
    n.shift[channel] = (n.beta ? n.beta[channel] : 0) - mean * n.scale[channel];
    if (!n.first_sum) return;
    n.first_sum[channel] += n.pull * (mean - n.mean[channel]);
    n.second_sum[channel] += n.pull * (variance - n.variance[channel]);
}

/* What reaches x through the mean and the variance is again x scale + shift. The sums get gamma's gradient, and beta's.
 */
SCALAR void find_statistics_gradient(struct batch_norm n, int channel) {
    struct statistics batch = statistics_of(n.forward, channel);
    double inverse = 1 / sqrt(batch.variance + n.epsilon), d_beta = total_of(n.back, channel);
    double d_gamma = (total_of(n.back, n.back.width + channel) - batch.mean * d_beta) * inverse;
    double share = (n.gamma ? n.gamma[channel] : 1) * inverse / batch.count, scale = -share * d_gamma * inverse;
    if (!is_first_lane()) return;
    n.scale[channel] = (float)scale;
    n.shift[channel] = (float)(-share * d_beta - scale * batch.mean);
    if (n.first_sum) n.first_sum[channel] += (float)d_gamma;
    if (n.second_sum) n.second_sum[channel] += (float)d_beta;
}
