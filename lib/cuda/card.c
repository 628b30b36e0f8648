#include "cuda/card.h"
#include "cuda/compiler.h"
#include "cuda/library.h"
#include "cuda/link.h"

#include <string.h>

wick_status card_enter(const struct card *card) {
    TRY(driver_check_process());
    return CU(cuCtxPushCurrent, card->context);
}

void card_leave(void) {
    CUcontext ours;
    driver.cuCtxPopCurrent(&ours);
}

static wick_status read_attribute(const struct card *card, CUdevice_attribute attribute, int *value) {
    return CU(cuDeviceGetAttribute, value, attribute, card->handle);
}

static wick_status read_facts(struct card *card, int number) {
    int major = 0, minor = 0;
    TRY(CU(cuDeviceGet, &card->handle, number));
    TRY(CU(cuDeviceGetName, card->name, sizeof card->name, card->handle));
    TRY(CU(cuDeviceTotalMem, &card->device->total_memory, card->handle));
    TRY(read_attribute(card, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &major));
    TRY(read_attribute(card, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &minor));
    TRY(read_attribute(card, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, &card->multiprocessors));
    TRY(read_attribute(card, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, &card->shared_bytes));
    card->shared_bytes = MAX(card->shared_bytes, 48 << 10); /* a card without the opt-in may say 0 */
    card->capability = major * 10 + minor;
    return WICK_OK;
}

static wick_status check_age(const struct card *card) {
    int target = 0;
    TRY(compiler_target(card->capability, &target));
    if (target) return WICK_OK;
    return fail(WICK_DEVICE_ERROR, "%s has compute capability %d.%d, which is too old for CUDA %s; %s", card->name,
                card->capability / 10, card->capability % 10, cuda_phrase(CUDA_VERSION).text,
                card->capability >= 50 ? "run `./run cuda 12` for CUDA 12 and cuDNN 9.10, which support it"
                                       : "use the CPU, or a card of capability 5.0 or later");
}

/* A context keeps a stack ready for every thread that the card can hold, which is half of its memory. Without that
 * reserve the driver makes a stack when a kernel needs one. A context that the host program made stays as it is. */
static wick_status join_context(struct card *card) {
    enum { CONTEXT_BYTES_PER_MULTIPROCESSOR = 4 << 20, LEAST_CONTEXT_BYTES = 64 << 20 };
    unsigned flags = 0;
    int existed = 0;
    CUcontext context = NULL;
    TRY(CU(cuDevicePrimaryCtxGetState, card->handle, &flags, &existed));
    wick_status status = CU(cuDevicePrimaryCtxRetain, &context, card->handle);
    if (status == WICK_NO_MEMORY)
        return card_full(card, "a CUDA context",
                         MAX((size_t)card->multiprocessors * CONTEXT_BYTES_PER_MULTIPROCESSOR, LEAST_CONTEXT_BYTES));
    TRY(status);

    card->context = context;
    TRY(card_enter(card));
    if (!existed) driver.cuCtxSetLimit(CU_LIMIT_STACK_SIZE, 0);
    return WICK_OK;
}

static size_t choose_headroom(const wick_device *device, size_t free_bytes) {
    const struct settings *settings = &device->settings;
    if (!settings->has_headroom) return MAX(free_bytes / 50, WICK_MIB(128));
    return settings->headroom + (size_t)(settings->headroom_share * (double)device->total_memory);
}

static wick_status start_card(struct card *card, int number) {
    wick_device *device = card->device;
    TRY(read_facts(card, number));
    TRY(check_age(card));
    card->modules = modules_new();
    if (!card->modules) return failure();

    TRY(join_context(card));
    size_t free_bytes = card_free_bytes(card);
    card->headroom = choose_headroom(device, free_bytes);
    device->pages = card_pages(card);
    card_leave();

    snprintf(device->name, sizeof device->name, "gpu:%d", number);
    snprintf(device->description, sizeof device->description, "%s (%.16s, %.16s free)", card->name,
             bytes_phrase(device->total_memory).text, bytes_phrase(free_bytes).text);
    return WICK_OK;
}

static wick_status open_numbered(wick_device *device, int number) {
    struct card *card = NEW(struct card, 1);
    if (!card) return failure();
    card->device = device;
    device->state = card;
    wick_status status = start_card(card, number);
    if (status) card_close(device);
    return status;
}

wick_status card_open(wick_device *device) {
    int count = 0, wanted = device->settings.card;
    TRY(driver_start());
    TRY(CU(cuDeviceGetCount, &count));
    if (MAX(wanted, 0) >= count)
        return fail(WICK_DEVICE_ERROR, "there is no gpu:%d, as the driver sees %d card%s; check CUDA_VISIBLE_DEVICES",
                    MAX(wanted, 0), count, count == 1 ? "" : "s");
    if (wanted >= 0) return open_numbered(device, wanted);
    if (device->ranks) return open_numbered(device, device->ranks->local_rank % count);

    /* The first card that opens will do. If none does, the first one's reason stands for all. */
    char reason[MESSAGE_BYTES];
    wick_status status = open_numbered(device, 0);
    if (!status) return WICK_OK;
    snprintf(reason, sizeof reason, "%s", wick_error());
    for (int number = 1; number < count; number++)
        if (!open_numbered(device, number)) return WICK_OK;
    return fail(status, "%s", reason);
}

void card_close(wick_device *device) {
    struct card *card = card_of(device);
    bool entered = card->context && !card_enter(card);
    modules_free(card->modules, entered);
    if (entered) link_close(card->link);
    if (entered) card_leave();
    if (card->context && !driver_check_process()) driver.cuDevicePrimaryCtxRelease(card->handle);
    free(card->link);
    free(card);
    device->state = NULL;
}
