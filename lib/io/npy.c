/* numpy's NPY format: a magic string, a version, a header that is a Python dictionary, and the values. */
#include "base/arrays.h"
#include "base/os.h"

#include <ctype.h>
#include <limits.h>
#include <math.h>
#include <string.h>

enum { MAGIC_BYTES = 6, MOST_HEADER_BYTES = 10000 /* as in numpy */, CHUNK_BYTES = 1 << 15 };

struct header {
    char kind; /* numpy's letter: b, u, i or f */
    int width; /* of a value, in bytes */
    bool big_endian, fortran;
    wick_shape shape;
};

static wick_status read_bytes(FILE *file, void *to, size_t bytes) {
    return fread(to, 1, bytes, file) == bytes ? WICK_OK : fail(WICK_BAD_FILE, "it is truncated, or reading it failed");
}

static uint64_t bits_at(const uint8_t *bytes, int width, bool big_endian) {
    uint64_t bits = 0;
    for (int i = 0; i < width; i++) bits = bits << 8 | bytes[big_endian ? i : width - 1 - i];
    return bits;
}

/* ---- The header ------------------------------------------------------------------------------------------------ */

/* Where the key's value starts, or an empty text. */
static const char *value_of(const char *dictionary, const char *key) {
    const char *at = strstr(dictionary, key);
    return at ? at + strlen(key) + strspn(at + strlen(key), "'\": ") : "";
}

static wick_status parse_type(const char *text, struct header *header) {
    static const char known[] = "b1 u1 u2 u4 u8 i1 i2 i4 i8 f2 f4 f8";
    char order[2], code[3] = "", quote[2];
    if (sscanf(text, "%1[<>|=]%1[buif]%1[1248]%1['\"]", order, code, code + 1, quote) != 4 || !strstr(known, code))
        return fail(WICK_BAD_FILE, "its dtype is not bool, an integer or a float of up to 64 bits; save it with "
                                   "astype(\"float32\"), and without fields, text or objects");
    header->kind = code[0];
    header->width = code[1] - '0';
    header->big_endian = *order == '>';
    return WICK_OK;
}

static wick_status parse_shape(const char *text, wick_shape *shape) {
    bool opens = *text == '(';
    for (text += opens + strspn(text + opens, " "); opens && isdigit((unsigned char)*text);) {
        char *end;
        long long size = strtoll(text, &end, 10);
        if (size > INT_MAX) return fail(WICK_BAD_FILE, "one of its sizes is over the limit of 2^31 - 1");
        if (shape->rank == WICK_MAX_RANK) return fail(WICK_BAD_FILE, "it has more than %d axes", WICK_MAX_RANK);
        *shape = with_last(*shape, (int)size);
        text = end + strspn(end, "L, "); /* Python 2 wrote 28L. */
    }
    return opens && *text == ')' ? WICK_OK : fail(WICK_BAD_FILE, "it is damaged: its header has no shape");
}

static wick_status read_header(FILE *file, struct header *header) {
    uint8_t start[MAGIC_BYTES + 2] = {0}, length_bytes[4];
    bool whole = fread(start, 1, sizeof start, file) == sizeof start;
    if (memcmp(start, "PK\3\4", 4) == 0)
        return fail(WICK_BAD_FILE, "it is a zip file, as numpy.savez() writes; unzip it, and read a .npy file from it");
    if (!whole || memcmp(start, "\x93NUMPY", MAGIC_BYTES) != 0) return fail(WICK_BAD_FILE, "it is not an NPY file");
    int version = start[MAGIC_BYTES], length_width = version == 1 ? 2 : 4;
    if (version < 1 || version > 3)
        return fail(WICK_BAD_FILE, "it is of NPY version %d, and wick reads versions 1 to 3", version);

    char dictionary[MOST_HEADER_BYTES + 1] = "";
    TRY(read_bytes(file, length_bytes, (size_t)length_width));
    size_t length = bits_at(length_bytes, length_width, false);
    if (length > MOST_HEADER_BYTES)
        return fail(WICK_BAD_FILE, "its header has %zu bytes, and the limit is %d", length, MOST_HEADER_BYTES);
    TRY(read_bytes(file, dictionary, length));

    const char *order = value_of(dictionary, "fortran_order");
    header->fortran = strncmp(order, "True", 4) == 0;
    if (!header->fortran && strncmp(order, "False", 5) != 0)
        return fail(WICK_BAD_FILE, "it is damaged: its header has no fortran_order");
    TRY(parse_type(value_of(dictionary, "descr"), header));
    return parse_shape(value_of(dictionary, "shape"), &header->shape);
}

/* ---- The values ------------------------------------------------------------------------------------------------ */

/* Booleans are not kept as bytes, which training would take for pixels and divide by 255. */
static wick_dtype dtype_of(const struct header *header) {
    if (header->kind == 'f' || header->kind == 'b') return WICK_F32;
    return header->kind == 'u' && header->width == 1 ? WICK_U8 : WICK_I32;
}

static float float_of(uint64_t bits, int width) {
    union {
        uint64_t wide_bits;
        uint32_t bits;
        double wide;
        float value;
    } number = {bits};
    if (width == 8) return (float)number.wide;
    if (width == 4) return number.value;
    if (width == 1) return bits ? 1 : 0;

    /* A half has a sign, five bits of exponent and ten of fraction. */
    int exponent = (int)(bits >> 10 & 31), fraction = (int)(bits & 1023);
    float size = exponent ? ldexpf((float)(1024 + fraction), exponent - 25) : ldexpf((float)fraction, -24);
    if (exponent == 31) size = fraction ? NAN : INFINITY;
    return bits >> 15 ? -size : size;
}

static wick_status store(const struct header *header, const uint8_t *stored, void *values, size_t place) {
    uint64_t bits = bits_at(stored, header->width, header->big_endian);
    int spare = 64 - 8 * header->width;
    int64_t whole = header->kind == 'i' ? (int64_t)(bits << spare) >> spare : (int64_t)MIN(bits, INT64_MAX);
    switch (dtype_of(header)) {
    case WICK_F32: ((float *)values)[place] = float_of(bits, header->width); return WICK_OK;
    case WICK_U8: ((uint8_t *)values)[place] = *stored; return WICK_OK;
    default: ((int32_t *)values)[place] = (int32_t)whole;
    }
    if (whole == (int32_t)whole) return WICK_OK;
    return fail(WICK_BAD_FILE, "its value at place %zu does not fit 32 bits; save it with astype(\"float32\")", place);
}

/* Walks an array's places with its first axis moving fastest, as Fortran stores them. */
struct walk {
    size_t place, strides[WICK_MAX_RANK];
    int index[WICK_MAX_RANK];
};

static void step_in_fortran_order(struct walk *walk, const wick_shape *shape) {
    for (int axis = 0; axis < shape->rank; axis++) {
        walk->place += walk->strides[axis];
        if (++walk->index[axis] < shape->size[axis]) return;
        walk->place -= walk->strides[axis] * (size_t)shape->size[axis];
        walk->index[axis] = 0;
    }
}

static wick_status read_converted(FILE *file, const struct header *header, void *values) {
    size_t count = wick_elements(header->shape), width = (size_t)header->width, stride = 1;
    struct walk walk = {0};
    for (int axis = header->shape.rank - 1; axis >= 0; stride *= (size_t)header->shape.size[axis--])
        walk.strides[axis] = stride;

    uint8_t chunk[CHUNK_BYTES];
    for (size_t i = 0; i < count; i++) {
        size_t at = i * width % CHUNK_BYTES;
        if (!at) TRY(read_bytes(file, chunk, MIN((count - i) * width, CHUNK_BYTES)));
        TRY(store(header, chunk + at, values, header->fortran ? walk.place : i));
        if (header->fortran) step_in_fortran_order(&walk, &header->shape);
    }
    return WICK_OK;
}

static wick_status read_array(FILE *file, size_t file_bytes, wick_arrays *arrays) {
    struct header header = {0};
    TRY(read_header(file, &header));
    wick_dtype type = dtype_of(&header);
    size_t count = wick_elements(header.shape), width = (size_t)header.width, left = file_bytes - (size_t)ftell(file);
    if (count != left / width || left % width)
        return fail(WICK_BAD_FILE, "it is %s: its header promises %s of %zu bytes each, and %zu bytes follow",
                    count > left / width ? "truncated" : "too long", shape_phrase(header.shape).text, width, left);
    TRY(need_memory_for(MIN(count, SIZE_MAX / sizeof(float)) * dtype_bytes(type)));

    void *values = arrays_add(arrays, "npy", type, header.shape);
    if (!values) return failure();
    bool as_it_is = !header.big_endian && !header.fortran && width == dtype_bytes(type);
    bool may_not_fit = header.kind == 'u' && type == WICK_I32;
    return as_it_is && !may_not_fit ? read_bytes(file, values, left) : read_converted(file, &header, values);
}

wick_arrays *wick_read_npy(const char *path) {
    FILE *file;
    size_t bytes;
    if (os_open_file(path, &file, &bytes)) return NULL;
    wick_arrays *arrays = arrays_new();
    wick_status status = arrays ? read_array(file, bytes, arrays) : failure();
    if (status) prefix_error("%s", path);
    fclose(file);
    return arrays_unless(status, arrays);
}
