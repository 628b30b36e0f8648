/* cuDNN's RNN API, for one layer of LSTM in one direction: the descriptors, and what each call demands of them. */
#include "cudnn_lstm.h"

#include <stdlib.h>
#include <string.h>

/* The widest LSTM that CUDNN_RNN_ALGO_PERSIST_STATIC_SMALL_H takes. */
enum { SMALL_FORWARD = 192, SMALL_BACKWARD = 128 };

struct cudnnTensorStruct {
    int sizes[3];
};

struct cudnnRNNDataStruct {
    cudnnRNNDataLayout_t layout;
    int steps, rows, width, *lengths;
    bool fills;
    float fill;
};

#define CREATE(result, kind)                      \
    ENTER(MAY_FAIL);                              \
    *(result) = sim_new(kind, sizeof **(result)); \
    return CUDNN_STATUS_SUCCESS

cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t *result) {
    CREATE(result, "tensor");
}

cudnnStatus_t cudnnCreateRNNDescriptor(cudnnRNNDescriptor_t *result) {
    CREATE(result, "RNN");
}

cudnnStatus_t cudnnCreateRNNDataDescriptor(cudnnRNNDataDescriptor_t *result) {
    CREATE(result, "RNN data");
}

cudnnStatus_t cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t tensor) {
    return destroy(tensor, "tensor");
}

cudnnStatus_t cudnnDestroyRNNDescriptor(cudnnRNNDescriptor_t rnn) {
    return destroy(rnn, "RNN");
}

cudnnStatus_t cudnnDestroyRNNDataDescriptor(cudnnRNNDataDescriptor_t data) {
    ENTER(0);
    EXPECT(data, "RNN data");
    free(data->lengths);
    return destroy(data, "RNN data");
}

cudnnStatus_t cudnnSetTensorNdDescriptor(cudnnTensorDescriptor_t tensor, cudnnDataType_t type, int rank,
                                         const int sizes[], const int strides[]) {
    ENTER(MAY_FAIL);
    EXPECT(tensor, "tensor");
    SIMULATED(type == CUDNN_DATA_FLOAT && rank == 3);
    REQUIRE(strides[0] == sizes[1] * sizes[2] && strides[1] == sizes[2] && strides[2] == 1);
    memcpy(tensor->sizes, sizes, sizeof tensor->sizes);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetRNNDescriptor_v8(cudnnRNNDescriptor_t rnn, cudnnRNNAlgo_t algorithm, cudnnRNNMode_t cell,
                                       cudnnRNNBiasMode_t bias, cudnnDirectionMode_t directions,
                                       cudnnRNNInputMode_t input, cudnnDataType_t type, cudnnDataType_t precision,
                                       cudnnMathType_t math, int32_t features, int32_t units, int32_t projection,
                                       int32_t layers, cudnnDropoutDescriptor_t dropout, uint32_t flags) {
    ENTER(MAY_FAIL);
    EXPECT(rnn, "RNN");
    REQUIRE(features > 0 && units > 0);
    SIMULATED(cell == CUDNN_LSTM && directions == CUDNN_UNIDIRECTIONAL && input == CUDNN_LINEAR_INPUT);
    SIMULATED(type == CUDNN_DATA_FLOAT && precision == type && projection == units && layers == 1 && !dropout);
    const bool persistent = algorithm == CUDNN_RNN_ALGO_PERSIST_STATIC_SMALL_H;
    const bool padded = flags & CUDNN_RNN_PADDED_IO_ENABLED;
    SIMULATED(persistent || algorithm == CUDNN_RNN_ALGO_STANDARD);
    SIMULATED(!persistent || (bias == CUDNN_RNN_DOUBLE_BIAS && !padded));
    if (sim_broken("lstm", "build")) return CUDNN_STATUS_NOT_SUPPORTED;
    *rnn = (struct cudnnRNNStruct){
        .features = features,
        .units = units,
        .has_bias = {bias == CUDNN_RNN_DOUBLE_BIAS || bias == CUDNN_RNN_SINGLE_INP_BIAS,
                     bias == CUDNN_RNN_DOUBLE_BIAS || bias == CUDNN_RNN_SINGLE_REC_BIAS},
        .persistent = persistent,
        .padded = padded,
        .tf32 = math != CUDNN_FMA_MATH && sim_card()->arch >= 80,
    };
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetRNNDataDescriptor(cudnnRNNDataDescriptor_t data, cudnnDataType_t type,
                                        cudnnRNNDataLayout_t layout, int steps, int rows, int width,
                                        const int lengths[], void *fill) {
    ENTER(MAY_FAIL);
    EXPECT(data, "RNN data");
    REQUIRE(type == CUDNN_DATA_FLOAT && steps > 0 && steps <= UINT16_MAX && rows > 0 && width > 0 && lengths);
    const bool packed = layout == CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED;
    for (int i = 0; i < rows; i++)
        REQUIRE(lengths[i] >= 0 && lengths[i] <= steps && (!packed || !i || lengths[i] <= lengths[i - 1]));
    int *copy = memcpy(sim_alloc(rows * sizeof(int)), lengths, rows * sizeof(int));
    free(data->lengths);
    *data = (struct cudnnRNNDataStruct){layout, steps, rows, width, copy, fill != NULL, 0};
    if (fill) data->fill = *(float *)fill;
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t check_rnn(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn) {
    EXPECT(handle, "cuDNN handle");
    EXPECT(rnn, "RNN");
    REQUIRE(rnn->units > 0);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetRNNWeightSpaceSize(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn, size_t *bytes) {
    ENTER(MAY_FAIL);
    TRY(check_rnn(handle, rnn));
    *bytes = weight_bytes(rnn);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetRNNTempSpaceSizes(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn, cudnnForwardMode_t mode,
                                        cudnnRNNDataDescriptor_t x, size_t *work, size_t *reserve) {
    ENTER(MAY_FAIL);
    TRY(check_rnn(handle, rnn));
    EXPECT(x, "RNN data");
    *work = work_bytes(rnn, (int64_t)x->rows * x->steps);
    if (reserve) *reserve = mode == CUDNN_FWD_MODE_TRAINING ? reserve_bytes(rnn, (int64_t)x->rows * x->steps) : 0;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetRNNWeightParams(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn, int32_t layer, size_t bytes,
                                      const void *space, int32_t id, cudnnTensorDescriptor_t matrix_shape,
                                      void **matrix, cudnnTensorDescriptor_t bias_shape, void **bias) {
    ENTER(MAY_FAIL);
    TRY(check_rnn(handle, rnn));
    EXPECT(matrix_shape, "tensor");
    EXPECT(bias_shape, "tensor");
    REQUIRE(layer == 0 && id >= 0 && id < 2 * GATES && space && bytes >= weight_bytes(rnn));
    const struct layer found = layer_in(rnn, (float *)space, id);
    *matrix_shape = (struct cudnnTensorStruct){{1, rnn->units, found.width}};
    *bias_shape = (struct cudnnTensorStruct){{1, rnn->units, 1}};
    *matrix = found.matrix;
    *bias = found.bias;
    return CUDNN_STATUS_SUCCESS;
}

struct shapes {
    cudnnRNNDescriptor_t rnn;
    cudnnRNNDataDescriptor_t x, y;
    cudnnTensorDescriptor_t h, c;
    size_t weight_bytes, work_bytes, reserve_bytes;
};

static cudnnStatus_t check_state(const struct shapes *s, cudnnTensorDescriptor_t state) {
    EXPECT(state, "tensor");
    REQUIRE(state->sizes[0] == 1 && state->sizes[1] == s->x->rows && state->sizes[2] == s->rnn->units);
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t check_shapes(const struct shapes *s) {
    cudnnRNNDataDescriptor_t x = s->x, y = s->y;
    EXPECT(x, "RNN data");
    EXPECT(y, "RNN data");
    REQUIRE(x->width == s->rnn->features && y->width == s->rnn->units);
    REQUIRE(x->layout == y->layout && x->rows == y->rows && x->steps == y->steps);
    REQUIRE(!memcmp(x->lengths, y->lengths, x->rows * sizeof(int)));
    REQUIRE(s->rnn->padded || x->layout == CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED);
    for (int i = 0; s->rnn->persistent && i < x->rows; i++) SIMULATED(x->lengths[i] == x->steps);
    TRY(check_state(s, s->h));
    return check_state(s, s->c);
}

/* The lengths come from the descriptor. The array on the card is never believed. */
static cudnnStatus_t launch(cudnnHandle_t handle, const struct shapes *s, struct pass pass, void (*run)(void *)) {
    TRY(check_rnn(handle, s->rnn));
    TRY(check_shapes(s));
    const int64_t places = (int64_t)s->x->rows * s->x->steps;
    REQUIRE(pass.x && pass.y && pass.weights && sim_aligned(pass.weights, WORKSPACE_ALIGNMENT));
    REQUIRE(s->weight_bytes >= weight_bytes(s->rnn) && s->work_bytes >= work_bytes(s->rnn, places));
    REQUIRE(pass.work && sim_aligned(pass.work, WORKSPACE_ALIGNMENT) && sim_aligned(pass.reserve, WORKSPACE_ALIGNMENT));
    REQUIRE(!pass.training || (pass.reserve && s->reserve_bytes >= reserve_bytes(s->rnn, places)));
    if (s->rnn->persistent && s->rnn->units > (run == lstm_forward ? SMALL_FORWARD : SMALL_BACKWARD))
        return CUDNN_STATUS_NOT_SUPPORTED;
    const size_t bytes = sizeof pass + s->x->rows * sizeof(int);
    struct pass *job = sim_alloc(bytes);
    *job = pass;
    job->rnn = *s->rnn;
    job->layout = s->x->layout;
    job->steps = s->x->steps;
    job->rows = s->x->rows;
    job->fills = s->y->fills;
    job->fill = s->y->fill;
    job->scale = sim_broken("lstm", "wrong") ? SIM_WRONG : 1;
    memcpy(job->lengths, s->x->lengths, s->x->rows * sizeof(int));
    const cudnnStatus_t status = submit(handle, "lstm", run, job, bytes);
    free(job);
    return status;
}

cudnnStatus_t cudnnRNNForward(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn, cudnnForwardMode_t mode,
                              const int32_t lengths[], cudnnRNNDataDescriptor_t x_shape, const void *x,
                              cudnnRNNDataDescriptor_t y_shape, void *y, cudnnTensorDescriptor_t h_shape,
                              const void *hx, void *hy, cudnnTensorDescriptor_t c_shape, const void *cx, void *cy,
                              size_t weight_room, const void *weights, size_t work_room, void *work,
                              size_t reserve_room, void *reserve) {
    SIM_ENTER(CONTEXT_CALL, CUDNN_STATUS_EXECUTION_FAILED);
    const struct shapes shapes = {rnn, x_shape, y_shape, h_shape, c_shape, weight_room, work_room, reserve_room};
    const struct pass pass = {.training = mode == CUDNN_FWD_MODE_TRAINING,
                              .card_lengths = lengths,
                              .x = (float *)x,
                              .y = y,
                              .hx = hx,
                              .cx = cx,
                              .h_out = hy,
                              .c_out = cy,
                              .weights = (float *)weights,
                              .work = work,
                              .reserve = reserve};
    return launch(handle, &shapes, pass, lstm_forward);
}

cudnnStatus_t cudnnRNNBackwardData_v8(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn, const int32_t lengths[],
                                      cudnnRNNDataDescriptor_t y_shape, const void *y, const void *dy,
                                      cudnnRNNDataDescriptor_t x_shape, void *dx, cudnnTensorDescriptor_t h_shape,
                                      const void *hx, const void *dhy, void *dhx, cudnnTensorDescriptor_t c_shape,
                                      const void *cx, const void *dcy, void *dcx, size_t weight_room,
                                      const void *weights, size_t work_room, void *work, size_t reserve_room,
                                      void *reserve) {
    SIM_ENTER(CONTEXT_CALL, CUDNN_STATUS_EXECUTION_FAILED);
    REQUIRE(dy);
    const struct shapes shapes = {rnn, x_shape, y_shape, h_shape, c_shape, weight_room, work_room, reserve_room};
    const struct pass pass = {.training = true,
                              .card_lengths = lengths,
                              .x = dx,
                              .y = (float *)y,
                              .dy = dy,
                              .hx = hx,
                              .cx = cx,
                              .dhy = dhy,
                              .dcy = dcy,
                              .h_out = dhx,
                              .c_out = dcx,
                              .weights = (float *)weights,
                              .work = work,
                              .reserve = reserve};
    return launch(handle, &shapes, pass, lstm_backward_data);
}

cudnnStatus_t cudnnRNNBackwardWeights_v8(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn, cudnnWgradMode_t mode,
                                         const int32_t lengths[], cudnnRNNDataDescriptor_t x_shape, const void *x,
                                         cudnnTensorDescriptor_t h_shape, const void *hx,
                                         cudnnRNNDataDescriptor_t y_shape, const void *y, size_t weight_room,
                                         void *gradients, size_t work_room, void *work, size_t reserve_room,
                                         void *reserve) {
    SIM_ENTER(CONTEXT_CALL, CUDNN_STATUS_EXECUTION_FAILED);
    SIMULATED(mode == CUDNN_WGRAD_MODE_ADD);
    const struct shapes shapes = {rnn, x_shape, y_shape, h_shape, h_shape, weight_room, work_room, reserve_room};
    const struct pass pass = {.training = true,
                              .card_lengths = lengths,
                              .x = (float *)x,
                              .y = (float *)y,
                              .hx = hx,
                              .weights = gradients,
                              .work = work,
                              .reserve = reserve};
    return launch(handle, &shapes, pass, lstm_backward_weights);
}
