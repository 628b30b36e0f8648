/* Each mistake in building a model gets a message that names the layer, the numbers and the remedy. */
#include "support.h"

#include <math.h>
#include <string.h>

static wick_device *device;
static wick_model *m; /* the model under test */

static void start_again(void) {
    wick_model_free(m);
    m = wick_model_new(device, NULL);
}

#define FLOATS(...) wick_input(m, "x", WICK_F32, WICK_SHAPE(__VA_ARGS__))
#define IDS(...) wick_input(m, "ids", WICK_I32, WICK_SHAPE(__VA_ARGS__))

/* In a new model, the call must leave that error for wick_compile(). */
#define assert_spoils(call, ...) (start_again(), (void)(call), assert_refused(wick_compile(m), __VA_ARGS__))

static void wrong_options(void **state) {
    (void)state;
    assert_spoils(wick_dense(m, FLOATS(4)), "layer 2 (dense)", "needs `units`");
    assert_spoils(wick_dense(m, FLOATS(4), .name = "d", .units = -3), "layer \"d\" (dense)", "`units` is -3", "from 1");
    assert_spoils(wick_dense(m, FLOATS(4), .units = 1, .activation = (wick_activation_kind)9), "is 9", "relu");
    assert_spoils(wick_conv2d(m, FLOATS(8, 8, 1), .filters = 2), "(conv2d)", "needs `kernel`");
    assert_spoils(wick_conv2d(m, FLOATS(8, 8, 1), .filters = 2, .kernel = {3, -1}), "`kernel` is -1", "16,384");
    assert_spoils(
        wick_conv2d_transpose(m, FLOATS(8, 8, 1), .filters = 2, .kernel = {3}, .stride = {2}, .dilation = {2}),
        "(conv2d_transpose)", "use one or the other");
    assert_spoils(wick_embedding(m, IDS(4), .units = 2), "(embedding)", "needs `vocabulary`");
    assert_spoils(wick_lstm(m, FLOATS(4, 2)), "(lstm)", "needs `units`");
    assert_spoils(wick_input(m, "x", (wick_dtype)7, WICK_SHAPE(1)), "`dtype` is 7", "f32, i32");
    assert_spoils(wick_dense_with(m, NULL), "(dense)", "needs `units`");
}

static void wrong_shapes(void **state) {
    (void)state;
    assert_spoils(FLOATS(4, 0), "layer \"x\" (input)", "[4, 0]", "at least 1");
    assert_spoils(FLOATS(1, 1, 1, 1, 1, 1, 1, 1), "8 axes", "limit is 7");
    assert_spoils(wick_dense(m, FLOATS(3, WICK_ANY), .units = 1), "(dense)", "[3, any]", "fixed size");
    assert_spoils(wick_activation(m, FLOATS(WICK_ANY), .activation = WICK_SOFTMAX), "(activation)", "fixed size");
    assert_spoils(wick_conv2d(m, FLOATS(28, 28), .filters = 1, .kernel = {3}), "[height, width, channels]", "[28, 28]",
                  "reshape");
    assert_spoils(wick_conv2d(m, FLOATS(4, 9, 1), .filters = 1, .kernel = {3}, .dilation = {2}), "5 x 5", "[4, 9, 1]",
                  "`same` padding");
    assert_spoils(wick_max_pool2d(m, FLOATS(2, 9, 1), .window = {3}), "(max_pool2d)", "3 x 3", "[2, 9, 1]");
    assert_spoils(wick_lstm(m, FLOATS(5), .units = 1), "[steps, features]", "[5]");
    assert_spoils(wick_embedding(m, IDS(1, 1, 1, 1, 1, 1, 1), .vocabulary = 2, .units = 2), "adds an axis");
    assert_spoils(wick_reshape(m, FLOATS(6), .shape = {2, {2, 4}}), "[6], has 6", "[2, 4], has 8");
    assert_spoils(wick_reshape(m, FLOATS(6), .shape = {2, {4, -1}}), "has 6 elements", "4 in all, do not divide");
    assert_spoils(wick_reshape(m, FLOATS(6), .shape = {2, {-1, -1}}), "only one size");
    assert_spoils(wick_add(m, FLOATS(3, 2), wick_input(m, "z", WICK_F32, WICK_SHAPE(2))), "(add)", "[3, 2]", "[2]");
    assert_spoils(wick_multiply(m, FLOATS(3)), "two or more inputs");
    assert_spoils(wick_conv2d(m, FLOATS(4, 4, 6), .filters = 4, .kernel = {1}, .groups = 3), "6 channels", "4 filters");
    assert_spoils(wick_conv2d_transpose(m, FLOATS(4, 4, 6), .filters = 6, .kernel = {1}, .groups = 3), "no `groups`");
    assert_spoils(wick_conv2d(m, FLOATS(4, 4, 6), .filters = 4, .kernel = {1}, .padding = WICK_CAUSAL), "valid, same");
    assert_spoils(wick_conv1d(m, FLOATS(4, 6), .filters = 4, .kernel = 3, .dilation = 2), "spans 5 steps", "[4, 6]");
    assert_spoils(wick_conv1d(m, FLOATS(4, 4, 6), .filters = 4, .kernel = 3), "[steps, channels]");
    assert_spoils(wick_conv1d(m, FLOATS(4, 6), .filters = 4, .kernel = 1 << 20), "at most 16,384");
    assert_spoils(wick_zero_pad2d(m, FLOATS(4, 4, 6), .padding = {{1, -1}}), "holds -1");
    assert_spoils(wick_global_avg_pool2d(m, FLOATS(4, 6)), "[height, width, channels]");
    assert_spoils(wick_layer_norm(m, FLOATS(4), .momentum = 0.5F), "no `momentum`");
    assert_spoils(wick_dropout(m, FLOATS(4), .rate = 1), "below 1");
    assert_spoils(wick_parameter(m, .shape = {1, {WICK_ANY}}), "fixed sizes");
    assert_spoils(wick_concat(m, FLOATS(3, 2), wick_input(m, "z", WICK_F32, WICK_SHAPE(4, 2))), "(concat)", "[3, 2]",
                  "[4, 2]");
}

static void sizes_over_the_limits(void **state) {
    (void)state;
    assert_spoils(FLOATS(65536, 65536, 65536, 65536, 65536), "2^31 - 1");
    assert_spoils(wick_dense(m, FLOATS(65536), .units = 65536), "its kernel, [65536, 65536]", "2^31 - 1");
    assert_spoils(wick_lstm(m, FLOATS(1, 1), .units = 1 << 28), "recurrent_kernel", "2^31 - 1");
    assert_spoils(wick_conv2d_transpose(m, FLOATS(1 << 20, 1, 1), .filters = 1, .kernel = {1}, .stride = {1 << 14}),
                  "2^30 - 1");
    assert_spoils(wick_output(m, wick_dense(m, wick_dense(m, FLOATS(40000), .units = 40000), .units = 40000)),
                  "3,200,080,000 parameters");
    start_again();
    for (wick_node x = FLOATS(1); x;) x = wick_flatten(m, x);
    assert_refused(wick_compile(m), "at most 4096 layers");
    start_again();
    wick_node x = FLOATS(1);
    for (int i = 0; i <= WICK_MAX_PORTS; i++) wick_output(m, wick_flatten(m, x));
    assert_refused(wick_compile(m), "at most 64 outputs");
}

static void wrong_names(void **state) {
    char long_name[202] = "";
    (void)state;
    memset(long_name, 'n', sizeof long_name - 1);
    const char *names[] = {"", "a/b", "a\nb", "\xFF", long_name};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        assert_spoils(wick_flatten(m, FLOATS(1), .name = names[i]), "layer 2 (flatten)", "1 to 200 bytes of UTF-8");
    assert_spoils(wick_dense(m, FLOATS(1), .name = long_name + 1), long_name + 1, "(dense)");
    assert_spoils(wick_flatten(m, FLOATS(1), .name = "x"), "layer \"x\" (flatten)", "has that name already");
    assert_spoils(wick_input(m, NULL, WICK_F32, WICK_SHAPE(1)), "(input)", "needs a name");
}

static void wrong_nodes(void **state) {
    wick_model *other = wick_model_new(device, NULL);
    wick_node foreign = wick_input(other, "x", WICK_F32, WICK_SHAPE(1));
    (void)state;
    assert_spoils(wick_flatten(m, foreign), "(flatten)", "another model");
    assert_spoils(wick_output(m, foreign), "wick_output", "another model");
    assert_spoils(wick_flatten(m, NULL), "NULL node");
    assert_spoils(wick_concat(m, FLOATS(1)), "two or more inputs");
    assert_spoils(wick_dense(m, IDS(4), .units = 1), "layer \"ids\" (input) gives ids", "put an embedding");
    assert_spoils(wick_embedding(m, FLOATS(4), .vocabulary = 2, .units = 1), "gives floats", "make the input i32");
    wick_model_free(other);
}

static void wrong_outputs(void **state) {
    (void)state;
    assert_spoils(FLOATS(1), "no output", "wick_output");
    assert_spoils(wick_output(m, IDS(1)), "layer \"ids\"", "must be floats");
    assert_spoils(wick_output(m, FLOATS(1), .loss = WICK_CATEGORICAL_CROSSENTROPY), "[1]", "use binary_crossentropy");
    assert_spoils(wick_output(m, FLOATS(1), .loss = WICK_MSE, .weight = -1), "`weight` is -1");
    start_again();
    wick_node x = FLOATS(1);
    wick_output(m, x);
    wick_output(m, x);
    assert_refused(wick_compile(m), "an output already");
}

static void wrong_optimizers_can_be_put_right(void **state) {
    (void)state;
    start_again();
    wick_output(m, FLOATS(1));
    assert_refused(wick_compile(m, .optimizer = (wick_optimizer)3), "`optimizer` is 3", "rmsprop, sgd, adam");
    assert_refused(wick_compile(m, .optimizer = WICK_ADAM, .momentum = 0.9F), "adam has no `momentum`", "of sgd");
    assert_refused(wick_compile(m, .optimizer = WICK_ADAM, .beta2 = 1), "`beta2` is 1", "below 1");
    assert_refused(wick_compile(m, .learning_rate = NAN), "`learning_rate`", "finite");
    assert_ok(wick_compile(m));
}

static void the_first_error_is_kept(void **state) {
    (void)state;
    start_again();
    wick_node x = FLOATS(4);
    assert_null(wick_dense(m, x, .name = "first"));
    assert_null(wick_lstm(m, x, .name = "second"));
    assert_null(wick_dense(m, x, .units = 1));
    assert_null(wick_read_idx(NULL));
    assert_int_equal(wick_compile(m), WICK_INVALID);
    assert_refused(true, "\"first\"");
    assert_refused(wick_fit(m, NULL), "\"first\"");
}

static void a_null_model_passes_its_cause_along(void **state) {
    (void)state;
    wick_model_free(m);
    m = wick_model_new(wick_open(&(wick_device_opts){.name = "abacus"}), NULL);
    assert_null(m);
    wick_output(m, wick_dense(m, FLOATS(1), .units = 1));
    assert_refused(wick_compile(m), "abacus");
    assert_refused(wick_summary(m, stdout), "abacus");
    assert_refused(!wick_predict(m, NULL), "abacus");
    assert_refused(wick_save(m, scratch_path("never")), "abacus");
}

static void calls_out_of_order_spoil_nothing(void **state) {
    (void)state;
    start_again();
    wick_node x = FLOATS(1);
    wick_output(m, x);
    assert_refused(!wick_info(m), "call wick_compile first");
    assert_ok(wick_compile(m));
    assert_refused(wick_compile(m), "compiled already");
    assert_refused(!wick_flatten(m, x), "nothing can be added");
    assert_made(wick_info(m));
}

static void options_of_other_versions(void **state) {
    (void)state;
    start_again();
    wick_dense_opts older = {offsetof(wick_dense_opts, no_bias), FLOATS(3), .units = 2, .no_bias = true};
    wick_output(m, wick_dense_with(m, &older));
    assert_ok(wick_compile(m));
    assert_int_equal(wick_info(m)->parameters, 3 * 2 + 2);
    assert_spoils(wick_dense_with(m, &(wick_dense_opts){.size_ = sizeof older + 8}), "built for a newer wick");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wrong_options),
        cmocka_unit_test(wrong_shapes),
        cmocka_unit_test(sizes_over_the_limits),
        cmocka_unit_test(wrong_names),
        cmocka_unit_test(wrong_nodes),
        cmocka_unit_test(wrong_outputs),
        cmocka_unit_test(wrong_optimizers_can_be_put_right),
        cmocka_unit_test(the_first_error_is_kept),
        cmocka_unit_test(a_null_model_passes_its_cause_along),
        cmocka_unit_test(calls_out_of_order_spoil_nothing),
        cmocka_unit_test(options_of_other_versions),
    };
    device = open_device((wick_device_opts){.name = "cpu"});
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    wick_model_free(m);
    wick_close(device);
    return failed;
}
