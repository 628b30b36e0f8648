/* Counter-based random numbers: a draw is a pure function of a key and its number. So none depends on the order in
 * which others were made, or on the thread that makes it, and there is no state to save. */
#pragma once

#include "math/scalar.h"

/* SplitMix64's output for that position of the stream that starts at `key`. It makes new keys as well as draws. */
SCALAR unsigned long long random_bits(unsigned long long key, unsigned long long counter) {
    unsigned long long z = key + (counter + 1) * 0x9E3779B97F4A7C15U;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9U;
    z = (z ^ z >> 27) * 0x94D049BB133111EBU;
    return z ^ z >> 31;
}

/* Where a job's first step is in the run, and its first row in the whole batch. */
struct draws {
    unsigned long long key;
    long long step;
    int first_row;
};

/* The key of one layer's draws for one row of that step. */
SCALAR unsigned long long row_key(struct draws draws, int stream, int row) {
    unsigned long long of_step = random_bits(draws.key, (unsigned long long)draws.step);
    return random_bits(of_step, (unsigned long long)stream << 32 | (unsigned)(draws.first_row + row));
}

/* An element's draws are made in 32 bits, which vectors can multiply. This is MurmurHash3's last stage. */
SCALAR unsigned scramble(unsigned z) {
    z = (z ^ z >> 16) * 0x85EBCA6BU;
    z = (z ^ z >> 13) * 0xC2B2AE35U;
    return z ^ z >> 16;
}

SCALAR unsigned element_bits(unsigned long long key, int element) {
    return scramble(scramble((unsigned)key + (unsigned)element) ^ (unsigned)(key >> 32));
}

/* In [0, 1). */
SCALAR float uniform_of(unsigned bits) {
    return (float)(int)(bits >> 8) / 16777216;
}

/* By Box and Muller, from two more draws. Half a turn of the sine has the same distribution as a whole one. */
SCALAR float normal_of(unsigned bits) {
    float radius = sqrtf(-2 * log_of(1 - uniform_of(scramble(bits + 1))));
    float a = 3.14159265F * (uniform_of(scramble(bits + 2)) - 0.5F), q = a * a;
    return radius * a * (1 - q * (1 / 6.0F - q * (1 / 120.0F - q * (1 / 5040.0F - q * (1 / 362880.0F)))));
}
