/* Gives an empty `m`. The block builds a network in it that has one dense layer of 20 x 8 twice, and one of 8 x 1. */
#include "scene.h"

int main(void) {
    wick_device *device = wick_open(NULL);
    wick_model *m = wick_model_new(device, NULL);
#include "block1"
    return verdict(device, m, wick_compile(m) == WICK_OK && wick_info(m)->parameters == 21 * 8 + 9);
}
