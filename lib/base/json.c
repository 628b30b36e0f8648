#include "base/json.h"

#include <errno.h>
#include <stdlib.h>

wick_status json_failure(void) {
    return fail(WICK_NO_MEMORY, "the host is out of memory");
}

struct json_reader {
    const char *next, *end;
};

/* Jansson drops a byte that it has no memory for and goes on, and the next number clears errno. So it gets one byte at
 * a time, and none after such a failure. */
static size_t read_byte(void *to, size_t room, void *context) {
    struct json_reader *reader = context;
    (void)room;
    if (errno == ENOMEM || reader->next == reader->end) return 0;
    *(char *)to = *reader->next++;
    return 1;
}

wick_status parse_json(const char *text, size_t bytes, const char *what, json_t **json) {
    json_error_t error;
    errno = 0;
    *json = json_load_callback(read_byte, &(struct json_reader){text, text + bytes}, JSON_REJECT_DUPLICATES, &error);
    if (errno == ENOMEM) {
        json_decref(*json);
        *json = NULL;
        return json_failure();
    }
    if (*json) return WICK_OK;
    return fail(WICK_BAD_FILE, "%s is not valid JSON: %s, at line %d, column %d", what, error.text, error.line,
                error.column);
}

wick_status print_json(const json_t *json, char **text) {
    errno = 0;
    *text = json_dumps(json, JSON_COMPACT | JSON_REAL_PRECISION(9));
    if (*text && errno != ENOMEM) return WICK_OK; /* Jansson does not notice every failed write of a key. */
    free(*text);
    *text = NULL;
    return json_failure();
}

json_t *sizes_json(const int *sizes, int count) {
    json_t *array = json_array();
    for (int i = 0; i < count; i++)
        if (json_array_append_new(array, sizes[i] == WICK_ANY ? json_null() : json_integer(sizes[i]))) {
            json_decref(array);
            return NULL;
        }
    return array;
}
