/* Jansson, with its failures turned into wick's. */
#pragma once

#include "base/error.h"

#include <jansson.h>

/* Parses JSON text that has no key twice. `what` names it in an error. */
wick_status parse_json(const char *text, size_t bytes, const char *what, json_t **json);

/* The failure of a Jansson call that can only have run out of memory. */
wick_status json_failure(void);

/* Compact text, which the caller frees. */
wick_status print_json(const json_t *json, char **text);

/* An array of sizes, with null for WICK_ANY; or NULL. */
json_t *sizes_json(const int *sizes, int count);
