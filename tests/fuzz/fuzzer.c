/* libFuzzer's way in to one of the targets, which FUZZ_TARGET names. */
#include "targets.h"

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t count, size_t room);

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t count, size_t room, unsigned seed) {
    size_t mutated = LLVMFuzzerMutate(bytes, count, room);
    if (seed % 4) mend_header_length(bytes, count, mutated);
    return mutated;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count) {
    FUZZ_TARGET(bytes, count);
    return 0;
}
