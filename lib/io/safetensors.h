/* The safetensors format: eight bytes that give the length of a JSON header, the header, and the tensors' bytes. */
#pragma once

#include "base/arrays.h"
#include "base/json.h"

/* Reads an open file of `bytes` bytes. Unless `metadata` is NULL it gets the header's object of strings, or NULL if
 * there is none. The errors do not name the file. */
wick_status read_safetensors(FILE *file, size_t bytes, wick_arrays **arrays, json_t **metadata);

/* `metadata` may be NULL. */
wick_status write_safetensors(const char *path, const wick_array *arrays, int count, json_t *metadata);
