/* Reading one image as a viewer shows it. stb decodes and resizes it, and libexif tells which way is up. */
#include "io/image.h"
#include "base/option.h"
#include "base/os.h"
#include "io/stb.h"

#include <errno.h>
#include <libexif/exif-data.h>
#include <string.h>

enum { WHITE = 255, UPRIGHT = 1, LAST_ORIENTATION = 8 };

/* ---- Decoding -------------------------------------------------------------------------------------------------- */

/* stb takes the bytes past a file's end for zeros, so only its source can tell that the file was cut short. */
struct source {
    FILE *file;
    bool ran_out;
};

static int read_source(void *user, char *to, int count) {
    struct source *source = user;
    int got = (int)fread(to, 1, (size_t)count, source->file);
    source->ran_out |= count && !got;
    return got;
}

static void skip_source(void *user, int count) {
    fseek(((struct source *)user)->file, count, SEEK_CUR);
}

static int source_ended(void *user) {
    return ((struct source *)user)->ran_out;
}

static const stbi_io_callbacks source_calls = {read_source, skip_source, source_ended};

static bool read_header(FILE *file, struct image *image) {
    return stbi_info_from_callbacks(&source_calls, &(struct source){file, false}, &image->width, &image->height, NULL);
}

bool starts_as_image(const char *path) {
    FILE *file = fopen(path, "rbe");
    bool is_image = file && read_header(file, &(struct image){0});
    if (file) fclose(file);
    return is_image;
}

static wick_status check_size(int64_t height, int64_t width, wick_status refusal) {
    if (height > 0 && width > 0 && height * width <= WICK_MAX_PIXELS) return WICK_OK;
    return fail(refusal, "an image has from 1 to %s pixels, and this one would be %lld wide and %lld high",
                count_phrase(WICK_MAX_PIXELS).text, (long long)width, (long long)height);
}

static wick_status out_of_memory(void) {
    return fail(WICK_NO_MEMORY, "the host is out of memory for its pixels");
}

static wick_status decode(FILE *file, size_t file_bytes, struct image *image) {
    if (!file_bytes) return fail(WICK_BAD_FILE, "it is empty");
    errno = 0; /* which alone tells stb's lack of memory from a fault in the file */
    if (!read_header(file, image))
        return errno == ENOMEM ? out_of_memory()
                               : fail(WICK_BAD_FILE,
                                      "it is damaged, or over the limit of %s pixels, or not a JPEG, PNG, BMP or GIF "
                                      "image; convert any other kind to one of those",
                                      count_phrase(WICK_MAX_PIXELS).text);
    int64_t height = llabs(image->height), width = image->width; /* A BMP from the top down has a negative height. */
    TRY(check_size(height, width, WICK_BAD_FILE));

    /* A pixel is at most 8 bytes, and stb doubles a buffer that is full. */
    stb_growth_limit = 2 * (file_bytes + 8 * (size_t)((height + 1) * (width + 1))) + WICK_MIB(1);
    struct source source = {file, false};
    rewind(file);
    image->pixels =
        stbi_load_from_callbacks(&source_calls, &source, &image->width, &image->height, &image->channels, 0);
    if (source.ran_out) return fail(WICK_BAD_FILE, "it is truncated: it ends before its image does");
    if (image->pixels) return WICK_OK;
    if (errno == ENOMEM) return out_of_memory();
    return fail(WICK_BAD_FILE, "it is damaged, or of a rare kind that wick cannot read (%s)",
                stbi_failure_reason() ? stbi_failure_reason() : "no reason given");
}

/* ---- What a viewer shows --------------------------------------------------------------------------------------- */

/* Gives `image` the form and the pixels of `next`. */
static void replace(struct image *image, struct image next) {
    free(image->pixels);
    *image = next;
}

static wick_status allocate(struct image *image) {
    image->pixels = host_alloc(image_bytes(image), 1);
    return image->pixels ? WICK_OK : failure();
}

/* stb's channels are grey or red, green and blue, and then perhaps alpha. Grey is the luma of JPEG. */
static wick_status set_channels(struct image *image, int wanted) {
    int colours = image->channels < 3 ? 1 : 3, step = colours / 3;
    bool has_alpha = image->channels > colours;
    struct image next = {image->height, image->width, wanted ? wanted : colours, NULL};
    if (next.channels == image->channels) return WICK_OK;
    TRY(allocate(&next));

    const uint8_t *from = image->pixels;
    for (uint8_t *to = next.pixels, *end = to + image_bytes(&next); to < end; from += image->channels) {
        int alpha = has_alpha ? from[colours] : WHITE, rgb[3];
        for (int i = 0; i < 3; i++) rgb[i] = WHITE - ((WHITE - from[i * step]) * alpha + WHITE / 2) / WHITE;
        if (next.channels == 1) rgb[0] = (299 * rgb[0] + 587 * rgb[1] + 114 * rgb[2] + 500) / 1000;
        for (int i = 0; i < next.channels; i++) *to++ = (uint8_t)rgb[i];
    }
    replace(image, next);
    return WICK_OK;
}

/* A JPEG's EXIF block, or NULL. libexif's own search gives up at the first segment of a kind that it does not know. */
static ExifData *read_exif(FILE *file) {
    enum { MARKER = 0xFF, START_OF_IMAGE = 0xD8, START_OF_SCAN = 0xDA, APP1 = 0xE1 };
    uint8_t head[4], body[UINT16_MAX];
    rewind(file);
    if (!fread(head, 2, 1, file) || head[0] != MARKER || head[1] != START_OF_IMAGE) return NULL;
    while (fread(head, sizeof head, 1, file) && head[0] == MARKER && head[1] != START_OF_SCAN) {
        uint16_t bytes = (uint16_t)((head[2] << 8 | head[3]) - 2); /* The length counts itself. */
        if (fread(body, 1, bytes, file) != bytes) break;
        if (head[1] == APP1 && bytes > sizeof "Exif" && memcmp(body, "Exif", sizeof "Exif") == 0)
            return exif_data_new_from_data(body, bytes);
    }
    return NULL;
}

static int read_orientation(FILE *file) {
    ExifData *exif = read_exif(file);
    if (!exif) return UPRIGHT;
    const ExifEntry *entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
    bool sound = entry && entry->format == EXIF_FORMAT_SHORT && entry->size >= sizeof(ExifShort);
    int orientation = sound ? exif_get_short(entry->data, exif_data_get_byte_order(exif)) : UPRIGHT;
    exif_data_unref(exif);
    return orientation;
}

/* An EXIF orientation says whether the stored rows are the picture's columns, and which stored axes run backwards. */
static wick_status turn_upright(struct image *image, int orientation) {
    static const struct {
        bool transposed, rows_reversed, columns_reversed;
    } turns[] = {[2] = {0, 0, 1}, {0, 1, 1}, {0, 1, 0}, {1, 0, 0}, {1, 1, 0}, {1, 1, 1}, {1, 0, 1}};
    if (orientation <= UPRIGHT || orientation > LAST_ORIENTATION) return WICK_OK;
    bool transposed = turns[orientation].transposed;
    struct image next = {transposed ? image->width : image->height, transposed ? image->height : image->width,
                         image->channels, NULL};
    TRY(allocate(&next));

    const uint8_t *from = image->pixels;
    for (size_t y = 0; y < (size_t)image->height; y++)
        for (size_t x = 0; x < (size_t)image->width; x++) {
            size_t row = turns[orientation].rows_reversed ? image->height - 1 - y : y;
            size_t column = turns[orientation].columns_reversed ? image->width - 1 - x : x;
            size_t place = transposed ? column * next.width + row : row * next.width + column;
            for (int i = 0; i < next.channels; i++) next.pixels[place * next.channels + i] = *from++;
        }
    replace(image, next);
    return WICK_OK;
}

static wick_status resize(struct image *image, int height, int width) {
    if (!height || (height == image->height && width == image->width)) return WICK_OK;
    struct image next = {height, width, image->channels, NULL};
    TRY(allocate(&next));
    bool resized =
        stbir_resize_uint8(image->pixels, image->width, image->height, 0, next.pixels, width, height, 0, next.channels);
    replace(image, next);
    return resized ? WICK_OK : out_of_memory();
}

/* ---- Files ----------------------------------------------------------------------------------------------------- */

wick_status check_image_form(const struct image *form) {
    if (form->channels != 0 && form->channels != 1 && form->channels != 3)
        return fail(WICK_INVALID, "channels is %d, and must be 1 for grey or 3 for colour", form->channels);
    return form->height || form->width ? check_size(form->height, form->width, WICK_INVALID) : WICK_OK;
}

wick_status read_image(const char *path, struct image *image) {
    FILE *file;
    size_t bytes;
    struct image found = {0};
    TRY(os_open_file(path, &file, &bytes));
    wick_status status = decode(file, bytes, &found);
    int orientation = status ? UPRIGHT : read_orientation(file);
    fclose(file);

    if (!status) status = set_channels(&found, image->channels);
    if (!status) status = turn_upright(&found, orientation);
    if (!status) status = resize(&found, image->height, image->width);
    if (status) {
        free(found.pixels);
        return fail_in("%s", path);
    }
    *image = found;
    return WICK_OK;
}

wick_arrays *wick_read_image_with(const wick_read_image_opts *opts) {
    wick_read_image_opts own;
    if (copy_sized_opts(&own, sizeof own, opts)) return NULL;
    struct image image = {own.height, own.width, own.channels, NULL};
    if (check_image_form(&image) || read_image(own.path, &image)) return NULL;

    /* The pixels take the place of an empty array's, which spares a copy of them. */
    wick_arrays *arrays = arrays_new();
    void *empty = arrays ? arrays_add(arrays, "image", WICK_U8, WICK_SHAPE(0)) : NULL;
    if (!empty) {
        free(image.pixels);
        return arrays_unless(failure(), arrays);
    }
    wick_array *array = (wick_array *)arrays->items;
    array->values = image.pixels;
    array->shape = WICK_SHAPE(1, image.height, image.width, image.channels);
    free(empty);
    return arrays;
}
