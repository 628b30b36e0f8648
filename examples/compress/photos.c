/* Splits a folder of photos into patches to train on, and photos that are held out. */
#include "photos.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "common/output.h"

/* The code of a smaller patch is nearly all border, and a model that learns from that does badly on whole photos. */
enum { PATCH_SIDE = 128 };

/* A few photos give many patches each, and many photos a few each. */
enum { PATCHES_WANTED = 2048, FEWEST_PER_PHOTO = 4, HELD_OUT_SHARE = 10 };

static bool open_set(struct patch_set *set) {
    set->patches.stored = (struct image){PATCH_SIDE, PATCH_SIDE, 3, NULL};
    return open_patches(&set->patches);
}

static bool map_set(struct patch_set *set) {
    const struct patch_file *patches = &set->patches;
    size_t bytes = patches->count * image_bytes(&patches->stored);
    const uint8_t *pixels = mmap(NULL, bytes, PROT_READ, MAP_SHARED, fileno(patches->file), 0);
    if (pixels == MAP_FAILED) return failure("cannot map %d patches into memory: %s", patches->count, strerror(errno));
    set->rows = WICK_ARRAY("image", pixels, patches->count, PATCH_SIDE, PATCH_SIDE, 3);
    return true;
}

static void close_set(struct patch_set *set) {
    if (set->rows.values) munmap((void *)set->rows.values, wick_elements(set->rows.shape));
    close_patches(&set->patches);
}

/* The second photo is held out, and every tenth from there, or fewer of a large folder. */
static bool cut_photos(struct photos *photos, uint64_t random) {
    const wick_image_list *list = photos->list;
    int spacing = MAX(HELD_OUT_SHARE, list->count / MOST_HELD_OUT + 1);
    int each = MAX(PATCHES_WANTED / list->count, FEWEST_PER_PHOTO);
    bool cut = true;
    for (int i = 0, loaded = 0; cut && i < list->count; i++) {
        wick_arrays *file = wick_read_image(list->paths[i]);
        if (!file && wick_error_status() != WICK_BAD_FILE) return wick_did(false);
        if (!file) {
            say("left out: %s", wick_error());
            continue;
        }
        bool is_held_out = loaded++ % spacing == 1;
        if (is_held_out) photos->held_out[photos->held_out_count++] = list->paths[i];
        struct image photo = image_in(file);
        cut = cut_patches(is_held_out ? &photos->test.patches : &photos->train.patches, &photo, each, &random);
        wick_arrays_free(file);
    }
    return cut;
}

bool read_photos(const char *folder, uint64_t seed, struct photos *photos) {
    photos->list = wick_list_images(folder);
    if (!photos->list)
        return failure("%s; name a folder of photos with --data, or install the package mate-backgrounds",
                       wick_error());
    if (!open_set(&photos->train) || !open_set(&photos->test) || !cut_photos(photos, seed)) return false;
    if (photos->held_out_count == 0)
        return failure("%s needs at least two photos that can be read: one to train on, and one to hold out", folder);

    say("%s: %d patches to learn from, and %d photo%s held out", folder, photos->train.patches.count,
        photos->held_out_count, photos->held_out_count == 1 ? "" : "s");
    return map_set(&photos->train) && map_set(&photos->test);
}

void free_photos(struct photos *photos) {
    close_set(&photos->train);
    close_set(&photos->test);
    wick_image_list_free(photos->list);
}
