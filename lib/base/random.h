/* Counter-based random numbers: a draw is a pure function of a key and its number, so none depends on the order in
 * which others were made, and there is no state to save. */
#pragma once

#include <stdint.h>

/* SplitMix64's output for that position of the stream that starts at `key`. It makes new keys as well as draws. */
static inline uint64_t random_bits(uint64_t key, uint64_t counter) {
    uint64_t z = key + (counter + 1) * 0x9E3779B97F4A7C15U;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9U;
    z = (z ^ z >> 27) * 0x94D049BB133111EBU;
    return z ^ z >> 31;
}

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
