/* Blocks 1 and 3 define functions. The others build `m` with them, train it on `rows` of `points` and `targets`,
 * predict `guesses` through two parts of it, and load it again. */
#include "scene.h"

#include "block1"
#include "block3"

int main(void) {
    wick_device *device = wick_open(NULL);
    wick_model *m = wick_model_new(device, NULL);
    wick_data scene = scene_data();
    const float *points = scene.x[0].values, *targets = scene.y[0].values;
    int rows = SCENE_ROWS;
#include "block2"
#include "block4"
#include "block5"
#include "block6"
    wick_metrics metrics;
    bool right = guesses && wick_evaluate(loaded, &metrics, &data) == WICK_OK && metrics.loss < 0.01;
    for (int row = 0; right && row < rows; row++)
        right = fabsf(((const float *)guesses->items[0].values)[row] - targets[row]) < 0.2F;

    wick_arrays_free(features);
    wick_arrays_free(guesses);
    wick_model_free(front);
    wick_model_free(back);
    wick_model_free(loaded);
    return verdict(device, m, right);
}
