/* A device's settings come from its options, then the WICK_* variables, then the defaults. */
#include "support.h"

#include "device/settings.h"

#include <string.h>

static struct settings got;

static wick_status settle(wick_device_opts opts) {
    free(got.cache);
    got = (struct settings){0};
    return read_settings(&opts, &got);
}

static int clear_variables(void **state) {
    (void)state;
    return clearenv();
}

static void set_all_variables(void) {
    static char *const variables[] = {"WICK_DEVICE=GPU:3",   "WICK_MEMORY_LIMIT=25%", "WICK_MEMORY_HEADROOM=64M",
                                      "WICK_KERNELS=vendor", "WICK_PRECISION=f32",    "WICK_THREADS=5",
                                      "WICK_TUNE=1",         "WICK_CACHE=/variable"};
    for (int i = 0; i < COUNT_OF(variables); i++) putenv(variables[i]);
}

static void the_defaults(void **state) {
    (void)state;
    setenv("WICK_KERNELS", "", 1);
    assert_ok(settle((wick_device_opts){0}));
    assert_true(got.want == WANT_AUTO && got.kernels == WICK_KERNELS_AUTO && got.tf32 && !got.tune && !got.threads);
    assert_true(!got.memory_limit && got.memory_share == 0 && !got.has_headroom && !got.cache);
    setenv("HOME", "/home/a", 1);
    assert_ok(settle((wick_device_opts){0}));
    assert_string_equal(got.cache, "/home/a/.cache/wick");
    setenv("XDG_CACHE_HOME", "/caches", 1);
    assert_ok(settle((wick_device_opts){0}));
    assert_string_equal(got.cache, "/caches/wick");
}

static void variables_beat_the_defaults(void **state) {
    (void)state;
    set_all_variables();
    assert_ok(settle((wick_device_opts){0}));
    assert_true(got.want == WANT_GPU && got.card == 3 && got.kernels == WICK_KERNELS_VENDOR);
    assert_true(!got.tf32 && got.tune && got.threads == 5);
    assert_true(got.memory_share == 0.25 && got.has_headroom && got.headroom == WICK_MIB(64));
    assert_string_equal(got.cache, "/variable");
}

static void options_beat_the_variables(void **state) {
    (void)state;
    set_all_variables();
    assert_ok(settle(
        (wick_device_opts){"cpu", 1000, 0, 2000, WICK_KERNELS_AUTO, WICK_PRECISION_TF32, 2, -1, .cache = "/option"}));
    assert_true(got.want == WANT_CPU && got.kernels == WICK_KERNELS_AUTO && got.tf32 && !got.tune && got.threads == 2);
    assert_true(got.memory_limit == 1000 && got.memory_share == 0 && got.headroom == 2000);
    assert_string_equal(got.cache, "/option");
}

static void wrong_settings_are_named(void **state) {
    static const char *const cases[][3] = {{"WICK_DEVICE", "cuda", "auto, cpu, gpu, gpu:N"},
                                           {"WICK_DEVICE", "gpu:-1", "gpu:N"},
                                           {"WICK_KERNELS", "fast", "auto, vendor, plain"},
                                           {"WICK_PRECISION", "f16", "tf32, f32"},
                                           {"WICK_MEMORY_LIMIT", "lots", "512M"},
                                           {"WICK_MEMORY_HEADROOM", "-1", "512M"},
                                           {"WICK_THREADS", "2.5", "1 to 1024"},
                                           {"WICK_TUNE", "yes", "0, 1"}};
    (void)state;
    for (int i = 0; i < COUNT_OF(cases); i++) {
        setenv(cases[i][0], cases[i][1], 1);
        assert_refused(!wick_open(NULL), cases[i][0], cases[i][1], cases[i][2]);
        unsetenv(cases[i][0]);
    }
    assert_refused(settle((wick_device_opts){.memory_share = 1.5}), "memory_share is 1.5");
    assert_refused(settle((wick_device_opts){.threads = -1}), "threads is -1");
    assert_refused(settle((wick_device_opts){.kernels = (wick_kernels)4}), "WICK_KERNELS is 4");
}

static void the_choice_is_logged_and_a_model_keeps_its_device(void **state) {
    wick_device *device = open_device((wick_device_opts){.name = "cpu", .kernels = WICK_KERNELS_PLAIN});
    wick_model *model = wick_model_new(device, NULL);
    (void)state;
    assert_true(strstr(logged(), "using cpu") && strstr(logged(), "plain kernels"));
    wick_close(device);
    wick_output(model, wick_input(model, "x", WICK_F32, WICK_SHAPE(1)));
    assert_ok(wick_compile(model));
    wick_model_free(model);
}

static void sizes(void **state) {
    static const struct {
        const char *text;
        size_t bytes;
        double share;
    } good[] = {{"4096", 4096, 0},
                {"0", 0, 0},
                {"512M", WICK_MIB(512), 0},
                {"1.5G", WICK_MIB(1536), 0},
                {"2 kib", 2048, 0},
                {"3MB", WICK_MIB(3), 0},
                {"1t", WICK_MIB(1 << 20), 0},
                {"7B", 7, 0},
                {"12.5%", 0, 0.125},
                {"100%", 0, 1}};
    static const char *const bad[] = {"", "M", "-1", "0.5", "1,5G", "1e3", "101%", "5X", "5MM", "9999999999T"};
    size_t bytes;
    double share;
    (void)state;
    for (int i = 0; i < COUNT_OF(good); i++) {
        assert_ok(wick_parse_size(good[i].text, &bytes, &share));
        assert_true(bytes == good[i].bytes && share == good[i].share);
    }
    for (int i = 0; i < COUNT_OF(bad); i++) assert_refused(wick_parse_size(bad[i], &bytes, &share), bad[i], "512M");
    assert_refused(wick_parse_size(NULL, &bytes, &share), "NULL");
    assert_refused(wick_parse_size("1", &bytes, NULL), "NULL");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(the_defaults, clear_variables),
        cmocka_unit_test_setup(variables_beat_the_defaults, clear_variables),
        cmocka_unit_test_setup(options_beat_the_variables, clear_variables),
        cmocka_unit_test_setup(wrong_settings_are_named, clear_variables),
        cmocka_unit_test_setup(the_choice_is_logged_and_a_model_keeps_its_device, clear_variables),
        cmocka_unit_test(sizes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
