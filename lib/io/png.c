/* Writing an array as a PNG file. */
#include "base/os.h"
#include "io/image.h"
#include "io/stb.h"

#include <math.h>

struct png {
    const char *path;
    size_t size;
    const void *bytes;
    wick_status status;
};

static void write_bytes(FILE *file, const void *content) {
    const struct png *png = content;
    fwrite(png->bytes, 1, png->size, file);
}

/* stb hands over the whole file at once, and only if it could make it. */
static void store(void *user, void *bytes, int size) {
    struct png *png = user;
    png->bytes = bytes;
    png->size = (size_t)size;
    png->status = os_replace_file(png->path, write_bytes, png);
}

static wick_status write_image(const char *path, const struct image *image) {
    struct png png = {.path = path};
    if (stbi_write_png_to_func(store, &png, image->width, image->height, image->channels, image->pixels, 0))
        return png.status;
    return fail(WICK_NO_MEMORY, "the host is out of memory for writing a PNG file");
}

static wick_status form_of(const wick_array *array, struct image *image) {
    if (!array) return fail(WICK_INVALID, "the image to write is NULL");
    if (check_array(array)) return fail_in("the image to write");
    wick_shape shape = array->shape;
    if (shape.rank == 4 && shape.size[0] == 1) shape = without_first(shape);
    if (shape.rank != 3 || !wick_elements(shape) || array->type == WICK_I32)
        return fail(WICK_INVALID, "a PNG file takes bytes or floats of the shape [height, width, 1 or 3], not %s%s",
                    array->type == WICK_I32 ? "integers of the shape " : "", shape_phrase(array->shape).text);
    if (array->shape.rank == 3 && array->row_stride && array->row_stride != wick_elements(without_first(shape)))
        return fail(WICK_INVALID, "the rows of the image to write must be contiguous");
    *image = (struct image){shape.size[0], shape.size[1], shape.size[2], (uint8_t *)array->values};
    return check_image_form(image);
}

wick_status wick_write_png(const char *path, const wick_array *image) {
    struct image bytes;
    TRY(form_of(image, &bytes));
    if (image->type == WICK_U8) return write_image(path, &bytes);

    const float *values = image->values;
    bytes.pixels = host_alloc(image_bytes(&bytes), 1);
    if (!bytes.pixels) return failure();
    for (size_t i = 0; i < image_bytes(&bytes); i++)
        bytes.pixels[i] = (uint8_t)lrintf(255 * fminf(fmaxf(values[i], 0), 1));
    wick_status status = write_image(path, &bytes);
    free(bytes.pixels);
    return status;
}
