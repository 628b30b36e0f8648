/* Gives an open `device`. The block builds and compiles `m`. */
#include "scene.h"

int main(void) {
    wick_device *device = wick_open(NULL);
#include "block1"
    return verdict(device, m, wick_info(m));
}
