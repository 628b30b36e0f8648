/* wick-compress on small generated images, and its functions on their own. With the argument "gpu", on a card. */
#include "harness.h"

#include <stdlib.h>
#include <string.h>

#include "common/random.h"
#include "compress/functions.h"

#define SMALL "wick-compress --data data --filters 4 --threads 1 --json"
#define APPLY "wick-compress --load out/compress/model.safetensors --json --apply"

/* Waves of colour, which run another way in each image. */
static void write_photo(const char *path, int height, int width, uint64_t seed) {
    float *pixels = zeroed((size_t)height * width * 3, sizeof *pixels), *next = pixels;
    float down = 0.1F * random_fraction(&seed), across = 0.1F * random_fraction(&seed);
    for (int y = 0; y < height; y++)
        for (int x = 0; x < width; x++)
            for (int c = 0; c < 3; c++) *next++ = 0.5F + 0.4F * sinf(down * (float)y + across * (float)x + (float)c);
    assert_int_equal(wick_write_png(path, &WICK_ARRAY("photo", pixels, height, width, 3)), WICK_OK);
    free(pixels);
}

/* The second is the one that is held out. */
static void write_data(int side) {
    succeeds("mkdir data");
    write_photo("data/a.png", side, side, 1);
    write_photo("data/b.png", 75, 131, 2);
    write_photo("data/c.png", side, side, 3);
}

static double last(const char *key) {
    return printed_number(printed_lines() - 1, key);
}

static double psnr_between(const char *a_path, const char *b_path) {
    wick_arrays *a = or_exit(wick_read_image(a_path)), *b = or_exit(wick_read_image(b_path));
    assert_memory_equal(a->items->shape.size, b->items->shape.size, 4 * sizeof(int));
    size_t count = wick_elements(a->items->shape);
    double squares = 0;
    for (size_t i = 0; i < count; i++)
        squares += pow(((const uint8_t *)a->items->values)[i] - ((const uint8_t *)b->items->values)[i], 2);
    wick_arrays_free(a);
    wick_arrays_free(b);
    return 10 * log10(255.0 * 255 * (double)count / squares);
}

/* ---- The functions ---- */

static double loss_at(wick_model *m, const wick_data *data, const char *weight, float value) {
    wick_metrics metrics;
    assert_int_equal(wick_set_weights(m, &WICK_ARRAY(weight, &value, 1), 1), WICK_OK);
    wick_arrays_free(or_exit(wick_gradients(m, &metrics, data)));
    return metrics.loss;
}

static void check_slopes(wick_device *device, const wick_function *function, const float at[3]) {
    static const char *const names[] = {"a", "b", "c"}, *const weights[] = {"a/value", "b/value", "c/value"};
    wick_model *m = wick_model_new(device, NULL);
    wick_apply_opts opts = {.size_ = sizeof opts, .function = function, .constant = 0.7F};
    for (int i = 0; i < 3 && i < function->input_count; i++)
        opts.inputs[i] = wick_parameter(m, .name = names[i], .shape = WICK_SHAPE(1), .value = at[i]);
    wick_node zero = wick_input(m, "zero", WICK_F32, WICK_SHAPE(1));
    wick_output(m, wick_add(m, wick_apply_with(m, &opts), zero), .loss = WICK_MEAN);
    assert_int_equal(wick_compile(m), WICK_OK);

    wick_data data = {.x = {WICK_ARRAY("zero", (float[]){0}, 1)}};
    wick_arrays *gradients = or_exit(wick_gradients(m, NULL, &data));
    for (int i = 0; i < 3 && i < function->input_count; i++) {
        double slope = *(const float *)wick_arrays_find(gradients, weights[i])->values;
        double rise = loss_at(m, &data, weights[i], at[i] + 0.005F) - loss_at(m, &data, weights[i], at[i] - 0.005F);
        if (!(fabs(rise / 0.01 - slope) <= 1e-4 + 2e-3 * fabs(slope)))
            fail_msg("%s has the slope %g by x[%d], and says %g", function->name, rise / 0.01, i, slope);
        loss_at(m, &data, weights[i], at[i]);
    }
    wick_arrays_free(gradients);
    wick_model_free(m);
}

static void each_function_knows_its_slopes(void **state) {
    (void)state;
    wick_device *device = wick_open(NULL);
    for (const wick_function *const *function = codec_functions; *function; function++) {
        check_slopes(device, *function, (float[]){0.8F, 0.3F, 1.5F});
        check_slopes(device, *function, (float[]){-0.2F, 0.9F, -0.4F});
    }
    wick_close(device);
}

/* If they came to more, the rate would be one that no coder can reach. */
static void the_chances_of_all_codes_add_up_to_one(void **state) {
    (void)state;
    enum { CODES = 601 };
    float values[CODES];
    for (int i = 0; i < CODES; i++) values[i] = (float)i - 300.3F;
    wick_device *device = wick_open(NULL);
    wick_model *m = wick_model_new(device, NULL);
    wick_node code = wick_apply(m, quantize, wick_input(m, "x", WICK_F32, WICK_SHAPE(1)));
    wick_node narrow = wick_apply(m, logistic_chance, code, wick_parameter(m, .value = -6));
    wick_node wide = wick_apply(m, logistic_chance, code, wick_parameter(m, .value = 3));
    wick_output(m, wick_apply(m, mixture_bits, narrow, wide, wick_parameter(m, .value = 0.5F), .constant = 1));
    assert_int_equal(wick_compile(m), WICK_OK);

    wick_arrays *bits = or_exit(wick_predict(m, &(wick_data){.x = {WICK_ARRAY("x", values, CODES)}}));
    double sum = 0;
    for (int i = 0; i < CODES; i++) sum += exp2f(-((const float *)bits->items->values)[i]);
    assert_float_equal(sum, 1, 1e-5);
    wick_arrays_free(bits);
    wick_model_free(m);
    wick_close(device);
}

/* ---- The program ---- */

static void rate_and_quality_rise_with_lambda(void **state) {
    (void)state;
    write_data(320);
    succeeds(SMALL " --epochs 20 --batch-size 1 --lambda 0.1");
    double bpp = last("bpp"), psnr = last("psnr");
    assert_true(psnr > 18);
    assert_string_equal(json_string_value(printed(20, "input")), "data/b.png");
    assert_float_equal(psnr, psnr_between("data/b.png", json_string_value(printed(20, "output"))), 1e-4);

    succeeds(SMALL " --epochs 20 --batch-size 1 --lambda 0.00001 --out low");
    assert_true(last("bpp") < bpp / 2 && last("psnr") < psnr - 1);
}

/* A held-out photo of a patch's size is the whole of the validation. */
static void the_reported_rate_is_that_of_the_loss(void **state) {
    (void)state;
    write_data(128);
    write_photo("data/b.png", 128, 128, 2);
    succeeds(SMALL " --epochs 1 --tile 48");
    assert_float_equal(last("bpp"), printed_number(0, "val_rate_loss"), 1e-6);
    succeeds("cd out/compress && ls model.safetensors history.csv loss.svg");
}

static void tiles_change_nothing_at_any_size(void **state) {
    (void)state;
    write_data(128);
    succeeds(SMALL " --epochs 1");
    int sizes[][2] = {{1, 1}, {150, 17}, {16, 208}, {129, 161}};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        write_photo("photo.png", sizes[i][0], sizes[i][1], i);
        succeeds(APPLY " photo.png --tile 2147483647 --out whole --kernels plain");
        double bpp = last("bpp");
        succeeds(APPLY " photo.png --tile 20 --out tiles --kernels plain");
        assert_float_equal(last("bpp"), bpp, 1e-6 * bpp);
        assert_float_equal(last("psnr"), psnr_between("photo.png", json_string_value(printed(0, "output"))), 1e-4);
        succeeds("cmp whole/*.png tiles/*.png");
    }
}

static void a_model_keeps_its_lambda_until_it_is_given_another(void **state) {
    (void)state;
    write_data(128);
    succeeds(SMALL " --epochs 1 --lambda 1 --out first");
    succeeds(SMALL " --epochs 1 --load first/model.safetensors");
    double distortion = printed_number(0, "distortion_loss");
    succeeds(SMALL " --epochs 1 --load first/model.safetensors --lambda 0.5");
    assert_float_equal(printed_number(0, "distortion_loss"), distortion / 2, 1e-5 * distortion);
}

static void bad_input_is_named(void **state) {
    (void)state;
    is_wrong_usage("--lambda takes", "wick-compress --lambda 0");
    is_wrong_usage("--load MODEL", "wick-compress --apply photo.png");
    is_wrong_usage("needs --data", "wick-compress data");
    fails("mate-backgrounds", SMALL);
    write_data(128);
    fails("not one of wick-compress", SMALL " --load \"$SOURCE\"/bench/models/denoise.json");

    succeeds("truncate -s 100 data/a.png && " SMALL " --epochs 1");
    assert_said("left out: ");
    fails("data/a.png", APPLY " data/a.png data/b.png");
    assert_int_equal(last("photos"), 1);
    write_photo("large.png", 512, 512, 4);
    fails("smaller --tile", APPLY " large.png --memory-limit 4M");
    succeeds(APPLY " large.png --memory-limit 4M --tile 64");
    succeeds("cp data/b.png b.png && " APPLY " data/b.png --out data && cmp b.png data/b.png && rm data/b-2.png");
    fails("at least two photos", "rm data/c.png; " SMALL);
}

static void the_card_agrees_with_the_cpu(void **state) {
    (void)state;
    write_data(128);
    succeeds(SMALL " --epochs 1 --device cpu --out cpu");
    double loss = printed_number(0, "loss"), bpp = last("bpp"), psnr = last("psnr");
    succeeds("WICK_PRECISION=f32 " SMALL " --epochs 1 --device gpu");
    assert_said("gpu:0");
    assert_float_equal(printed_number(0, "loss"), loss, 1e-4 * loss);
    assert_float_equal(last("bpp"), bpp, 1e-2 * bpp); /* a value near a half may round the other way */
    assert_float_equal(last("psnr"), psnr, 0.01);
}

int main(int argc, char **argv) {
    const struct CMUnitTest on_card[] = {PROGRAM_TEST(the_card_agrees_with_the_cpu)};
    const struct CMUnitTest on_cpu[] = {
        PROGRAM_TEST(each_function_knows_its_slopes),
        PROGRAM_TEST(the_chances_of_all_codes_add_up_to_one),
        PROGRAM_TEST(rate_and_quality_rise_with_lambda),
        PROGRAM_TEST(the_reported_rate_is_that_of_the_loss),
        PROGRAM_TEST(tiles_change_nothing_at_any_size),
        PROGRAM_TEST(a_model_keeps_its_lambda_until_it_is_given_another),
        PROGRAM_TEST(bad_input_is_named),
    };
    if (argc > 1 && strcmp(argv[1], "gpu") == 0) return cmocka_run_group_tests(on_card, NULL, NULL);
    return cmocka_run_group_tests(on_cpu, NULL, NULL);
}
