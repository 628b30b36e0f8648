/* Seeded random numbers for making data: SplitMix64, whose whole state is one number that may start as any seed. */
#ifndef COMMON_RANDOM_H
#define COMMON_RANDOM_H

#include <stdint.h>

static inline uint64_t random_bits(uint64_t *state) {
    uint64_t bits = *state += 0x9e3779b97f4a7c15U;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
    return bits ^ (bits >> 31);
}

/* From 0 up to, but not including, 1. */
static inline float random_fraction(uint64_t *state) {
    return (float)(random_bits(state) >> 40) * 0x1p-24F;
}

static inline int32_t random_below(uint64_t *state, int32_t limit) {
    return (int32_t)((random_bits(state) >> 32) * (uint64_t)limit >> 32);
}

#endif
