#include "base/option.h"

#include <float.h>
#include <math.h>
#include <string.h>
#include <strings.h>

/* The smallest normal float stands for zero. Minus zero would do too, but not in a program built with -ffast-math. */
float wick_exactly(float value) {
    return value == 0 ? FLT_MIN : value;
}

const struct option *find_option(const struct option *table, const char *key) {
    for (; table->key; table++)
        if (strcmp(table->key, key) == 0) return table;
    return NULL;
}

static wick_status check_size(const struct option *option, int value, int most) {
    if (value == 0 && option->required) return fail(WICK_INVALID, "it needs `%s`, at least 1", option->key);
    if (value < 1 || value > most)
        return fail(WICK_INVALID, "`%s` is %d, and must be from 1 to %s", option->key, value,
                    count_phrase((size_t)most).text);
    return WICK_OK;
}

static wick_status settle_pair(const struct option *option, void *opts) {
    int *pair = option_in(option, opts);
    if (!pair[0] && !pair[1] && option->follows) memcpy(pair, option_in(option->follows, opts), 2 * sizeof *pair);
    if (!pair[0] && !pair[1] && !option->required) pair[0] = MAX((int)option->fallback, 1);
    if (!pair[1]) pair[1] = pair[0];
    TRY(check_size(option, pair[0], MAX_PAIR));
    return check_size(option, pair[1], MAX_PAIR);
}

static wick_status check_margins(const struct option *option, const int *margins) {
    for (int i = 0; i < 4; i++)
        if (margins[i] < 0 || margins[i] > MAX_PAIR)
            return fail(WICK_INVALID, "`%s` holds %d, and each must be from 0 to %s", option->key, margins[i],
                        count_phrase(MAX_PAIR).text);
    return WICK_OK;
}

static wick_status check_choice(const struct option *option, int value) {
    char list[MESSAGE_BYTES / 2] = "";
    for (int i = 0; option->choices[i]; i++) {
        if (i == value) return WICK_OK;
        list_item(list, sizeof list, option->choices[i]);
    }
    return fail(WICK_INVALID, "`%s` is %d, which is none of its choices: %s", option->key, value, list);
}

static wick_status check_shape(const struct option *option, wick_shape shape) {
    if (shape.rank < 0 || shape.rank >= WICK_MAX_RANK)
        return fail(WICK_INVALID, "`%s` has %d axes, and the limit is %d", option->key, shape.rank, WICK_MAX_RANK - 1);
    for (int i = 0; i < shape.rank; i++)
        if (shape.size[i] < 1 && shape.size[i] != WICK_ANY)
            return fail(WICK_INVALID, "`%s` is %s, and each size must be at least 1", option->key,
                        shape_phrase(shape).text);
    return WICK_OK;
}

static wick_status settle_float(const struct option *option, float *value) {
    bool is_fraction = option->kind == OPTION_FRACTION;
    *value = *value == 0 ? option->fallback : *value == wick_exactly(0) ? 0 : *value;
    if (option->kind == OPTION_NUMBER)
        return isfinite(*value) ? WICK_OK : fail(WICK_INVALID, "`%s` is %g, and must be finite", option->key, *value);
    if (*value >= 0 && *value < (is_fraction ? 1 : INFINITY)) return WICK_OK;
    return fail(WICK_INVALID, "`%s` is %g, and must be at least 0 and %s", option->key, *value,
                is_fraction ? "below 1" : "finite");
}

static wick_status settle(const struct option *option, void *opts) {
    void *value = option_in(option, opts);
    switch (option->kind) {
    case OPTION_COUNT:
        if (!*(int *)value && !option->required) *(int *)value = 1;
        return check_size(option, *(int *)value, MAX_COUNT);
    case OPTION_MARGINS: return check_margins(option, value);
    case OPTION_FUNCTION: return *(void **)value ? WICK_OK : fail(WICK_INVALID, "it needs `%s`", option->key);
    case OPTION_PAIR: return settle_pair(option, opts);
    case OPTION_CHOICE: return check_choice(option, *(int *)value);
    case OPTION_SHAPE: return check_shape(option, *(wick_shape *)value);
    case OPTION_NUMBER:
    case OPTION_AMOUNT:
    case OPTION_FRACTION: return settle_float(option, value);
    default: return WICK_OK;
    }
}

wick_status settle_options(const struct option *table, void *opts) {
    for (; table->key; table++) TRY(settle(table, opts));
    return WICK_OK;
}

void unsettle_options(const struct option *table, void *opts) {
    for (; table->key; table++) {
        float *value = option_in(table, opts);
        if (table->kind >= OPTION_NUMBER) *value = wick_exactly(*value);
    }
}

wick_status find_choice(const char *const *choices, const char *what, const char *name, int *place) {
    char list[MESSAGE_BYTES / 2] = "";
    for (int i = 0; choices[i]; i++) {
        if (strcasecmp(choices[i], name) == 0) {
            *place = i;
            return WICK_OK;
        }
        list_item(list, sizeof list, choices[i]);
    }
    return fail(WICK_INVALID, "unknown %s \"%.100s\"; the choices are %s", what, name, list);
}

wick_status copy_opts(void *to, size_t bytes, const void *from, size_t given) {
    memset(to, 0, bytes);
    if (!from) return WICK_OK;
    memcpy(to, from, MIN(bytes, given));
    if (given > bytes)
        return fail(WICK_INVALID, "the program was built for a newer wick than this one, %s", WICK_VERSION);
    return WICK_OK;
}

wick_status copy_sized_opts(void *to, size_t bytes, const void *from) {
    size_t given = from ? *(const size_t *)from : 0;
    return copy_opts(to, bytes, from, given ? given : bytes);
}
