/* Stands in for the GPU back end in a build without the CUDA headers. */
#include "device/device.h"

static wick_status refuse(wick_device *device) {
    (void)device;
    return fail(WICK_DEVICE_ERROR, "this wick was built without the CUDA headers; `./run cuda` fetches them");
}

const struct backend cuda_backend = {.open = refuse};
