/* Predicting one sample, and the state of LSTMs. WICK_DEVICE picks the device. */
#include "failing_host.h"
#include "small_models.h"

#include "base/arrays.h"

#include <math.h>
#include <string.h>

enum { STEPS = 8, WIDTH = 3 };

static wick_device *device;

/* Two masked LSTMs, with every step of the first and the last of the second as outputs. */
static wick_model *reader(wick_device *on) {
    wick_model *m = wick_model_new(on, NULL);
    wick_node x = wick_input(m, "ids", WICK_I32, WICK_SHAPE(WICK_ANY));
    x = wick_embedding(m, x, .vocabulary = 5, .units = 4, .mask_zero = true);
    x = wick_lstm(m, x, .name = "steps", .units = WIDTH, .return_sequences = true);
    wick_output(m, x);
    wick_output(m, wick_lstm(m, x, .name = "last", .units = 2));
    assert_ok(wick_compile(m));
    return m;
}

static wick_model *painter(void) {
    wick_model *m = wick_model_new(device, NULL);
    wick_node x = wick_input(m, "image", WICK_F32, WICK_SHAPE(WICK_ANY, WICK_ANY, 1));
    wick_output(m, wick_conv2d(m, x, .name = "y", .filters = 2, .kernel = {3}, .stride = {2}), .loss = WICK_MSE);
    assert_ok(wick_compile(m, .learning_rate = 0.1F));
    return m;
}

static void assert_floats(const float *got, const void *want, int count) {
    for (int i = 0; i < count; i++) assert_float_equal(got[i], ((const float *)want)[i], 1e-6);
}

/* Twice, as the second call may count on what the first has left in the arena. */
static void assert_paints_like(wick_model *model, wick_model *reference, wick_array image) {
    wick_shape in = without_first(image.shape), out;
    float y[2][64];
    assert_ok(wick_output_shapes(model, &in, &out));
    for (int i = 0; i < 2; i++)
        assert_ok(
            wick_predict_one(model, .x = {image.values}, .y = {y[i]}, .shapes = &in, .pixels = image.type == WICK_U8));
    wick_arrays *want = wick_predict(reference, &(wick_data){.x = {image}});
    assert_true(same_shape(with_first(1, out), want->items[0].shape));
    for (int i = 0; i < 2; i++) assert_floats(y[i], want->items[0].values, (int)wick_elements(out));
    wick_arrays_free(want);
}

static void one_sample_follows_its_shape_and_the_weights(void **state) {
    wick_model *model = painter(), *part = wick_part(model);
    struct sample *sample = sample_new(model, 1, 7, 1);
    uint8_t pixels[5 * 9];
    for (int i = 0; i < COUNT_OF(pixels); i++) pixels[i] = (uint8_t)(i * 37);
    (void)state;
    assert_paints_like(model, model, sample->data.x[0]);
    assert_paints_like(part, model, WICK_ARRAY(NULL, pixels, 1, 5, 9, 1));
    assert_paints_like(part, model, sample->data.x[0]);
    assert_ok(wick_train_batch(model, NULL, &sample->data));
    assert_paints_like(part, model, sample->data.x[0]);
    assert_ok(wick_set_weights(model, &WICK_ARRAY("y/kernel", ((float[18]){1, 2, 3}), 3, 3, 1, 2), 1));
    assert_paints_like(part, model, sample->data.x[0]);
    assert_paints_like(model, part, sample->data.x[0]);
    sample_free(sample);
    wick_model_free(model);
    wick_model_free(part);
    assert_int_equal(wick_memory(device).held, 0);
}

static void later_calls_allocate_nothing(void **state) {
    wick_model *model = reader(device);
    bool on_cpu = strcmp(wick_device_name(device), "cpu") == 0; /* the simulated card's own allocations do not count */
    float steps[2 * WIDTH], last[2];
    wick_status status = WICK_OK;
    size_t in_use = 0;
    (void)state;
    for (int call = 0; call < 5 && !status; call++) {
        if (call == 1) in_use = wick_memory(device).in_use;
        if (call == 1) host_watch(0, !on_cpu);
        status = wick_predict_one(model, .x = {(int32_t[]){call, 1}}, .y = {steps, last}, .shapes = &WICK_SHAPE(2),
                                  .keep_state = true);
    }
    assert_int_equal(host_stop_watching().allocations, 0);
    assert_ok(status);
    assert_int_equal(wick_memory(device).in_use, in_use);
    wick_model_free(model);
}

static void assert_pieces_equal_the_whole(wick_model *model, int piece) {
    static const int32_t ids[STEPS] = {0, 3, 1, 0, 0, 4, 2, 0};
    wick_reset_state(model);
    for (int first = 0; first < STEPS; first += piece) {
        float steps[STEPS * WIDTH], last[2];
        assert_ok(wick_predict_one(model, .x = {ids + first}, .y = {steps, last}, .shapes = &WICK_SHAPE(piece),
                                   .keep_state = true));
        wick_arrays *want = wick_predict(model, &(wick_data){.x = {WICK_ARRAY(NULL, ids, 1, first + piece)}});
        bool is_live = false;
        for (int i = 0; i < piece; i++) {
            is_live |= ids[first + i] != 0;
            if (is_live)
                assert_floats(steps + i * WIDTH, (const float *)want->items[0].values + (first + i) * WIDTH, WIDTH);
        }
        if (is_live) assert_floats(last, want->items[1].values, 2);
        wick_arrays_free(want);

        /* Neither a call that fails nor one without the state disturbs it. */
        assert_refused(wick_predict_one(model, .x = {(int32_t[]){5}}, .y = {steps, last}, .shapes = &WICK_SHAPE(1),
                                        .keep_state = true),
                       "the id 5");
        assert_ok(wick_predict_one(model, .x = {ids + 1}, .y = {steps, last}, .shapes = &WICK_SHAPE(1)));
    }
}

static void a_sequence_may_come_in_pieces(void **state) {
    (void)state;
    for (wick_kernels kernels = WICK_KERNELS_AUTO; kernels <= WICK_KERNELS_PLAIN; kernels++) {
        wick_device *other = open_device((wick_device_opts){.kernels = kernels});
        wick_model *model = reader(other);
        for (int piece = 1; piece <= 4; piece *= 2) assert_pieces_equal_the_whole(model, piece);
        wick_model_free(model);
        wick_close(other);
    }
}

static void wrong_calls_are_refused(void **state) {
    wick_model *model = painter(), *both_ways = text_model(device, 0, (wick_compile_opts){0});
    float x[9] = {0}, y[3];
    wick_shape shape = WICK_SHAPE(3, 3, 1), out;
    (void)state;
    assert_refused(wick_predict_one(model, .x = {x}, .y = {y}), "[any, any, 1]", "must be given");
    assert_refused(wick_predict_one(model, .y = {y}, .shapes = &shape), "`x[0]` is NULL", "image");
    assert_refused(wick_predict_one(model, .x = {x}, .shapes = &shape), "`y[0]` is NULL");
    assert_refused(wick_output_shapes(model, &WICK_SHAPE(3, 3, 2), &out), "cannot be given as [3, 3, 2]");
    assert_refused(wick_output_shapes(model, &WICK_SHAPE(1, 3, 3, 1), &out), "4 axes");
    for (int i = 0; i < 2; i++)
        assert_refused(wick_predict_one(model, .x = {x}, .y = {y}, .shapes = &WICK_SHAPE(2, 2, 1)), "layer \"y\"");
    assert_ok(wick_predict_one(model, .x = {x}, .y = {y}, .shapes = &shape));
    x[4] = NAN;
    assert_refused(wick_predict_one(model, .x = {x}, .y = {y}, .shapes = &shape), "a NaN, at element 4");
    assert_refused(
        wick_predict_one(both_ways, .x = {(int32_t[]){1}}, .y = {y}, .shapes = &WICK_SHAPE(1), .keep_state = true),
        "bidirectional");
    wick_model_free(model);
    wick_model_free(both_ways);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_sample_follows_its_shape_and_the_weights),
        cmocka_unit_test(later_calls_allocate_nothing),
        cmocka_unit_test(a_sequence_may_come_in_pieces),
        cmocka_unit_test(wrong_calls_are_refused),
    };
    device = open_device((wick_device_opts){0});
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    wick_close(device);
    return failed;
}
