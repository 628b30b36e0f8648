/* Images and folders of them. Pillow shows every file in tests/images as the same six squares of colour. */
#include "failing_host.h"
#include "support.h"

#include "base/host.h"
#include "base/random.h"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#define IMAGES WICK_SOURCE "/tests/images/"

enum { HEIGHT = 16, WIDTH = 24, SQUARE = 8, JPEG_ERROR = 2 };

static const uint8_t colours[6][3] = {{255, 0, 0},     {0, 160, 0},     {0, 0, 255},
                                      {128, 128, 128}, {255, 255, 255}, {255, 127, 127}};
static const uint8_t greys[6] = {76, 94, 29, 128, 255, 165};

/* Frees the arrays. */
static void assert_squares(wick_arrays *arrays, const char *name, int channels, bool grey) {
    assert_made(arrays);
    const wick_array *image = wick_arrays_find(arrays, "image");
    const uint8_t *pixel = image->values;
    assert_int_equal(image->type, WICK_U8);
    assert_memory_equal(&image->shape, &WICK_SHAPE(1, HEIGHT, WIDTH, channels), sizeof(wick_shape));
    for (int i = 0; i < HEIGHT * WIDTH * channels; i++) {
        int place = i / channels, square = place / WIDTH / SQUARE * 3 + place % WIDTH / SQUARE;
        int want = grey ? greys[square] : colours[square][i % channels];
        if (abs(pixel[i] - want) > (strstr(name, ".jpg") ? JPEG_ERROR : 0))
            fail_msg("%s has %d in square %d, and should have %d", name, pixel[i], square, want);
    }
    wick_arrays_free(arrays);
}

static void assert_shows_squares(const char *name) {
    char *path = host_format(IMAGES "%s", name);
    assert_squares(wick_read_image(path), name, 3, false);
    assert_squares(wick_read_image(path, .channels = 1), name, 1, true);
    free(path);
}

static void copy_image(const char *name, const char *to, size_t cut) {
    size_t count;
    char *path = host_format(IMAGES "%s", name), *bytes = read_file(path, &count);
    write_file(scratch_path(to), bytes, count - cut);
    free(bytes);
    free(path);
}

static void make_folders(const char *const *names) {
    for (; *names; names++) assert_int_equal(mkdir(scratch_path(*names), 0777), 0);
}

static void every_kind_has_the_pixels_that_a_viewer_shows(void **state) {
    (void)state;
    const char *names[] = {"plain.png", "16-bit.png", "alpha.png",       "palette.png",
                           "plain.bmp", "plain.gif",  "progressive.jpg", "cmyk.jpg"};
    for (int i = 0; i < COUNT_OF(names); i++) assert_shows_squares(names[i]);
    assert_squares(wick_read_image(IMAGES "grey.jpg"), "grey.jpg", 1, true);
    assert_squares(wick_read_image(IMAGES "grey.jpg", .channels = 3), "grey.jpg", 3, true);
}

static void a_jpeg_is_upright_in_every_orientation(void **state) {
    (void)state;
    for (int orientation = 1; orientation <= 8; orientation++) {
        char *name = host_format("orientation-%d.jpg", orientation);
        assert_shows_squares(name);
        free(name);
    }
}

/* Editors put segments of their own first: here Photoshop's, and an APP1 that is not EXIF. */
static void the_orientation_is_found_behind_other_segments(void **state) {
    (void)state;
    static const char start[] = "\xff\xd8\xff\xec\0\7Ducky\xff\xe1\0\13http://ns";
    size_t count;
    char *bytes = read_file(IMAGES "orientation-6.jpg", &count);
    FILE *file = fopen(scratch_path("edited.jpg"), "w");
    fwrite(start, 1, sizeof start - 1, file);
    fwrite(bytes + 2, 1, count - 2, file);
    fclose(file);
    free(bytes);
    assert_squares(wick_read_image(scratch_path("edited.jpg")), "edited.jpg", 3, false);
}

static void the_size_asked_for_is_that_of_the_upright_image(void **state) {
    (void)state;
    wick_arrays *small = wick_read_image(IMAGES "orientation-6.jpg", .height = 10, .width = 15);
    assert_made(small);
    assert_memory_equal(&small->items->shape, &WICK_SHAPE(1, 10, 15, 3), sizeof(wick_shape));
    const uint8_t(*pixels)[15][3] = small->items->values;
    for (int square = 0; square < 6; square++)
        for (int i = 0; i < 3; i++)
            assert_in_range(abs(pixels[square / 3 * 5 + 2][square % 3 * 5 + 2][i] - colours[square][i]), 0, JPEG_ERROR);
    wick_arrays_free(small);

    assert_refused(!wick_read_image(IMAGES "plain.png", .height = 5), "0 wide and 5 high");
    assert_refused(!wick_read_image(IMAGES "plain.png", .height = 20000, .width = 20000), "250,000,000 pixels");
    assert_refused(!wick_read_image(IMAGES "plain.png", .channels = 4), "channels is 4");
}

static void a_written_png_reads_back(void **state) {
    (void)state;
    enum { MOST = 20 };
    uint8_t bytes[MOST * MOST * 3];
    float floats[MOST * MOST * 3];
    for (int round = 0; round < 20; round++) {
        int height = 1 + random_below(round, 0, MOST), width = 1 + random_below(round, 1, MOST);
        int channels = round % 4 < 2 ? 1 : 3;
        for (int i = 0; i < COUNT_OF(bytes); i++) {
            int value = random_below(round, 2 + i, 300) - 20;
            floats[i] = ((float)value - 0.4F) / 255;
            bytes[i] = (uint8_t)MIN(MAX(value, 0), 255);
        }
        assert_ok(wick_write_png(scratch_path("a.png"), round % 2
                                                            ? &WICK_ARRAY("", bytes, height, width, channels)
                                                            : &WICK_ARRAY("", floats, 1, height, width, channels)));
        wick_arrays *read = wick_read_image(scratch_path("a.png"));
        assert_made(read);
        assert_memory_equal(&read->items->shape, &WICK_SHAPE(1, height, width, channels), sizeof(wick_shape));
        assert_memory_equal(read->items->values, bytes, height * width * channels);
        wick_arrays_free(read);
    }
    assert_refused(wick_write_png(scratch_path("a.png"), &WICK_ARRAY("", bytes, 2, 2, 2, 3)), "[2, 2, 2, 3]");
    assert_refused(wick_write_png(scratch_path("a.png"), &WICK_ARRAY("", bytes, 2, 2, 5)), "channels is 5");
    assert_refused(wick_write_png(scratch_path("no/a.png"), &WICK_ARRAY("", bytes, 2, 2, 3)), "cannot write");
}

/* Programs that draw with OpenGL turn every image over this way. */
/* What dlopen() keeps would count as a leak, as the sanitizer does not see past failing_host.c to the loader. */
extern void __lsan_disable(void) __attribute__((weak)), __lsan_enable(void) __attribute__((weak));

static void the_hosts_settings_of_stb_change_nothing(void **state) {
    (void)state;
    if (__lsan_disable) __lsan_disable();
    void *stb = dlopen("libstb.so.0", RTLD_NOW);
    if (__lsan_enable) __lsan_enable();
    if (!stb) {
        skip();
        return;
    }
    ((void (*)(int))dlsym(stb, "stbi_set_flip_vertically_on_load"))(1);
    assert_shows_squares("plain.png");
    dlclose(stb);
}

static void a_file_cut_anywhere_is_named(void **state) {
    (void)state;
    const char *names[] = {"alpha.png", "plain.bmp", "plain.gif", "progressive.jpg", "orientation-6.jpg"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        struct stat facts;
        copy_image(names[i], "cut", 0);
        assert_int_equal(stat(scratch_path("cut"), &facts), 0);
        for (off_t size = facts.st_size - 3; size >= 0; size--) { /* A GIF is whole without its last two bytes. */
            assert_int_equal(truncate(scratch_path("cut"), size), 0);
            assert_refused(!wick_read_image(scratch_path("cut")), "/cut: ");
            assert_int_equal(wick_error_status(), WICK_BAD_FILE);
        }
    }
}

/* A grey PNG whose header says one thing and whose data is that many zeros. stb does not read the checksums. */
static const char *png_of(uint32_t side, size_t zero_count) {
    uint8_t *zeros = NEW(uint8_t, zero_count), *packed = NEW(uint8_t, compressBound(zero_count));
    uLongf size = compressBound(zero_count);
    assert_int_equal(compress(packed, &size, zeros, zero_count), Z_OK);
    FILE *file = fopen(scratch_path("odd.png"), "w");
    fwrite("\x89PNG\r\n\x1a\n\0\0\0\15IHDR", 1, 16, file);
    fwrite((uint32_t[]){htonl(side), htonl(side)}, 4, 2, file);
    fwrite("\10\0\0\0\0sum.", 1, 9, file);
    fwrite(&(uint32_t){htonl((uint32_t)size)}, 4, 1, file);
    fputs("IDAT", file);
    fwrite(packed, 1, size, file);
    fwrite("sum.\0\0\0\0IENDsum.", 1, 16, file);
    fclose(file);
    free(zeros);
    free(packed);
    return scratch_path("odd.png");
}

static void what_is_past_the_limits_is_refused(void **state) {
    (void)state;
    wick_arrays *fitting = wick_read_image(png_of(3, 12));
    assert_made(fitting);
    wick_arrays_free(fitting);
    assert_refused(!wick_read_image(png_of(16000, 12)), "odd.png", "250,000,000 pixels", "16000 wide");
    assert_refused(!wick_read_image(png_of(1000000, 12)), "odd.png", "250,000,000 pixels");
    assert_refused(!wick_read_image(png_of(3, WICK_MIB(4))), "odd.png", "damaged");
}

static void assert_lists(const wick_image_list *list, const char *const *names) {
    assert_made(list);
    int count = 0;
    for (; names[count]; count++) {
        assert_in_range(count, 0, list->count - 1);
        assert_string_equal(list->paths[count], scratch_path(names[count]));
    }
    assert_int_equal(list->count, count);
}

static void a_folder_as_users_have_them(void **state) {
    (void)state;
    make_folders((const char *[]){"f", "f/dogs", "f/cats", "f/cats/old", "f/empty", "f/.thumbnails", NULL});
    copy_image("orientation-8.jpg", "f/dogs/IMG_1.JPG", 0);
    copy_image("plain.png", "f/dogs/no extension", 0);
    copy_image("plain.png", "f/cats/really a png.jpg", 0);
    copy_image("grey.jpg", "f/cats/old/a.Jpeg", 0);
    copy_image("plain.png", "f/.thumbnails/a.png", 0);
    copy_image("plain.png", "f/dogs/._IMG_1.JPG", 20);
    write_file(scratch_path("f/Thumbs.db"), "\xd0\xcf\x11\xe0", 4);
    write_file(scratch_path("f/cats/notes.txt"), "BMW, GIF", 8);
    assert_int_equal(symlink("..", scratch_path("f/cats/loop")), 0);
    assert_int_equal(mkfifo(scratch_path("f/pipe"), 0666), 0);
    assert_ok(wick_write_png(scratch_path("f/dogs/dot.png"), &WICK_ARRAY("", colours[1], 1, 1, 3)));

    wick_image_list *list = wick_list_images(scratch_path("f/"), .classes = true);
    assert_lists(list, (const char *[]){"f/cats/old/a.Jpeg", "f/cats/really a png.jpg", "f/dogs/IMG_1.JPG",
                                        "f/dogs/dot.png", "f/dogs/no extension", NULL});
    assert_int_equal(list->class_count, 2);
    assert_string_equal(list->classes[0], "cats");
    assert_string_equal(list->classes[1], "dogs");
    assert_memory_equal(list->labels, ((int32_t[]){0, 0, 1, 1, 1}), 5 * sizeof(int32_t));

    assert_refused(!wick_read_images(NULL, list), "dot.png is 1 x 1", "a.Jpeg is 24 x 16", "resize");
    wick_arrays *images = wick_read_images(NULL, list, .height = HEIGHT, .width = WIDTH);
    assert_made(images);
    assert_memory_equal(&images->items->shape, &WICK_SHAPE(5, HEIGHT, WIDTH, 3), sizeof(wick_shape));
    const uint8_t(*rows)[HEIGHT * WIDTH * 3] = images->items->values;
    assert_memory_equal(rows[3], colours[1], 3);
    assert_memory_equal(rows[4], colours[0], 3);
    wick_arrays_free(images);

    copy_image("plain.png", "f/dogs/dot.png", 30);
    assert_refused(!wick_read_images(NULL, list), "f/dogs/dot.png: it is");
    wick_image_list_free(list);

    write_file(scratch_path("f/phone.HEIC"), "ftypheic", 8);
    assert_refused(!wick_list_images(scratch_path("f"), .classes = true), "phone.HEIC has no class");
    assert_refused(!wick_read_image(scratch_path("f/phone.HEIC")), "phone.HEIC", "convert");
    assert_refused(!wick_read_images(NULL, wick_list_images(scratch_path("f/empty"))), "no JPEG", "f/empty");
    assert_refused(!wick_list_images(scratch_path("nowhere")), "nowhere: No such file");
    assert_refused(!wick_list_images(IMAGES "plain.png"), "plain.png is not a folder");
}

static void keep_progress(void *user, wick_log_kind kind, const char *line) {
    if (kind == WICK_LOG_PROGRESS) list_item(user, MESSAGE_BYTES, line);
}

static void loading_shows_progress(void **state) {
    (void)state;
    char lines[MESSAGE_BYTES] = "";
    wick_device *device = wick_open(&(wick_device_opts){"cpu", .log = keep_progress, .log_user = lines});
    wick_image_list two = {.count = 2, .paths = (const char *[]){IMAGES "plain.png", IMAGES "cmyk.jpg"}};
    wick_arrays_free(wick_read_images(device, &two));
    assert_non_null(strstr(lines, "reading image 1 of 2, "));
    wick_close(device);
}

static void any_allocation_in_reading_may_fail(void **state) {
    (void)state;
    make_folders((const char *[]){"g", "g/class", NULL});
    copy_image("orientation-6.jpg", "g/class/a.jpg", 0);
    copy_image("palette.png", "g/class/b.png", 0);
    const char *folder = scratch_path("g");
    for (long nth = 1, failures = 1; failures; nth++) {
        host_watch(nth, true);
        wick_image_list *list = wick_list_images(folder, .classes = true);
        wick_arrays *all = wick_read_images(NULL, list, .height = 4, .width = 4, .channels = 1);
        wick_arrays *one = all ? wick_read_image(IMAGES "progressive.jpg") : NULL;
        bool failed = !one;
        wick_image_list_free(list);
        wick_arrays_free(all);
        wick_arrays_free(one);
        struct host_account account = host_stop_watching();
        failures = account.failures;
        assert_int_equal(account.leaks, 0);
        if (failed && (!failures || wick_error_status() != WICK_NO_MEMORY)) fail_msg("at %ld: %s", nth, wick_error());
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_has_the_pixels_that_a_viewer_shows),
        cmocka_unit_test(a_jpeg_is_upright_in_every_orientation),
        cmocka_unit_test(the_orientation_is_found_behind_other_segments),
        cmocka_unit_test(the_size_asked_for_is_that_of_the_upright_image),
        cmocka_unit_test(a_written_png_reads_back),
        cmocka_unit_test(the_hosts_settings_of_stb_change_nothing),
        cmocka_unit_test(a_file_cut_anywhere_is_named),
        cmocka_unit_test(what_is_past_the_limits_is_refused),
        cmocka_unit_test(a_folder_as_users_have_them),
        cmocka_unit_test(loading_shows_progress),
        cmocka_unit_test(any_allocation_in_reading_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
