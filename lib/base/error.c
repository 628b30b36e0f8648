#include "base/error.h"

#include <stdarg.h>

static _Thread_local struct kept_error latest;

const char *wick_error(void) {
    return latest.message;
}

wick_status wick_error_status(void) {
    return latest.status;
}

void record_error(wick_status status, const char *format, ...) {
    struct kept_error error; /* not written in place, as an argument may be the old message */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error.message, sizeof error.message, format, arguments);
    va_end(arguments);
    error.status = status;
    latest = error;
}

void prefix_error(const char *format, ...) {
    char where[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(where, sizeof where, format, arguments);
    va_end(arguments);
    record_error(latest.status, "%s: %s", where, latest.message);
}

struct kept_error keep_latest_error(void) {
    return latest;
}

void restore_error(const struct kept_error *error) {
    latest = *error;
}
