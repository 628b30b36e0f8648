/* The host's draws: for initial weights, shuffling and the like. */
#pragma once

#include "math/random.h"

#include <stdint.h>

static inline uint64_t random_key(uint64_t key, const char *purpose) {
    for (; *purpose; purpose++) key = random_bits(key, (unsigned char)*purpose);
    return key;
}

/* In [0, 1). */
static inline float random_unit(uint64_t key, uint64_t counter) {
    return (float)(random_bits(key, counter) >> 40) * 0x1p-24F;
}

/* In [0, count). */
static inline int random_below(uint64_t key, uint64_t counter, int count) {
    return (int)(random_bits(key, counter) % (uint64_t)count);
}
