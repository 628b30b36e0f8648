/* wick-classify, on a model whose scores are the scaled channels of its one pixel. */
#include "harness.h"

static const char BGR[] = "{\"channels\": [2, 1, 0], \"black\": [-1, 0, 0], \"white\": [1, 255, 1]}";

static void write_model(const char *classes, const char *scaling) {
    wick_device *device = wick_open(NULL);
    wick_model *model = wick_model_new(device, NULL);
    wick_output(model, wick_flatten(model, wick_input(model, "image", WICK_F32, WICK_SHAPE(1, 1, 3))));
    assert_int_equal(wick_compile(model), WICK_OK);
    if (classes) assert_int_equal(wick_set_text(model, "classes", classes), WICK_OK);
    if (scaling) assert_int_equal(wick_set_text(model, "scaling", scaling), WICK_OK);
    assert_int_equal(wick_save(model, "model"), WICK_OK);
    wick_model_free(model);
    wick_close(device);

    const uint8_t orange[] = {255, 102, 0, 255, 102, 0}, blue[] = {0, 0, 255};
    assert_int_equal(wick_write_png("orange.png", &WICK_ARRAY("", orange, 1, 2, 3)), WICK_OK);
    assert_int_equal(wick_write_png("deep blue.png", &WICK_ARRAY("", blue, 1, 1, 3)), WICK_OK);
}

static void scales_and_names_as_the_file_says(void **state) {
    (void)state;
    write_model("blue\ngreen\nréd", BGR);
    succeeds("wick-classify model orange.png 'deep blue.png'");
    assert_printed("orange.png\n  102.0000  green\n   1.0000  réd\n  -1.0000  blue\ndeep blue.png\n   1.0000  blue\n");
}

static void does_without_the_texts(void **state) {
    (void)state;
    write_model(NULL, NULL);
    succeeds("wick-classify model orange.png 'deep blue.png' --top 2");
    assert_printed("   1.0000  class 0\n   0.4000  class 1\ndeep");
    assert_said("0 to 1");
}

static void answers_each_line_and_goes_on_after_a_bad_one(void **state) {
    (void)state;
    write_model("blue\ngreen\nred\n", BGR);
    write_text("paths", "orange.png\r\n\nabsent.png\ndeep blue.png");
    fails("absent.png", "wick-classify model --json --top 1 <paths");
    assert_int_equal(printed_lines(), 3);
    assert_true(json_is_null(printed(1, "top")));
    assert_string_equal(json_string_value(json_object_get(json_array_get(printed(2, "top"), 0), "name")), "blue");
}

static void refuses_a_model_that_does_not_fit(void **state) {
    (void)state;
    write_model("one\ntwo\n", BGR);
    fails("fewer names", "wick-classify model orange.png");
    write_model("1\n2\n3\n4\n", BGR);
    fails("more names", "wick-classify model orange.png");
    write_model(NULL, "{\"channels\": [0, 1, 3], \"black\": [0, 0, 0], \"white\": [1, 1, 1]}");
    fails("scaling", "wick-classify model orange.png");
    write_model(NULL, "not JSON");
    fails("scaling", "wick-classify model orange.png");
    fails("not a model of images", "wick-classify $SOURCE/bench/models/tickets.json orange.png");
    fails("not a classifier", "wick-classify $SOURCE/bench/models/denoise.json orange.png");
    is_wrong_usage("MODEL", "wick-classify");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        PROGRAM_TEST(scales_and_names_as_the_file_says),
        PROGRAM_TEST(does_without_the_texts),
        PROGRAM_TEST(answers_each_line_and_goes_on_after_a_bad_one),
        PROGRAM_TEST(refuses_a_model_that_does_not_fit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
