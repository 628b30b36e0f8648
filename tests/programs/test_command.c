/* The `wick` command, and the command lines of all three programs. */
#include "harness.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define CASES "\"$SOURCE\"/tests/conformance/core/"
#define MODELS "\"$SOURCE\"/bench/models/"
#define CASE "conv_classifier"

enum { ROWS = 64 };

/* A model that can learn y = 2 x0 - x1 exactly, and data for it. */
static void write_line_problem(void) {
    write_text("line.json", "{\"wick\": 1, \"layers\": [{\"name\": \"x\", \"type\": \"input\", \"shape\": [2]},"
                            "{\"name\": \"y\", \"type\": \"dense\", \"units\": 1}],"
                            "\"outputs\": [{\"name\": \"y\", \"loss\": \"mse\"}],"
                            "\"optimizer\": {\"type\": \"sgd\", \"learning_rate\": 0.1, \"momentum\": 0.5}}");
    float x[ROWS][2], y[ROWS];
    for (int i = 0; i < ROWS; i++) {
        x[i][0] = sinf((float)i);
        x[i][1] = cosf((float)(3 * i));
        y[i] = 2 * x[i][0] - x[i][1];
    }
    wick_array arrays[] = {WICK_ARRAY("x/x", x[0], ROWS, 2), WICK_ARRAY("y/y", y, ROWS, 1)};
    assert_int_equal(wick_write_safetensors("data", arrays, 2), WICK_OK);
    assert_int_equal(wick_write_safetensors("inputs", arrays, 1), WICK_OK);
}

static void every_program_has_help_and_a_version(void **state) {
    (void)state;
    const char *programs[] = {"wick-denoise", "wick-lstm", "wick check",   "wick summary",
                              "wick explain", "wick fit",  "wick predict", "wick bench"};
    for (size_t i = 0; i < sizeof programs / sizeof *programs; i++) {
        succeeds("%s --help", programs[i]);
        assert_printed("--memory-limit SIZE");
        succeeds("%s --version", programs[i]);
        assert_printed("wick " WICK_VERSION);
        is_wrong_usage("there is no flag --colour", "%s --colour", programs[i]);
    }
    succeeds("wick --help");
    assert_printed("predict");
    succeeds("\"$SOURCE\"/run --help");
    assert_printed("gpu-check");
}

static void wrong_command_lines_exit_with_2(void **state) {
    (void)state;
    is_wrong_usage("needs a command", "wick");
    is_wrong_usage("no command 'train'", "wick train");
    is_wrong_usage("needs CASE...", "wick check");
    is_wrong_usage("'b' is one argument too many", "wick summary a b");
    is_wrong_usage("needs -o OUT", "wick fit a b");
    is_wrong_usage("not MODEL:BATCH", "wick bench a.json:32 b.json");
    is_wrong_usage("not MODEL:BATCH", "wick bench a.json:0");
    is_wrong_usage("--epochs needs a value", "wick-lstm --epochs");
    is_wrong_usage("not '3x'", "wick-lstm --epochs 3x");
    is_wrong_usage("not '-1'", "wick-lstm --seed -1");
    is_wrong_usage("not '4294967297'", "wick-lstm --epochs 4294967297");
    is_wrong_usage("from 1 to", "wick-lstm --batch-size 0");
    is_wrong_usage("--json takes no value", "wick-lstm --json=yes");
    is_wrong_usage("--out is empty", "wick-lstm --out ''");
    is_wrong_usage("needs --load", "wick-lstm --apply new.csv");
    is_wrong_usage("not 'nan'", "wick-denoise --noise nan");
    is_wrong_usage("not 'tpu'", "wick-denoise --device tpu");
    is_wrong_usage("not 'fast'", "wick-denoise --kernels fast");
    is_wrong_usage("--memory-limit", "wick-denoise --memory-limit lots");
    is_wrong_usage("no command 'dance'", "\"$SOURCE\"/run dance");
    is_wrong_usage("does not take '11'", "\"$SOURCE\"/run cuda 11");
}

/* A copy of the case in which the first tensor under the prefix is scaled or, with a factor of 0, left out. */
static void write_spoilt_case(const char *prefix, float factor) {
    succeeds("mkdir -p spoilt && cp " CASES CASE "/model.safetensors spoilt");
    wick_arrays *tensors = or_exit(wick_read_safetensors(SOURCE "/tests/conformance/core/" CASE "/expect.safetensors"));
    wick_array *copies =
        memcpy(zeroed(tensors->count, sizeof *copies), tensors->items, tensors->count * sizeof *copies);
    wick_array *victim = copies;
    while (strncmp(victim->name, prefix, strlen(prefix)) != 0) victim++;

    float *values = zeroed(wick_elements(victim->shape), sizeof *values);
    for (size_t i = 0; i < wick_elements(victim->shape); i++) values[i] = factor * ((const float *)victim->values)[i];
    victim->values = values;
    int count = tensors->count;
    if (factor == 0) *victim = copies[--count];

    assert_int_equal(wick_write_safetensors("spoilt/expect.safetensors", copies, count), WICK_OK);
    free(values);
    free(copies);
    wick_arrays_free(tensors);
}

static void check_notices_any_wrong_or_missing_tensor(void **state) {
    (void)state;
    const struct {
        const char *prefix;
        float slightly_off;
    } kinds[] = {{"predict/", 1.0003F}, {"loss", 1.0003F}, {"grad/", 1.0003F}, {"after/", 1.05F}};
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        const float factors[] = {kinds[i].slightly_off, NAN, 0};
        for (int f = 0; f < 3; f++) {
            write_spoilt_case(kinds[i].prefix, factors[f]);
            run(1, "wick check --json spoilt");
            assert_true(json_is_false(printed(0, "ok")));
            assert_printed(kinds[i].prefix);
        }
    }
    write_spoilt_case("loss", 1);
    succeeds("wick check spoilt");
}

static void check_goes_on_after_a_failing_case(void **state) {
    (void)state;
    fails("1 of 2 cases pass", "wick check --json nowhere " CASES CASE "/");
    assert_true(json_is_false(printed(0, "ok")));
    assert_true(json_is_true(printed(1, "ok")));
    assert_string_equal(json_string_value(printed(1, "case")), CASE);
    assert_true(json_is_string(printed(1, "worst")));
    assert_true(printed_number(1, "error") <= 1e-2);
}

static void summary_counts_the_parameters(void **state) {
    (void)state;
    succeeds("wick summary --json " MODELS "tickets.json");
    assert_int_equal(printed_number(0, "parameters"), 368097);
    succeeds("wick summary " MODELS "tickets.json");
    assert_printed("title_lstm");
    fails("standard output", "wick summary --json " MODELS "tickets.json >/dev/full");
    fails("cut", "head -c 300 " CASES CASE "/model.safetensors >cut; wick summary cut");
}

static void explain_and_bench_agree_on_the_pool(void **state) {
    (void)state;
    succeeds("wick explain --json --batch-size 4 -o arena.svg " MODELS "denoise.json && grep -q '</svg>' arena.svg");
    double planned = printed_number(0, "pool_bytes");
    fails("nowhere.json", "wick bench --json nowhere.json:1 " MODELS "denoise.json:4");
    assert_string_equal(json_string_value(printed(0, "model")), "denoise");
    assert_string_equal(json_string_value(printed(0, "device")), "cpu");
    assert_int_equal(printed_number(0, "batch"), 4);
    assert_true(printed_number(0, "step_us") > 0);
    assert_int_equal(printed_number(0, "pool_bytes"), planned);
}

static void bench_makes_data_for_axes_that_vary(void **state) {
    (void)state;
    write_text("any.json",
               "{\"wick\": 1, \"layers\": [{\"name\": \"x\", \"type\": \"input\", \"shape\": [null, null, 1]},"
               "{\"name\": \"y\", \"type\": \"conv2d\", \"filters\": 3, \"kernel\": [3, 3], \"stride\": [2, 2],"
               "\"activation\": \"softmax\"}], \"optimizer\": {\"type\": \"sgd\"},"
               "\"outputs\": [{\"name\": \"y\", \"loss\": \"sparse_categorical_crossentropy\"}]}");
    succeeds("wick bench any.json:2 --length 9");
    assert_printed("any:2 on cpu");
    succeeds("wick bench any.json:2 --profile");
    assert_printed("conv_filter");
    assert_printed("the update");
}

static void fit_learns_and_predict_writes_the_outputs(void **state) {
    (void)state;
    write_line_problem();
    succeeds("wick fit line.json data -o model --epochs 20 --batch-size 8 --json");
    assert_int_equal(printed_lines(), 20);
    assert_true(printed_number(19, "loss") < 1e-6);

    succeeds("wick predict model inputs -o outputs --batch-size 7");
    wick_arrays *outputs = or_exit(wick_read_safetensors("outputs"));
    assert_string_equal(outputs->items[0].name, "predict/y");
    assert_int_equal(wick_elements(outputs->items[0].shape), ROWS);
    const float *y = outputs->items[0].values;
    for (int i = 0; i < ROWS; i++) assert_float_equal(y[i], 2 * sinf((float)i) - cosf((float)(3 * i)), 1e-3);
    wick_arrays_free(outputs);
}

static void a_resumed_fit_equals_an_unbroken_one(void **state) {
    (void)state;
    write_line_problem();
    succeeds("wick fit line.json data -o whole --epochs 3 --seed 5");
    succeeds("wick fit line.json data -o parts --epochs 1 --seed 5 --resume");
    succeeds("wick fit line.json data -o parts --epochs 3 --resume --json && cmp whole parts");
    assert_int_equal(printed_number(0, "epoch"), 2);
    succeeds("wick fit line.json data -o parts --epochs 2 --resume --json && cmp whole parts");
    assert_int_equal(printed_lines(), 0);
    run(1, "wick fit line.json data -o parts --epochs 3 --seed 5 --no-shuffle && cmp whole parts");
    assert_printed("differ");
}

static void fit_and_predict_refuse_wrong_files(void **state) {
    (void)state;
    write_line_problem();
    fails("y/y", "wick fit line.json inputs -o model");
    fails("cut", "head -c 200 data >cut; wick fit line.json cut -o model");
    fails("nowhere", "wick fit line.json data -o nowhere/model --json");
    assert_int_equal(printed_lines(), 0);
    is_wrong_usage("would overwrite data", "wick predict line.json data -o ./data");
    succeeds("test ! -e model");
}

/* A model with dropout, and noise to fit it to, so that the validation loss goes up and down. */
static void write_long_problem(void) {
    enum { MANY = 6000 };
    write_text(
        "long.json",
        "{\"wick\": 1, \"layers\": [{\"name\": \"x\", \"type\": \"input\", \"shape\": [4]},"
        "{\"name\": \"h\", \"type\": \"dense\", \"units\": 32}, {\"name\": \"d\", \"type\": \"dropout\", \"rate\": "
        "0.2},"
        "{\"name\": \"y\", \"type\": \"dense\", \"units\": 1}], \"outputs\": [{\"name\": \"y\", \"loss\": \"mse\"}],"
        "\"optimizer\": {\"type\": \"adam\", \"learning_rate\": 0.01}}");
    static float values[5 * MANY];
    for (int i = 0; i < 5 * MANY; i++) values[i] = sinf((float)i * (float)(i % 97));
    wick_array arrays[] = {WICK_ARRAY("x/x", values, MANY, 4), WICK_ARRAY("y/y", values + 4 * MANY, MANY)};
    assert_int_equal(wick_write_safetensors("data", arrays, 2), WICK_OK);
}

#define LONG_FIT                                                                                                  \
    "wick fit long.json data --epochs 12 --batch-size 2 --validation-split 0.2 --patience 9 --warmup-steps 3000 " \
    "--resume"

/* Each try is given longer than the one before, so that one gets to the end on any machine. */
static void fit_despite(const char *signal, const char *schedule) {
    succeeds(LONG_FIT " --schedule %s -o whole", schedule);
    succeeds("ms=5; until timeout --preserve-status -s %s ${ms}e-3 " LONG_FIT " --schedule %s -o parts; do "
             "test $? -gt 128 || exit 1; ms=$((ms + ms / 8 + 1)); done; test $ms -gt 5",
             signal, schedule);
    succeeds("cmp whole parts && test ! -e parts.part && rm whole parts");
}

static void a_fit_that_is_killed_again_and_again_gives_the_same_file(void **state) {
    (void)state;
    write_long_problem();
    fit_despite("KILL", "plateau");
    fit_despite("INT", "cosine");
    fit_despite("TERM", "exponential");
}

static void ctrl_c_saves_and_says_how_to_go_on(void **state) {
    (void)state;
    write_long_problem();
    run(130, "wick fit long.json data -o model --epochs 1000000000 --batch-size 1 & "
             "until test -e model || ! kill -0 $!; do sleep 0.01; done; kill -INT $!; wait $!");
    assert_said("saved in model; to go on, add --resume --epochs 1000000000");
    succeeds("wick summary model");
}

static void an_interrupted_example_keeps_its_history_right(void **state) {
    (void)state;
    succeeds("wick-lstm --epochs 2 --threads 1 --out whole");
    succeeds(
        "ms=50; until timeout --preserve-status -s INT ${ms}e-3 wick-lstm --epochs 2 --threads 1 --out parts --resume; "
        "do test $? -gt 128 || exit 1; ms=$((ms + ms / 4)); done");
    assert_said("stopped, and saved in parts");
    succeeds("cmp whole/model.safetensors parts/model.safetensors");
    succeeds("for run in whole parts; do sed 's/,[^,]*$//' $run/history.csv >$run.csv; done; cmp whole.csv parts.csv");
}

static void fit_takes_a_schedule_and_stops_early(void **state) {
    (void)state;
    write_line_problem();
    succeeds("wick fit line.json data -o model --epochs 50 --json --learning-rate 0.25 --schedule exponential "
             "--decay 0.1 --validation-split 0.25 --patience 2 --min-delta 100");
    assert_int_equal(printed_lines(), 3);
    assert_float_equal(printed_number(2, "learning_rate"), 0.0025, 1e-8);
    assert_true(printed_number(2, "val_loss") > 0);
    is_wrong_usage("not 'linear'", "wick fit line.json data -o model --schedule linear");
    is_wrong_usage("below 1", "wick fit line.json data -o model --validation-split 20");
    is_wrong_usage("need --schedule", "wick fit line.json data -o model --decay 0.9");
}

static void write_npy(const char *path, const wick_array *array) {
    FILE *file = or_exit(fopen(path, "wb"));
    char *header =
        formatted("{'descr': '<f4', 'fortran_order': False, 'shape': (%d, %d), }", ROWS, array->shape.size[1]);
    fprintf(file, "\x93NUMPY\1%c\166%c%-117s\n", 0, 0, header);
    fwrite(array->values, sizeof(float), wick_elements(array->shape), file);
    assert_true(close_file(file, path));
    free(header);
}

static void data_may_be_npy_files_or_have_sample_weights(void **state) {
    (void)state;
    write_line_problem();
    wick_arrays *data = or_exit(wick_read_safetensors("data"));
    write_npy("x.npy", &data->items[0]);
    write_npy("y.npy", &data->items[1]);
    wick_array weighted[] = {data->items[0], data->items[1], WICK_ARRAY("sample_weights/y", (float[ROWS]){0}, ROWS)};
    assert_int_equal(wick_write_safetensors("weighted", weighted, 3), WICK_OK);
    wick_arrays_free(data);

    succeeds("wick fit line.json data -o a && wick fit line.json ./y.npy x.npy -o b && cmp a b");
    succeeds("mv x.npy first.npy && wick fit line.json first.npy y.npy -o b && cmp a b");
    succeeds("wick predict a data -o p && wick predict a first.npy -o q && cmp p q");
    fails("needs 2 NPY files", "wick fit line.json y.npy -o b");
    succeeds("wick fit line.json weighted -o b --json");
    assert_true(printed_number(0, "loss") == 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        PROGRAM_TEST(every_program_has_help_and_a_version),
        PROGRAM_TEST(wrong_command_lines_exit_with_2),
        PROGRAM_TEST(check_notices_any_wrong_or_missing_tensor),
        PROGRAM_TEST(check_goes_on_after_a_failing_case),
        PROGRAM_TEST(summary_counts_the_parameters),
        PROGRAM_TEST(explain_and_bench_agree_on_the_pool),
        PROGRAM_TEST(bench_makes_data_for_axes_that_vary),
        PROGRAM_TEST(fit_learns_and_predict_writes_the_outputs),
        PROGRAM_TEST(a_resumed_fit_equals_an_unbroken_one),
        PROGRAM_TEST(fit_and_predict_refuse_wrong_files),
        PROGRAM_TEST(a_fit_that_is_killed_again_and_again_gives_the_same_file),
        PROGRAM_TEST(ctrl_c_saves_and_says_how_to_go_on),
        PROGRAM_TEST(an_interrupted_example_keeps_its_history_right),
        PROGRAM_TEST(fit_takes_a_schedule_and_stops_early),
        PROGRAM_TEST(data_may_be_npy_files_or_have_sample_weights),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
