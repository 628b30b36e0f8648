/* Choosing, opening and closing a device. */
#include "base/option.h"
#include "base/os.h"
#include "device/settings.h"

#include <omp.h>
#include <stdarg.h>
#include <string.h>

void device_log(const wick_device *device, wick_log_kind kind, const char *format, ...) {
    char line[2 * MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    if (is_first_rank(device->ranks)) device->settings.log(device->settings.log_user, kind, line);
}

void device_log_own(const wick_device *device, const char *format, ...) {
    char line[2 * MESSAGE_BYTES] = "wick: ";
    if (device->ranks) snprintf(line, sizeof line, "wick: process %d: ", device->ranks->rank);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line + strlen(line), sizeof line - strlen(line), format, arguments);
    va_end(arguments);
    device->settings.log(device->settings.log_user, WICK_LOG_NOTE, line);
}

static wick_status open_backend(wick_device *device, const struct backend *backend) {
    TRY(backend->open(device));
    device->backend = backend;
    return WICK_OK;
}

size_t memory_limit(const wick_device *device) {
    const struct settings *settings = &device->settings;
    size_t limit = settings->memory_limit ? settings->memory_limit : SIZE_MAX;
    size_t share = (size_t)(settings->memory_share * (double)device->total_memory);
    return settings->memory_share != 0 ? MIN(limit, share) : limit;
}

/* Processes use the GPU only if all can. */
static wick_status open_gpu(wick_device *device) {
    if (!ranks_settle(device->ranks, OPENING, open_backend(device, &cuda_backend))) return WICK_OK;
    if (device->backend) device->backend->close(device);
    device->backend = NULL;
    return failure();
}

/* Left to itself, each process on a machine would start a thread for every core. */
static void share_cores(wick_device *device) {
    if (device->ranks && !device->settings.threads)
        device->settings.threads = MAX(MIN(omp_get_max_threads(), os_cores() / device->ranks->local_count), 1);
}

static void log_company(const wick_device *device, const wick_device_opts *opts) {
    char buffers[sizeof(struct phrase) + 32] = "";
    if (device->carrier_bytes)
        snprintf(buffers, sizeof buffers, ", which takes %s of each card", bytes_phrase(device->carrier_bytes).text);
    if (device->ranks)
        device_log(device, WICK_LOG_NOTE, "wick: %d process%s each batch, and add%s gradients through %s%s",
                   device->ranks->count, device->ranks->count > 1 ? "es share" : " takes",
                   device->ranks->count > 1 ? "" : "s", device->carrier, buffers);
    else if (!opts->communicator && ranks_launch().count > 1)
        device_log(device, WICK_LOG_NOTE, "wick: this process works alone, as the program gave no `communicator`");
}

static wick_status open_device(wick_device *device, const wick_device_opts *given, size_t given_size) {
    char why_not_gpu[MESSAGE_BYTES + 32] = "";
    wick_device_opts opts;
    TRY(copy_opts(&opts, sizeof opts, given, given_size));
    TRY(ranks_join(opts.communicator, &device->ranks));
    TRY(read_settings(&opts, &device->settings));
    TRY(ranks_compare(device->ranks, &(struct fact){"the kind of device", device->settings.want, false}, 1));
    share_cores(device);

    struct kept_error earlier = keep_latest_error();
    if (device->settings.want != WANT_CPU && open_gpu(device)) {
        if (device->settings.want == WANT_GPU) return fail_in("cannot use the GPU");
        snprintf(why_not_gpu, sizeof why_not_gpu, "; no GPU, because %s", wick_error());
        restore_error(&earlier);
    }
    if (!device->backend) TRY(open_backend(device, &cpu_backend));
    device->carrier = "MPI";
    if (device->ranks && device->backend->connect) TRY(device->backend->connect(device));

    device->pool = pool_new(device->pages, memory_limit(device) - device->carrier_bytes);
    if (!device->pool) return failure();
    device_log(device, WICK_LOG_NOTE, "wick: using %s, %s, with %s kernels%s", device->name, device->description,
               kernels_names[device->settings.kernels - 1], why_not_gpu);
    log_company(device, &opts);
    return WICK_OK;
}

wick_device *wick_open_with(const wick_device_opts *opts, size_t opts_size) {
    wick_device *device = NEW(wick_device, 1);
    if (!device) return NULL;
    device->users = 1;
    wick_status status = open_device(device, opts, opts_size);
    if (!ranks_settle(device->ranks, RETURNING, status)) return device;
    wick_close(device);
    return NULL;
}

void wick_close(wick_device *device) {
    if (!device || --device->users) return;
    pool_free(device->pool);
    if (device->backend) device->backend->close(device);
    ranks_leave(device->ranks);
    free(device->settings.cache);
    free(device);
}

const char *wick_device_name(const wick_device *device) {
    return device ? device->name : "";
}

wick_memory_use wick_memory(wick_device *device) {
    return device ? pool_use(device->pool) : (wick_memory_use){0};
}

void wick_trim(wick_device *device) {
    if (device) pool_trim(device->pool);
}

int wick_rank(const wick_device *device) {
    if (!device) return ranks_launch().rank;
    return device->ranks ? device->ranks->rank : 0;
}

int wick_ranks(const wick_device *device) {
    if (!device) return ranks_launch().count;
    return device->ranks ? device->ranks->count : 1;
}

wick_status wick_agree(wick_device *device, const char *problem) {
    struct ranks *ranks = device ? device->ranks : NULL;
    if (!device) TRY(ranks_join(NULL, &ranks));
    if (ranks && ranks->is_cut_off) return ranks_settle(ranks, AGREEING, WICK_OK);
    return ranks_settle(ranks, AGREEING, problem ? fail(WICK_INVALID, "%s", problem) : WICK_OK);
}
