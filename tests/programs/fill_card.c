/* fill-card MIB COMMAND...: takes all but MIB MiB of the first card's free memory, and runs the command meanwhile. */
#include <dlfcn.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/flags.h"
#include "common/output.h"

/* The few driver calls are declared here, so that this builds without the CUDA headers. Each returns 0 for success. */
static bool fill_card(size_t to_leave) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    if (!driver) return failure("%s", dlerror());
    int (*init)(unsigned) = dlsym(driver, "cuInit");
    int (*retain_context)(void **, int) = dlsym(driver, "cuDevicePrimaryCtxRetain");
    int (*push_context)(void *) = dlsym(driver, "cuCtxPushCurrent_v2");
    int (*get_memory)(size_t *, size_t *) = dlsym(driver, "cuMemGetInfo_v2");
    int (*allocate)(unsigned long long *, size_t) = dlsym(driver, "cuMemAlloc_v2");
    if (!init || !retain_context || !push_context || !get_memory || !allocate)
        return failure("the driver lacks a function: %s", dlerror());

    void *context = NULL;
    unsigned long long address = 0;
    size_t available = 0, total = 0;
    if (init(0) || retain_context(&context, 0) || push_context(context) || get_memory(&available, &total))
        return failure("the card cannot be opened");
    if (available > to_leave && (allocate(&address, available - to_leave) || get_memory(&available, &total)))
        return failure("the card's memory cannot be taken");
    say("%zu of the card's %zu MiB are free", available / WICK_MIB(1), total / WICK_MIB(1));
    return true;
}

static bool run_command(char **words) {
    pid_t child = 0;
    int status = 0;
    if (posix_spawnp(&child, words[0], NULL, NULL, words, environ) != 0) return failure("cannot run %s", words[0]);
    return waitpid(child, &status, 0) == child && status == 0;
}

int main(int argc, char **argv) {
    uint64_t mebibytes = 0;
    if (argc < 3 || !parse_whole(argv[1], 0, INT_MAX, &mebibytes)) {
        say("usage: fill-card MIB COMMAND...");
        return EXIT_USAGE;
    }
    return exit_status(fill_card(WICK_MIB(mebibytes)) && run_command(argv + 2));
}
