/* Patches cut from photos, in a temporary file. */
#include "patches.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "common/output.h"
#include "common/random.h"
#include "picture.h"

/* Not /tmp, which is often in memory. */
static const char *temporary_folder(void) {
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : "/var/tmp";
}

static bool file_failed(void) {
    return failure("cannot keep the patches in %s: %s; name another folder in $TMPDIR", temporary_folder(),
                   strerror(errno));
}

bool open_patches(struct patches *patches) {
    patches->stored.pixels = zeroed(image_bytes(&patches->stored), 1);
    char *path = formatted("%s/wick-patches-XXXXXX", temporary_folder());
    int descriptor = mkstemp(path);
    bool made = descriptor >= 0 || file_failed();
    if (made) unlink(path); /* so that it goes when the program does, however that ends */
    if (made) patches->file = or_exit(fdopen(descriptor, "w+"));
    free(path);
    return made;
}

/* How many patches fit along an axis if they overlap by half. */
static int64_t places_for(int side, int size) {
    return 1 + 2 * (int64_t)MAX(size - side, 0) / side;
}

bool cut_patches(struct patches *patches, const struct image *image, int most, uint64_t *random) {
    const struct image *patch = &patches->stored;
    int64_t places = places_for(patch->height, image->height) * places_for(patch->width, image->width);
    for (int i = 0; i < most && i < places; i++) {
        if (patches->count == INT_MAX) return failure("there are more than %d patches; use fewer photos", INT_MAX);
        int top = random_below(random, MAX(image->height - patch->height, 0) + 1);
        int left = random_below(random, MAX(image->width - patch->width, 0) + 1);
        copy_part(image, top, left, 0, patch);
        if (fwrite(patch->pixels, image_bytes(patch), 1, patches->file) != 1) return file_failed();
        patches->count++;
    }
    return fflush(patches->file) == 0 || file_failed();
}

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

static bool read_patch(const struct patches *patches, int number, uint8_t *clean) {
    struct image stored = patches->stored, patch = {stored.height, stored.width, patches->channels, clean};
    if (stored.channels == patch.channels) stored.pixels = clean;
    off_t size = (off_t)image_bytes(&stored);
    if (pread(fileno(patches->file), stored.pixels, size, number * size) != size) return file_failed();
    if (stored.pixels != clean) copy_part(&stored, 0, 0, 0, &patch);
    return true;
}

bool read_patches(struct patches *patches, const wick_batch *batch) {
    struct pairs *pairs = &patches->batch;
    size_t size = (size_t)patches->stored.height * patches->stored.width * patches->channels;
    *pairs = (struct pairs){batch->count,
                            patches->stored.height,
                            patches->stored.width,
                            patches->channels,
                            or_exit(reallocarray(pairs->clean, batch->count, size)),
                            or_exit(reallocarray(pairs->noisy, batch->count, size))};
    for (int i = 0; i < batch->count; i++) {
        uint8_t *clean = pairs->clean + i * size, *noisy = pairs->noisy + i * size;
        uint64_t random = batch->seeds[i];
        if (!read_patch(patches, batch->rows[i], clean)) return false;
        add_noise(patches->noise, clean, noisy, size, &random);
        if (batch->epoch > 0 && pairs->channels == 3) vary_colours(clean, noisy, size, &random);
    }
    return true;
}

bool read_sample(struct patches *patches) {
    int rows[PICTURE_COLUMNS], count = MIN(patches->count, PICTURE_COLUMNS);
    uint64_t seeds[PICTURE_COLUMNS], random = 0;
    for (int i = 0; i < count; i++) {
        rows[i] = i * (patches->count / count);
        seeds[i] = random_bits(&random);
    }
    return read_patches(patches, &(wick_batch){.count = count, .rows = rows, .seeds = seeds});
}

void close_patches(struct patches *patches) {
    if (patches->file) fclose(patches->file);
    free(patches->stored.pixels);
    free(patches->batch.clean);
    free(patches->batch.noisy);
}
