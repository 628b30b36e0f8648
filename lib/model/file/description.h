/* A model's JSON description, as docs/model-format.md sets it out. The option tables drive both directions. */
#pragma once

#include "base/json.h"
#include "model/model.h"

enum { FORMAT_VERSION = 1 };

/* Builds and compiles an empty model. */
wick_status read_description(wick_model *model, const char *text, size_t bytes);

/* The caller frees the text. */
wick_status write_description(const wick_model *model, char **text);
