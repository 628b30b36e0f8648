/* The block opens `device`. */
#include "scene.h"

int main(void) {
#include "block1"
    return verdict(device, NULL, device);
}
