/* Choosing, opening and closing a device. */
#include "base/option.h"
#include "device/settings.h"

#include <stdarg.h>

void device_log(const wick_device *device, wick_log_kind kind, const char *format, ...) {
    char line[2 * MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    device->settings.log(device->settings.log_user, kind, line);
}

static wick_status open_backend(wick_device *device, const struct backend *backend) {
    TRY(backend->open(device));
    device->backend = backend;
    return WICK_OK;
}

static size_t memory_limit(const wick_device *device) {
    const struct settings *settings = &device->settings;
    size_t limit = settings->memory_limit ? settings->memory_limit : SIZE_MAX;
    size_t share = (size_t)(settings->memory_share * (double)device->total_memory);
    return settings->memory_share != 0 ? MIN(limit, share) : limit;
}

static wick_status open_device(wick_device *device, const wick_device_opts *given, size_t given_size) {
    char why_not_gpu[MESSAGE_BYTES + 32] = "";
    wick_device_opts opts;
    TRY(copy_opts(&opts, sizeof opts, given, given_size));
    TRY(read_settings(&opts, &device->settings));

    if (device->settings.want != WANT_CPU && open_backend(device, &cuda_backend)) {
        if (device->settings.want == WANT_GPU) return fail_in("cannot use the GPU");
        snprintf(why_not_gpu, sizeof why_not_gpu, "; no GPU, because %s", wick_error());
    }
    if (!device->backend) TRY(open_backend(device, &cpu_backend));

    device->pool = pool_new(device->pages, memory_limit(device));
    if (!device->pool) return failure();
    device_log(device, WICK_LOG_NOTE, "wick: using %s, %s, with %s kernels%s", device->name, device->description,
               kernels_names[device->settings.kernels - 1], why_not_gpu);
    return WICK_OK;
}

wick_device *wick_open_with(const wick_device_opts *opts, size_t opts_size) {
    wick_device *device = NEW(wick_device, 1);
    if (!device) return NULL;
    device->users = 1;
    if (!open_device(device, opts, opts_size)) return device;
    wick_close(device);
    return NULL;
}

void wick_close(wick_device *device) {
    if (!device || --device->users) return;
    pool_free(device->pool);
    if (device->backend) device->backend->close(device);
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
