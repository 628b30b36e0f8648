/* Opening the CPU. Its memory is the host's, and its queue does everything at once. */
#include "base/option.h"
#include "base/os.h"
#include "cpu/cpu.h"

#include <omp.h>
#include <string.h>

static void *reserve(void *context, size_t bytes) {
    (void)context;
    return os_reserve(bytes);
}

static void unreserve(void *context, void *at, size_t bytes) {
    (void)context;
    os_unreserve(at, bytes);
}

static bool map(void *context, void *page) {
    const wick_device *device = context;
    return os_commit(page, device->pages.page_bytes);
}

static void unmap(void *context, void *page) {
    const wick_device *device = context;
    os_decommit(page, device->pages.page_bytes);
}

/* Linux promises memory that it does not have, and later kills the process. So a block larger than the
 * machine is refused here. */
static size_t spare(void *context) {
    const wick_device *device = context;
    return device->total_memory;
}

/* The widest that the processor has, or a narrower one that WICK_CPU_VECTORS names. */
static wick_status choose_vectors(const struct vector_kernels **chosen) {
    const char *wanted = os_variable("WICK_CPU_VECTORS");
    const struct vector_kernels *usable[3] = {&baseline_kernels};
    int count = 1;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) usable[count++] = &avx2_kernels;
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl")) usable[count++] = &avx512_kernels;
#endif
    const char *names[4] = {0};
    int place = count - 1;
    for (int i = 0; i < count; i++) names[i] = usable[i]->name;
    if (wanted) TRY(find_choice(names, "WICK_CPU_VECTORS", wanted, &place));
    *chosen = usable[place];
    return WICK_OK;
}

static wick_status open_cpu(wick_device *device) {
    const struct vector_kernels *kernels;
    TRY(choose_vectors(&kernels));
    struct processor *processor = NEW(struct processor, 1);
    if (!processor) return failure();
    processor->kernels = kernels;
    processor->threads = device->settings.threads ? device->settings.threads : MIN(omp_get_max_threads(), MAX_THREADS);

    device->state = processor;
    device->total_memory = os_total_memory();
    device->pages = (struct page_source){device, WICK_MIB(2), reserve, unreserve, map, unmap, spare, NULL};
    snprintf(device->name, sizeof device->name, "cpu");
    snprintf(device->description, sizeof device->description, "%d thread%s of %s", processor->threads,
             processor->threads == 1 ? "" : "s", kernels->name);
    return WICK_OK;
}

static void close_cpu(wick_device *device) {
    free(device->state);
}

static struct queue *open_queue(wick_device *device) {
    struct queue *queue = NEW(struct queue, 1);
    if (queue) queue->device = device;
    return queue;
}

static void close_queue(struct queue *queue) {
    free(queue);
}

static wick_status copy(struct queue *queue, void *to, const void *from, size_t bytes) {
    (void)queue;
    memcpy(to, from, bytes);
    return WICK_OK;
}

static wick_status zero(struct queue *queue, void *at, size_t bytes) {
    (void)queue;
    memset(at, 0, bytes);
    return WICK_OK;
}

static wick_status wait_idle(struct queue *queue) {
    (void)queue;
    return WICK_OK;
}

const struct backend cpu_backend = {
    .shares_host_memory = true,
    .open = open_cpu,
    .close = close_cpu,
    .open_queue = open_queue,
    .close_queue = close_queue,
    .prepare = cpu_prepare,
    .release = cpu_release,
    .run = cpu_run,
    .write = copy,
    .zero = zero,
    .read = copy,
    .wait = wait_idle,
};
