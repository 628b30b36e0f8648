#include "base/arrays.h"
#include "base/os.h"
#include "math/scalar.h"

#include <string.h>

/* Saturates, so that a limit checked afterwards catches an overflow too. */
size_t wick_elements(wick_shape shape) {
    size_t count = 1;
    for (int i = 0; i < shape.rank && i < WICK_MAX_RANK; i++)
        if (__builtin_mul_overflow(count, (size_t)shape.size[i], &count)) count = SIZE_MAX;
    return count;
}

struct phrase shape_phrase(wick_shape shape) {
    struct phrase phrase = {"["};
    char *end = phrase.text + 1;
    for (int i = 0; i < shape.rank; i++) {
        if (i) end += sprintf(end, ", ");
        end += shape.size[i] == WICK_ANY ? sprintf(end, "any") : sprintf(end, "%d", shape.size[i]);
    }
    *end = ']';
    return phrase;
}

bool same_shape(wick_shape a, wick_shape b) {
    return a.rank == b.rank && memcmp(a.size, b.size, (size_t)a.rank * sizeof(int)) == 0;
}

bool has_any_axis(wick_shape shape) {
    for (int i = 0; i < shape.rank; i++)
        if (shape.size[i] == WICK_ANY) return true;
    return false;
}

wick_shape with_first(int size, wick_shape shape) {
    wick_shape longer = {shape.rank + 1, {size}};
    memcpy(longer.size + 1, shape.size, (size_t)shape.rank * sizeof(int));
    return longer;
}

wick_shape with_last(wick_shape shape, int size) {
    shape.size[shape.rank++] = size;
    return shape;
}

wick_shape without_first(wick_shape shape) {
    wick_shape shorter = {.rank = MAX(shape.rank - 1, 0)};
    memcpy(shorter.size, shape.size + 1, (size_t)shorter.rank * sizeof(int));
    return shorter;
}

wick_shape without_last(wick_shape shape) {
    if (shape.rank) shape.size[--shape.rank] = 0;
    return shape;
}

wick_status check_array(const wick_array *array) {
    if ((unsigned)array->type > WICK_U8) return fail(WICK_INVALID, "its type, %d, is not a wick_dtype", array->type);
    if (array->shape.rank < 0 || array->shape.rank > WICK_MAX_RANK)
        return fail(WICK_INVALID, "it has %d axes, and the limit is %d", array->shape.rank, WICK_MAX_RANK);
    for (int i = 0; i < array->shape.rank; i++)
        if (array->shape.size[i] < 0)
            return fail(WICK_INVALID, "its shape is %s, but an array needs its real sizes",
                        shape_phrase(array->shape).text);
    if (wick_elements(array->shape) > SIZE_MAX / 8)
        return fail(WICK_INVALID, "its shape, %s, is more than memory can hold", shape_phrase(array->shape).text);
    if (!array->values && wick_elements(array->shape)) return fail(WICK_INVALID, "its values are NULL");
    return WICK_OK;
}

wick_status check_list(const wick_array *arrays, int count) {
    if (count < 0) return fail(WICK_INVALID, "the count of arrays is %d", count);
    return count && !arrays ? fail(WICK_INVALID, "the list of arrays is NULL") : WICK_OK;
}

size_t first_not_finite(const float *values, size_t count) {
    int found = 0; /* The first loop has no exit, so it is vectorised. */
    for (size_t i = 0; i < count; i++) found |= !is_finite(values[i]);
    for (size_t i = 0; found && i < count; i++)
        if (!is_finite(values[i])) return i;
    return count;
}

wick_status need_memory_for(size_t bytes) {
    if (bytes <= os_total_memory()) return WICK_OK;
    return fail(WICK_NO_MEMORY, "its values take %s, and this machine has %s; save them in parts",
                bytes_phrase(bytes).text, bytes_phrase(os_total_memory()).text);
}

wick_arrays *arrays_new(void) {
    return NEW(wick_arrays, 1);
}

void *arrays_add(wick_arrays *arrays, const char *name, wick_dtype type, wick_shape shape) {
    wick_array *array = host_append(&arrays->items, &arrays->count, sizeof *array);
    if (!array) return NULL;
    void *values = host_alloc(wick_elements(shape), dtype_bytes(type));
    *array = (wick_array){host_format("%s", name), values, type, shape, 0};
    return array->name ? values : NULL;
}

wick_arrays *arrays_unless(wick_status status, wick_arrays *arrays) {
    if (!status) return arrays;
    wick_arrays_free(arrays);
    return NULL;
}

const wick_array *wick_arrays_find(const wick_arrays *arrays, const char *name) {
    if (!arrays) return NULL;
    for (int i = 0; name && i < arrays->count; i++)
        if (strcmp(arrays->items[i].name, name) == 0) return &arrays->items[i];
    record_error(WICK_INVALID, "there is no array named \"%s\"", name ? name : "");
    return NULL;
}

void wick_arrays_free(wick_arrays *arrays) {
    if (!arrays) return;
    for (int i = 0; i < arrays->count; i++) {
        free((void *)arrays->items[i].name);
        free((void *)arrays->items[i].values);
    }
    free((void *)arrays->items);
    free(arrays);
}
