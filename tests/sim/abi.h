/* What the driver and a compiled module agree on. Both C and the kernels' C++ include it. */
#ifndef SIM_ABI_H
#define SIM_ABI_H

enum { SIM_WARP = 32, SIM_MOST_PARAMETERS = 1024, SIM_SHARED_ALIGNMENT = 256 };

struct sim_index {
    unsigned x, y, z;
};

/* What the lanes of a warp offered each other. */
struct sim_exchange {
    unsigned lanes;
    unsigned long long values[SIM_WARP];
};

/* A module's `sim_link`, which the driver fills in for the thread that it runs. */
struct sim_link {
    struct sim_index thread, block, block_size, grid_size;
    unsigned lane;
    void (*barrier)(void);
    const struct sim_exchange *(*exchange)(unsigned mask, unsigned long long value);
    void (*fault)(int status, const char *what, const char *file, unsigned line);
};

/* A row of a module's `sim_kernels`, which ends with a null name. */
struct sim_kernel {
    const char *name;
    void (*run)(void **arguments);
    long most_threads;
    unsigned sizes[SIM_MOST_PARAMETERS + 1]; /* of the parameters, ending with 0 */
};

#endif
