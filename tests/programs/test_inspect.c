/* `wick explain --source` and `wick bench --trace`. */
#include "harness.h"

#include <string.h>

static const char MODEL[] = "{\"wick\": 1, \"outputs\": [{\"name\": \"wide\", \"loss\": \"mse\"}], \"layers\": ["
                            "{\"name\": \"x\", \"type\": \"input\", \"shape\": [5, 3]},"
                            "{\"name\": \"a\\\"\\\\\", \"type\": \"lstm\", \"units\": 4},"
                            "{\"name\": \"wide\", \"type\": \"dense\", \"units\": 2000}]}";

static void prints_kernels_without_a_card(void **state) {
    (void)state;
    write_text("model.json", MODEL);
#ifdef HAS_GPU_BACK_END
    succeeds("wick explain model.json --source recur");
    assert_printed("//   a\"\\: recur\n");
    assert_printed("__global__ void");
    assert_printed("recur<4, ");
    succeeds("wick explain model.json --source recur --kernels plain | grep -q plain_recur");
    succeeds("wick explain model.json --source wide | grep -q cuBLASLt");
    succeeds("test $(wick explain model.json --source 1 | grep -c '^// Stage') = 1");
    fails("\"conv\" is no stage from 1 to", "wick explain model.json --source conv");
#else
    fails("without the CUDA headers", "wick explain model.json --source recur");
#endif
    is_wrong_usage("--source", "wick explain model.json --source 1 --json");
}

static void writes_a_timeline(void **state) {
    (void)state;
    write_text("model.json", MODEL);
    succeeds("wick bench model.json:4 --threads 1 --trace trace.json");
    json_t *events = json_load_file("trace.json", 0, NULL);
    double ended = 0;
    int recurrences = 0, updates = 0;
    for (size_t i = 1; i < json_array_size(events); i++) {
        const char *name, *phase;
        double began, lasted;
        assert_int_equal(json_unpack(json_array_get(events, i), "{s:s, s:s, s:F, s:F}", "name", &name, "ph", &phase,
                                     "ts", &began, "dur", &lasted),
                         0);
        assert_string_equal(phase, "X");
        assert_true(began >= ended - 1e-3 && lasted >= 0);
        ended = began + lasted;
        recurrences += strcmp(name, "a\"\\ recur") == 0;
        updates += strcmp(name, "the update") == 0;
    }
    assert_true(recurrences > 0 && updates == recurrences + 1);
    json_decref(events);
    fails("missing/trace.json", "wick bench model.json:4 --trace missing/trace.json");
    is_wrong_usage("one model", "wick bench model.json:4 model.json:8 --trace trace.json");
}

int main(void) {
    const struct CMUnitTest tests[] = {PROGRAM_TEST(prints_kernels_without_a_card), PROGRAM_TEST(writes_a_timeline)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
