/* Images of one size in memory, each both clean and noisy. */
#ifndef DENOISE_PAIRS_H
#define DENOISE_PAIRS_H

#include <stdint.h>

struct pairs {
    int count, height, width, channels;
    uint8_t *clean, *noisy;
};

#endif
