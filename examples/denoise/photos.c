/* Reads photos, from a folder or an NPY file, into patches to train on and patches to validate with. */
#include "photos.h"
#include "form.h"

#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/output.h"
#include "picture.h"

enum { PATCH_SIDE = 48, HELD_OUT_SHARE = 10 };

/* A few photos give many patches each, and many photos a few each. */
enum { PATCHES_WANTED = 8192, FEWEST_PER_PHOTO = 16 };

struct loading {
    struct photo_sets *sets;
    struct image model; /* the form that it takes, in which no channels stand for no model yet */
    uint64_t random;
    int expected, loaded;
    bool any_colour;
};

/* `photos` has the longest sides and the most channels that may come. */
static bool begin(struct loading *loading, int count, struct image photos) {
    const struct image *model = &loading->model;
    struct patches *train = &loading->sets->train, *test = &loading->sets->test;
    loading->expected = count;
    train->cut.stored = test->cut.stored = (struct image){
        .height = model->height == WICK_ANY ? whole_steps(MIN(photos.height, PATCH_SIDE)) : model->height,
        .width = model->width == WICK_ANY ? whole_steps(MIN(photos.width, PATCH_SIDE)) : model->width,
        .channels = model->channels ? model->channels : photos.channels,
    };
    return open_patches(&train->cut) && open_patches(&test->cut);
}

/* The second photo is held out, and every tenth from there. The first stands in for it, in case it never comes. */
static bool add_photo(struct loading *loading, const struct image *photo) {
    struct patches *train = &loading->sets->train, *test = &loading->sets->test;
    int number = loading->loaded++, most = MAX(PATCHES_WANTED / loading->expected, FEWEST_PER_PHOTO);
    loading->any_colour |= photo->channels == 3;
    if (number == 0 && !cut_patches(&test->cut, photo, MAX(most / HELD_OUT_SHARE, 1), &loading->random)) return false;
    if (number == 1) {
        rewind(test->cut.file);
        test->cut.count = 0;
    }
    return cut_patches(number % HELD_OUT_SHARE == 1 ? &test->cut : &train->cut, photo, most, &loading->random);
}

/* ---- A folder -------------------------------------------------------------------------------------------------- */

static bool read_photo(struct loading *loading, const wick_image_list *list, int number) {
    bool shows_progress = isatty(STDERR_FILENO);
    if (shows_progress) fprintf(stderr, "reading image %d of %d", number + 1, list->count);
    wick_arrays *file = wick_read_image(list->paths[number], .channels = loading->model.channels);
    if (shows_progress) fputs("\r\033[K", stderr);

    if (!file && wick_error_status() == WICK_BAD_FILE) {
        say("left out: %s", wick_error());
        return true;
    }
    if (!wick_did(file != NULL)) return false;
    struct image photo = image_in(file);
    bool added = add_photo(loading, &photo);
    wick_arrays_free(file);
    return added;
}

/* Where the list has an earlier run's picture, or -1. Training on that would make a resumed run differ. */
static int place_of_picture(const wick_image_list *list, const char *out) {
    struct stat picture, facts;
    char *path = formatted("%s/" PICTURE_NAME, out);
    bool exists = stat(path, &picture) == 0;
    free(path);
    for (int i = 0; exists && i < list->count; i++)
        if (stat(list->paths[i], &facts) == 0 && facts.st_dev == picture.st_dev && facts.st_ino == picture.st_ino)
            return i;
    return -1;
}

static bool read_folder(struct loading *loading, const char *folder, const char *out) {
    wick_image_list *list = wick_list_images(folder);
    if (!wick_did(list != NULL)) return false;
    int picture = place_of_picture(list, out);
    bool read = begin(loading, list->count - (picture >= 0), (struct image){PATCH_SIDE, PATCH_SIDE, 3, NULL});
    for (int i = 0; read && i < list->count; i++) read = i == picture || read_photo(loading, list, i);
    wick_image_list_free(list);
    return read && (loading->loaded > 0 || failure("none of the images in %s could be read", folder));
}

/* ---- An NPY file ----------------------------------------------------------------------------------------------- */

static float value_at(const wick_array *array, size_t i) {
    if (array->type == WICK_U8) return ((const uint8_t *)array->values)[i];
    return array->type == WICK_F32 ? ((const float *)array->values)[i] : (float)((const int32_t *)array->values)[i];
}

/* Bytes run to 255, and other pixels do if any is well over 1. Resizing leaves some a little outside their range. */
static bool find_white(const char *path, const wick_array *array, float *white) {
    size_t count = wick_elements(array->shape);
    *white = array->type == WICK_U8 ? UINT8_MAX : 1;
    for (size_t i = 0; i < count && *white == 1; i++)
        if (value_at(array, i) >= 2) *white = UINT8_MAX;
    for (size_t i = 0; i < count && array->type != WICK_U8; i++) {
        float share = value_at(array, i) / *white;
        if (!(share > -0.25F && share < 1.25F))
            return failure("%s: image %zu has the value %g, and pixels must run from 0 to 1, or from 0 to 255", path,
                           i / (count / array->shape.size[0]), value_at(array, i));
    }
    return true;
}

static bool find_form(const char *path, wick_shape shape, struct image *form) {
    *form = (struct image){shape.size[1], shape.size[2], shape.rank == 3 ? 1 : shape.size[3], NULL};
    if (wick_elements(shape) == 0) return failure("%s holds no images", path);
    if (shape.rank == 3 && form->width == 3)
        return failure("%s seems to hold one colour image, and needs an axis for the count in front: x[None]", path);
    if (shape.rank != 3 && shape.rank != 4)
        return failure("%s has %d axes, and images have the shape [count, height, width] or [count, height, width, 1 "
                       "or 3]",
                       path, shape.rank);
    if (form->channels != 1 && form->channels != 3)
        return failure("%s has %d channels on its last axis, and images have 1 or 3; if the channels come first, save "
                       "x.transpose(0, 2, 3, 1)",
                       path, form->channels);
    return true;
}

static bool read_array(struct loading *loading, const char *path, const wick_array *array) {
    struct image photo;
    float white = 0;
    int count = array->shape.size[0];
    if (!find_form(path, array->shape, &photo) || !find_white(path, array, &white) || !begin(loading, count, photo))
        return false;

    size_t size = image_bytes(&photo);
    photo.pixels = zeroed(size, 1);
    bool read = true;
    for (size_t row = 0; read && row < (size_t)count; row++) {
        for (size_t i = 0; i < size; i++) photo.pixels[i] = byte_of(value_at(array, row * size + i) / white);
        read = add_photo(loading, &photo);
    }
    free(photo.pixels);
    return read;
}

static bool read_npy(struct loading *loading, const char *path) {
    wick_arrays *file = wick_read_npy(path);
    bool read = wick_did(file != NULL) && read_array(loading, path, &file->items[0]);
    wick_arrays_free(file);
    return read;
}

/* ---- Either ---------------------------------------------------------------------------------------------------- */

bool read_photos(const struct options *options, const wick_model *earlier, const struct noise *noise,
                 struct photo_sets *sets) {
    const char *path = options->data;
    struct loading loading = {sets, {WICK_ANY, WICK_ANY, 0, NULL}, .random = options->training.line.model.seed};
    sets->train.noise = sets->test.noise = noise;
    if (earlier && !find_model_form(earlier, &loading.model)) return false;

    struct stat facts;
    bool is_folder = stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
    if (!(is_folder ? read_folder(&loading, path, options->training.out) : read_npy(&loading, path))) return false;

    sets->train.channels = sets->test.channels = earlier || loading.any_colour ? sets->train.cut.stored.channels : 1;
    say("%s: %d %s patches to learn from and %d held out, from %d image%s", path, sets->train.cut.count,
        sets->train.channels == 1 ? "grey" : "colour", sets->test.cut.count, loading.loaded,
        loading.loaded > 1 ? "s" : ", so the validation loss flatters the model");
    return true;
}

void free_photo_sets(struct photo_sets *sets) {
    free_patches(&sets->train);
    free_patches(&sets->test);
}
