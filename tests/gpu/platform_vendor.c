/* Vendor ops on their own. Planning one already compares it with the definition, so these look at what was chosen. */
#include "platform_stage.h"

#include "cuda/vendor.h"

struct choice {
    const char *kernel;
    size_t scratch;
};

static struct choice plan(struct program *program) {
    wick_device *device = open_device((wick_device_opts){.name = "gpu", .precision = WICK_PRECISION_TF32});
    struct queue *queue = queue_open(device);
    struct op *op = program->ops;
    assert_ok(card_enter(card_of(device)));
    assert_ok(vendor_prepare(cuda_queue_of(queue), program, op));
    assert_int_equal(wick_memory(device).held, 0);

    struct choice choice = {op->kernel, size_of(program, op->out[OUT_SCRATCH])};
    for (; op < program->ops + program->op_count; op++) {
        assert_non_null(op->plan);
        vendor_release(cuda_queue_of(queue), op);
    }
    card_leave();
    queue_close(queue);
    wick_close(device);
    program_free(program);
    return choice;
}

static tensor_id tensor(struct program *program, enum tensor_kind kind, int size) {
    return program_tensor(program, (struct tensor){.kind = kind, .size = size});
}

static struct choice plan_conv(enum op_kind kind, struct conv conv, bool frugal) {
    struct program *program = program_new(&(struct program){.rows = 5, .frugal = frugal});
    bool filter = kind == OP_CONV_FILTER, data = kind == OP_CONV_DATA;
    tensor_id x = tensor(program, TENSOR_ROWS, conv_x_size(conv)), y = tensor(program, TENSOR_ROWS, conv_y_size(conv));
    tensor_id w = tensor(program, filter ? TENSOR_SUM : TENSOR_WEIGHT, conv_w_size(conv));
    program_add(program, (struct op){.kind = kind,
                                     .in = {data ? y : x, filter ? y : w},
                                     .out = {data     ? x
                                             : filter ? w
                                                      : y},
                                     .conv = conv});
    return plan(program);
}

static struct choice plan_lstm(int steps, int features, int units, bool training) {
    struct program *program = program_new(&(struct program){.rows = 3});
    struct op op = {.kind = OP_LSTM, .lstm = {steps, features, units}};
    op.out[1] = training ? tensor(program, TENSOR_SCRATCH, 0) : 0;
    program_add(program, op);
    if (training)
        program_add(program, (struct op){.kind = OP_LSTM_BACKWARD, .in[LSTM_MEMO] = op.out[1], .lstm = op.lstm});
    return plan(program);
}

static void a_frugal_program_gets_smaller_workspaces(void **state) {
    (void)state;
    const struct conv conv = {{12, 6, 3, 2, 1, 0}, {9, 9, 2, 1, 3, 1}, 6, 10, 1};
    for (enum op_kind kind = OP_CONV_FORWARD; kind <= OP_CONV_FILTER; kind++)
        assert_true(plan_conv(kind, conv, true).scratch < plan_conv(kind, conv, false).scratch);
    assert_int_equal(plan_conv(OP_CONV_FILTER, product_conv(70, 6, 10), true).scratch, 0);
}

static void an_lstm_is_persistent_only_where_cudnn_accepts_that(void **state) {
    (void)state;
    for (int training = 0; training < 2; training++) {
        assert_string_equal(plan_lstm(1, 1, 1, training).kernel, "cuDNN persistent");
        assert_string_equal(plan_lstm(7, 5, 32, training).kernel, "cuDNN persistent");
        assert_string_equal(plan_lstm(4, 9, 400, training).kernel, "cuDNN");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STAGED(a_frugal_program_gets_smaller_workspaces),
        STAGED(an_lstm_is_persistent_only_where_cudnn_accepts_that),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
