/* Three blocks define functions, which are called here. The fourth predicts with `m`, and the fifth with `follower`. */
#include "scene.h"

#include <signal.h>

#include "block1"
#include "block2"
#include "block3"

static bool trains(wick_model *m) {
    static const float rows[3 * SCENE_ROWS] = {1, 2, 3};
    wick_data data = scene_data();
    FILE *file = fopen("rows", "w+b");
    bool trained = file && fwrite(rows, sizeof rows, 1, file) && !train_overnight(m, &data) &&
                   !train_from(m, file, SCENE_ROWS) && !step_without_biases(m, &data, 0.1F);
    if (file) fclose(file);
    return trained;
}

int main(void) {
    wick_device *device = wick_open(NULL);
    wick_model *m = scene_model(device, "x", 2, "y"), *follower = wick_model_new(device, NULL);
    bool trained = trains(m);
#include "block4"

    wick_node past = wick_input(follower, "past", WICK_F32, WICK_SHAPE(WICK_ANY, 1));
    wick_output(follower, wick_lstm(follower, past, .units = 1));
    wick_compile(follower);
    float readings[] = {1, 2, 3}, forecast = 0;
    int count = 3;
#include "block5"
    wick_model_free(follower);
    return verdict(device, m, trained && forecast != 0);
}
