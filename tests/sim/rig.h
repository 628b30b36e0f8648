/* What the tests of the simulated card share: a fresh context for each, and short ways to use it. */
#ifndef SIM_RIG_H
#define SIM_RIG_H

#include "wick_sim.h"

#include <cuda.h>
#include <math.h>
#include <nvrtc.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#define OK(call) assert_int_equal(call, 0)
#define MIB (1L << 20)
#define TEST(name) static void name(__attribute__((unused)) void **state)
#define ON_CARD(name) cmocka_unit_test_setup_teardown(name, open_card, close_card)

static CUstream stream;
static CUdeviceptr buffers[32];
static int buffer_count;

static inline int open_card(void **state) {
    CUcontext context;
    (void)state;
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    OK(cuCtxPushCurrent(context));
    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    wick_sim_reset();
    return 0;
}

/* Every test must leave the card as it found it. */
static inline int close_card(void **state) {
    (void)state;
    while (buffer_count) OK(cuMemFree(buffers[--buffer_count]));
    OK(cuStreamDestroy(stream));
    OK(cuCtxPopCurrent(NULL));
    OK(cuDevicePrimaryCtxRelease(0));
    OK(wick_sim_read().live_objects);
    OK(wick_sim_read().held_bytes);
    return 0;
}

static inline void set(const char *variable, const char *value) {
    OK(value ? setenv(variable, value, 1) : unsetenv(variable));
}

/* Card memory that lasts until the test ends. */
static inline CUdeviceptr buffer(const void *values, size_t bytes) {
    CUdeviceptr *address = &buffers[buffer_count++];
    OK(cuMemAlloc(address, bytes));
    if (values) OK(cuMemcpyHtoDAsync(*address, values, bytes, stream));
    return *address;
}

static inline float float_at(CUdeviceptr address, size_t index) {
    float value = 0;
    OK(cuMemcpyDtoHAsync(&value, address + index * sizeof value, sizeof value, stream));
    return value;
}

#endif
