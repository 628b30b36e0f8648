/* Gives `count` steps of three floats in `series`. The block makes `windows` of 16, which a model then trains on. */
#include "scene.h"

int main(void) {
    float series[3 * 100];
    int count = 100;
    for (int i = 0; i < 3 * count; i++) series[i] = sinf((float)i);
#include "block1"
    wick_device *device = wick_open(NULL);
    wick_model *m = wick_model_new(device, NULL);
    wick_node x = wick_lstm(m, wick_input(m, "past", WICK_F32, WICK_SHAPE(16, 3)), .units = 4);
    wick_output(m, wick_dense(m, x, .name = "next", .units = 1), .loss = WICK_MSE);
    return verdict(device, m, !wick_compile(m) && !wick_fit(m, &windows));
}
