/* The driver's start, its devices, their primary contexts, and the names of its errors. */
#include "driver.h"

#include <stdio.h>
#include <stdlib.h>

enum { DEFAULT_STACK = 1024, THREADS_PER_PROCESSOR = 2048, MOST_PUSHED = 64 };

static struct CUctx_st contexts[MOST_CARDS];
static int visible[MOST_CARDS], visible_count;
static _Thread_local CUcontext stack[MOST_PUSHED];
static _Thread_local int depth;

#define EXPECT_DEVICE(device) \
    if (card_of(device) < 0) return CUDA_ERROR_INVALID_DEVICE

int card_of(CUdevice device) {
    return device >= 0 && device < visible_count ? visible[device] : -1;
}

CUcontext current_context(void) {
    return depth ? stack[depth - 1] : NULL;
}

int sim_current_card(void) {
    return current_context()->card;
}

/* As in the real driver, the list ends at its first entry that is no card. */
static void find_visible_cards(void) {
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    const long cards = sim_setting("WICK_SIM_CARDS", 1);
    if (!list) list = "0,1,2,3,4,5,6,7";
    for (visible_count = 0; visible_count < MOST_CARDS;) {
        char *end;
        const long card = strtol(list, &end, 10);
        if (end == list || card < 0 || card >= cards || card >= MOST_CARDS) break;
        visible[visible_count++] = (int)card;
        list = end + (*end == ',');
    }
}

CUresult cuInit(unsigned flags) {
    SIM_ENTER(0, entered);
    driver_started = true;
    find_visible_cards();
    const CUresult status = sim_enter(__func__, DRIVER_CALL);
    sim_leave(&status);
    TRY(status);
    REQUIRE(flags == 0);
    return visible_count ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int *version) {
    if (sim_setting("WICK_SIM_STUB", 0)) return CUDA_ERROR_STUB_LIBRARY;
    *version = (int)sim_setting("WICK_SIM_DRIVER_VERSION", CUDA_VERSION);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
    ENTER(DRIVER_CALL);
    *count = visible_count;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    ENTER(DRIVER_CALL);
    EXPECT_DEVICE(ordinal);
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int room, CUdevice device) {
    ENTER(DRIVER_CALL);
    EXPECT_DEVICE(device);
    snprintf(name, room, "%s", sim_card()->name);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *id, int room, CUdevice device) {
    ENTER(DRIVER_CALL);
    EXPECT_DEVICE(device);
    snprintf(id, room, "0000:%02X:00.0", card_of(device) + 1);
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) {
    ENTER(DRIVER_CALL);
    EXPECT_DEVICE(device);
    *bytes = sim_card()->bytes;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    ENTER(DRIVER_CALL);
    EXPECT_DEVICE(device);
    const struct sim_card *card = sim_card();
    const bool modern = card->arch >= 80;
#define ATTRIBUTE(name, answer) \
    if (attribute == CU_DEVICE_ATTRIBUTE_##name) return *value = (answer), CUDA_SUCCESS
    ATTRIBUTE(COMPUTE_CAPABILITY_MAJOR, card->arch / 10);
    ATTRIBUTE(COMPUTE_CAPABILITY_MINOR, card->arch % 10);
    ATTRIBUTE(MULTIPROCESSOR_COUNT, card->processors);
    ATTRIBUTE(WARP_SIZE, SIM_WARP);
    ATTRIBUTE(MAX_THREADS_PER_BLOCK, MOST_THREADS);
    ATTRIBUTE(MAX_THREADS_PER_MULTIPROCESSOR, THREADS_PER_PROCESSOR);
    ATTRIBUTE(MAX_BLOCKS_PER_MULTIPROCESSOR, 32);
    ATTRIBUTE(MAX_GRID_DIM_X, INT32_MAX);
    ATTRIBUTE(MAX_GRID_DIM_Y, UINT16_MAX);
    ATTRIBUTE(MAX_GRID_DIM_Z, UINT16_MAX);
    ATTRIBUTE(MAX_REGISTERS_PER_BLOCK, 65536);
    ATTRIBUTE(MAX_REGISTERS_PER_MULTIPROCESSOR, 65536);
    ATTRIBUTE(MAX_SHARED_MEMORY_PER_BLOCK, PLAIN_SHARED);
    ATTRIBUTE(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, card->most_shared);
    ATTRIBUTE(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, modern ? card->most_shared + 1024 : 96 << 10);
    ATTRIBUTE(RESERVED_SHARED_MEMORY_PER_BLOCK, modern ? 1024 : 0);
    ATTRIBUTE(L2_CACHE_SIZE, modern ? 50 << 20 : 1 << 20);
    ATTRIBUTE(UNIFIED_ADDRESSING, 1);
    ATTRIBUTE(CAN_MAP_HOST_MEMORY, 1);
    ATTRIBUTE(COMPUTE_MODE, CU_COMPUTEMODE_DEFAULT);
    ATTRIBUTE(VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, !sim_setting("WICK_SIM_NO_VMM", 0));
    return sim_complain(CUDA_ERROR_INVALID_VALUE, "device attribute %d is not simulated", attribute);
}

/* Every thread that the card can hold gets a stack. */
static long stack_bytes(long limit) {
    return limit * THREADS_PER_PROCESSOR * sim_card()->processors;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *result, CUdevice device) {
    ENTER(DRIVER_CALL);
    EXPECT_DEVICE(device);
    const int card = card_of(device);
    CUcontext context = &contexts[card];
    if (!context->retains) {
        if (!sim_charge(card, sim_card()->context_bytes + stack_bytes(DEFAULT_STACK))) return CUDA_ERROR_OUT_OF_MEMORY;
        *context = (struct CUctx_st){.card = card, .stack_limit = DEFAULT_STACK};
        context->null_stream = new_stream(context, false);
        restart_random();
    }
    context->retains++;
    sim_counters.live_objects++;
    *result = context;
    return CUDA_SUCCESS;
}

/* The real driver frees what is left in a context. Here it stays counted, so that a test sees the leak. */
CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
    ENTER(NEEDS_DRIVER);
    EXPECT_DEVICE(device);
    CUcontext context = &contexts[card_of(device)];
    if (!context->retains) return sim_complain(CUDA_ERROR_INVALID_CONTEXT, "a context was released too often");
    sim_counters.live_objects--;
    if (--context->retains) return CUDA_SUCCESS;
    finish_context(context);
    delete_stream(context->null_stream);
    sim_refund(context->card, sim_card()->context_bytes + stack_bytes(context->stack_limit));
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active) {
    ENTER(DRIVER_CALL);
    EXPECT_DEVICE(device);
    *flags = 0;
    *active = contexts[card_of(device)].retains > 0;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
    ENTER(NEEDS_DRIVER);
    REQUIRE(context >= contexts && context < contexts + MOST_CARDS && depth < MOST_PUSHED);
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
    ENTER(NEEDS_DRIVER);
    if (!depth) return sim_complain(CUDA_ERROR_INVALID_CONTEXT, "there is no context to pop");
    if (context) *context = current_context();
    depth--;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    ENTER(NEEDS_DRIVER);
    if (depth) depth--;
    return context ? cuCtxPushCurrent(context) : CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
    ENTER(NEEDS_DRIVER);
    *context = current_context();
    return CUDA_SUCCESS;
}

CUresult cuCtxSetLimit(CUlimit limit, size_t value) {
    ENTER(CONTEXT_CALL | NO_CAPTURE);
    REQUIRE(limit == CU_LIMIT_STACK_SIZE);
    CUcontext context = current_context();
    const long more = stack_bytes((long)value - context->stack_limit);
    if (more > 0 && !sim_charge(context->card, more)) return CUDA_ERROR_OUT_OF_MEMORY;
    if (more < 0) sim_refund(context->card, -more);
    context->stack_limit = (long)value;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetLimit(size_t *value, CUlimit limit) {
    ENTER(CONTEXT_CALL);
    REQUIRE(limit == CU_LIMIT_STACK_SIZE);
    *value = current_context()->stack_limit;
    return CUDA_SUCCESS;
}

#define ERROR(name, text) \
    { CUDA_ERROR_##name, "CUDA_ERROR_" #name, text }
static const struct {
    CUresult status;
    const char *name, *text;
} errors[] = {
    {CUDA_SUCCESS, "CUDA_SUCCESS", "no error"},
    ERROR(INVALID_VALUE, "invalid argument"),
    ERROR(OUT_OF_MEMORY, "out of memory"),
    ERROR(NOT_INITIALIZED, "initialization error"),
    ERROR(NO_DEVICE, "no CUDA-capable device is detected"),
    ERROR(INVALID_DEVICE, "invalid device ordinal"),
    ERROR(INVALID_IMAGE, "device kernel image is invalid"),
    ERROR(INVALID_CONTEXT, "invalid device context"),
    ERROR(NO_BINARY_FOR_GPU, "no kernel image is available for execution on the device"),
    ERROR(INVALID_HANDLE, "invalid resource handle"),
    ERROR(ILLEGAL_STATE, "the operation cannot be performed in the present state"),
    ERROR(NOT_FOUND, "named symbol not found"),
    ERROR(NOT_READY, "device not ready"),
    ERROR(ILLEGAL_ADDRESS, "an illegal memory access was encountered"),
    ERROR(CONTEXT_IS_DESTROYED, "context is destroyed"),
    ERROR(ILLEGAL_INSTRUCTION, "an illegal instruction was encountered"),
    ERROR(MISALIGNED_ADDRESS, "misaligned address"),
    ERROR(LAUNCH_FAILED, "unspecified launch failure"),
    ERROR(NOT_SUPPORTED, "operation not supported"),
    ERROR(STREAM_CAPTURE_UNSUPPORTED, "operation not permitted when stream is capturing"),
    ERROR(STREAM_CAPTURE_INVALIDATED, "operation failed due to a previous error during capture"),
    ERROR(STREAM_CAPTURE_MERGE, "operation would result in a merge of separate capture sequences"),
    ERROR(STREAM_CAPTURE_UNMATCHED, "capture was not ended in the same stream as it began"),
    ERROR(STREAM_CAPTURE_UNJOINED, "capturing stream has unjoined work"),
    ERROR(STREAM_CAPTURE_ISOLATION, "dependency created on uncaptured work in another stream"),
    ERROR(STREAM_CAPTURE_IMPLICIT, "operation would make the legacy stream depend on a capturing blocking stream"),
    ERROR(STREAM_CAPTURE_WRONG_THREAD, "attempt to terminate a thread-local capture sequence from another thread"),
    ERROR(CAPTURED_EVENT, "operation not permitted on an event last recorded in a capturing stream"),
    ERROR(UNKNOWN, "unknown error"),
};

static CUresult describe(CUresult status, bool by_name, const char **text) {
    if (sim_setting("WICK_SIM_STUB", 0)) return CUDA_ERROR_STUB_LIBRARY;
    *text = NULL;
    for (int i = 0; i < COUNT(errors); i++)
        if (errors[i].status == status) *text = by_name ? errors[i].name : errors[i].text;
    return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorName(CUresult status, const char **name) {
    return describe(status, true, name);
}

CUresult cuGetErrorString(CUresult status, const char **text) {
    return describe(status, false, text);
}
