/* Keras's default initialisers. */
#include "base/random.h"
#include "layers/layer.h"

static void fill_uniform(float *values, size_t count, uint64_t key, float middle, float limit) {
    for (size_t i = 0; i < count; i++) values[i] = middle + limit * (2 * random_unit(key, i) - 1);
}

/* Keeps the variance of activations and of gradients about the same from layer to layer. */
static float glorot_limit(wick_shape shape) {
    int outputs = last_size(shape), inputs = last_size(without_last(shape));
    size_t taps = wick_elements(without_last(without_last(shape)));
    return sqrtf(6 / ((float)taps * (float)(inputs + outputs)));
}

/* Four sums side by side, one vector's worth, in an order that is the same for every compiler. An LSTM has four gates,
 * so four divides the count. */
static float dot(const float *a, const float *b, size_t count) {
    float sums[4] = {0};
    for (size_t i = 0; i < count; i += 4)
        for (size_t lane = 0; lane < 4; lane++) sums[lane] += a[i + lane] * b[i + lane];
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

/* Normal rows, by Box and Muller, made orthonormal by Gram and Schmidt. There are no more rows than columns. */
static void fill_orthogonal(float *values, size_t rows, size_t columns, uint64_t key) {
    for (size_t i = 0; i < rows * columns; i++)
        values[i] = sqrtf(-2 * logf(1 - random_unit(key, 2 * i))) * cosf(2 * (float)M_PI * random_unit(key, 2 * i + 1));
    for (float *row = values; row < values + rows * columns; row += columns) {
        for (const float *earlier = values; earlier < row; earlier += columns) {
            float overlap = dot(row, earlier, columns);
            for (size_t i = 0; i < columns; i++) row[i] -= overlap * earlier[i];
        }
        float scale = 1 / sqrtf(dot(row, row, columns));
        for (size_t i = 0; i < columns; i++) row[i] *= scale;
    }
}

void initialize_weight(const struct weight *weight, uint64_t seed, float *values) {
    uint64_t key = random_key(seed, weight->path);
    size_t count = wick_elements(weight->shape), columns = (size_t)last_size(weight->shape);
    switch (weight->initializer) {
    case INIT_EVEN: fill_uniform(values, count, key, weight->value, weight->spread); break;
    case INIT_GLOROT: fill_uniform(values, count, key, 0, glorot_limit(weight->shape)); break;
    case INIT_ORTHOGONAL: fill_orthogonal(values, count / columns, columns, key); break;
    case INIT_FORGET_BIAS: /* An LSTM starts out remembering. */
        for (size_t i = count / 4; i < count / 2; i++) values[i] = 1;
        break;
    }
}
