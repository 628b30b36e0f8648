/* Files that wick writes read back the same, and a save that fails harms nothing. */
#include "small_models.h"

#include "base/arrays.h"
#include "device/device.h"

#include <glob.h>
#include <locale.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static wick_device *device;

static void assert_same_files(const char *name, const char *other_name) {
    size_t count, other_count;
    char *bytes = read_file(scratch_path(name), &count), *other = read_file(scratch_path(other_name), &other_count);
    assert_int_equal(count, other_count);
    assert_memory_equal(bytes, other, count);
    free(bytes);
    free(other);
}

static void save_again(const char *from, const char *name) {
    wick_model *model = wick_load(device, from, NULL);
    assert_ok(wick_save(model, scratch_path(name)));
    wick_model_free(model);
}

static void nothing_is_saved_once_another_card_has_failed(void **state) {
    (void)state;
    struct ranks *ranks = host_alloc(1, sizeof *ranks + 2 * sizeof(struct ballot));
    assert_made(ranks);
    *ranks = (struct ranks){.count = 2, .ended = {WICK_DEVICE_ERROR, "process 1: its card failed"}};
    wick_model *model = random_model(device, 0, 1, false);
    write_file(scratch_path("checkpoint"), "earlier", 7);
    device->ranks = ranks;
    assert_refused(wick_save(model, scratch_path("checkpoint")), "process 1: its card failed");
    device->ranks = NULL;
    free(ranks);
    size_t bytes;
    free(read_file(scratch_path("checkpoint"), &bytes));
    assert_int_equal(bytes, 7);
    wick_model_free(model);
}

static void models_read_back_the_same(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 20; seed++) {
        wick_model *model = random_model(device, seed, 1, false);
        struct sample *sample = sample_new(model, 3, 5, seed);
        if (seed % 2) assert_ok(wick_fit(model, &sample->data));
        assert_ok(wick_save(model, scratch_path("first")));
        wick_model *loaded = wick_load(device, scratch_path("first"), &(wick_model_opts){seed, random_model_functions});
        assert_ok(wick_save(loaded, scratch_path("second")));
        assert_same_files("first", "second");
        assert_ok(wick_fit(model, &sample->data, .no_shuffle = true));
        assert_ok(wick_fit(loaded, &sample->data, .no_shuffle = true));
        assert_same_weights(loaded, model);
        sample_free(sample);
        wick_model_free(model);
        wick_model_free(loaded);
    }
}

static void texts_and_zeros_are_kept(void **state) {
    static const char text[] = "caf\xC3\xA9\n\"quoted\"\t\\";
    wick_model *model = line_model(device, (wick_compile_opts){.learning_rate = wick_exactly(0)});
    (void)state;
    assert_ok(wick_set_text(model, "wick", "replaced"));
    assert_ok(wick_set_text(model, "wick", text));
    assert_refused(wick_set_text(model, "key", "\xFF"), "UTF-8");
    assert_ok(wick_save(model, scratch_path("model")));
    wick_model_free(model);

    model = wick_load(device, scratch_path("model"), NULL);
    assert_string_equal(wick_get_text(model, "wick"), text);
    assert_null(wick_get_text(model, "key"));
    wick_data data = {.x = {WICK_ARRAY("x", (float[]){1}, 1)}, .y = {WICK_ARRAY("y", (float[]){5}, 1)}};
    assert_ok(wick_fit(model, &data));
    assert_true(weight_at(model, "y/kernel", 0) == 1);
    wick_model_free(model);
}

static void arrays_read_back_the_same(void **state) {
    int32_t ids[] = {1, -2, 0, 3, 4};
    wick_array arrays[] = {WICK_ARRAY("bytes", ((uint8_t[]){1, 2, 255}), 3),
                           {"apart", ids, WICK_I32, {2, {2, 2}}, 3},
                           {"scalar", (float[]){0.5F}, WICK_F32, {0}, 0},
                           {"empty", NULL, WICK_F32, {2, {0, 3}}, 0}};
    (void)state;
    assert_ok(wick_write_safetensors(scratch_path("arrays"), arrays, COUNT_OF(arrays)));
    wick_arrays *read = wick_read_safetensors(scratch_path("arrays"));
    assert_made(read);
    assert_int_equal(read->count, COUNT_OF(arrays));
    arrays[1].values = (int32_t[]){1, -2, 3, 4};
    for (const wick_array *want = arrays; want < arrays + COUNT_OF(arrays); want++) {
        const wick_array *got = wick_arrays_find(read, want->name);
        assert_true(got && got->type == want->type && same_shape(got->shape, want->shape));
        assert_memory_equal(got->values, want->values, wick_elements(want->shape) * dtype_bytes(want->type));
    }
    assert_refused(!wick_arrays_find(read, "other"), "\"other\"");
    wick_arrays_free(read);
    arrays[1].name = "bytes";
    assert_refused(wick_write_safetensors(scratch_path("arrays"), arrays, 2), "\"bytes\"", "a name of its own");
}

/* Keras gives the predictions that are expected here. The file must never be written anew. */
static void a_file_of_version_1_still_opens(void **state) {
    wick_model *model = wick_load(device, WICK_SOURCE "/tests/version1.safetensors", NULL);
    uint8_t pixels[] = {0, 40, 80, 120, 160, 200, 240, 20, 60, 100, 140, 180, 220, 255, 30, 90, 150, 210};
    int32_t ids[] = {3, 1, 0, 0, 2, 2}, labels[] = {2, 0};
    float classes[] = {0.336339F, 0.02981303F, 0.633848F, 0.4598772F, 0.03921224F, 0.5009106F};
    wick_data data = {.x = {WICK_ARRAY("image", pixels, 2, 3, 3), WICK_ARRAY("ids", ids, 2, 3)},
                      .y = {WICK_ARRAY("class", labels, 2)}};
    (void)state;
    wick_arrays *got = wick_predict(model, &data);
    assert_close(got, &(wick_arrays){1, &WICK_ARRAY("class", classes, 2, 3)}, 1e-5);
    wick_arrays_free(got);
    assert_true(wick_info(model)->epochs == 5 && wick_info(model)->steps == 10);
    assert_string_equal(wick_get_text(model, "classes"), "cat\ndog\nfox");

    /* The optimizer's state and the step count decide where one more step leads. */
    assert_ok(wick_fit(model, &data));
    assert_near(weight_at(model, "class/bias", 0), 0.1259192);
    wick_model_free(model);
}

static size_t count_drafts(void) {
    glob_t found = {0};
    glob(scratch_path("*.part"), 0, NULL, &found);
    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

/* Saves in a process whose files cannot grow past `bytes`. The signal that says so kills it, unless it is ignored. */
static int save_with_little_room(wick_model *model, size_t bytes, void (*on_signal)(int)) {
    int status;
    pid_t child = fork();
    if (!child) {
        signal(SIGXFSZ, on_signal);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){bytes, bytes});
        _exit(wick_save(model, scratch_path("kept")));
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    return status;
}

static void a_full_disk_or_a_kill_leaves_the_earlier_file(void **state) {
    wick_model *model = text_model(device, 0, (wick_compile_opts){0});
    (void)state;
    save_again(WICK_SOURCE "/tests/version1.safetensors", "kept");
    save_again(scratch_path("kept"), "copy");
    for (size_t room = 0; room < 1500; room += 300) {
        int status = save_with_little_room(model, room, SIG_IGN);
        assert_true(WIFEXITED(status) && WEXITSTATUS(status) == WICK_BAD_FILE);
    }
    assert_int_equal(count_drafts(), 0);
    assert_true(WIFSIGNALED(save_with_little_room(model, 700, SIG_DFL)));
    assert_same_files("kept", "copy");
    assert_true(WIFSIGNALED(save_with_little_room(model, 900, SIG_DFL)));
    assert_int_equal(count_drafts(), 1);
    assert_ok(wick_save(model, scratch_path("kept")));
    assert_int_equal(count_drafts(), 0);
    wick_model_free(model);
}

static void saves_that_meet_take_turns(void **state) {
    enum { SAVERS = 3, SAVES = 20 };
    wick_model *model = text_model(device, 0, (wick_compile_opts){0});
    (void)state;
    assert_ok(wick_save(model, scratch_path("alone")));
    const char *path = scratch_path("together");
    for (int saver = 0; saver < SAVERS; saver++) {
        if (fork()) continue;
        wick_status status = WICK_OK;
        for (int i = 0; i < SAVES && !status; i++) status = i % 2 ? wick_check_writable(path) : wick_save(model, path);
        _exit(status);
    }
    for (int saver = 0, status; saver < SAVERS; saver++) assert_true(wait(&status) > 0 && status == 0);
    assert_same_files("together", "alone");
    assert_int_equal(count_drafts(), 0);
    wick_model_free(model);
}

static void a_model_loads_from_memory(void **state) {
    size_t count;
    char *bytes = read_file(WICK_SOURCE "/tests/version1.safetensors", &count);
    (void)state;
    assert_refused(!wick_load_memory(device, bytes, count - 1, NULL), "in memory", "truncated");
    assert_refused(!wick_load_memory(device, NULL, count, NULL), "no bytes");
    wick_model *model = wick_load_memory(device, bytes, count, NULL);
    free(bytes);
    assert_ok(wick_save(model, scratch_path("from memory")));
    save_again(WICK_SOURCE "/tests/version1.safetensors", "from a file");
    assert_same_files("from memory", "from a file");
    wick_model_free(model);
}

static void a_path_that_cannot_be_written_is_known_beforehand(void **state) {
    (void)state;
    assert_refused(wick_check_writable(scratch_path("absent/model")), "cannot write", "absent/model");
    assert_refused(wick_check_writable(scratch_path("")), "it is a folder");
    assert_refused(wick_check_writable(""), "empty");
    assert_int_equal(mkfifo(scratch_path("pipe"), 0600), 0);
    assert_refused(wick_check_writable(scratch_path("pipe")), "not a regular file");
    assert_ok(wick_check_writable(scratch_path("new")));
    assert_int_not_equal(access(scratch_path("new"), F_OK), 0);

    write_file(scratch_path("locked"), "x", 1);
    chmod(scratch_path("locked"), 0400);
    if (geteuid()) assert_refused(wick_check_writable(scratch_path("locked")), "locked");
}

static void a_save_keeps_links_and_permissions(void **state) {
    struct stat facts;
    (void)state;
    write_file(scratch_path("target"), "x", 1);
    chmod(scratch_path("target"), 0640);
    assert_int_equal(symlink("target", scratch_path("link")), 0);
    save_again(WICK_SOURCE "/tests/version1.safetensors", "link");
    assert_true(!lstat(scratch_path("link"), &facts) && S_ISLNK(facts.st_mode));
    assert_true(!stat(scratch_path("target"), &facts) && (facts.st_mode & ALLPERMS) == 0640 && facts.st_size > 1);
}

static bool use_a_decimal_comma(void) {
    char *words[] = {"localedef", "-i", "de_DE", "-f", "ISO-8859-1", (char *)scratch_path("comma"), NULL};
    pid_t child;
    if (posix_spawnp(&child, words[0], NULL, NULL, words, environ) == 0) waitpid(child, NULL, 0);
    setenv("LOCPATH", scratch_path(""), 1);
    return setlocale(LC_NUMERIC, "comma") && *localeconv()->decimal_point == ',';
}

static void a_decimal_comma_changes_no_file(void **state) {
    size_t bytes;
    double share;
    (void)state;
    save_again(WICK_SOURCE "/tests/version1.safetensors", "with a point");
    if (!use_a_decimal_comma()) {
        print_message("localedef could not make a German locale; Debian has it in `locales`\n");
        skip();
    }
    save_again(WICK_SOURCE "/tests/version1.safetensors", "with a comma");
    assert_ok(wick_parse_size("1.5K", &bytes, &share));
    assert_int_equal(*localeconv()->decimal_point, ',');
    setlocale(LC_NUMERIC, "C");
    assert_int_equal(bytes, 1536);
    assert_same_files("with a comma", "with a point");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(models_read_back_the_same),
        cmocka_unit_test(nothing_is_saved_once_another_card_has_failed),
        cmocka_unit_test(texts_and_zeros_are_kept),
        cmocka_unit_test(arrays_read_back_the_same),
        cmocka_unit_test(a_file_of_version_1_still_opens),
        cmocka_unit_test(a_full_disk_or_a_kill_leaves_the_earlier_file),
        cmocka_unit_test(saves_that_meet_take_turns),
        cmocka_unit_test(a_model_loads_from_memory),
        cmocka_unit_test(a_path_that_cannot_be_written_is_known_beforehand),
        cmocka_unit_test(a_save_keeps_links_and_permissions),
        cmocka_unit_test(a_decimal_comma_changes_no_file),
    };
    device = open_device((wick_device_opts){.name = "cpu"});
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    wick_close(device);
    return failed;
}
