/* cuDNN's graph API, for graphs of one convolution. A descriptor collects attributes, and finalising it checks them and
   gathers what they and the descriptors under them say. */
#include "cudnn_sim.h"

#include <string.h>

enum { MOST_ATTRIBUTES = 12, MOST_VALUES = 8 };

struct attribute {
    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
    int64_t count, values[MOST_VALUES];
};

struct descriptor {
    cudnnBackendDescriptorType_t type;
    bool finalized;
    int attribute_count;
    struct attribute attributes[MOST_ATTRIBUTES];
    struct tensor tensor;
    struct plan plan; /* as much of it as is known at this level */
};

#define NAME(name) CUDNN_ATTR_OPERATION_CONVOLUTION_##name
static const struct {
    cudnnBackendDescriptorType_t type;
    cudnnBackendAttributeName_t alpha, beta, window, tensors[TENSORS];
} operations[DIRECTIONS] = {
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     NAME(FORWARD_ALPHA),
     NAME(FORWARD_BETA),
     NAME(FORWARD_CONV_DESC),
     {NAME(FORWARD_X), NAME(FORWARD_W), NAME(FORWARD_Y)}},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     NAME(BWD_DATA_ALPHA),
     NAME(BWD_DATA_BETA),
     NAME(BWD_DATA_CONV_DESC),
     {NAME(BWD_DATA_DX), NAME(BWD_DATA_W), NAME(BWD_DATA_DY)}},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     NAME(BWD_FILTER_ALPHA),
     NAME(BWD_FILTER_BETA),
     NAME(BWD_FILTER_CONV_DESC),
     {NAME(BWD_FILTER_X), NAME(BWD_FILTER_DW), NAME(BWD_FILTER_DY)}},
};

static size_t size_of(cudnnBackendAttributeType_t type) {
    switch (type) {
    case CUDNN_TYPE_BOOLEAN: return 1;
    case CUDNN_TYPE_HANDLE:
    case CUDNN_TYPE_INT64:
    case CUDNN_TYPE_DOUBLE:
    case CUDNN_TYPE_VOID_PTR:
    case CUDNN_TYPE_BACKEND_DESCRIPTOR: return 8;
    default: return 4;
    }
}

static struct attribute *find(struct descriptor *d, cudnnBackendAttributeName_t name) {
    for (int i = 0; i < d->attribute_count; i++)
        if (d->attributes[i].name == name) return &d->attributes[i];
    return NULL;
}

static cudnnStatus_t take(struct descriptor *d, cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                          int64_t count, void *values) {
    const struct attribute *attribute = find(d, name);
    if (!attribute || attribute->type != type || attribute->count != count)
        return sim_complain(CUDNN_STATUS_BAD_PARAM, "cuDNN attribute %d needs %ld values of type %d", name, count,
                            type);
    memcpy(values, attribute->values, count * size_of(type));
    return CUDNN_STATUS_SUCCESS;
}

#define TAKE(name, type, count, values) TRY(take(d, CUDNN_ATTR_##name, CUDNN_TYPE_##type, count, values))

static cudnnStatus_t check_finalized(const struct descriptor *d, cudnnBackendDescriptorType_t type) {
    EXPECT(d, "descriptor");
    REQUIRE(d->type == type);
    SIM_REQUIRE(d->finalized, CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED);
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t follow(struct descriptor *d, cudnnBackendAttributeName_t name, cudnnBackendDescriptorType_t type,
                            struct descriptor *copy) {
    const struct descriptor *other = NULL;
    TRY(take(d, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &other));
    TRY(check_finalized(other, type));
    *copy = *other;
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t inherit(struct descriptor *d, cudnnBackendAttributeName_t name,
                             cudnnBackendDescriptorType_t type) {
    struct descriptor other = {0};
    TRY(follow(d, name, type, &other));
    d->plan = other.plan;
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t finalize_tensor(struct descriptor *d) {
    struct tensor *tensor = &d->tensor;
    cudnnDataType_t type = CUDNN_DATA_FLOAT;
    TAKE(TENSOR_DATA_TYPE, DATA_TYPE, 1, &type);
    TAKE(TENSOR_DIMENSIONS, INT64, 4, tensor->sizes);
    TAKE(TENSOR_STRIDES, INT64, 4, tensor->strides);
    TAKE(TENSOR_UNIQUE_ID, INT64, 1, &tensor->id);
    TAKE(TENSOR_BYTE_ALIGNMENT, INT64, 1, &tensor->alignment);
    SIMULATED(type == CUDNN_DATA_FLOAT);
    REQUIRE(tensor->alignment >= 4);
    for (int i = 0; i < 4; i++) REQUIRE(tensor->sizes[i] > 0 && tensor->strides[i] > 0);
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t finalize_window(struct descriptor *d) {
    struct window *window = &d->plan.convolution.window;
    cudnnDataType_t type = CUDNN_DATA_FLOAT;
    cudnnConvolutionMode_t mode = CUDNN_CONVOLUTION;
    int64_t axes = 0;
    TAKE(CONVOLUTION_COMP_TYPE, DATA_TYPE, 1, &type);
    TAKE(CONVOLUTION_CONV_MODE, CONVOLUTION_MODE, 1, &mode);
    TAKE(CONVOLUTION_SPATIAL_DIMS, INT64, 1, &axes);
    SIMULATED(type == CUDNN_DATA_FLOAT && mode == CUDNN_CROSS_CORRELATION && axes == 2);
    TAKE(CONVOLUTION_PRE_PADDINGS, INT64, 2, window->before);
    TAKE(CONVOLUTION_POST_PADDINGS, INT64, 2, window->after);
    TAKE(CONVOLUTION_FILTER_STRIDES, INT64, 2, window->strides);
    TAKE(CONVOLUTION_DILATIONS, INT64, 2, window->dilations);
    for (int i = 0; i < 2; i++)
        REQUIRE(window->before[i] >= 0 && window->after[i] >= 0 && window->strides[i] > 0 && window->dilations[i] > 0);
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t finalize_operation(struct descriptor *d, enum direction direction) {
    struct convolution *convolution = &d->plan.convolution;
    TRY(inherit(d, operations[direction].window, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR));
    TRY(take(d, operations[direction].alpha, CUDNN_TYPE_FLOAT, 1, &convolution->alpha));
    TRY(take(d, operations[direction].beta, CUDNN_TYPE_FLOAT, 1, &convolution->beta));
    for (int i = 0; i < TENSORS; i++) {
        struct descriptor tensor = {0};
        TRY(follow(d, operations[direction].tensors[i], CUDNN_BACKEND_TENSOR_DESCRIPTOR, &tensor));
        convolution->tensors[i] = tensor.tensor;
    }
    convolution->direction = direction;
    return check_convolution(convolution);
}

static cudnnStatus_t finalize_graph(struct descriptor *d) {
    const struct descriptor *operation = NULL;
    TAKE(OPERATIONGRAPH_OPS, BACKEND_DESCRIPTOR, 1, &operation);
    EXPECT(operation, "descriptor");
    return inherit(d, CUDNN_ATTR_OPERATIONGRAPH_OPS, operations[operation->plan.convolution.direction].type);
}

static cudnnStatus_t finalize_engine(struct descriptor *d) {
    int64_t index = 0;
    TRY(inherit(d, CUDNN_ATTR_ENGINE_OPERATION_GRAPH, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR));
    TAKE(ENGINE_GLOBAL_INDEX, INT64, 1, &index);
    d->plan.engine = find_engine(d->plan.convolution.direction, index);
    return d->plan.engine ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED;
}

static cudnnStatus_t finalize_plan(struct descriptor *d) {
    SIM_ENTER(CONTEXT_CLEANUP | NO_CAPTURE, CUDNN_STATUS_INTERNAL_ERROR);
    cudnnHandle_t handle = NULL;
    TAKE(EXECUTION_PLAN_HANDLE, HANDLE, 1, &handle);
    EXPECT(handle, "cuDNN handle");
    TRY(inherit(d, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR));
    return build_plan(&d->plan);
}

static cudnnStatus_t finalize(struct descriptor *d) {
    for (int direction = 0; direction < DIRECTIONS; direction++)
        if (d->type == operations[direction].type) return finalize_operation(d, direction);
    switch (d->type) {
    case CUDNN_BACKEND_TENSOR_DESCRIPTOR: return finalize_tensor(d);
    case CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR: return finalize_window(d);
    case CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR: return finalize_graph(d);
    case CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR:
        return inherit(d, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    case CUDNN_BACKEND_ENGINE_DESCRIPTOR: return finalize_engine(d);
    case CUDNN_BACKEND_ENGINECFG_DESCRIPTOR:
        return inherit(d, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    case CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR: return finalize_plan(d);
    case CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR: return CUDNN_STATUS_SUCCESS;
    default: return sim_complain(CUDNN_STATUS_NOT_SUPPORTED, "cuDNN descriptor type %d is not simulated", d->type);
    }
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type, cudnnBackendDescriptor_t *result) {
    ENTER(MAY_FAIL);
    struct descriptor *d = sim_new("descriptor", sizeof *d);
    d->type = type;
    *result = d;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
    return destroy(descriptor, "descriptor");
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count, const void *values) {
    ENTER(MAY_FAIL);
    struct descriptor *d = descriptor;
    EXPECT(d, "descriptor");
    REQUIRE(!d->finalized && values && count > 0);
    SIMULATED(count <= MOST_VALUES && d->attribute_count < MOST_ATTRIBUTES);
    struct attribute *attribute = find(d, name);
    if (!attribute) attribute = &d->attributes[d->attribute_count++];
    *attribute = (struct attribute){.name = name, .type = type, .count = count};
    memcpy(attribute->values, values, count * size_of(type));
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
    ENTER(MAY_FAIL);
    struct descriptor *d = descriptor;
    EXPECT(d, "descriptor");
    REQUIRE(!d->finalized);
    TRY(finalize(d));
    d->finalized = true;
    return CUDNN_STATUS_SUCCESS;
}

/* An answer that is a descriptor goes into one that the caller made. */
static cudnnStatus_t fill(struct descriptor *d, cudnnBackendDescriptorType_t type, struct plan plan) {
    EXPECT(d, "descriptor");
    REQUIRE(d->type == type);
    d->plan = plan;
    d->finalized = true;
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t get_suggestions(struct descriptor *d, int64_t room, int64_t *count, struct descriptor **configs) {
    const struct engine *engines[MOST_ENGINES];
    cudnnBackendHeurMode_t mode = CUDNN_HEUR_MODE_A;
    TAKE(ENGINEHEUR_MODE, HEUR_MODE, 1, &mode);
    *count = suggest_engines(&d->plan.convolution, mode == CUDNN_HEUR_MODE_FALLBACK, engines);
    for (int i = 0; i < *count && i < room; i++)
        TRY(fill(configs[i], CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, (struct plan){d->plan.convolution, engines[i]}));
    return CUDNN_STATUS_SUCCESS;
}

static int64_t get_notes(const struct engine *engine, int64_t room, cudnnBackendNumericalNote_t *notes) {
    if (!engine->tf32 && !engine->nondeterministic) return 0;
    if (room) *notes = engine->tf32 ? CUDNN_NUMERICAL_NOTE_TENSOR_CORE : CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC;
    return 1;
}

#define ASKS(descriptor_type, attribute, value_type)                                              \
    (d->type == CUDNN_BACKEND_##descriptor_type##_DESCRIPTOR && name == CUDNN_ATTR_##attribute && \
     type == CUDNN_TYPE_##value_type)

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t room, int64_t *count, void *values) {
    ENTER(MAY_FAIL);
    struct descriptor *d = descriptor;
    int64_t unwanted = 0;
    EXPECT(d, "descriptor");
    TRY(check_finalized(d, d->type));
    if (!count) count = &unwanted;
    if (ASKS(ENGINEHEUR, ENGINEHEUR_RESULTS, BACKEND_DESCRIPTOR)) return get_suggestions(d, room, count, values);
    if (ASKS(ENGINE, ENGINE_NUMERICAL_NOTE, NUMERICAL_NOTE)) {
        *count = get_notes(d->plan.engine, room, values);
        return CUDNN_STATUS_SUCCESS;
    }
    REQUIRE(room > 0 && values);
    *count = 1;
    if (ASKS(ENGINECFG, ENGINECFG_ENGINE, BACKEND_DESCRIPTOR))
        return fill(*(struct descriptor **)values, CUDNN_BACKEND_ENGINE_DESCRIPTOR, d->plan);
    if (ASKS(ENGINE, ENGINE_GLOBAL_INDEX, INT64))
        *(int64_t *)values = d->plan.engine->index;
    else if (ASKS(EXECUTION_PLAN, EXECUTION_PLAN_WORKSPACE_SIZE, INT64))
        *(int64_t *)values = workspace_bytes(&d->plan);
    else
        return sim_complain(CUDNN_STATUS_NOT_SUPPORTED, "getting cuDNN attribute %d is not simulated", name);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t built, cudnnBackendDescriptor_t pack) {
    SIM_ENTER(CONTEXT_CALL, CUDNN_STATUS_EXECUTION_FAILED);
    TRY(check_finalized(built, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR));
    TRY(check_finalized(pack, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR));
    const struct plan *plan = &((struct descriptor *)built)->plan;
    struct descriptor *d = pack;
    int64_t ids[TENSORS] = {0};
    void *given[TENSORS] = {0}, *tensors[TENSORS] = {0}, *workspace = NULL;
    TAKE(VARIANT_PACK_UNIQUE_IDS, INT64, TENSORS, ids);
    TAKE(VARIANT_PACK_DATA_POINTERS, VOID_PTR, TENSORS, given);
    TAKE(VARIANT_PACK_WORKSPACE, VOID_PTR, 1, &workspace);
    for (int t = 0; t < TENSORS; t++)
        for (int i = 0; i < TENSORS; i++)
            if (ids[i] == plan->convolution.tensors[t].id) tensors[t] = given[i];
    return execute_plan(handle, plan, tensors, workspace);
}
