/* What a fuzzer does with a file's bytes. Each target aborts if wick breaks a promise, and says whether it was read. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* wick_load(), on a saved model or a bare description. A small model then predicts and takes a step on the CPU. */
bool fuzz_load(const uint8_t *bytes, size_t count);

bool fuzz_safetensors(const uint8_t *bytes, size_t count);
bool fuzz_idx(const uint8_t *bytes, size_t count);
bool fuzz_npy(const uint8_t *bytes, size_t count);

/* After a mutation has changed a safetensors file's size, takes the change to be in its header, and mends the length
 * that says so. Otherwise few mutations would get past the first check. */
void mend_header_length(uint8_t *bytes, size_t old_count, size_t count);
