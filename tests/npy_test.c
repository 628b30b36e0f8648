/* NPY files, as numpy saves them and as they get damaged. */
#include "support.h"

#include "base/arrays.h"
#include "base/random.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

static const char *npy(int version, const char *dtype, bool fortran, const char *shape, const void *values,
                       size_t bytes) {
    char *header =
        host_format("{'descr': %s, 'fortran_order': %s, 'shape': %s, }  \n", dtype, fortran ? "True" : "False", shape);
    FILE *file = fopen(scratch_path("a.npy"), "w");
    fprintf(file, "\x93NUMPY%c%c", version, 0);
    fwrite(&(uint32_t){(uint32_t)strlen(header)}, version == 1 ? 2 : 4, 1, file);
    fputs(header, file);
    fwrite(values, 1, bytes, file);
    fclose(file);
    free(header);
    return scratch_path("a.npy");
}

static void assert_reads(const char *path, wick_array want) {
    wick_arrays *got = wick_read_npy(path);
    assert_made(got);
    const wick_array *array = wick_arrays_find(got, "npy");
    assert_int_equal(array->type, want.type);
    assert_true(same_shape(array->shape, want.shape));
    assert_memory_equal(array->values, want.values, wick_elements(want.shape) * dtype_bytes(want.type));
    wick_arrays_free(got);
}

static void files_that_numpy_saved(void **state) {
    (void)state;
    uint8_t bytes[24];
    int32_t wholes[24];
    for (int i = 0; i < 24; i++) wholes[i] = (bytes[i] = (uint8_t)i) - 5;
    assert_reads(WICK_SOURCE "/tests/fuzz/seeds/bytes.npy", WICK_ARRAY("", bytes, 2, 3, 4));
    assert_reads(WICK_SOURCE "/tests/fuzz/seeds/fortran.npy", WICK_ARRAY("", wholes, 2, 3, 4));
}

static void every_dtype_in_both_byte_orders(void **state) {
    (void)state;
    const struct {
        const char *code;
        const void *stored;
        wick_array want;
    } types[] = {
        {"b1", (bool[]){true, false, true}, WICK_ARRAY("", ((float[]){1, 0, 1}), 3)},
        {"u1", (uint8_t[]){0, 7, 255}, WICK_ARRAY("", ((uint8_t[]){0, 7, 255}), 3)},
        {"i1", (int8_t[]){-128, 7, 127}, WICK_ARRAY("", ((int32_t[]){-128, 7, 127}), 3)},
        {"u2", (uint16_t[]){0, 258, 65535}, WICK_ARRAY("", ((int32_t[]){0, 258, 65535}), 3)},
        {"i2", (int16_t[]){-300, 0, 258}, WICK_ARRAY("", ((int32_t[]){-300, 0, 258}), 3)},
        {"u4", (uint32_t[]){0, 258, INT32_MAX}, WICK_ARRAY("", ((int32_t[]){0, 258, INT32_MAX}), 3)},
        {"i4", (int32_t[]){INT32_MIN, -1, 258}, WICK_ARRAY("", ((int32_t[]){INT32_MIN, -1, 258}), 3)},
        {"u8", (uint64_t[]){0, 258, INT32_MAX}, WICK_ARRAY("", ((int32_t[]){0, 258, INT32_MAX}), 3)},
        {"i8", (int64_t[]){INT32_MIN, -1, 258}, WICK_ARRAY("", ((int32_t[]){INT32_MIN, -1, 258}), 3)},
        {"f2", (uint16_t[]){0xc100, 0x0003, 0x7c00}, WICK_ARRAY("", ((float[]){-2.5F, 0x3p-24F, INFINITY}), 3)},
        {"f4", (float[]){-2.5F, 0.1F, 1e30F}, WICK_ARRAY("", ((float[]){-2.5F, 0.1F, 1e30F}), 3)},
        {"f8", (double[]){-2.5, 0.1, 1e30}, WICK_ARRAY("", ((float[]){-2.5F, 0.1F, 1e30F}), 3)},
    };
    for (int i = 0; i < 2 * COUNT_OF(types); i++) {
        const uint8_t *stored = types[i / 2].stored;
        int width = types[i / 2].code[1] - '0', flip = i % 2 ? width - 1 : 0;
        uint8_t bytes[3 * 8];
        for (int at = 0; at < 3 * width; at++) bytes[at] = stored[at ^ flip];
        char *dtype = host_format("'%c%s'", width == 1 ? '|' : "<>"[i % 2], types[i / 2].code);
        assert_reads(npy(1 + i % 3, dtype, false, "(3,)", bytes, 3 * width), types[i / 2].want);
        free(dtype);
    }
    assert_reads(npy(1, "'<f4'", false, "()", &(float){2}, 4), (wick_array){.values = &(float){2}});
    assert_reads(npy(1, "'<f4'", true, "(0L, 3L)", "", 0), WICK_ARRAY("", &(float){0}, 0, 3));
}

static void fortran_order_of_any_shape(void **state) {
    (void)state;
    enum { MOST = 30 };
    static int32_t stored[MOST * MOST * MOST], want[MOST * MOST * MOST];
    for (int round = 0; round < 20; round++) {
        int a = 1 + random_below(round, 0, MOST), b = 1 + random_below(round, 1, MOST);
        int c = 1 + random_below(round, 2, MOST);
        for (int i = 0; i < a * b * c; i++) stored[i / (b * c) + a * (i / c % b + b * (i % c))] = want[i] = i;
        char *shape = host_format("(%d, %d, %d)", a, b, c);
        assert_reads(npy(1, "'<i4'", true, shape, stored, sizeof(int32_t) * a * b * c), WICK_ARRAY("", want, a, b, c));
        free(shape);
    }
}

static void what_cannot_be_read_is_named(void **state) {
    (void)state;
    const char *dtypes[] = {"'|O'", "'<c8'", "'<U3'", "'<f16'", "'<M8[ns]'", "[('a', '<f4')]", "'<1 '", "'< u'"};
    for (int i = 0; i < COUNT_OF(dtypes); i++)
        assert_refused(!wick_read_npy(npy(1, dtypes[i], false, "(1,)", "12345678", 8)), "a.npy", "its dtype is not");
    assert_refused(!wick_read_npy(npy(1, "'<u4'", false, "(2,)", (uint32_t[]){1, 1U << 31}, 8)), "place 1", "32 bits");
    assert_refused(!wick_read_npy(npy(1, "'<u8'", false, "(1,)", &(uint64_t){UINT64_MAX}, 8)), "32 bits");
    assert_refused(!wick_read_npy(npy(1, "'|u1'", false, "(3,)", "12", 2)), "truncated", "[3]", "2 bytes follow");
    assert_refused(!wick_read_npy(npy(1, "'|u1'", false, "(1,)", "12", 2)), "too long");
    assert_refused(!wick_read_npy(npy(1, "'|u1'", false, "(-1,)", "", 0)), "no shape");
    assert_refused(!wick_read_npy(npy(4, "'|u1'", false, "(1,)", "1", 1)), "version 4");
    write_file(scratch_path("a.npz"), "PK\3\4", 4);
    assert_refused(!wick_read_npy(scratch_path("a.npz")), "unzip");

    const char *path = npy(2, "'>i2'", true, "(2, 2)", "12345678", 8);
    size_t size;
    free(read_file(path, &size));
    while (size-- > 0) {
        assert_int_equal(truncate(path, (off_t)size), 0);
        assert_refused(!wick_read_npy(path), "a.npy: it is");
    }
}

static void what_is_past_the_limits_is_refused(void **state) {
    (void)state;
    assert_refused(!wick_read_npy(npy(1, "'|u1'", false, "(1, 1, 1, 1, 1, 1, 1, 1, 1)", "1", 1)), "more than 8 axes");
    assert_refused(!wick_read_npy(npy(1, "'|u1'", false, "(2147483648,)", "", 0)), "2^31 - 1");
    assert_refused(!wick_read_npy(npy(1, "'<f8'", false, "(2000000000, 2000000000, 2000000000)", "", 0)), "truncated");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(files_that_numpy_saved),
        cmocka_unit_test(every_dtype_in_both_byte_orders),
        cmocka_unit_test(fortran_order_of_any_shape),
        cmocka_unit_test(what_cannot_be_read_is_named),
        cmocka_unit_test(what_is_past_the_limits_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
