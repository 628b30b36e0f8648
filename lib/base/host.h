/* Host memory and text. Whatever returns NULL here has recorded the error; free() releases the results. */
#pragma once

#include "base/error.h"

#include <stdlib.h>

/* `count` zeroed items. */
void *host_alloc(size_t count, size_t item_bytes);
#define NEW(type, count) ((type *)host_alloc(count, sizeof(type)))

/* Adds a zeroed item to the end of a growing array, which may move, and returns the item. */
void *host_append(void *array_address, int *count, size_t item_bytes);
#define APPEND(array, count) ((__typeof__(array))host_append(&(array), &(count), sizeof(__typeof__(*(array)))))

char *host_format(const char *format, ...) PRINTF_LIKE(1);

/* Short text returned by value, so that it can be made inside a call to printf:  bytes_phrase(n).text. */
struct phrase {
    char text[128];
};

/* "512 bytes", "3.5 MiB". */
struct phrase bytes_phrase(size_t bytes);

/* "368,097". */
struct phrase count_phrase(size_t count);

/* Adds an item to a list with commas, as far as there is room. */
void list_item(char *list, size_t list_bytes, const char *item);

static inline size_t divide_up(size_t value, size_t unit) {
    return (value + unit - 1) / unit;
}

static inline size_t round_up(size_t value, size_t unit) {
    return divide_up(value, unit) * unit;
}

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

bool is_utf8(const char *text);
