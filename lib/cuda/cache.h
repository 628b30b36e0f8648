/* What is slow to work out is kept on disk, under a hash of all that it depends on. Losing it only costs time, so none
 * of this can fail: a file that is missing, damaged or cannot be written is a miss. */
#pragma once

#include "base/host.h"

/* Adds to a hash, which starts at 0. */
uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t count);
uint64_t hash_text(uint64_t hash, const char *text);

/* The content, which the caller frees, or NULL. A NULL `folder` is no cache. */
void *cache_read(const char *folder, uint64_t key, size_t *bytes);
void cache_write(const char *folder, uint64_t key, const void *content, size_t bytes);
