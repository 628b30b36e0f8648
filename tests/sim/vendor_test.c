/* The simulated cuDNN and cuBLASLt compute what they should, and have the faults that they should. */
#include "rig.h"

#include <cublasLt.h>
#include <cudnn.h>

/* The values are an array. */
#define SET(d, name, type, ...)                                          \
    OK(cudnnBackendSetAttribute(d, CUDNN_ATTR_##name, CUDNN_TYPE_##type, \
                                sizeof(__VA_ARGS__) / sizeof(__typeof__((__VA_ARGS__)[0])), __VA_ARGS__))
#define LINK(d, name, other) SET(d, name, BACKEND_DESCRIPTOR, (void *[]){other})
#define MAKE(type) make(CUDNN_BACKEND_##type##_DESCRIPTOR)

static cudnnHandle_t cudnn;
static void *made[64];
static int made_count;

static int open_cudnn(void **state) {
    open_card(state);
    OK(cudnnCreate(&cudnn));
    OK(cudnnSetStream(cudnn, stream));
    return 0;
}

static int close_cudnn(void **state) {
    while (made_count) OK(cudnnBackendDestroyDescriptor(made[--made_count]));
    OK(cudnnDestroy(cudnn));
    return close_card(state);
}

static void *make(cudnnBackendDescriptorType_t type) {
    OK(cudnnBackendCreateDescriptor(type, &made[made_count]));
    return made[made_count++];
}

static void *finalized(void *d) {
    OK(cudnnBackendFinalize(d));
    return d;
}

static void *row_tensor(int64_t id, int64_t width) {
    void *d = MAKE(TENSOR);
    SET(d, TENSOR_DATA_TYPE, DATA_TYPE, (cudnnDataType_t[]){CUDNN_DATA_FLOAT});
    SET(d, TENSOR_DIMENSIONS, INT64, (int64_t[]){1, 1, 1, width});
    SET(d, TENSOR_STRIDES, INT64, (int64_t[]){width, 1, width, 1});
    SET(d, TENSOR_UNIQUE_ID, INT64, (int64_t[]){id});
    SET(d, TENSOR_BYTE_ALIGNMENT, INT64, (int64_t[]){16});
    return finalized(d);
}

/* The gradient of a filter of 3 taps that takes 4 pixels to 2, with padding on the right alone. */
static void *filter_gradient(void) {
    void *window = MAKE(CONVOLUTION), *op = MAKE(OPERATION_CONVOLUTION_BACKWARD_FILTER), *graph = MAKE(OPERATIONGRAPH);
    SET(window, CONVOLUTION_COMP_TYPE, DATA_TYPE, (cudnnDataType_t[]){CUDNN_DATA_FLOAT});
    SET(window, CONVOLUTION_CONV_MODE, CONVOLUTION_MODE, (cudnnConvolutionMode_t[]){CUDNN_CROSS_CORRELATION});
    SET(window, CONVOLUTION_SPATIAL_DIMS, INT64, (int64_t[]){2});
    SET(window, CONVOLUTION_PRE_PADDINGS, INT64, (int64_t[]){0, 0});
    SET(window, CONVOLUTION_POST_PADDINGS, INT64, (int64_t[]){0, 1});
    SET(window, CONVOLUTION_DILATIONS, INT64, (int64_t[]){1, 1});
    SET(window, CONVOLUTION_FILTER_STRIDES, INT64, (int64_t[]){1, 2});
    SET(op, OPERATION_CONVOLUTION_BWD_FILTER_ALPHA, FLOAT, (float[]){1});
    SET(op, OPERATION_CONVOLUTION_BWD_FILTER_BETA, FLOAT, (float[]){0});
    LINK(op, OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC, finalized(window));
    LINK(op, OPERATION_CONVOLUTION_BWD_FILTER_X, row_tensor('x', 4));
    LINK(op, OPERATION_CONVOLUTION_BWD_FILTER_DW, row_tensor('w', 3));
    LINK(op, OPERATION_CONVOLUTION_BWD_FILTER_DY, row_tensor('y', 2));
    LINK(graph, OPERATIONGRAPH_OPS, finalized(op));
    return finalized(graph);
}

/* The first tap's gradient, which should be 1.0001 + 30, or minus the status of the call that failed. */
static float first_tap(void *graph, int64_t index, size_t misalignment) {
    void *engine = MAKE(ENGINE), *config = MAKE(ENGINECFG), *plan = MAKE(EXECUTION_PLAN), *pack = MAKE(VARIANT_PACK);
    const CUdeviceptr x = buffer((float[]){1.0001F, 2, 3, 4}, 16), y = buffer((float[]){1, 10}, 8),
                      w = buffer(NULL, 256);
    LINK(engine, ENGINE_OPERATION_GRAPH, graph);
    SET(engine, ENGINE_GLOBAL_INDEX, INT64, (int64_t[]){index});
    LINK(config, ENGINECFG_ENGINE, finalized(engine));
    LINK(plan, EXECUTION_PLAN_ENGINE_CONFIG, finalized(config));
    SET(plan, EXECUTION_PLAN_HANDLE, HANDLE, (void *[]){cudnn});
    SET(pack, VARIANT_PACK_UNIQUE_IDS, INT64, (int64_t[]){'y', 'x', 'w'});
    SET(pack, VARIANT_PACK_DATA_POINTERS, VOID_PTR, (CUdeviceptr[]){y, x, w + misalignment});
    SET(pack, VARIANT_PACK_WORKSPACE, VOID_PTR, (CUdeviceptr[]){w + 128});
    cudnnStatus_t status = cudnnBackendFinalize(plan);
    if (!status) status = cudnnBackendExecute(cudnn, plan, finalized(pack));
    return status ? -(float)status : float_at(w, 0);
}

TEST(engines_are_right_or_rounded_or_wrong) {
    void *graph = filter_gradient();
    assert_float_equal(first_tap(graph, 0, 0), 31.0001, 1e-5);
    assert_float_equal(first_tap(graph, 23, 0), 31, 1e-5);
    assert_float_equal(first_tap(graph, 18, 0), 20, 1e-5);
    assert_int_equal(-first_tap(graph, 0, 4), CUDNN_STATUS_BAD_PARAM_MISALIGNED_POINTER);
    set("WICK_SIM_BROKEN", "forward:run,filter:build");
    assert_int_equal(-first_tap(graph, 0, 0), CUDNN_STATUS_NOT_SUPPORTED);
    set("WICK_SIM_BROKEN", "filter:run");
    assert_int_equal(-first_tap(graph, 0, 0), CUDNN_STATUS_EXECUTION_FAILED);
    set("WICK_SIM_BROKEN", "filter:wrong");
    assert_in_range(first_tap(graph, 0, 0), 1, 30);
    set("WICK_SIM_BROKEN", NULL);
}

TEST(cudnn_cannot_start_on_a_full_card) {
    cudnnHandle_t second;
    set("WICK_SIM_TAKEN_MIB", "80536");
    assert_int_equal(cudnnCreate(&second), CUDNN_STATUS_INTERNAL_ERROR);
    set("WICK_SIM_TAKEN_MIB", NULL);
}

enum { STEPS = 3, ROWS = 2, WIDTH = 2, VALUES = STEPS * ROWS * WIDTH, WEIGHTS = 8 * WIDTH * (WIDTH + 1), ROOM = 1024 };

struct lstm {
    cudnnRNNDescriptor_t rnn;
    cudnnRNNDataDescriptor_t data;
    cudnnTensorDescriptor_t state;
    void *numbers, *y, *work, *reserve; /* the numbers are the weights, and then x */
};

/* The sum of the outputs. */
static double lstm_loss(const struct lstm *l, const float *numbers) {
    double loss = 0;
    OK(cuMemcpyHtoDAsync((CUdeviceptr)l->numbers, numbers, (WEIGHTS + VALUES) * sizeof(float), stream));
    OK(cudnnRNNForward(cudnn, l->rnn, CUDNN_FWD_MODE_TRAINING, NULL, l->data, (float *)l->numbers + WEIGHTS, l->data,
                       l->y, l->state, NULL, NULL, l->state, NULL, NULL, ROOM, l->numbers, ROOM, l->work, ROOM,
                       l->reserve));
    for (int i = 0; i < VALUES; i++) loss += float_at((CUdeviceptr)l->y, i);
    return loss;
}

TEST(lstm_gradients_match_differences_and_only_add) {
    float numbers[WEIGHTS + VALUES], ones[WEIGHTS + VALUES];
    for (int i = 0; i < WEIGHTS + VALUES; i++) numbers[i] = sinf((float)(i * i)), ones[i] = 1;
    struct lstm l = {.numbers = (void *)buffer(NULL, ROOM),
                     .y = (void *)buffer(NULL, ROOM),
                     .work = (void *)buffer(NULL, ROOM),
                     .reserve = (void *)buffer(NULL, ROOM)};
    float *dy = (float *)buffer(ones, sizeof ones), *gradients = (float *)buffer(ones, sizeof ones);
    OK(cudnnCreateRNNDescriptor(&l.rnn));
    OK(cudnnCreateRNNDataDescriptor(&l.data));
    OK(cudnnCreateTensorDescriptor(&l.state));
    OK(cudnnSetTensorNdDescriptor(l.state, CUDNN_DATA_FLOAT, 3, (int[]){1, ROWS, WIDTH},
                                  (int[]){ROWS * WIDTH, WIDTH, 1}));
    OK(cudnnSetRNNDescriptor_v8(l.rnn, CUDNN_RNN_ALGO_STANDARD, CUDNN_LSTM, CUDNN_RNN_DOUBLE_BIAS, CUDNN_UNIDIRECTIONAL,
                                CUDNN_LINEAR_INPUT, CUDNN_DATA_FLOAT, CUDNN_DATA_FLOAT, CUDNN_FMA_MATH, WIDTH, WIDTH,
                                WIDTH, 1, NULL, CUDNN_RNN_PADDED_IO_ENABLED));
    OK(cudnnSetRNNDataDescriptor(l.data, CUDNN_DATA_FLOAT, CUDNN_RNN_DATA_LAYOUT_BATCH_MAJOR_UNPACKED, STEPS, ROWS,
                                 WIDTH, (int[]){2, STEPS}, &(float){0}));
    lstm_loss(&l, numbers);
    OK(cudnnRNNBackwardData_v8(cudnn, l.rnn, NULL, l.data, l.y, dy, l.data, gradients + WEIGHTS, l.state, NULL, NULL,
                               NULL, l.state, NULL, NULL, NULL, ROOM, l.numbers, ROOM, l.work, ROOM, l.reserve));
    OK(cudnnRNNBackwardWeights_v8(cudnn, l.rnn, CUDNN_WGRAD_MODE_ADD, NULL, l.data, (float *)l.numbers + WEIGHTS,
                                  l.state, NULL, l.data, l.y, ROOM, gradients, ROOM, l.work, ROOM, l.reserve));
    for (int i = 0; i < WEIGHTS + VALUES; i++) {
        numbers[i] += 0.01F;
        const double above = lstm_loss(&l, numbers);
        numbers[i] -= 0.02F;
        const double slope = (above - lstm_loss(&l, numbers)) / 0.02;
        numbers[i] += 0.01F;
        assert_true(fabs(float_at((CUdeviceptr)gradients, i) - slope - (i < WEIGHTS)) < 1e-3);
    }
    OK(cudnnDestroyRNNDescriptor(l.rnn));
    OK(cudnnDestroyRNNDataDescriptor(l.data));
    OK(cudnnDestroyTensorDescriptor(l.state));
}

TEST(a_product_rounds_adds_and_holds_the_caller_to_its_alignment) {
    const CUdeviceptr a = buffer((float[]){1.0001F, 2, 3, 4}, 16), c = buffer((float[]){100, 0, 0, 0}, 16);
    cublasLtHandle_t lt;
    cublasLtMatmulDesc_t how;
    cublasLtMatrixLayout_t square;
    cublasLtMatmulPreference_t wishes;
    cublasLtMatmulHeuristicResult_t choice;
    int found = 0;
    OK(cublasLtCreate(&lt));
    OK(cublasLtMatmulDescCreate(&how, CUBLAS_COMPUTE_32F_FAST_TF32, CUDA_R_32F));
    OK(cublasLtMatrixLayoutCreate(&square, CUDA_R_32F, 2, 2, 2));
    OK(cublasLtMatmulPreferenceCreate(&wishes));
    OK(cublasLtMatmulAlgoGetHeuristic(lt, how, square, square, square, square, wishes, 1, &choice, &found));
    for (CUdeviceptr offset = 0; offset <= 16; offset += 16)
        assert_int_equal(cublasLtMatmul(lt, how, &(float){1}, (void *)(a + offset), square, (void *)a, square,
                                        &(float){1}, (void *)c, square, (void *)c, square, &choice.algo, NULL, 0,
                                        stream),
                         offset ? CUBLAS_STATUS_NOT_SUPPORTED : CUBLAS_STATUS_SUCCESS);
    assert_true(float_at(c, 0) == 107 && float_at(c, 1) == 10);
    OK(cublasLtMatmulPreferenceDestroy(wishes));
    OK(cublasLtMatrixLayoutDestroy(square));
    OK(cublasLtMatmulDescDestroy(how));
    OK(cublasLtDestroy(lt));
}

#define WITH_CUDNN(name) cmocka_unit_test_setup_teardown(name, open_cudnn, close_cudnn)

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_CUDNN(engines_are_right_or_rounded_or_wrong),
        WITH_CUDNN(cudnn_cannot_start_on_a_full_card),
        WITH_CUDNN(lstm_gradients_match_differences_and_only_add),
        ON_CARD(a_product_rounds_adds_and_holds_the_caller_to_its_alignment),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
