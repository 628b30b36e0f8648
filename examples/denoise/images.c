/* Grey images from IDX files, and their noisy copies. */
#include "images.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/output.h"
#include "common/random.h"

enum { WHITE = 255, QUANTILES = 1 << 16 };

/* The model halves each side twice and doubles it twice, which gives back only a multiple of this. */
enum { SIDE_STEP = 4 };

/* The path of the set's images, under any of the names that MNIST's files go by. */
static char *find_file(const char *folder, const char *set) {
    static const char *const endings[] = {"-idx3-ubyte.gz", "-idx3-ubyte", ".idx3-ubyte.gz", ".idx3-ubyte"};
    for (size_t i = 0; i < sizeof endings / sizeof *endings; i++) {
        char *path = formatted("%s/%s-images%s", folder, set, endings[i]);
        if (access(path, F_OK) == 0) return path;
        free(path);
    }
    say("there is no %s-images-idx3-ubyte, plain or .gz, in %s; install the package dataset-fashion-mnist, or name "
        "the folder that has it with --data",
        set, folder);
    return NULL;
}

static bool read_file(const char *path, struct images *images) {
    images->file = wick_read_idx(path);
    if (!wick_did(images->file != NULL)) return false;

    wick_shape shape = images->file->items[0].shape;
    if (shape.rank != 3)
        return failure("%s does not hold grey images, whose axes are count, height and width: its rank is %d", path,
                       shape.rank);
    if (wick_elements(shape) == 0) return failure("%s holds no images", path);
    if (shape.size[1] % SIDE_STEP || shape.size[2] % SIDE_STEP)
        return failure("the images in %s are %d x %d, and the model needs sides that are multiples of %d", path,
                       shape.size[1], shape.size[2], SIDE_STEP);

    images->count = shape.size[0];
    images->height = shape.size[1];
    images->width = shape.size[2];
    images->clean = images->file->items[0].values;
    return true;
}

static bool read_set(const char *folder, const char *set, struct images *images) {
    char *path = find_file(folder, set);
    bool read = path && read_file(path, images);
    free(path);
    return read;
}

bool read_images(const char *folder, struct image_sets *sets) {
    const struct images *train = &sets->train, *test = &sets->test;
    if (!read_set(folder, "train", &sets->train) || !read_set(folder, "t10k", &sets->test)) return false;
    if (train->height != test->height || train->width != test->width)
        return failure("in %s the training images are %d x %d but the test images %d x %d; they must be one size",
                       folder, train->height, train->width, test->height, test->width);
    return true;
}

/* Pixels are bytes, so noise moves one by a whole number. In this table each such number has the share of the places
 * that the Gaussian gives it, and a draw costs one look-up instead of a logarithm and a cosine. */
static int *noise_table(double deviation) {
    int *table = zeroed(QUANTILES, sizeof *table), filled = 0;
    for (int shift = -WHITE; shift <= WHITE; shift++) {
        double share_up_to_here = shift == WHITE ? 1 : erfc(-(shift + 0.5) / (WHITE * deviation * M_SQRT2)) / 2;
        while (filled < lround(share_up_to_here * QUANTILES)) table[filled++] = shift;
    }
    return table;
}

static void make_noisy(struct images *images, const int *table, uint64_t *random) {
    size_t pixels = (size_t)images->count * images->height * images->width;
    images->noisy = zeroed(pixels, 1);
    for (size_t i = 0; i < pixels; i++) {
        int pixel = images->clean[i] + table[random_below(random, QUANTILES)];
        pixel = pixel < 0 ? 0 : pixel;
        images->noisy[i] = (uint8_t)(pixel > WHITE ? WHITE : pixel);
    }
}

void add_noise(struct image_sets *sets, double deviation, uint64_t seed) {
    int *table = noise_table(fabs(deviation));
    make_noisy(&sets->train, table, &seed);
    make_noisy(&sets->test, table, &seed);
    free(table);
}

void free_images(struct image_sets *sets) {
    free(sets->train.noisy);
    free(sets->test.noisy);
    wick_arrays_free(sets->train.file);
    wick_arrays_free(sets->test.file);
}
