#include "base/error.h"

#include <stdarg.h>
#include <string.h>

static _Thread_local char message[MESSAGE_BYTES];
static _Thread_local wick_status latest;

const char *wick_error(void) {
    return message;
}

wick_status wick_error_status(void) {
    return latest;
}

void record_error(wick_status status, const char *format, ...) {
    char text[MESSAGE_BYTES]; /* not written in place, as an argument may be the old message */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(message, text, sizeof text);
    latest = status;
}

void prefix_error(const char *format, ...) {
    char where[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(where, sizeof where, format, arguments);
    va_end(arguments);
    record_error(latest, "%s: %s", where, message);
}
