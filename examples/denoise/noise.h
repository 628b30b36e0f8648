/* Gaussian noise for pixels that are bytes. */
#ifndef DENOISE_NOISE_H
#define DENOISE_NOISE_H

#include <stddef.h>
#include <stdint.h>

struct noise;

/* The standard deviation is on a scale of 0 to 1. The caller frees the noise with free(). */
struct noise *new_noise(double deviation);

/* Makes a noisy copy of `count` bytes, clipped to their range. */
void add_noise(const struct noise *noise, const uint8_t *clean, uint8_t *noisy, size_t count, uint64_t *random);

#endif
