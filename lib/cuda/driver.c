#include "cuda/driver.h"
#include "base/os.h"
#include "cuda/library.h"

#include <dlfcn.h>
#include <stdatomic.h>

struct driver driver;

static atomic_int starter; /* the process that started the driver, or 0 */

static const char *result_name(CUresult result) {
    const char *name = NULL;
    return driver.cuGetErrorName(result, &name) || !name ? "an unknown error" : name;
}

wick_status driver_status(CUresult result, const char *function) {
    if (result == CUDA_SUCCESS) return WICK_OK;
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
        return fail(WICK_NO_MEMORY,
                    "the card is full: %s gave %s; end another program that uses it, or raise "
                    "WICK_MEMORY_HEADROOM",
                    function, result_name(result));
    return fail(WICK_DEVICE_ERROR, "the GPU failed: %s gave %s (%d); `wick doctor` checks the card and its libraries",
                function, result_name(result), result);
}

static const char *start_remedy(CUresult result) {
    switch (result) {
    case CUDA_ERROR_NO_DEVICE: return "check CUDA_VISIBLE_DEVICES, and that `nvidia-smi` lists a card";
    case CUDA_ERROR_NOT_INITIALIZED: return "if this process was forked from one that used the GPU, fork before that";
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
    case CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE:
        return "it differs from the kernel's module, so reboot if the driver was just updated";
    default: return "check that `nvidia-smi` works, and reboot or reinstall the driver if it does not";
    }
}

/* A driver runs what any toolkit of its own major version compiles, so only that is compared. */
static wick_status check_version(struct library *library) {
    int version = 0;
    CUresult result = driver.cuDriverGetVersion(&version);
    library->version = version / 1000 * 10000 + version % 1000 * 10;
    if (result == CUDA_ERROR_STUB_LIBRARY)
        return fail(WICK_DEVICE_ERROR,
                    "%s is a CUDA toolkit's stub, which has no version and runs nothing, and wick needs a driver for "
                    "CUDA %s; take its folder out of LD_LIBRARY_PATH, and install the NVIDIA driver if there is none",
                    library->path, cuda_phrase(CUDA_VERSION).text);
    if (!result && version / 1000 < CUDA_MAJOR)
        return fail(WICK_DEVICE_ERROR,
                    "the NVIDIA driver at %s runs CUDA up to %s, and wick was built with CUDA %s; update the driver%s",
                    library->path, cuda_phrase(version).text, cuda_phrase(CUDA_VERSION).text,
                    version >= 12000 ? ", or run `./run cuda 12`" : "");
    return WICK_OK;
}

static wick_status load_driver(struct library *library) {
    static const char *const names[] = {DRIVER_FUNCTIONS(FUNCTION_NAME)};
    if (!library_try(library, "libcuda.so.1", false))
        return fail(WICK_DEVICE_ERROR, "there is no NVIDIA driver (%s); install one to use a GPU", dlerror());

    /* An old driver lacks functions, but its age is the better thing to say. */
    wick_status bound = library_bind(library, names, COUNT_OF(names), &driver);
    if (driver.cuDriverGetVersion) TRY(check_version(library));
    TRY(bound);

    CUresult result = driver.cuInit(0);
    if (result)
        return fail(WICK_DEVICE_ERROR, "the NVIDIA driver at %s cannot start: cuInit gave %s (%d); %s", library->path,
                    result_name(result), result, start_remedy(result));
    starter = os_process();
    return WICK_OK;
}

struct library driver_library = {.name = "the NVIDIA driver", .load = load_driver};

wick_status driver_check_process(void) {
    if (!starter || starter == os_process()) return WICK_OK;
    return fail(WICK_DEVICE_ERROR,
                "this process was forked from one that had used the GPU, and CUDA does not survive a "
                "fork; fork before opening the device, or start the child with exec");
}

wick_status driver_start(void) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES"); /* to CUDA, empty is not the same as unset */
    if (visible && (*visible == '\0' || *visible == '-'))
        return fail(WICK_DEVICE_ERROR, "CUDA_VISIBLE_DEVICES is \"%s\", which hides every card; unset it to use a GPU",
                    visible);
    TRY(driver_check_process());
    return library_need(&driver_library);
}
