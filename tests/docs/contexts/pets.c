/* The block trains the compiled `m`, from "image" to "class", on the folder pets. */
#include "scene.h"

#include <sys/stat.h>

int main(void) {
    const uint8_t black = 0, white = 255;
    mkdir("pets", 0777);
    mkdir("pets/cat", 0777);
    mkdir("pets/dog", 0777);
    wick_write_png("pets/cat/1.png", &WICK_ARRAY("", &black, 1, 1, 1));
    wick_write_png("pets/dog/2.png", &WICK_ARRAY("", &white, 1, 1, 1));

    wick_device *device = wick_open(NULL);
    wick_model *m = wick_model_new(device, NULL);
    wick_node x = wick_flatten(m, wick_input(m, "image", WICK_F32, WICK_SHAPE(64, 64, 3)));
    wick_output(m, wick_dense(m, x, .name = "class", .units = 2, .activation = WICK_SOFTMAX),
                .loss = WICK_SPARSE_CATEGORICAL_CROSSENTROPY);
    wick_compile(m);
#include "block1"
    return verdict(device, m, wick_info(m)->epochs > 0);
}
