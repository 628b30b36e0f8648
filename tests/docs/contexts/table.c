/* Gives an empty `m`, and `means` and `variances`. The block's layer "scale" must standardize with them. */
#include "scene.h"

enum { COLUMNS = 2 };

int main(void) {
    const float means[COLUMNS] = {40000, 0.5F}, variances[COLUMNS] = {1e6F, 1e-4F};
    wick_device *device = wick_open(NULL);
    wick_model *m = wick_model_new(device, NULL);
#include "block1"

    float raw[COLUMNS] = {42000, 0.49F}, scaled[COLUMNS] = {0};
    wick_model *scale = wick_part(m, .outputs = {"scale"});
    wick_predict_one(scale, .x = {raw}, .y = {scaled});
    wick_model_free(scale);
    return verdict(device, m, fabsf(scaled[0] - 2) < 1e-4F && fabsf(scaled[1] + 1) < 1e-4F);
}
