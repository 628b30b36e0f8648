/* The CPU's fast kernels against its plain ones, on shapes that are too large or too rare for the random graphs: every
 * form of tile, Winograd's planes, threads that share each op, and ids that repeat. */
#include "support.h"

#include "base/random.h"

#include <omp.h>
#include <stdlib.h>
#include <string.h>

typedef wick_node builder(wick_model *model, uint64_t seed);

static wick_model *build(wick_device *device, builder *layers, uint64_t seed) {
    wick_model *model = wick_model_new(device, &(wick_model_opts){.seed = seed});
    assert_made(model);
    wick_output(model, layers(model, seed), .loss = WICK_MSE);
    assert_ok(wick_compile(model, .optimizer = WICK_SGD));
    return model;
}

/* One row leaves the threads to share each op. */
static void compare_with_plain(builder *layers, int count, int most_rows) {
    wick_device *plain = open_device((wick_device_opts){"cpu", .kernels = WICK_KERNELS_PLAIN, .threads = 1});
    for (uint64_t seed = 0; seed < (uint64_t)count; seed++) {
        wick_device *device = open_device((wick_device_opts){"cpu", .threads = 2 + (int)seed % 2});
        wick_model *model = build(device, layers, seed), *reference = build(plain, layers, seed);
        assert_models_agree(model, reference, seed % 3 ? 1 + random_below(seed, 99, most_rows) : 1, 1, seed);
        wick_model_free(model);
        wick_model_free(reference);
        wick_close(device);
    }
    wick_close(plain);
}

static wick_node grouped_layers(wick_model *model, uint64_t seed) {
    static const int widths[] = {1, 1, 1, 2, 3, 4, 8, 11, 20};
    int in = widths[random_below(seed, 0, 9)], out = widths[random_below(seed, 1, 9)];
    int groups = 1 + random_below(seed, 2, 70 / (in > out ? in : out)), stride = 1 + random_below(seed, 3, 2);
    wick_node x =
        wick_input(model, "x", WICK_F32, WICK_SHAPE(5 + random_below(seed, 4, 16), 5 + random_below(seed, 5, 16), 2));
    x = wick_dense(model, x, .units = groups * in, .activation = WICK_TANH);
    return wick_conv2d(model, x, .filters = groups * out, .groups = groups, .stride = {stride, stride},
                       .kernel = {1 + random_below(seed, 6, 4), 1 + random_below(seed, 7, 4)},
                       .padding = seed & 4 ? WICK_SAME : WICK_VALID, .activation = seed & 8 ? WICK_TANH : WICK_LINEAR);
}

static void groups_of_every_width(void **state) {
    (void)state;
    compare_with_plain(grouped_layers, 60, 3);
}

/* From 1 to 82 columns, which is past the widest panel. */
static wick_node column_layers(wick_model *model, uint64_t seed) {
    wick_node x = wick_input(model, "x", WICK_F32, WICK_SHAPE(7, 1 + random_below(seed, 0, 6)));
    x = wick_conv1d(model, x, .filters = 1 + (int)seed, .kernel = 3, .padding = WICK_SAME, .activation = WICK_TANH);
    return wick_conv1d(model, x, .filters = 82 - (int)seed, .kernel = 2);
}

static void every_count_of_columns(void **state) {
    (void)state;
    compare_with_plain(column_layers, 82, 3);
}

/* One or two rows take several panels at once, and the units leave every remainder of those. */
static wick_node recurrent_layers(wick_model *model, uint64_t seed) {
    return wick_lstm(model, wick_input(model, "x", WICK_F32, WICK_SHAPE(3, 2)), .units = 4 + 7 * (int)seed);
}

static void recurrences_on_few_rows(void **state) {
    (void)state;
    compare_with_plain(recurrent_layers, 40, 5);
}

static wick_node wide_layers(wick_model *model, uint64_t seed) {
    wick_node x = wick_dense(model, wick_input(model, "x", WICK_F32, WICK_SHAPE(3)), .units = 1500 + (int)seed,
                             .activation = WICK_TANH);
    return wick_dense(model, x, .units = 1400 - 3 * (int)seed);
}

static void wide_products_on_few_rows(void **state) {
    (void)state;
    compare_with_plain(wide_layers, 2, 4);
}

/* In the last case the product's gradient also goes past it, and so must stay as it is. */
static wick_node lookup_layers(wick_model *model, uint64_t seed) {
    wick_node ids = wick_input(model, "x", WICK_I32, WICK_SHAPE(50 + random_below(seed, 0, 250)));
    wick_node x =
        wick_embedding(model, ids, .vocabulary = 2 + random_below(seed, 1, 300), .units = 40, .mask_zero = seed & 4);
    switch (seed % 4) {
    case 0: return wick_lstm(model, x, .units = 19, .bidirectional = true);
    case 1: return wick_lstm(model, x, .units = 32, .return_sequences = true);
    case 2: return wick_dense(model, x, .units = 100, .activation = WICK_TANH);
    default:
        return wick_add(model, wick_dense(model, x, .units = 40, .no_bias = true), wick_dense(model, x, .units = 40));
    }
}

static void ids_that_repeat(void **state) {
    (void)state;
    compare_with_plain(lookup_layers, 16, 4);
}

/* Batch norm keeps the threads together, and each then sums a part of the filters' gradients. */
static wick_node coupled_layers(wick_model *model, uint64_t seed) {
    wick_node x = wick_input(model, "x", WICK_F32, WICK_SHAPE(60 + (int)seed, 50, 3));
    x = wick_conv2d(model, x, .filters = 24, .kernel = {3, 3}, .no_bias = true);
    return wick_conv2d(model, wick_batch_norm(model, x), .filters = 1 + 3 * (int)seed, .kernel = {3, 2},
                       .stride = {2, 1});
}

static void gradients_summed_in_parts(void **state) {
    (void)state;
    compare_with_plain(coupled_layers, 4, 2);
}

/* Long filters with any stride, in a convolution and a transposed one, so that each direction runs both ways. */
static wick_node long_filter_layers(wick_model *model, uint64_t seed) {
    static const int widths[] = {5, 8, 12, 17, 20, 32};
    wick_node x =
        wick_input(model, "x", WICK_F32, WICK_SHAPE(17 + random_below(seed, 0, 14), 17 + random_below(seed, 1, 14), 2));
    x = wick_dense(model, x, .units = widths[random_below(seed, 2, 6)], .activation = WICK_TANH);
    int filters = widths[random_below(seed, 3, 6)], axis = random_below(seed, 4, 2), kernel[2], stride[2],
        dilation[2] = {1, 1};
    kernel[axis] = 3 + random_below(seed, 5, 13);
    kernel[!axis] = 1 + random_below(seed, 6, 5);
    stride[axis] = 1 + random_below(seed, 7, 1 + kernel[axis] / 5);
    stride[!axis] = 1 + random_below(seed, 8, 2);
    if (stride[0] * stride[1] == 1) dilation[!axis] = 1 + random_below(seed, 9, 3);
    wick_padding padding = seed & 4 ? WICK_SAME : WICK_VALID;
    x = wick_conv2d(model, x, .filters = filters, .kernel = {kernel[0], kernel[1]}, .stride = {stride[0], stride[1]},
                    .dilation = {dilation[0], dilation[1]}, .padding = padding, .activation = WICK_TANH);
    return wick_conv2d_transpose(model, x, .filters = widths[random_below(seed, 10, 6)],
                                 .kernel = {kernel[0], kernel[1]}, .stride = {stride[0], stride[1]},
                                 .padding = seed & 8 ? WICK_SAME : WICK_VALID);
}

/* In how many of the models a step of that many rows has the kernel. */
static int count_models_with(const char *kernel, builder *layers, int count, int rows) {
    wick_device *device = open_device((wick_device_opts){"cpu", .threads = 2});
    int found = 0;
    for (uint64_t seed = 0; seed < (uint64_t)count; seed++) {
        wick_model *model = build(device, layers, seed);
        char *text;
        size_t length;
        FILE *file = open_memstream(&text, &length);
        assert_ok(wick_explain(model, .batch_size = rows, .text = file));
        fclose(file);
        found += strstr(text, kernel) != NULL;
        free(text);
        wick_model_free(model);
    }
    wick_close(device);
    return found;
}

static void long_filters_in_planes(void **state) {
    (void)state;
    assert_true(count_models_with("Winograd", long_filter_layers, 30, 6) >= 20);
    compare_with_plain(long_filter_layers, 30, 12);
}

/* A new model's biases are zero, so on a black background whole patches stay zero, in ReLUs and in tied maxima. */
static wick_node kinked_layers(wick_model *model, uint64_t seed) {
    int size = 3 + 2 * (int)(seed % 3), stride = 1 + (int)(seed / 6);
    wick_node x = wick_input(model, "x", WICK_F32, WICK_SHAPE(9, 10, 1));
    x = wick_zero_pad2d(model, x, .padding = {{12, 9}, {10, 13}});
    x = wick_conv2d(model, x, .filters = 20, .kernel = {1}, .activation = WICK_RELU);
    x = wick_conv2d(model, x, .filters = 16, .kernel = {size + stride - 1, 3}, .stride = {stride, 1},
                    .padding = WICK_SAME, .activation = seed % 2 ? WICK_RELU : WICK_TANH);
    x = wick_max_pool2d(model, x, .window = {2});
    x = wick_conv2d_transpose(model, x, .filters = 16, .kernel = {3, size + stride - 1}, .stride = {1, stride},
                              .activation = WICK_LEAKY_RELU);
    return wick_conv2d(model, x, .filters = 2, .kernel = {1});
}

static void blank_patches_stay_exactly_zero(void **state) {
    (void)state;
    assert_int_equal(count_models_with("Winograd", kinked_layers, 12, 2), 12);
    compare_with_plain(kinked_layers, 12, 4);
}

static wick_arrays *trained(builder *layers, uint64_t seed) {
    wick_device *device = open_device((wick_device_opts){"cpu", .threads = 3});
    wick_model *model = layers ? build(device, layers, seed) : random_coupled_model(device, seed, 4, false);
    struct sample *sample = sample_new(model, 2 + 3 * (int)(seed % 3), 9, seed);
    assert_ok(wick_fit(model, &sample->data, .epochs = 2, .quiet = true));
    wick_arrays *weights = wick_get_weights(model);
    sample_free(sample);
    wick_model_free(model);
    wick_close(device);
    return weights;
}

/* wick takes fewer than it planned for on a busy machine. Here OpenMP gives it just one. */
static void fewer_threads_give_the_same_bits(void **state) {
    builder *const kinds[] = {NULL, long_filter_layers, grouped_layers, lookup_layers, coupled_layers, wide_layers};
    (void)state;
    for (uint64_t seed = 0; seed < 8; seed++)
        for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
            omp_set_max_active_levels(0);
            wick_arrays *on_one = trained(kinds[i], seed);
            omp_set_max_active_levels(1);
            assert_close_and_free(on_one, trained(kinds[i], seed), 0);
        }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(groups_of_every_width),
        cmocka_unit_test(every_count_of_columns),
        cmocka_unit_test(wide_products_on_few_rows),
        cmocka_unit_test(ids_that_repeat),
        cmocka_unit_test(gradients_summed_in_parts),
        cmocka_unit_test(long_filters_in_planes),
        cmocka_unit_test(recurrences_on_few_rows),
        cmocka_unit_test(blank_patches_stay_exactly_zero),
        cmocka_unit_test(fewer_threads_give_the_same_bits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
