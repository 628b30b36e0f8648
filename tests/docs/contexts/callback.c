/* The first block defines a callback. The second trains the compiled `m` with it, on `train` and `held_out`. */
#include "scene.h"

#include "block1"

int main(void) {
    wick_device *device = wick_open(NULL);
    wick_model *m = scene_model(device, "x", 2, "y");
    wick_data train = scene_data(), held_out = train;
#include "block2"
    return verdict(device, m, wick_info(m)->epochs > 0);
}
