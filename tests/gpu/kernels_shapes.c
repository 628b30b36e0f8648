/* Shapes on both sides of each rule that chooses a kernel, and those that stretch one: the card must give the CPU's
 * answers. On an H100, each case also checks that it reaches the kernel that it is there for. */
#include "kernels_sketch.h"

#include "device/device.h"

#include <string.h>

struct shape_case {
    const char *name;
    const char *op, *kernel; /* such an op runs on this */
    int rows, length;
    struct sketch sketch;
};

#define FUSED "fused row kernel"
#define TILES "narrow tiles"
#define PRODUCT "small product"
#define PERSISTENT "persistent recurrence"
#define ALONE "  row kernel"
#define ANY WICK_ANY

/* clang-format off */
static const struct shape_case cases[] = {
    {"odd channels, fused", "conv_filter", FUSED, 3, 0,
     {{13, 11, 3}, {{CONV, 7, {3, 5}, {2, 1}}, {TRANSPOSE, 6, {4, 2}, {3, 2}}, {CONV, 2, {3}, .dilation = {2, 3}}}}},
    {"more rows than blocks", "conv_filter", FUSED, 300, 0, {{5, 6, 2}, {{CONV, 4, {3}}, {CONV, 1, {2}}}}},
    {"a last band that overlaps", "conv_data", FUSED, 2, 0, {{29, 31, 1}, {{CONV, 8, {3}}, {CONV, 1, {3}}}}},
    {"9 x 9 and stride 4", "conv_data", FUSED, 2, 0, {{19, 22, 1}, {{CONV, 4, {9}, {4}}, {TRANSPOSE, 3, {9}, {4}}}}},
    {"an image under a dense head", "conv_filter", FUSED, 3, 0,
     {{9, 9, 1}, {{CONV, 6, {3}, {2}}, {DENSE, 5}, {FLATTEN}, {DENSE, 9}}}},
    {"heavy layers, few rows", "conv_filter", TILES, 2, 0, {{12, 12, 32}, {{CONV, 32, {3}, .repeats = 1}}}},
    {"too large for the chip", "conv_filter", TILES, 2, 0, {{40, 37, 1}, {{CONV, 20, {3}}, {CONV, 20, {3}}, {CONV, 1, {3}}}}},
    {"many tiles, strided", "conv_data", TILES, 3, 0,
     {{150, 141, 3}, {{CONV, 5, {5, 4}, {2, 3}}, {TRANSPOSE, 2, {7, 3}, {3, 2}}}}},
    {"many tiles of any size", "conv_data", TILES, 2, 67,
     {{ANY, ANY, 2}, {{CONV, 8, {3}, {2}}, {CONV, 3, {3}, .dilation = {4}}, {TRANSPOSE, 1, {6}, {2}, .valid = true}}}},
    {"more patches than threads", "conv_filter", TILES, 2, 9, {{ANY, ANY, 24}, {{CONV, 28, {7}}}}},
    {"the widest narrow layer", "conv_forward", TILES, 2, 6, {{ANY, ANY, 16}, {{CONV, 64, {3}}}}},
    {"the narrowest wide layer", "conv_forward", "cuDNN", 2, 6, {{ANY, ANY, 16}, {{CONV, 65, {3}}}}},
    {"a filter too large for the chip", "conv_forward", "cuDNN", 2, 0, {{5, 5, 32}, {{CONV, 32, {9}}}}},

    {"overlapping windows between convolutions", "max_pool_backward", FUSED, 3, 0,
     {{11, 9, 2}, {{CONV, 5, {3}}, {POOL, 0, {3, 2}, {2, 1}}, {CONV, 3, {3}}}}},
    {"pooling of any size, with gaps", "max_pool_backward", FUSED, 2, 11,
     {{ANY, ANY, 1}, {{CONV, 4, {3}}, {POOL, 0, {2}, {3}, .valid = true}}}},
    {"pooling too long a row", "max_pool_backward", ALONE, 1, 91, {{ANY, ANY, 1}, {{CONV, 4, {3}}, {POOL, 0, {2}}}}},

    {"the largest joined dense layer", "conv_forward", FUSED, 5, 0, {{64}, {{DENSE, 64}}}},
    {"the smallest product", "conv_forward", PRODUCT, 37, 0, {{64}, {{DENSE, 65}, {DENSE, 67}}}},
    {"the deepest product", "conv_forward", PRODUCT, 3, 0, {{1024}, {{DENSE, 128}}}},
    {"too deep a product", "conv_forward", "cuBLASLt", 3, 0, {{1025}, {{DENSE, 5}}}},
    {"too many weights", "conv_forward", "cuBLASLt", 3, 0, {{512}, {{DENSE, 257}}}},
    {"large tiles of a product", "conv_forward", PRODUCT, 9, 1001, {{ANY, 33}, {{DENSE, 70}, {DENSE, 67}}}},
    {"large tiles from a table", "conv_filter", PRODUCT, 9, 1001,
     {{ANY}, {{EMBEDDING, 70, .vocabulary = 300}, {DENSE, 67}}}},
    {"a table behind a mask, both ways", "conv_filter", PRODUCT, 5, 41,
     {{ANY}, {{EMBEDDING, 37, .vocabulary = 50, .masked = true}, {LSTM, 11, .bidirectional = true}}}},
    {"too wide a sum to join", "sum ", "column sums", 3, 0, {{2}, {{DENSE, 4097}}}},
    {"the longest joined row", "loss", FUSED, 2, 8192, {{ANY, 1}, {{DENSE, 4}}}},
    {"too long a row", "loss", ALONE, 2, 8193, {{ANY, 1}, {{DENSE, 4}}}},
    {"more ops than one kernel takes", "conv_forward", FUSED, 3, 0, {{6}, {{DENSE, 6, .repeats = 39}}}},

    {"one unit", "recur", PERSISTENT, 2, 0, {{4, 3}, {{LSTM, 1}}}},
    {"units that end within a warp", "recur", PERSISTENT, 2, 0, {{5, 3}, {{LSTM, 45, .sequences = true}}}},
    {"weights in registers", "recur", PERSISTENT, 2, 0, {{3, 3}, {{LSTM, 96}}}},
    {"weights in shared memory", "recur", PERSISTENT, 2, 0, {{3, 3}, {{LSTM, 99}}}},
    {"the largest small LSTM", "recur", PERSISTENT, 135, 0, {{3, 2}, {{LSTM, 128}}}},
    {"the smallest large LSTM", "lstm ", "cuDNN", 2, 0, {{3, 3}, {{LSTM, 129}}}},
    {"masks longer than a warp", "recur", PERSISTENT, 3, 70,
     {{ANY}, {{EMBEDDING, 5, .vocabulary = 9, .masked = true}, {LSTM, 4, .sequences = true},
              {LSTM, 3, .sequences = true, .bidirectional = true}, {LSTM, 4, .bidirectional = true}}}},

    {"a large vocabulary", "scatter", "table scatter", 16, 1024, {{ANY}, {{EMBEDDING, 3, .vocabulary = 20000}}}},
    {"wide entries", "scatter", "table scatter", 4, 33, {{ANY}, {{EMBEDDING, 130, .vocabulary = 5}}}},
};
/* clang-format on */

static void assert_kernel(wick_model *model, const struct shape_case *c) {
    char *text = explanation(model, c->rows, c->length), op[64];
    snprintf(op, sizeof op, "  %s", c->op);
    bool found = false;
    for (const char *at = text; !found && (at = strstr(at + 1, op));) {
        const char *kernel = strstr(at, c->kernel);
        found = kernel && kernel < strchr(at, '\n');
    }
    if (!found) fail_msg("%s should run on %s:\n%s", c->op, c->kernel, text);
    free(text);
}

static void matches_the_cpu(void **state) {
    const struct shape_case *c = *state;
    struct trial gpu = trial_start(ON_GPU, &c->sketch), cpu = trial_start(ON_CPU, &c->sketch);
    struct sample *sample = sample_new(cpu.model, c->rows, c->length, 1);
    if (strstr(gpu.device->description, "H100")) assert_kernel(gpu.model, c);

    wick_metrics got = {0}, want = {0};
    assert_close_and_free(wick_gradients(gpu.model, &got, &sample->data),
                          wick_gradients(cpu.model, &want, &sample->data), 1e-4);
    assert_float_equal(got.loss, want.loss, 1e-4 * want.loss);
    sample_free(sample);
    trial_stop(gpu);
    trial_stop(cpu);
}

int main(void) {
    struct CMUnitTest tests[COUNT_OF(cases)];
    for (int i = 0; i < COUNT_OF(cases); i++)
        tests[i] = (struct CMUnitTest){cases[i].name, matches_the_cpu, .initial_state = (void *)&cases[i]};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
