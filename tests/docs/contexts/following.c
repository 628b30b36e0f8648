/* Gives `m`, of a causal convolution and an LSTM, and `count` `readings`. The block's last `forecast` must be that of
 * the whole series at once. The first two readings are the zeros that the convolution pads the others with. */
#include "scene.h"

int main(void) {
    wick_device *device = wick_open(NULL);
    wick_model *m = wick_model_new(device, NULL);
    wick_node x = wick_input(m, "past", WICK_F32, WICK_SHAPE(WICK_ANY, 1));
    x = wick_conv1d(m, x, .name = "conv", .filters = 8, .kernel = 3, .padding = WICK_CAUSAL);
    wick_output(m, wick_lstm(m, x, .units = 1));
    wick_compile(m);
    float readings[] = {0, 0, 1, -2, 3, 1, 2}, forecast = 0, whole = 1;
    int count = 7;
#include "block1"
    wick_predict_one(m, .x = {readings + 2}, .y = {&whole}, .shapes = &WICK_SHAPE(count - 2, 1));
    return verdict(device, m, forecast != 0 && fabsf(forecast - whole) < 1e-5F);
}
