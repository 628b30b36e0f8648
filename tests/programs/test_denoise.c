/* wick-denoise on small generated images. */
#include "harness.h"

#include <arpa/inet.h>

#define TRAIN "data/train-images-idx3-ubyte"
#define TEST "data/t10k-images-idx3-ubyte"

/* Bright stripes, which lie elsewhere in each image. */
static void write_images(const char *path, int count, int height, int width) {
    FILE *file = or_exit(fopen(path, "w"));
    uint32_t header[] = {htonl(0x803), htonl(count), htonl(height), htonl(width)};
    fwrite(header, sizeof header, 1, file);
    for (int image = 0; image < count; image++)
        for (int pixel = 0; pixel < height * width; pixel++) fputc((pixel / width + image) % 8 < 3 ? 230 : 20, file);
    assert_true(close_file(file, path));
}

static void write_data(void) {
    succeeds("mkdir -p data");
    write_images(TRAIN, 70, 8, 12);
    write_images(TEST, 7, 8, 12);
}

static void it_learns_and_writes_its_files(void **state) {
    (void)state;
    write_data();
    succeeds("FASHION_MNIST=data wick-denoise --json --batch-size 2");
    assert_int_equal(printed_lines(), 10);
    assert_int_equal(printed_number(9, "epoch"), 10);
    assert_true(printed_number(9, "val_loss") < printed_number(0, "val_loss") / 4);
    assert_true(printed_number(9, "seconds") >= 0);

    succeeds("cd out/denoise && ls | xargs && head -n 2 history.csv && grep -c polyline loss.svg");
    assert_printed("denoised.png history.csv loss.svg model.safetensors\nepoch,loss,val_loss,seconds\n1,0.");
    assert_printed("\n2\n");
    succeeds("head -c 4 out/denoise/denoised.png | grep -q PNG");
}

static void its_model_is_the_one_that_is_benchmarked(void **state) {
    (void)state;
    write_data();
    write_images(TRAIN, 2, 28, 28);
    write_images(TEST, 2, 28, 28);
    succeeds("wick-denoise --data data --epochs 1 --out a");
    succeeds("wick-denoise --data data --epochs 1 --out b --load \"$SOURCE\"/bench/models/denoise.json");
    succeeds("cmp a/model.safetensors b/model.safetensors");
}

static void the_seed_decides_the_result_and_gzip_does_not(void **state) {
    (void)state;
    write_data();
    succeeds("wick-denoise --data data --epochs 1 --seed 3 --out plain");
    succeeds("gzip data/* && wick-denoise --data data --epochs 1 --seed 3 --out packed");
    succeeds("wick-denoise --data data --epochs 1 --seed 4 --out other");
    succeeds("cmp plain/model.safetensors packed/model.safetensors && cmp plain/denoised.png packed/denoised.png");
    run(1, "cmp plain/model.safetensors other/model.safetensors");
}

static void resuming_continues_the_model_and_the_history(void **state) {
    (void)state;
    write_data();
    succeeds("wick-denoise --data data --epochs 4 --out whole");
    succeeds("wick-denoise --data data --epochs 2 --out parts");
    succeeds("echo 3,9,9,9 >>parts/history.csv"); /* as if killed just before the third epoch's model was saved */
    succeeds("wick-denoise --data data --epochs 4 --out parts --resume --json");
    assert_int_equal(printed_lines(), 2);
    succeeds("cmp whole/model.safetensors parts/model.safetensors");
    succeeds("cut -d, -f1-3 whole/history.csv >losses && cut -d, -f1-3 parts/history.csv | diff - losses");

    succeeds("wick-denoise --data data --epochs 1 --load whole/model.safetensors --out more --json");
    assert_int_equal(printed_number(0, "epoch"), 5);
    succeeds("wick-denoise --data data --epochs 0 --load whole/model.safetensors --out same");
    succeeds("cmp whole/denoised.png same/denoised.png");
}

static void damaged_data_is_named(void **state) {
    (void)state;
    fails("dataset-fashion-mnist", "wick-denoise --data nowhere");
    write_data();
    fails(TRAIN, "truncate -s 500 " TRAIN "; wick-denoise --data data");
    fails(TRAIN, "echo text >" TRAIN "; wick-denoise --data data");
    fails("its rank is 1", "printf '\\0\\0\\10\\1\\0\\0\\0\\1x' >" TRAIN "; wick-denoise --data data");
    write_images(TRAIN, 0, 8, 12);
    fails(TRAIN, "wick-denoise --data data");
    write_images(TRAIN, 5, 9, 12);
    fails("multiples of 4", "wick-denoise --data data");
    write_images(TRAIN, 5, 12, 12);
    fails("must be one size", "wick-denoise --data data");
    succeeds("test ! -e out");
}

static void wrong_models_and_folders_are_refused_before_training(void **state) {
    (void)state;
    write_data();
    fails("taken", "touch taken; wick-denoise --data data --out taken/inside --json");
    assert_int_equal(printed_lines(), 0);
    fails("nowhere", "wick-denoise --data data --load nowhere");
    fails("noisy", "wick-denoise --data data --load \"$SOURCE\"/bench/models/tickets.json");
    fails("model.safetensors",
          "mkdir -p out/denoise; echo damaged >out/denoise/model.safetensors; wick-denoise --data data --resume");
    succeeds("grep damaged out/denoise/model.safetensors");
}

static void its_model_cleans_images_of_other_sizes(void **state) {
    (void)state;
    write_data();
    succeeds("wick-denoise --data data --epochs 1");
    succeeds("wick-denoise --load out/denoise/model.safetensors --apply \"$SOURCE\"/tests/images/orientation-6.jpg");
    wick_arrays *result = or_exit(wick_read_image("out/denoise/orientation-6.png"));
    assert_memory_equal(&result->items[0].shape, &WICK_SHAPE(1, 16, 24, 3), sizeof(wick_shape));
    wick_arrays_free(result);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        PROGRAM_TEST(it_learns_and_writes_its_files),
        PROGRAM_TEST(its_model_is_the_one_that_is_benchmarked),
        PROGRAM_TEST(the_seed_decides_the_result_and_gzip_does_not),
        PROGRAM_TEST(resuming_continues_the_model_and_the_history),
        PROGRAM_TEST(its_model_cleans_images_of_other_sizes),
        PROGRAM_TEST(damaged_data_is_named),
        PROGRAM_TEST(wrong_models_and_folders_are_refused_before_training),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
