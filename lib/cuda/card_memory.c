/* The card's memory: pages for the pool, and who holds the rest. */
#include "base/os.h"
#include "cuda/card.h"

#include <dlfcn.h>
#include <string.h>

/* ---- Who holds the card. NVML comes with the driver, but its header is not in every toolkit. ---- */

enum { MOST_PROCESSES = 128, NAMED_PROCESSES = 4 };

struct nvml_process {
    unsigned pid;
    unsigned long long bytes; /* all ones if the system does not tell */
    unsigned instances[2];
};

struct census {
    struct {
        unsigned long long total, free, used;
    } memory;
    struct nvml_process processes[MOST_PROCESSES];
    unsigned count;
};

static void list_processes(void *nvml, const char *function, void *card, struct census *census) {
    int (*list)(void *, unsigned *, struct nvml_process *) = dlsym(nvml, function);
    unsigned count = MOST_PROCESSES - census->count;
    if (list && list(card, &count, census->processes + census->count) == 0) census->count += count;
}

/* Leaves the census empty where there is no NVML. */
static void take_census(const struct card *card, struct census *census) {
    void *nvml = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_NODELETE), *handle = NULL;
    if (!nvml) return;
    int (*start)(void) = dlsym(nvml, "nvmlInit_v2"), (*stop)(void) = dlsym(nvml, "nvmlShutdown");
    int (*find)(const char *, void **) = dlsym(nvml, "nvmlDeviceGetHandleByPciBusId_v2");
    int (*measure)(void *, void *) = dlsym(nvml, "nvmlDeviceGetMemoryInfo");
    char bus[32];
    if (start && stop && find && !driver.cuDeviceGetPCIBusId(bus, sizeof bus, card->handle) && start() == 0) {
        if (find(bus, &handle) == 0) {
            if (measure) measure(handle, &census->memory);
            list_processes(nvml, "nvmlDeviceGetComputeRunningProcesses_v3", handle, census);
            list_processes(nvml, "nvmlDeviceGetGraphicsRunningProcesses_v3", handle, census);
        }
        stop();
    }
    dlclose(nvml);
}

/* Largest first. A process that both computes and draws is listed twice, and the two end up side by side. */
static int by_bytes(const void *a, const void *b) {
    const struct nvml_process *first = a, *second = b;
    if (first->bytes == second->bytes) return (int)(first->pid - second->pid);
    return first->bytes < second->bytes ? 1 : -1;
}

/* Adds " (process 812 holds 1.6 GiB, this process holds 80 MiB)" to the text, if the census has any. */
static void name_holders(struct census *census, char *text, size_t text_bytes) {
    qsort(census->processes, census->count, sizeof *census->processes, by_bytes);
    size_t used = strlen(text);
    int named = 0;
    for (unsigned i = 0; i < census->count && named < NAMED_PROCESSES && used < text_bytes; i++) {
        const struct nvml_process *process = &census->processes[i];
        if (i && process->pid == process[-1].pid) continue;
        char who[32] = "this process";
        if (process->pid != (unsigned)os_process()) snprintf(who, sizeof who, "process %u", process->pid);
        used += snprintf(text + used, text_bytes - used, "%s%s holds %s", named++ ? ", " : " (", who,
                         process->bytes == ~0ULL ? "some" : bytes_phrase(process->bytes).text);
    }
    if (named && used < text_bytes) snprintf(text + used, text_bytes - used, ")");
}

size_t card_free_bytes(const struct card *card) {
    size_t free_bytes = 0, total = 0;
    return card->context && !driver.cuMemGetInfo(&free_bytes, &total) ? free_bytes : 0;
}

/* Without a context, only NVML knows what is free. */
static void describe_card(const struct card *card, char *text, size_t text_bytes) {
    struct census census = {0};
    take_census(card, &census);
    struct phrase free_text = bytes_phrase(card->context ? card_free_bytes(card) : census.memory.free);
    snprintf(text, text_bytes, "the card has %s free of %s",
             card->context || census.memory.total ? free_text.text : "less",
             bytes_phrase(card->device->total_memory).text);
    name_holders(&census, text, text_bytes);
}

wick_status card_full(const struct card *card, const char *what, size_t bytes) {
    char state[MESSAGE_BYTES / 2];
    describe_card(card, state, sizeof state);
    return fail(WICK_NO_MEMORY, "%s is full: %s needs about %s, and %s; end a program that holds it, or use the CPU",
                card->name, what, bytes_phrase(bytes).text, state);
}

/* ---- Pages. The pool calls these from any thread, so each enters the context. ---- */

static void describe(void *context, char *text, size_t text_bytes) {
    const struct card *card = context;
    if (card_enter(card)) {
        snprintf(text, text_bytes, "%s", wick_error());
        return;
    }
    describe_card(card, text, text_bytes);
    card_leave();
    size_t used = strlen(text);
    snprintf(text + used, text_bytes - used, ", and wick leaves %s free for others (WICK_MEMORY_HEADROOM)",
             bytes_phrase(card->headroom).text);
}

static size_t spare(void *context) {
    const struct card *card = context;
    if (card_enter(card)) return 0;
    size_t free_bytes = card_free_bytes(card);
    card_leave();
    return free_bytes > card->headroom ? free_bytes - card->headroom : 0;
}

static void *reserve(void *context, size_t bytes) {
    const struct card *card = context;
    CUdeviceptr at = 0;
    if (card_enter(card)) return NULL;
    CUresult result =
        card->device->pages.map ? driver.cuMemAddressReserve(&at, bytes, 0, 0, 0) : driver.cuMemAlloc(&at, bytes);
    card_leave();
    return result ? NULL : (void *)at;
}

static void unreserve(void *context, void *at, size_t bytes) {
    const struct card *card = context;
    if (card_enter(card)) return;
    if (card->device->pages.map)
        driver.cuMemAddressFree((CUdeviceptr)at, bytes);
    else
        driver.cuMemFree((CUdeviceptr)at);
    card_leave();
}

static CUmemAllocationProp on_card(const struct card *card) {
    return (CUmemAllocationProp){.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = card->handle}};
}

/* Each page is a mapping of its own, because part of a mapping cannot be given back. */
static bool map_page(const struct card *card, CUdeviceptr at, size_t bytes) {
    CUmemAllocationProp where = on_card(card);
    CUmemAccessDesc access = {.location = where.location, .flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle memory = 0;
    if (driver.cuMemCreate(&memory, bytes, &where, 0)) return false;
    CUresult result = driver.cuMemMap(at, bytes, 0, memory, 0);
    driver.cuMemRelease(memory); /* from here on, the mapping alone keeps the memory */
    if (result) return false;
    result = driver.cuMemSetAccess(at, bytes, &access, 1);
    if (result) driver.cuMemUnmap(at, bytes);
    return !result;
}

static bool map(void *context, void *page) {
    const struct card *card = context;
    if (card_enter(card)) return false;
    bool mapped = map_page(card, (CUdeviceptr)page, card->device->pages.page_bytes);
    card_leave();
    return mapped;
}

static void unmap(void *context, void *page) {
    const struct card *card = context;
    if (card_enter(card)) return;
    driver.cuMemUnmap((CUdeviceptr)page, card->device->pages.page_bytes);
    card_leave();
}

struct page_source card_pages(struct card *card) {
    struct page_source source = {.context = card,
                                 .page_bytes = WICK_MIB(2),
                                 .reserve = reserve,
                                 .unreserve = unreserve,
                                 .spare = spare,
                                 .describe = describe};
    CUmemAllocationProp where = on_card(card);
    int has_virtual_memory = 0;
    size_t grain = 0;
    driver.cuDeviceGetAttribute(&has_virtual_memory, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED,
                                card->handle);
    if (has_virtual_memory && !driver.cuMemGetAllocationGranularity(&grain, &where, CU_MEM_ALLOC_GRANULARITY_MINIMUM)) {
        source.page_bytes = MAX(source.page_bytes, grain);
        source.map = map;
        source.unmap = unmap;
    }
    return source;
}
