/* Batches of patches, with their noisy copies. */
#include "patches.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/output.h"
#include "common/random.h"
#include "picture.h"

/* Gives red, green and blue the values of the channels in `order`. */
static void recolour(uint8_t *pixels, size_t bytes, const uint8_t order[3]) {
    for (uint8_t *pixel = pixels; pixel < pixels + bytes; pixel += 3)
        memcpy(pixel, (uint8_t[]){pixel[order[0]], pixel[order[1]], pixel[order[2]]}, 3);
}

/* A model pulls colours towards those that it has seen, so it sees each patch in other ones too. It also sees some in
 * grey, as a grey image has the same noise in all three channels. */
static void vary_colours(uint8_t *clean, uint8_t *noisy, size_t bytes, uint64_t *random) {
    static const uint8_t orders[][3] = {{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}, {1, 1, 1}};
    const uint8_t *order = orders[random_below(random, sizeof orders / sizeof *orders)];
    recolour(clean, bytes, order);
    recolour(noisy, bytes, order);
}

bool read_patches(struct patches *patches, const wick_batch *batch) {
    struct pairs *pairs = &patches->batch;
    size_t size = (size_t)patches->cut.stored.height * patches->cut.stored.width * patches->channels;
    *pairs = (struct pairs){batch->count,
                            patches->cut.stored.height,
                            patches->cut.stored.width,
                            patches->channels,
                            or_exit(reallocarray(pairs->clean, batch->count, size)),
                            or_exit(reallocarray(pairs->noisy, batch->count, size))};
    for (int i = 0; i < batch->count; i++) {
        uint8_t *clean = pairs->clean + i * size, *noisy = pairs->noisy + i * size;
        uint64_t random = batch->seeds[i];
        if (!read_patch(&patches->cut, batch->rows[i],
                        &(struct image){pairs->height, pairs->width, pairs->channels, clean}))
            return false;
        add_noise(patches->noise, clean, noisy, size, &random);
        if (batch->epoch > 0 && pairs->channels == 3) vary_colours(clean, noisy, size, &random);
    }
    return true;
}

bool read_sample(struct patches *patches) {
    int rows[PICTURE_COLUMNS], count = MIN(patches->cut.count, PICTURE_COLUMNS);
    uint64_t seeds[PICTURE_COLUMNS], random = 0;
    for (int i = 0; i < count; i++) {
        rows[i] = i * (patches->cut.count / count);
        seeds[i] = random_bits(&random);
    }
    return read_patches(patches, &(wick_batch){.count = count, .rows = rows, .seeds = seeds});
}

void free_patches(struct patches *patches) {
    close_patches(&patches->cut);
    free(patches->batch.clean);
    free(patches->batch.noisy);
}
