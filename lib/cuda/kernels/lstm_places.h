/* Where cuDNN keeps each gate's weights, in floats from the start of its weight space. The host and a kernel share it.
 */
#pragma once

struct lstm_places {
    int kernel[4], recurrent[4], bias[4];
};
