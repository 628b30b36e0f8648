/* Failing with a sentence. A function that fails records why, and returns a status or NULL; its callers pass that on.
 */
#pragma once

#include <wick.h>

#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof(*(array))))

enum { MESSAGE_BYTES = 1024 };

#define TRY(call)                          \
    do {                                   \
        wick_status try_status = (call);   \
        if (try_status) return try_status; \
    } while (0)

/* Records this thread's error and yields `status`. The arguments may include wick_error(), to add to it. */
#define fail(status, ...) (record_error(status, __VA_ARGS__), (wick_status)(status))
void record_error(wick_status status, const char *format, ...) PRINTF_LIKE(2);

/* The status of the error that was just recorded, for passing on a callee's NULL. It is never WICK_OK. */
static inline wick_status failure(void) {
    wick_status status = wick_error_status();
    return status ? status : WICK_INVALID;
}

/* Puts "WHERE: " before the recorded error, and yields its status. */
#define fail_in(...) (prefix_error(__VA_ARGS__), failure())
void prefix_error(const char *format, ...) PRINTF_LIKE(1);

/* A copy of the recorded error, to put back after work whose own failure must not replace it. */
struct kept_error {
    wick_status status;
    char message[MESSAGE_BYTES];
};

struct kept_error keep_latest_error(void);
void restore_error(const struct kept_error *error);
