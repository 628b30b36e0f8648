#include "base/host.h"

#include <jansson.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>

static void *out_of_memory(size_t bytes) {
    record_error(WICK_NO_MEMORY, "the host is out of memory: it could not give %s more", bytes_phrase(bytes).text);
    return NULL;
}

void *host_alloc(size_t count, size_t item_bytes) {
    void *items = calloc(count ? count : 1, item_bytes);
    return items ? items : out_of_memory(count * item_bytes);
}

void *host_append(void *array_address, int *count, size_t item_bytes) {
    char *items;
    size_t used = (size_t)*count;
    memcpy(&items, array_address, sizeof items);
    if ((used & (used - 1)) == 0) { /* The room doubles at each power of two, so it need not be stored. */
        size_t bytes = (used ? 2 * used : 1) * item_bytes;
        items = realloc(items, bytes);
        if (!items) return out_of_memory(bytes);
        memcpy(array_address, &items, sizeof items);
    }
    ++*count;
    return memset(items + used * item_bytes, 0, item_bytes);
}

char *host_format(const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return length < 0 ? out_of_memory(strlen(format)) : text;
}

struct phrase bytes_phrase(size_t bytes) {
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    struct phrase phrase;
    int unit = 0;
    for (size_t rest = bytes; rest >= 1024; rest /= 1024) unit++;
    int tenths = (int)lround(ldexp((double)bytes, -10 * unit) * 10);
    if (tenths % 10)
        snprintf(phrase.text, sizeof phrase.text, "%d.%d %s", tenths / 10, tenths % 10, units[unit]);
    else
        snprintf(phrase.text, sizeof phrase.text, "%d %s", tenths / 10, units[unit]);
    return phrase;
}

struct phrase count_phrase(size_t count) {
    struct phrase phrase = {0};
    char digits[24], *next = phrase.text;
    int length = snprintf(digits, sizeof digits, "%zu", count);
    for (int i = 0; i < length; i++) {
        if (i && (length - i) % 3 == 0) *next++ = ',';
        *next++ = digits[i];
    }
    return phrase;
}

void list_item(char *list, size_t list_bytes, const char *item) {
    size_t used = strlen(list);
    snprintf(list + used, list_bytes - used, "%s%s", used ? ", " : "", item);
}

bool is_utf8(const char *text) {
    json_error_t error;
    json_t *string = json_pack_ex(&error, 0, "s", text);
    json_decref(string);
    return string || json_error_code(&error) != json_error_invalid_utf8;
}
