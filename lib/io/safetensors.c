#include "io/safetensors.h"
#include "base/os.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the files are little-endian, and are read as they are");

enum { MAX_HEADER_BYTES = 32 << 20, CHUNK = 1024 };

static const char metadata_key[] = "__metadata__";

/* The first three are in the order of wick_dtype. */
static const struct stored_type {
    const char *name;
    wick_dtype type;
    size_t bytes;
} stored_types[] = {
    {"F32", WICK_F32, 4}, {"I32", WICK_I32, 4}, {"U8", WICK_U8, 1}, {"F64", WICK_F32, 8}, {"I64", WICK_I32, 8}};

struct entry {
    const char *name;
    const struct stored_type *stored;
    wick_shape shape;
    json_int_t begin, end;
};

static wick_status read_bytes(FILE *file, void *to, size_t bytes) {
    if (fread(to, 1, bytes, file) == bytes) return WICK_OK;
    return fail(WICK_BAD_FILE, "reading failed: %s", ferror(file) ? strerror(errno) : "the file ended early");
}

/* Leaves in `bytes` what remains for the tensors. */
static wick_status read_header(FILE *file, size_t *bytes, json_t **header) {
    uint64_t length = 0;
    if (*bytes < sizeof length)
        return fail(WICK_BAD_FILE, "it has only %zu bytes: it is truncated, or not a safetensors file", *bytes);
    TRY(read_bytes(file, &length, sizeof length));
    if (length > MAX_HEADER_BYTES)
        return fail(WICK_BAD_FILE, "it is not a safetensors file, or its header is over the limit of %s",
                    bytes_phrase(MAX_HEADER_BYTES).text);
    *bytes -= sizeof length;
    if (length > *bytes)
        return fail(WICK_BAD_FILE, "it is truncated: its header should have %zu bytes, and only %zu follow",
                    (size_t)length, *bytes);
    *bytes -= length;

    char *text = NEW(char, length);
    wick_status status = text ? read_bytes(file, text, length) : failure();
    if (!status) status = parse_json(text, length, "its header", header);
    free(text);
    return status || json_is_object(*header) ? status : fail(WICK_BAD_FILE, "its header is not a JSON object");
}

static wick_status check_metadata(json_t *metadata) {
    const char *key;
    json_t *text;
    if (metadata && !json_is_null(metadata) && !json_is_object(metadata))
        return fail(WICK_BAD_FILE, "its metadata is not a JSON object");
    json_object_foreach(metadata, key, text) {
        if (!json_is_string(text)) return fail(WICK_BAD_FILE, "its metadata \"%s\" is not a string", key);
    }
    return WICK_OK;
}

static wick_status read_entry(json_t *json, struct entry *entry) {
    const char *dtype = json_string_value(json_object_get(json, "dtype"));
    json_t *shape = json_object_get(json, "shape"), *size;
    size_t axis;
    /* Unpacking the whole object would allocate, and a failure of that would look like damage. */
    if (json_unpack(json_object_get(json, "data_offsets"), "[II!]", &entry->begin, &entry->end) || !dtype ||
        !json_is_array(shape) || entry->begin < 0 || entry->end < entry->begin)
        return fail(WICK_BAD_FILE, "it needs a dtype, a shape and two data_offsets in order");
    for (int i = 0; i < COUNT_OF(stored_types); i++)
        if (strcmp(dtype, stored_types[i].name) == 0) entry->stored = &stored_types[i];
    if (!entry->stored) return fail(WICK_BAD_FILE, "its type is %s, and wick reads F32, F64, I32, I64 and U8", dtype);
    if (json_array_size(shape) > WICK_MAX_RANK)
        return fail(WICK_BAD_FILE, "it has %zu axes, and the limit is %d", json_array_size(shape), WICK_MAX_RANK);
    json_array_foreach(shape, axis, size) {
        if (!json_is_integer(size) || json_integer_value(size) < 0 || json_integer_value(size) > INT_MAX)
            return fail(WICK_BAD_FILE, "its sizes must be whole numbers from 0 to 2^31 - 1");
        entry->shape = with_last(entry->shape, (int)json_integer_value(size));
    }
    size_t bytes = (size_t)(entry->end - entry->begin);
    if (bytes % entry->stored->bytes == 0 && bytes / entry->stored->bytes == wick_elements(entry->shape))
        return WICK_OK;
    return fail(WICK_BAD_FILE, "it has %zu bytes, which is not %s of %s", bytes, shape_phrase(entry->shape).text,
                dtype);
}

static int by_place(const void *left, const void *right) {
    const struct entry *a = left, *b = right;
    return a->begin != b->begin ? (a->begin > b->begin) - (a->begin < b->begin) : (a->end > b->end) - (a->end < b->end);
}

/* The tensors must cover the data exactly, which also keeps a small file from asking for much memory. */
static wick_status read_entries(json_t *header, size_t bytes, struct entry *entries, int *count) {
    const char *name;
    json_t *json;
    json_object_foreach(header, name, json) {
        if (strcmp(name, metadata_key) == 0) continue;
        entries[*count].name = name;
        if (read_entry(json, &entries[(*count)++])) return fail_in("the tensor \"%s\"", name);
    }
    qsort(entries, (size_t)*count, sizeof *entries, by_place);
    json_int_t end = 0;
    for (int i = 0; i < *count; end = entries[i++].end)
        if (entries[i].begin != end)
            return fail(WICK_BAD_FILE, "the tensor \"%s\" %s", entries[i].name,
                        entries[i].begin < end ? "overlaps another" : "has a gap before it");
    if ((size_t)end == bytes) return WICK_OK;
    return fail(WICK_BAD_FILE, "it is %s: its tensors should have %zu bytes, and there are %zu",
                (size_t)end > bytes ? "truncated" : "too long", (size_t)end, bytes);
}

static wick_status read_narrowed(FILE *file, const struct entry *entry, void *values) {
    union {
        double reals[CHUNK];
        int64_t wholes[CHUNK];
    } chunk;
    size_t count = wick_elements(entry->shape);
    for (size_t i = 0; i < count; i++) {
        size_t at = i % CHUNK;
        if (!at) TRY(read_bytes(file, &chunk, MIN(count - i, CHUNK) * sizeof(double)));
        if (entry->stored->type == WICK_F32)
            ((float *)values)[i] = (float)chunk.reals[at];
        else if (chunk.wholes[at] == (int32_t)chunk.wholes[at])
            ((int32_t *)values)[i] = (int32_t)chunk.wholes[at];
        else
            return fail(WICK_BAD_FILE, "the tensor \"%s\" holds %lld, which does not fit 32 bits", entry->name,
                        (long long)chunk.wholes[at]);
    }
    return WICK_OK;
}

static size_t values_bytes(const struct entry *entries, int count) {
    size_t bytes = 0;
    for (int i = 0; i < count; i++) bytes += wick_elements(entries[i].shape) * dtype_bytes(entries[i].stored->type);
    return bytes;
}

static wick_status read_tensors(FILE *file, size_t bytes, json_t *header, wick_arrays *arrays) {
    int count = 0;
    struct entry *entries = NEW(struct entry, json_object_size(header));
    wick_status status = entries ? read_entries(header, bytes, entries, &count) : failure();
    if (!status) status = need_memory_for(values_bytes(entries, count));
    for (const struct entry *entry = entries; !status && entry < entries + count; entry++) {
        void *values = arrays_add(arrays, entry->name, entry->stored->type, entry->shape);
        if (!values)
            status = failure();
        else if (entry->stored->bytes == sizeof(double))
            status = read_narrowed(file, entry, values);
        else
            status = read_bytes(file, values, (size_t)(entry->end - entry->begin));
    }
    free(entries);
    return status;
}

wick_status read_safetensors(FILE *file, size_t bytes, wick_arrays **arrays, json_t **metadata) {
    json_t *header = NULL;
    *arrays = arrays_new();
    wick_status status = *arrays ? read_header(file, &bytes, &header) : failure();
    if (!status) status = check_metadata(json_object_get(header, metadata_key));
    if (!status) status = read_tensors(file, bytes, header, *arrays);
    if (!status && metadata) *metadata = json_incref(json_object_get(header, metadata_key));
    json_decref(header);
    *arrays = arrays_unless(status, *arrays);
    return status;
}

wick_arrays *wick_read_safetensors(const char *path) {
    FILE *file;
    size_t bytes;
    wick_arrays *arrays;
    if (os_open_file(path, &file, &bytes)) return NULL;
    if (read_safetensors(file, bytes, &arrays, NULL)) prefix_error("%s", path);
    fclose(file);
    return arrays;
}

struct contents {
    const char *header;
    const wick_array *arrays;
    int count;
};

static void write_array(FILE *file, const wick_array *array) {
    size_t element = dtype_bytes(array->type), row = wick_elements(without_first(array->shape));
    if (!wick_elements(array->shape)) return;
    if (!array->row_stride || !array->shape.rank)
        fwrite(array->values, element, wick_elements(array->shape), file);
    else
        for (size_t i = 0; i < (size_t)array->shape.size[0]; i++)
            fwrite((const char *)array->values + i * array->row_stride * element, element, row, file);
}

static void write_contents(FILE *file, const void *content) {
    const struct contents *contents = content;
    uint64_t length = round_up(strlen(contents->header), sizeof length); /* with spaces, to align the tensors */
    fwrite(&length, sizeof length, 1, file);
    fprintf(file, "%-*s", (int)length, contents->header);
    for (int i = 0; i < contents->count; i++) write_array(file, &contents->arrays[i]);
}

static wick_status add_entry(json_t *header, const wick_array *array, json_int_t *offset) {
    if (!array->name || !is_utf8(array->name) || json_object_get(header, array->name) ||
        strcmp(array->name, metadata_key) == 0)
        return fail(WICK_INVALID, "an array is named \"%s\", and each needs a name of its own, in UTF-8",
                    array->name ? array->name : "");
    if (check_array(array)) return fail_in("the array \"%s\"", array->name);
    json_int_t begin = *offset;
    *offset += (json_int_t)(wick_elements(array->shape) * dtype_bytes(array->type));
    json_t *entry = json_pack("{s:s, s:o, s:[II]}", "dtype", stored_types[array->type].name, "shape",
                              sizes_json(array->shape.size, array->shape.rank), "data_offsets", begin, *offset);
    return json_object_set_new(header, array->name, entry) ? json_failure() : WICK_OK;
}

wick_status write_safetensors(const char *path, const wick_array *arrays, int count, json_t *metadata) {
    json_t *header = json_pack("{s:O*}", metadata_key, metadata);
    json_int_t offset = 0;
    char *text = NULL;
    wick_status status = header ? WICK_OK : json_failure();
    for (int i = 0; i < count && !status; i++) status = add_entry(header, &arrays[i], &offset);
    if (!status) status = print_json(header, &text);
    if (!status && strlen(text) > MAX_HEADER_BYTES)
        status = fail(WICK_INVALID, "the names and texts take %s, and the limit is %s", bytes_phrase(strlen(text)).text,
                      bytes_phrase(MAX_HEADER_BYTES).text);
    if (!status) status = os_replace_file(path, write_contents, &(struct contents){text, arrays, count});
    free(text);
    json_decref(header);
    return status;
}

wick_status wick_write_safetensors(const char *path, const wick_array *arrays, int count) {
    TRY(check_list(arrays, count));
    return write_safetensors(path, arrays, count, NULL);
}
