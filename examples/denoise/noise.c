/* Gaussian noise for pixels that are bytes. */
#include "noise.h"

#include <math.h>

#include "common/output.h"
#include "common/random.h"

enum { WHITE = 255, QUANTILES = 1 << 16 };

/* Pixels are bytes, so noise moves one by a whole number. In this table each such number has the share of the places
 * that the Gaussian gives it, and a draw costs one look-up instead of a logarithm and a cosine. */
struct noise {
    int16_t shifts[QUANTILES];
};

struct noise *new_noise(double deviation) {
    struct noise *noise = zeroed(1, sizeof *noise);
    double scale = WHITE * fabs(deviation) * M_SQRT2;
    for (int shift = -WHITE, filled = 0; shift <= WHITE; shift++) {
        double share_up_to_here = shift == WHITE ? 1 : erfc(-(shift + 0.5) / scale) / 2;
        while (filled < lround(share_up_to_here * QUANTILES)) noise->shifts[filled++] = (int16_t)shift;
    }
    return noise;
}

void add_noise(const struct noise *noise, const uint8_t *clean, uint8_t *noisy, size_t count, uint64_t *random) {
    uint64_t state = *random; /* For all the compiler knows, writing a byte could change the caller's. */
    for (size_t i = 0; i < count; i++) {
        int pixel = clean[i] + noise->shifts[random_below(&state, QUANTILES)];
        pixel = pixel < 0 ? 0 : pixel;
        noisy[i] = (uint8_t)(pixel > WHITE ? WHITE : pixel);
    }
    *random = state;
}
