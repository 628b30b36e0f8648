/* A truncated, damaged or inconsistent file is refused, with its path and its fault. */
#include "support.h"

#include "base/arrays.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

#define SEEDS WICK_SOURCE "/tests/fuzz/seeds/"

static wick_device *device;

static bool load_fails(const char *path) {
    wick_model *model = wick_load(device, path, NULL);
    wick_model_free(model);
    return !model;
}

static bool failed(wick_arrays *arrays) {
    bool is_null = !arrays;
    wick_arrays_free(arrays);
    return is_null;
}

static bool tensors_fail(const char *path) {
    return failed(wick_read_safetensors(path));
}

static bool idx_fails(const char *path) {
    return failed(wick_read_idx(path));
}

static void assert_bad(bool (*fails)(const char *), const char *path, const char *words) {
    assert_refused(fails(path), path, words);
    assert_int_equal(wick_error_status(), WICK_BAD_FILE);
}

/* A file of under four bytes is too short to tell what it was. */
static void assert_every_cut_is_bad(bool (*fails)(const char *), const char *source) {
    size_t count;
    char *bytes = read_file(source, &count);
    const char *path = scratch_path("cut");
    write_file(path, bytes, count);
    free(bytes);
    assert_false(fails(path));
    while (count--) {
        assert_int_equal(truncate(path, (off_t)count), 0);
        assert_bad(fails, path, count < 4 ? "it " : "truncated");
    }
}

static void truncation_at_every_length(void **state) {
    (void)state;
    assert_every_cut_is_bad(load_fails, WICK_SOURCE "/tests/version1.safetensors");
    assert_every_cut_is_bad(tensors_fail, WICK_SOURCE "/tests/version1.safetensors");
    assert_every_cut_is_bad(idx_fails, SEEDS "images.idx");
    assert_every_cut_is_bad(idx_fails, SEEDS "images.idx.gz");
}

static void paths_that_hold_no_file(void **state) {
    bool (*const readers[])(const char *) = {load_fails, tensors_fail, idx_fails};
    (void)state;
    for (int i = 0; i < COUNT_OF(readers); i++) {
        assert_bad(readers[i], scratch_path("absent"), "cannot read");
        assert_bad(readers[i], scratch_path(""), "a folder");
        assert_refused(readers[i](NULL), "empty");
    }
}

/* A copy of the file in which the first `old` is `new`. In both, ' stands for " and ` for \". */
static const char *edited(const char *source, const char *old, const char *new) {
    char texts[2][128] = {0};
    for (int i = 0; i < 2; i++)
        for (const char *next = i ? new : old; *next; next++) {
            char *end = strchr(texts[i], '\0');
            if (*next == '`') *end++ = '\\';
            *end = (char)(strchr("'`", *next) ? '"' : *next);
        }
    size_t count, old_length = strlen(texts[0]), new_length = strlen(texts[1]);
    char *bytes = read_file(source, &count), *at = memmem(bytes, count, texts[0], old_length);
    if (!at) fail_msg("%s is not in %s", texts[0], source);
    if (*bytes != '{' || !bytes[7]) *(uint64_t *)bytes += new_length - old_length;

    const char *path = scratch_path("edited");
    FILE *file = fopen(path, "wb");
    fwrite(bytes, 1, (size_t)(at - bytes), file);
    fputs(texts[1], file);
    fwrite(at + old_length, 1, count - (size_t)(at - bytes) - old_length, file);
    fclose(file);
    free(bytes);
    return path;
}

static void faults_in_a_description(void **state) {
    static const char *const cases[][3] = {
        {"'wick': 1", "'wick': 2", "version 2 of the format"},
        {"'wick': 1,", "", "no `wick` version"},
        {"'wick': 1", "'wick': 1, 'wick': 1", "duplicate"},
        {"'wick': 1", "'wick': 1, 'metrics': []", "unknown key \"metrics\""},
        {"'flatten'}", "'flatten',}", "line 7"},
        {"'flatten'", "'gru'", "layer \"e\": unknown layer type \"gru\"; the choices are input, dense"},
        {"'units': 4", "'unit': 4", "layer \"d\" (lstm): unknown key \"unit\"; the keys are name, type, inputs, units"},
        {", 'units': 4", "", "it needs `units`"},
        {"'units': 4", "'units': 0", "`units` must be a whole number"},
        {"'units': 4", "'units': 4.5", "`units` must be a whole number"},
        {"'units': 4", "'units': '4'", "`units` must be a whole number"},
        {"'units': 4", "'units': 4294967300", "`units` must be a whole number"},
        {"'mask_zero': true", "'mask_zero': 1", "true or false"},
        {"[null]", "[-1]", "`shape` must be"},
        {"'sigmoid'", "'swish'", "unknown activation \"swish\""},
        {"'name': 'e', ", "", "layer 6: it needs a `name`"},
        {"'name': 'e'", "'name': 'a'", "has that name already"},
        {"['a', 'b']", "['a', 'd']", "no layer before it is named \"d\""},
        {"['a', 'b']", "['a']", "two or more"},
        {"'flatten'", "'flatten', 'inputs': ['a', 'b']", "2 inputs, and takes 1"},
        {"'c', 'loss'", "'q', 'loss'", "the output \"q\""},
        {"'mse'", "'huber'", "unknown loss \"huber\""},
        {"'adam'", "'lion'", "the optimizer: unknown type \"lion\""},
        {"'beta1'", "'rho'", "the optimizer: unknown key \"rho\""},
        {"0.8", "1.5", "`beta1` is 1.5"},
    };
    (void)state;
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_bad(load_fails, edited(SEEDS "text.json", cases[i][0], cases[i][1]), cases[i][2]);
    assert_false(load_fails(edited(SEEDS "text.json", "'units': 4", "'units': 4, 'inputs': null, 'frozen': null")));
    assert_false(load_fails(edited(SEEDS "text.json", "{", "\xEF\xBB\xBF{")));
}

static void faults_in_a_saved_model(void **state) {
    static const char *const cases[][3] = {
        {"'wick':", "'other':", "no model"},
        {"`vocabulary`:4", "`vocabulary`:200000000", "the shape [4, 2], but its layer needs [200000000, 2]"},
        {"'class/bias'", "'class/bios'", "lacks the tensor \"class/bias\""},
        {"`activation`:`relu`", "`no_bias`:true", "the tensor \"conv2d/bias\", which is no weight"},
        {"'class/bias':{'dtype':'F32'", "'class/bias':{'dtype':'I32'", "\"class/bias\" must be float32"},
        {"'train/class/bias/mean'", "'train/other'", "lacks the tensor \"train/class/bias/mean\""},
        {"'train/steps':'10'", "'train/steps':'-1'", "\"train/steps\""},
        {"'train/steps':'10'", "'train/steps':10", "\"train/steps\" is not a string"},
        {"'train/seed'", "'train/other'", "\"train/seed\" is missing"},
    };
    const char *source = WICK_SOURCE "/tests/version1.safetensors";
    (void)state;
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_bad(load_fails, edited(source, cases[i][0], cases[i][1]), cases[i][2]);

    size_t count;
    char *bytes = read_file(source, &count);
    memcpy(bytes + 8 + *(uint64_t *)bytes, &(float){NAN}, sizeof(float));
    write_file(scratch_path("nan"), bytes, count);
    assert_bad(load_fails, scratch_path("nan"), "nan at element 0");
    free(bytes);
}

static void faults_in_tensors(void **state) {
    static const char *const cases[][3] = {
        {"'F32'", "'BF16'", "its type is BF16"},
        {"'shape':[4]", "'shape':[5]", "16 bytes, which is not [5] of F32"},
        {"'shape':[4]", "'shape':[-4]", "whole numbers from 0"},
        {"'shape':[4]", "'shape':[1,1,1,1,1,1,1,1,4]", "9 axes"},
        {"'shape':[4]", "'shape':[1073741824,1073741824,16]", "which is not"},
        {"[0,16]", "[16,0]", "in order"},
        {"[16,32]", "[8,24]", "\"b\" overlaps"},
        {"[16,32]", "[20,36]", "\"b\" has a gap"},
        {"[2,2],'data_offsets':[16,32]", "[2],'data_offsets':[16,24]", "too long"},
        {"'b'", "'a'", "duplicate"},
        {"{", "{'__metadata__':1,", "metadata"},
        {"'I32','shape':[2,2]", "'I64','shape':[2]", "4294967296, which does not fit 32 bits"},
    };
    const double reals[] = {0.5, -3};
    wick_array arrays[] = {{"a", reals, WICK_F32, {1, {4}}, 0}, WICK_ARRAY("b", ((int32_t[]){7, 0, 0, 1}), 2, 2)};
    (void)state;
    assert_ok(wick_write_safetensors(scratch_path("two"), arrays, 2));
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_bad(tensors_fail, edited(scratch_path("two"), cases[i][0], cases[i][1]), cases[i][2]);

    wick_arrays *read = wick_read_safetensors(edited(scratch_path("two"), "'F32','shape':[4]", "'F64','shape':[2]"));
    assert_made(read);
    assert_memory_equal(read->items[0].values, ((float[]){0.5F, -3}), 2 * sizeof(float));
    wick_arrays_free(read);
}

static void idx_files(void **state) {
    static const struct {
        const char *source;
        int place, value;
        const char *words;
    } cases[] = {
        {SEEDS "images.idx", 0, 1, "not an IDX file"}, {SEEDS "images.idx", 2, 13, "IDX type 13"},
        {SEEDS "images.idx", 3, 9, "9 axes"},          {SEEDS "images.idx", 4, 0x80, "2^31 - 1"},
        {SEEDS "images.idx", 4, 0x7F, "cannot hold"},  {SEEDS "images.idx", 7, 3, "longer than the [3, 3, 2]"},
        {SEEDS "images.idx.gz", 30, 0x55, "gzip"},
    };
    (void)state;
    for (int i = 0; i < COUNT_OF(cases); i++) {
        wick_arrays *whole = wick_read_idx(cases[i].source);
        assert_made(whole);
        assert_true(same_shape(whole->items->shape, WICK_SHAPE(4, 3, 2)));
        for (int k = 0; k < 24; k++) assert_int_equal(((const uint8_t *)whole->items->values)[k], k);
        wick_arrays_free(whole);

        size_t count;
        char *bytes = read_file(cases[i].source, &count);
        bytes[cases[i].place] = (char)cases[i].value;
        write_file(scratch_path("idx"), bytes, count);
        assert_bad(idx_fails, scratch_path("idx"), cases[i].words);
        free(bytes);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(truncation_at_every_length), cmocka_unit_test(paths_that_hold_no_file),
        cmocka_unit_test(faults_in_a_description),    cmocka_unit_test(faults_in_a_saved_model),
        cmocka_unit_test(faults_in_tensors),          cmocka_unit_test(idx_files),
    };
    device = open_device((wick_device_opts){.name = "cpu"});
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    wick_close(device);
    return failed;
}
