/* Stands in for the GPU back end in a build without the CUDA headers. */
#include "device/device.h"

#define CAUSE "this wick was built without the CUDA headers"
#define REMEDY "`./run cuda` fetches them"

static wick_status refuse(wick_device *device) {
    (void)device;
    return fail(WICK_DEVICE_ERROR, CAUSE "; " REMEDY);
}

wick_status wick_doctor(wick_check_callback *report, void *user) {
    if (report) report(user, &(wick_check){.check = "build", .finished = true, .cause = CAUSE, .remedy = REMEDY});
    return refuse(NULL);
}

wick_status print_kernel_source(wick_device *device, struct program *program, const char *which, FILE *to) {
    (void)program, (void)which, (void)to;
    return refuse(device);
}

const struct backend cuda_backend = {.open = refuse};
