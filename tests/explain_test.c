/* wick_explain says what training will take, without taking it, on the device that WICK_DEVICE names. */
#include "workloads.h"

#include "base/host.h"

#include <string.h>
#include <sys/wait.h>

static bool on_card(const wick_device *device) {
    return strcmp(wick_device_name(device), "cpu") != 0;
}

/* The text lasts until the next call. */
static const char *explained(wick_model *model, int batch, int length, size_t *pool) {
    static char text[1 << 16];
    FILE *file = fmemopen(text, sizeof text, "w");
    assert_ok(wick_explain(model, .batch_size = batch, .length = length, .text = file, .pool_bytes = pool));
    fclose(file);
    return text;
}

static void assert_says(const char *text, const char *words) {
    if (!strstr(text, words)) fail_msg("\"%s\" is not in:\n%s", words, text);
}

static size_t bytes_of(const char *text, const char *kind) {
    char line_start[32], number[32], unit[8], size[48];
    size_t bytes;
    double share;
    snprintf(line_start, sizeof line_start, "\n  %s ", kind);
    assert_says(text, line_start);
    assert_int_equal(sscanf(strstr(text, line_start), "%*s %31s %7s", number, unit), 2);
    snprintf(size, sizeof size, "%s%s", number, strcmp(unit, "bytes") == 0 ? "" : unit);
    assert_ok(wick_parse_size(size, &bytes, &share));
    return bytes;
}

/* Trains one batch, and frees the model and its device. Gives the pool's size. */
static size_t check_forecast(wick_device *device, wick_model *model, struct sample *sample, int length) {
    size_t pool = 0, sum = 0;
    int batch = sample->data.x[0].shape.size[0];
    const char *text = explained(model, batch, length, &pool),
               *kinds[] = {"weights", "optimizer", "activations", "workspace"};
    for (int i = 0; i < COUNT_OF(kinds); i++) sum += bytes_of(text, kinds[i]);
    assert_in_range(sum + WICK_MIB(2), pool - pool / 20, pool + pool / 20 + WICK_MIB(2)); /* the text is rounded */
    assert_int_equal(wick_memory(device).peak, 0);

    assert_ok(wick_fit(model, &sample->data, .batch_size = batch, .epochs = 2, .quiet = true));
    assert_int_equal(wick_memory(device).peak_without_data, pool);
    sample_free(sample);
    wick_model_free(model);
    wick_close(device);
    return pool;
}

static size_t check_bench_model(const char *name, int batch) {
    wick_device *device = open_device((wick_device_opts){0});
    wick_model *model = bench_model(device, name);
    size_t pool = check_forecast(device, model, sample_new(model, batch, 0, 1), 0);
    print_message("%s:%d takes %zu MiB\n", name, batch, pool >> 20);
    return pool;
}

static void the_examples_take_what_it_says(void **state) {
    (void)state;
    assert_true(check_bench_model("denoise", 32) <= WICK_MIB(8));
    check_bench_model("tickets", 32);
}

/* Long axes and large batches, so that the arenas span pages. The card gets few, as their kernels must be compiled. */
static void random_models_take_what_it_says(void **state) {
    (void)state;
    wick_device *cpu = open_device((wick_device_opts){.name = "cpu"}), *chosen = open_device((wick_device_opts){0});
    for (uint64_t seed = 0; seed < (on_card(chosen) ? 3 : 30); seed++) {
        wick_device *device = open_device((wick_device_opts){0});
        wick_model *twin = random_model(cpu, seed, 2, false);
        int length = on_card(device) ? 9 : 40;
        check_forecast(device, random_model(device, seed, 2, false), sample_new(twin, 24, length, seed), length);
        wick_model_free(twin);
    }
    wick_close(chosen);
    wick_close(cpu);
}

static void it_shows_the_smaller_plan_that_will_run(void **state) {
    (void)state;
    wick_device *device = open_device((wick_device_opts){.memory_limit = WICK_MIB(4), .threads = 2});
    wick_device *cpu = open_device((wick_device_opts){.name = "cpu"});
    wick_model *model = tagger(device), *twin = tagger(cpu);
    size_t pool = 0;
    const char *text = explained(model, 8, 1 << 12, &pool);
    assert_says(text, "room for only 4 MiB, so no batch size fits");
    assert_true(pool > WICK_MIB(4));

    char plan[128];
    text = explained(model, 8, 256, &pool);
    assert_says(text, "room for only 4 MiB, so kernels use small workspaces");
    assert_int_equal(sscanf(strstr(text, "batches go in parts of"), "%127[^.]", plan), 1);
    forget_log();
    check_forecast(device, model, sample_new(twin, 8, 256, 1), 256);
    assert_says(logged(), plan);
    wick_model_free(twin);
    wick_close(cpu);
}

static void sizes_at_a_limit_are_split_or_refused(void **state) {
    (void)state;
    wick_device *device = open_device((wick_device_opts){0});
    wick_model *model = tagger(device);
    assert_says(explained(model, 100000, 2, NULL), "100000 rows on");
    assert_says(explained(model, 100000, 2, NULL), "in parts of 65535");
    assert_says(explained(model, 64, 1 << 18, NULL), "in parts of 31:"); /* a row has 2^26 elements */
    assert_refused(wick_explain(model, .length = 1 << 23), "\"vectors\"", "2^31 - 1");
    assert_int_equal(wick_memory(device).peak, 0);
    wick_model_free(model);
    wick_close(device);
}

static void names_stay_text_in_the_picture(void **state) {
    (void)state;
    wick_device *device = open_device((wick_device_opts){.name = "cpu"});
    wick_model *m = wick_model_new(device, NULL);
    wick_node x = wick_input(m, "<script>&amp;", WICK_F32, WICK_SHAPE(64));
    x = wick_dense(m, x, .name = "]]>'\"<!--%s%n", .units = 64, .activation = WICK_RELU);
    wick_output(m, wick_dense(m, x, .name = "é\xEF\xBF\xBE\xEF\xBF\xBF", .units = 64), .loss = WICK_MSE);
    assert_ok(wick_compile(m));

    const char *path = scratch_path("arena.svg");
    FILE *file = fopen(path, "w");
    assert_ok(wick_explain(m, .svg = file));
    fclose(file);
    wick_model_free(m);
    wick_close(device);

    size_t bytes;
    char *svg = read_file(path, &bytes);
    assert_says(svg, ">&#60;script&#62;&#38;amp;: load");
    assert_says(svg, ">]]&#62;'&#34;&#60;!--%s%n: conv_forward");
    assert_says(svg, ">é&#xFFFD;&#xFFFD;: conv_forward");
    free(svg);

    enum { NOT_INSTALLED = 127 };
    setenv("PICTURE", path, 1);
    int status = WEXITSTATUS(system("xmllint --noout \"$PICTURE\"")); // NOLINT(cert-env33-c): a fixed command
    assert_true(status == 0 || status == NOT_INSTALLED);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_examples_take_what_it_says),
        cmocka_unit_test(random_models_take_what_it_says),
        cmocka_unit_test(it_shows_the_smaller_plan_that_will_run),
        cmocka_unit_test(sizes_at_a_limit_are_split_or_refused),
        cmocka_unit_test(names_stay_text_in_the_picture),
    };
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
