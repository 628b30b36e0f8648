/* Gives `count` floats in `series`. The block makes `windows` of 16, which a model then trains on. */
#include "scene.h"

int main(void) {
    float series[100];
    int count = 100;
    for (int i = 0; i < count; i++) series[i] = sinf((float)i);
#include "block1"
    wick_device *device = wick_open(NULL);
    wick_model *m = scene_model(device, "past", 16, "next");
    return verdict(device, m, wick_fit(m, &windows) == WICK_OK);
}
