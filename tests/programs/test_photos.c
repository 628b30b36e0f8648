/* wick-denoise on folders of photos and on NPY files, and --apply. */
#include "harness.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/random.h"

#define MODEL "out/denoise/model.safetensors"
#define APPLY "wick-denoise --load " MODEL " --apply "

/* Random pixels, so that every pixel that the model sees makes a difference. */
static void write_photo(const char *path, int height, int width, int channels) {
    size_t count = (size_t)height * width * channels;
    uint8_t *pixels = zeroed(count, 1);
    uint64_t random = count;
    for (size_t i = 0; i < count; i++) pixels[i] = (uint8_t)random_below(&random, 256);
    assert_int_equal(wick_write_png(path, &WICK_ARRAY("", pixels, height, width, channels)), WICK_OK);
    free(pixels);
}

static void write_photos(int channels) {
    succeeds("mkdir -p photos/holiday");
    write_photo("photos/a.png", 50, 75, 1);
    write_photo("photos/b.PNG", 49, 48, channels);
    write_photo("photos/holiday/c.png", 5, 1, channels);
}

static void make_model(int channels) {
    write_photos(channels);
    succeeds("wick-denoise --data photos --epochs 1");
}

static void a_folder_of_mixed_photos_is_learnt_from(void **state) {
    (void)state;
    write_photos(3);
    succeeds("cd photos; head -c 99 a.png >a-cut.png; touch Thumbs.db ._a.png");
    succeeds("wick-denoise --data photos --epochs 3 --json");
    assert_said("left out: photos/a-cut.png: it is");
    assert_said("3 colour patches to learn from and 1 held out, from 3 images");
    assert_true(printed_number(2, "val_loss") > 0);
    succeeds("ls out/denoise | xargs");
    assert_printed("denoised.png history.csv loss.svg model.safetensors\n");

    write_photos(1);
    succeeds("mkdir scratch; TMPDIR=scratch wick-denoise --data photos --epochs 1; rmdir scratch");
    assert_said("3 grey patches");
    succeeds("wick-denoise --data photos/holiday --epochs 1");
    assert_said("from 1 image, so the validation loss flatters");

    fails("cannot keep the patches in nowhere", "TMPDIR=nowhere wick-denoise --data photos");
    fails("none of the images in photos/holiday", "echo >photos/holiday/c.png; wick-denoise --data photos/holiday");
    fails("there is no JPEG", "mkdir empty; wick-denoise --data empty");
    is_wrong_usage("needs --data before it", "wick-denoise photos");
}

static void a_resumed_run_has_the_same_bits(void **state) {
    (void)state;
    write_photos(3);
    succeeds("wick-denoise --data photos --batch-size 2 --seed 5 --epochs 3 --out whole");
    for (int epochs = 1; epochs <= 3; epochs += 2)
        succeeds("wick-denoise --data photos --batch-size 2 --seed 5 --epochs %d --resume --out photos/a", epochs);
    succeeds("cmp whole/model.safetensors photos/a/model.safetensors && cmp whole/denoised.png photos/a/denoised.png");

    /* The closed pipe kills it soon after its first epoch. */
    succeeds("rm -r photos/a; wick-denoise --data photos --batch-size 2 --epochs 20 --out unbroken");
    succeeds("wick-denoise --data photos --batch-size 2 --epochs 20 --out killed | head -n 1");
    succeeds("wick-denoise --data photos --batch-size 2 --epochs 20 --out killed --resume");
    succeeds("cmp unbroken/model.safetensors killed/model.safetensors");
}

enum { NPY_VALUES = 6 * 7 * 5 * 3 };

/* The same pixels, as bytes or as floats that run up to `white`. */
static void write_npy(const char *shape, bool bytes, float white) {
    FILE *file = or_exit(fopen("x.npy", "w"));
    char *header = formatted("{'descr': '%s', 'fortran_order': False, 'shape': %s}", bytes ? "|u1" : "<f4", shape);
    fprintf(file, "\x93NUMPY\1%c%c%c%s", 0, (int)strlen(header), 0, header);
    for (int i = 0; i < NPY_VALUES; i++)
        if (bytes)
            fputc(i * 7 % 256, file);
        else
            fwrite(&(float){(float)(i * 7 % 256) / 255 * white}, sizeof(float), 1, file);
    free(header);
    assert_true(close_file(file, "x.npy"));
}

static void an_npy_file_is_learnt_from(void **state) {
    (void)state;
    write_npy("(6, 7, 5, 3)", true, 0);
    succeeds("wick-denoise --data x.npy --epochs 1 --out bytes");
    assert_said("5 colour patches to learn from and 1 held out");
    for (int white = 1; white <= 255; white *= 255) {
        write_npy("(6, 7, 5, 3)", false, (float)white);
        succeeds("wick-denoise --data x.npy --epochs 1 && cmp bytes/model.safetensors " MODEL);
    }
    write_npy("(18, 7, 5)", true, 0);
    succeeds("wick-denoise --data x.npy --epochs 1");
    assert_said("16 grey patches");

    const struct {
        const char *shape;
        float white;
        const char *cause;
    } wrong[] = {{"(6, 7, 5, 3)", -1, "must run from 0 to 1"}, {"(6, 7, 5, 3)", NAN, "image 0 has the value nan"},
                 {"(6, 7, 5, 3)", 65535, "or from 0 to 255"},  {"(6, 3, 7, 5)", 1, "x.transpose(0, 2, 3, 1)"},
                 {"(42, 5, 3)", 1, "one colour image"},        {"(6, 105)", 1, "has 2 axes"}};
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++) {
        write_npy(wrong[i].shape, false, wrong[i].white);
        fails(wrong[i].cause, "wick-denoise --data x.npy");
    }
}

/* Both must have that shape. */
static int largest_difference(const char *path, const char *other_path, wick_shape shape) {
    wick_arrays *one = or_exit(wick_read_image(path)), *other = or_exit(wick_read_image(other_path));
    assert_memory_equal(&one->items[0].shape, &shape, sizeof shape);
    assert_memory_equal(&other->items[0].shape, &shape, sizeof shape);
    const uint8_t *a = one->items[0].values, *b = other->items[0].values;
    int largest = 0;
    for (size_t i = 0; i < wick_elements(shape); i++)
        if (abs(a[i] - b[i]) > largest) largest = abs(a[i] - b[i]);
    wick_arrays_free(one);
    wick_arrays_free(other);
    return largest;
}

static void tiles_give_the_whole_images_pixels(void **state) {
    (void)state;
    const int sizes[][3] = {{1, 1, 3}, {3, 130, 1}, {65, 64, 3}, {131, 102, 3}, {105, 67, 1}};
    for (int channels = 1; channels <= 3; channels += 2) {
        make_model(channels);
        for (int i = 0; i < (int)(sizeof sizes / sizeof *sizes); i++) {
            write_photo("x.png", sizes[i][0], sizes[i][1], sizes[i][2]);
            succeeds(APPLY "x.png --out whole && " APPLY "x.png --tile %d --out tiled", 64 + i % 2);
            wick_shape shape = WICK_SHAPE(1, sizes[i][0], sizes[i][1], sizes[i][2]);
            assert_in_range(largest_difference("whole/x.png", "tiled/x.png", shape), 0, 1);
        }
    }
}

static void tiles_shrink_to_fit_the_memory(void **state) {
    (void)state;
    make_model(3);
    write_photo("x.png", 300, 301, 3);
    succeeds(APPLY "x.png --out whole && " APPLY "x.png --memory-limit 6M --out tiled");
    assert_in_range(largest_difference("whole/x.png", "tiled/x.png", WICK_SHAPE(1, 300, 301, 3)), 0, 1);
}

static void no_image_is_overwritten(void **state) {
    (void)state;
    make_model(3);
    succeeds("cp photos/b.PNG photos/holiday/a.png && cp photos/b.PNG photos/a.jpg && cp -r photos copies");
    for (int again = 0; again < 2; again++) {
        succeeds(APPLY "photos/a.png photos/holiday/a.png photos/a.jpg");
        assert_printed("photos/a.png -> out/denoise/a.png\nphotos/holiday/a.png -> out/denoise/a-2.png\n"
                       "photos/a.jpg -> out/denoise/a-3.png\n");
    }
    succeeds("ln -s photos link; " APPLY "photos/a.jpg --out link --json");
    assert_string_equal(json_string_value(printed(0, "output")), "link/a-2.png");
    succeeds("mkdir links; ln -s ../photos/b.PNG links/a.png; " APPLY "photos/a.png photos/b.PNG --out links");
    assert_printed("links/a-2.png");
    succeeds("rm photos/a-2.png && diff -r photos copies");
}

static void a_bad_image_does_not_stop_the_others(void **state) {
    (void)state;
    make_model(3);
    fails("bad.jpg: it is damaged", "echo text >bad.jpg; " APPLY "bad.jpg nowhere.png photos/a.png");
    assert_said("cannot read nowhere.png");
    assert_printed("out/denoise/a.png");
    fails("no denoiser", "wick-denoise --load \"$SOURCE\"/bench/models/tickets.json --apply photos/a.png");
    is_wrong_usage("needs --load", "wick-denoise --apply photos/a.png");
    is_wrong_usage("at least one image", APPLY);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        PROGRAM_TEST(a_folder_of_mixed_photos_is_learnt_from),
        PROGRAM_TEST(a_resumed_run_has_the_same_bits),
        PROGRAM_TEST(an_npy_file_is_learnt_from),
        PROGRAM_TEST(tiles_give_the_whole_images_pixels),
        PROGRAM_TEST(tiles_shrink_to_fit_the_memory),
        PROGRAM_TEST(no_image_is_overwritten),
        PROGRAM_TEST(a_bad_image_does_not_stop_the_others),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
