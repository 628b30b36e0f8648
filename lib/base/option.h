/* A table of options describes a struct's fields. One table fills in the defaults, checks the values, and drives the
 * JSON reader and writer. */
#pragma once

#include "base/arrays.h"

enum option_kind {
    OPTION_COUNT,    /* an int from 1; 1 by default */
    OPTION_PAIR,     /* two ints from 1; 1 by default, and a second one left out is the first */
    OPTION_MARGINS,  /* two pairs of ints from 0 */
    OPTION_FLAG,     /* a bool */
    OPTION_CHOICE,   /* an enum, named by `choices` */
    OPTION_SHAPE,    /* a wick_shape without the rows, which may hold WICK_ANY */
    OPTION_LAYER,    /* a wick_node, or NULL */
    OPTION_FUNCTION, /* a pointer to a wick_function */
    OPTION_NUMBER,   /* a float */
    OPTION_AMOUNT,   /* a float from 0 */
    OPTION_FRACTION, /* a float from 0, below 1 */
};

/* They keep every product of options and sizes that is taken before a check within an int. */
enum { MAX_COUNT = 1 << 28, MAX_PAIR = 1 << 14 };

/* A table ends with an option that has no key. */
struct option {
    const char *key;
    size_t offset;
    enum option_kind kind;
    bool required;
    float fallback;             /* a float's default, or a pair's; what a shape writes for WICK_ANY, in place of null */
    const char *const *choices; /* ends with NULL */
    const struct option *follows; /* an earlier pair, which is this one's default */
};

#define OPTION(opts_type, field, ...) \
    { .key = #field, .offset = offsetof(opts_type, field), .kind = __VA_ARGS__ }

static inline void *option_in(const struct option *option, const void *opts) {
    return (char *)opts + option->offset;
}

const struct option *find_option(const struct option *table, const char *key);

/* Replaces zeros with defaults and wick_exactly(0) with zero, and refuses what is out of range. */
wick_status settle_options(const struct option *table, void *opts);

/* Makes settled options fit to be settled again, to the same values. */
void unsettle_options(const struct option *table, void *opts);

/* The place of `name` among the choices, in any letter case. `what` names the thing in the error. */
wick_status find_choice(const char *const *choices, const char *what, const char *name, int *place);

/* Copies a caller's struct of `given` bytes, from another version of wick.h perhaps, into this version's. */
wick_status copy_opts(void *to, size_t bytes, const void *from, size_t given);

/* The same for a struct that starts with `size_`, where 0 stands for this version's size. */
wick_status copy_sized_opts(void *to, size_t bytes, const void *from);
