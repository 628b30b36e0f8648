/* Both examples on real data, and on data of a real size. The argument is a pattern for the tests to run. */
#include "harness.h"

#include <math.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/random.h"

/* Sets $DATA for the shell. */
static void data_or_skip(const char *variable, const char *usual_place) {
    const char *path = getenv(variable);
    if (!path || !*path) path = usual_place;
    if (access(path, R_OK) != 0) {
        print_message("there is no %s; $%s names another place\n", path, variable);
        skip();
    }
    assert_int_equal(setenv("DATA", path, 1), 0);
}

static void the_denoiser_cleans_fashion_mnist(void **state) {
    (void)state;
    data_or_skip("FASHION_MNIST", "/usr/share/datasets/fashion-mnist");
    succeeds("wick-denoise --data \"$DATA\" --json");
    assert_true(printed_number(9, "val_loss") <= 0.0078);
}

static void the_ticket_model_routes_debian_packages(void **state) {
    (void)state;
    data_or_skip("WICK_PACKAGES_CSV", SOURCE "/../shared/data/packages.csv");
    succeeds("wick-lstm --csv \"$DATA\" --json");
    assert_true(printed_number(4, "val_department_accuracy") >= 0.88);
}

static double squared_error(const uint8_t *a, const uint8_t *b, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++) sum += (a[i] - b[i]) * (a[i] - b[i]);
    return sum;
}

/* The decibels of PSNR that the model adds to the photo with noise of 0.2. */
static double gain_on(const char *path) {
    wick_arrays *clean = or_exit(wick_read_image(path));
    wick_array noisy = clean->items[0];
    size_t count = wick_elements(noisy.shape);
    const uint8_t *pixels = noisy.values;
    uint8_t *noisy_pixels = zeroed(count, 1);
    uint64_t random = 1;
    for (size_t i = 0; i < count; i++) {
        double normal = sqrt(-2 * log(1.0 - random_fraction(&random))) * cos(2 * M_PI * random_fraction(&random));
        noisy_pixels[i] = (uint8_t)lround(fmin(fmax(pixels[i] + 0.2 * 255 * normal, 0), 255));
    }
    noisy.values = noisy_pixels;
    assert_int_equal(wick_write_png("noisy.png", &noisy), WICK_OK);

    succeeds("wick-denoise --load out/denoise/model.safetensors --apply noisy.png");
    wick_arrays *result = or_exit(wick_read_image("out/denoise/noisy.png"));
    double ratio = squared_error(noisy_pixels, pixels, count) / squared_error(result->items[0].values, pixels, count);
    free(noisy_pixels);
    wick_arrays_free(clean);
    wick_arrays_free(result);
    return 10 * log10(ratio);
}

static void the_denoiser_cleans_wallpapers_that_it_has_not_seen(void **state) {
    (void)state;
    data_or_skip("WICK_WALLPAPERS", "/usr/share/backgrounds/mate/nature");
    succeeds("mkdir photos && ln -s \"$DATA\"/* photos && mv photos/Dune.jpg photos/RainDrops.jpg .");
    succeeds("wick-denoise --data photos --epochs 2");
    assert_true(gain_on("Dune.jpg") >= 8);
    assert_true(gain_on("RainDrops.jpg") >= 8);
}

/* The most memory that any command has had so far, in MiB. */
static double peak_memory(void) {
    struct rusage usage;
    getrusage(RUSAGE_CHILDREN, &usage);
    return (double)usage.ru_maxrss / 1024;
}

/* A BMP file, as that can be written a row at a time. */
static void write_photo(const char *path, uint32_t height, uint32_t width) {
    FILE *file = or_exit(fopen(path, "w"));
    uint32_t header[] = {0, 0, 54, 40, width, height, 1 | 24 << 16, 0, 0, 0, 0, 0, 0};
    fputs("BM", file);
    fwrite(header, sizeof header, 1, file);
    for (uint32_t i = 0; i < height * width * 3; i++) putc_unlocked((int)(i / 7 + i / 3 / width), file);
    assert_true(close_file(file, path));
}

static void memory_is_the_same_for_many_photos_and_small_for_a_huge_one(void **state) {
    (void)state;
    write_photo("photo.bmp", 120, 120);
    succeeds("mkdir few many; for i in $(seq 600); do ln photo.bmp many/$i.bmp; done; ln many/??0.bmp many/?0.bmp few");
    succeeds("wick-denoise --data few --epochs 1");
    double for_few = peak_memory();
    succeeds("wick-denoise --data many --epochs 1");
    assert_said("8640 colour patches"); /* 57 MiB */
    assert_true(peak_memory() < for_few + 4);

    write_photo("huge.bmp", 4001, 6000);
    succeeds("wick-denoise --load out/denoise/model.safetensors --apply huge.bmp --memory-limit 256M");
    assert_true(peak_memory() < 256);
    wick_arrays *result = or_exit(wick_read_image("out/denoise/huge.png"));
    assert_memory_equal(&result->items[0].shape, &WICK_SHAPE(1, 4001, 6000, 3), sizeof(wick_shape));
    wick_arrays_free(result);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        PROGRAM_TEST(memory_is_the_same_for_many_photos_and_small_for_a_huge_one),
        PROGRAM_TEST(the_denoiser_cleans_wallpapers_that_it_has_not_seen),
        PROGRAM_TEST(the_denoiser_cleans_fashion_mnist),
        PROGRAM_TEST(the_ticket_model_routes_debian_packages),
    };
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
