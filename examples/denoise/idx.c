/* Grey images from IDX files, and their noisy copies, all in memory. */
#include "idx.h"

#include <stdlib.h>
#include <unistd.h>

#include "common/output.h"
#include "form.h"

/* The path of the set's images, under any of the names that MNIST's files go by, or NULL. */
static char *find_file(const char *folder, const char *set) {
    static const char *const endings[] = {"-idx3-ubyte.gz", "-idx3-ubyte", ".idx3-ubyte.gz", ".idx3-ubyte"};
    for (size_t i = 0; i < sizeof endings / sizeof *endings; i++) {
        char *path = formatted("%s/%s-images%s", folder, set, endings[i]);
        if (access(path, F_OK) == 0) return path;
        free(path);
    }
    return NULL;
}

bool has_idx_files(const char *folder) {
    char *path = find_file(folder, "train");
    bool found = path != NULL;
    free(path);
    return found;
}

static bool read_file(const char *path, wick_arrays **file, struct pairs *images) {
    *file = wick_read_idx(path);
    if (!wick_did(*file != NULL)) return false;

    wick_shape shape = (*file)->items[0].shape;
    if (shape.rank != 3)
        return failure("%s does not hold grey images, whose axes are count, height and width: its rank is %d", path,
                       shape.rank);
    if (wick_elements(shape) == 0) return failure("%s holds no images", path);
    if (shape.size[1] % SIDE_STEP || shape.size[2] % SIDE_STEP)
        return failure("the images in %s are %d x %d, and the model needs sides that are multiples of %d", path,
                       shape.size[1], shape.size[2], SIDE_STEP);

    *images = (struct pairs){shape.size[0], shape.size[1], shape.size[2], 1, (uint8_t *)(*file)->items[0].values, NULL};
    return true;
}

static bool read_set(const char *folder, const char *set, wick_arrays **file, struct pairs *images) {
    char *path = find_file(folder, set);
    if (!path) return failure("there is no %s-images-idx3-ubyte, plain or .gz, in %s", set, folder);
    bool read = read_file(path, file, images);
    free(path);
    return read;
}

static void make_noisy(struct pairs *images, const struct noise *noise, uint64_t *random) {
    size_t pixels = (size_t)images->count * images->height * images->width;
    images->noisy = zeroed(pixels, 1);
    add_noise(noise, images->clean, images->noisy, pixels, random);
}

bool read_idx_sets(const char *folder, const struct noise *noise, uint64_t seed, struct idx_sets *sets) {
    struct pairs *train = &sets->train, *test = &sets->test;
    if (!read_set(folder, "train", &sets->train_file, train) || !read_set(folder, "t10k", &sets->test_file, test))
        return false;
    if (train->height != test->height || train->width != test->width)
        return failure("in %s the training images are %d x %d but the test images %d x %d; they must be one size",
                       folder, train->height, train->width, test->height, test->width);
    make_noisy(train, noise, &seed);
    make_noisy(test, noise, &seed);
    return true;
}

void free_idx_sets(struct idx_sets *sets) {
    free(sets->train.noisy);
    free(sets->test.noisy);
    wick_arrays_free(sets->train_file);
    wick_arrays_free(sets->test_file);
}
