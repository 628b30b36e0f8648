/* Finding the images in a folder, and reading them all into one array. */
#include "base/option.h"
#include "base/os.h"
#include "base/random.h"
#include "device/device.h"
#include "io/image.h"

#include <errno.h>
#include <fts.h>
#include <string.h>

static const double redraw_seconds = 0.1;

/* ---- Listing --------------------------------------------------------------------------------------------------- */

/* Kinds that wick cannot read are here too, so that such photos are named and not silently left out. */
static bool has_image_extension(const char *name) {
    static const char *const extensions[] = {"jpg",  "jpeg", "png",  "bmp", "gif",  "webp",
                                             "heic", "heif", "avif", "tif", "tiff", "jxl"};
    const char *dot = strrchr(name, '.');
    for (int i = 0; dot && i < COUNT_OF(extensions); i++)
        if (strcasecmp(dot + 1, extensions[i]) == 0) return true;
    return false;
}

static wick_status append_text(const char *const **texts, int *count, const char *text) {
    char **last = host_append((void *)texts, count, sizeof *last);
    if (last) *last = host_format("%s", text);
    return last && *last ? WICK_OK : failure();
}

static wick_status add_label(wick_image_list *list, const FTSENT *image) {
    if (image->fts_level == 1)
        return fail(WICK_BAD_FILE, "%s has no class; move it into the sub-folder of one", image->fts_path);
    const FTSENT *folder = image;
    while (folder->fts_level > 1) folder = folder->fts_parent;
    if (!list->class_count || strcmp(list->classes[list->class_count - 1], folder->fts_name) != 0)
        TRY(append_text(&list->classes, &list->class_count, folder->fts_name));

    int labelled = list->count;
    int32_t *label = host_append(&list->labels, &labelled, sizeof *label);
    if (label) *label = list->class_count - 1;
    return label ? WICK_OK : failure();
}

static wick_status visit(FTS *walk, FTSENT *entry, bool classes, wick_image_list *list) {
    int kind = entry->fts_info;
    bool is_root = entry->fts_level == FTS_ROOTLEVEL;
    if (!is_root && entry->fts_name[0] == '.') {
        fts_set(walk, entry, FTS_SKIP);
        return WICK_OK;
    }
    if (kind == FTS_DNR || kind == FTS_ERR || kind == FTS_NS)
        return fail(WICK_BAD_FILE, "cannot read %s: %s", entry->fts_path, strerror(entry->fts_errno));
    if (kind == FTS_D || kind == FTS_DP || kind == FTS_DC) return WICK_OK;
    if (is_root) return fail(WICK_BAD_FILE, "%s is not a folder", entry->fts_path);

    if (!has_image_extension(entry->fts_name) && !(kind == FTS_F && starts_as_image(entry->fts_path))) return WICK_OK;
    if (classes) TRY(add_label(list, entry));
    return append_text(&list->paths, &list->count, entry->fts_path);
}

static int by_name(const FTSENT **a, const FTSENT **b) {
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

/* Links are followed, and fts does not go round a loop of them. */
static wick_status find_images(const wick_list_images_opts *opts, wick_image_list *list) {
    if (!opts->folder || !*opts->folder) return fail(WICK_INVALID, "the path to read is empty");
    FTS *walk = fts_open((char *[]){(char *)opts->folder, NULL}, FTS_LOGICAL | FTS_NOCHDIR, by_name);
    wick_status status = WICK_OK;
    for (FTSENT *entry; walk && !status && (entry = fts_read(walk));) status = visit(walk, entry, opts->classes, list);
    if (!status && errno) /* At the true end, fts_read() clears it. */
        status =
            fail(errno == ENOMEM ? WICK_NO_MEMORY : WICK_BAD_FILE, "cannot read %s: %s", opts->folder, strerror(errno));
    if (walk) fts_close(walk);
    if (status || list->count) return status;
    return fail(WICK_BAD_FILE, "there is no JPEG, PNG, BMP or GIF image in %s or below it", opts->folder);
}

/* Fisher and Yates, always with the same key. */
static void shuffle(const wick_image_list *list) {
    const char **paths = (const char **)list->paths;
    int32_t *labels = (int32_t *)list->labels;
    for (int i = 1; i < list->count; i++) {
        int other = random_below(0, (uint64_t)i, i + 1);
        const char *path = paths[i];
        paths[i] = paths[other], paths[other] = path;
        if (!labels) continue;
        int32_t label = labels[i];
        labels[i] = labels[other], labels[other] = label;
    }
}

wick_image_list *wick_list_images_with(const wick_list_images_opts *opts) {
    wick_list_images_opts own;
    if (copy_sized_opts(&own, sizeof own, opts)) return NULL;
    wick_image_list *list = NEW(wick_image_list, 1);
    bool found = list && find_images(&own, list) == WICK_OK;
    if (found && own.shuffle) shuffle(list);
    if (found) return list;
    wick_image_list_free(list);
    return NULL;
}

static void free_texts(const char *const *texts, int count) {
    for (int i = 0; i < count; i++) free((void *)texts[i]);
    free((void *)texts);
}

void wick_image_list_free(wick_image_list *list) {
    if (!list) return;
    free_texts(list->paths, list->count);
    free_texts(list->classes, list->class_count);
    free((void *)list->labels);
    free(list);
}

/* ---- Reading --------------------------------------------------------------------------------------------------- */

static wick_status add_array(wick_arrays *arrays, wick_shape shape) {
    if (wick_elements(shape) > os_total_memory())
        return fail(WICK_NO_MEMORY,
                    "images of the shape %s take %s, and this machine has %s; read them at a smaller height and width, "
                    "or batch by batch",
                    shape_phrase(shape).text, bytes_phrase(wick_elements(shape)).text,
                    bytes_phrase(os_total_memory()).text);
    return arrays_add(arrays, "image", WICK_U8, shape) ? WICK_OK : failure();
}

/* The first image gives the array its shape. */
static wick_status keep_image(const wick_image_list *list, int row, const struct image *image, wick_arrays *arrays) {
    wick_shape shape = WICK_SHAPE(list->count, image->height, image->width, image->channels);
    if (row == 0) TRY(add_array(arrays, shape));
    const wick_array *all = arrays->items;
    if (!same_shape(shape, all->shape))
        return fail(WICK_INVALID, "%s is %d x %d but %s is %d x %d; give a height and a width to resize them to",
                    list->paths[row], image->width, image->height, list->paths[0], all->shape.size[2],
                    all->shape.size[1]);
    memcpy((uint8_t *)all->values + (size_t)row * image_bytes(image), image->pixels, image_bytes(image));
    return WICK_OK;
}

static wick_status read_all(wick_device *device, const wick_image_list *list, struct image form, wick_arrays *arrays) {
    wick_status status = check_image_form(&form);
    double next_draw = 0;
    for (int row = 0; !status && row < list->count; row++) {
        if (device && os_seconds() >= next_draw) {
            device_log(device, WICK_LOG_PROGRESS, "reading image %d of %d", row + 1, list->count);
            next_draw = os_seconds() + redraw_seconds;
        }
        struct image image = form;
        status = read_image(list->paths[row], &image);
        if (!status) status = keep_image(list, row, &image, arrays);
        free(image.pixels);
    }
    if (device) device_log(device, WICK_LOG_PROGRESS, "%s", "");
    return status;
}

wick_arrays *wick_read_images_with(wick_device *device, const wick_read_images_opts *opts) {
    wick_read_images_opts own;
    if (copy_sized_opts(&own, sizeof own, opts) || !own.list) return NULL;
    if (own.list->count < 1) {
        record_error(WICK_INVALID, "the list has no images");
        return NULL;
    }
    wick_arrays *arrays = arrays_new();
    struct image form = {own.height, own.width, own.channels ? own.channels : 3, NULL};
    return arrays_unless(arrays ? read_all(device, own.list, form, arrays) : failure(), arrays);
}
