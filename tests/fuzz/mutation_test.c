/* A short, seeded run of the fuzzers' targets, which needs no libFuzzer. */
#include "support.h"
#include "targets.h"

#include "base/host.h"
#include "base/random.h"

#include <ctype.h>
#include <string.h>

enum { ROUNDS = 400, MOST_EDITS = 3 };

/* Half the edits change a digit, as that tends to leave a file readable. `bytes` has room for one more. */
static size_t edit(uint8_t *bytes, size_t count, uint64_t key) {
    size_t at = (size_t)random_below(key, 0, (int)count);
    switch (random_below(key, 1, 6)) {
    case 0: bytes[at] ^= 1 << random_below(key, 2, 8); return count;
    case 1: memmove(bytes + at + 1, bytes + at, count - at); return count + 1;
    case 2: memmove(bytes + at, bytes + at + 1, count - at - 1); return count - 1;
    default:
        while (at < count - 1 && !isdigit(bytes[at])) at++;
        bytes[at] = (uint8_t)('0' + random_below(key, 2, 10));
        return count;
    }
}

static void mutate(bool (*target)(const uint8_t *, size_t), const char *path) {
    size_t seed_count;
    char *seed = read_file(path, &seed_count);
    uint8_t *bytes = NEW(uint8_t, seed_count + MOST_EDITS);
    int read = 0;
    assert_true(target((uint8_t *)seed, seed_count));
    for (int round = 0; round < ROUNDS; round++) {
        size_t count = seed_count;
        memcpy(bytes, seed, count);
        for (int i = 0; i <= round % MOST_EDITS; i++) count = edit(bytes, count, random_bits(round, i));
        mend_header_length(bytes, seed_count, count);
        read += target(bytes, count);
    }
    assert_in_range(read, 1, ROUNDS - 1);
    free(bytes);
    free(seed);
}

static void descriptions(void **state) {
    (void)state;
    mutate(fuzz_load, WICK_SOURCE "/tests/fuzz/seeds/image.json");
    mutate(fuzz_load, WICK_SOURCE "/tests/fuzz/seeds/text.json");
    mutate(fuzz_load, WICK_SOURCE "/tests/fuzz/seeds/layers.json");
}

static void saved_models(void **state) {
    (void)state;
    mutate(fuzz_load, WICK_SOURCE "/tests/version1.safetensors");
    mutate(fuzz_safetensors, WICK_SOURCE "/tests/version1.safetensors");
}

static void idx_files(void **state) {
    (void)state;
    mutate(fuzz_idx, WICK_SOURCE "/tests/fuzz/seeds/images.idx");
    mutate(fuzz_idx, WICK_SOURCE "/tests/fuzz/seeds/images.idx.gz");
}

static void npy_files(void **state) {
    (void)state;
    mutate(fuzz_npy, WICK_SOURCE "/tests/fuzz/seeds/bytes.npy");
    mutate(fuzz_npy, WICK_SOURCE "/tests/fuzz/seeds/fortran.npy");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(descriptions), cmocka_unit_test(saved_models),
                                       cmocka_unit_test(idx_files), cmocka_unit_test(npy_files)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
