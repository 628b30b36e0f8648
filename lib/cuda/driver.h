/* The CUDA driver's functions. They are looked up at run time, so that one binary also runs where there is no driver.
 */
#pragma once

#include "base/error.h"

#include <cuda.h>

#define DRIVER_FUNCTIONS(F)          \
    F(cuInit)                        \
    F(cuDriverGetVersion)            \
    F(cuGetErrorName)                \
    F(cuDeviceGetCount)              \
    F(cuDeviceGet)                   \
    F(cuDeviceGetName)               \
    F(cuDeviceGetAttribute)          \
    F(cuDeviceGetPCIBusId)           \
    F(cuDeviceTotalMem)              \
    F(cuDevicePrimaryCtxGetState)    \
    F(cuDevicePrimaryCtxRetain)      \
    F(cuDevicePrimaryCtxRelease)     \
    F(cuCtxPushCurrent)              \
    F(cuCtxPopCurrent)               \
    F(cuCtxSetLimit)                 \
    F(cuMemGetInfo)                  \
    F(cuMemAlloc)                    \
    F(cuMemFree)                     \
    F(cuMemHostAlloc)                \
    F(cuMemFreeHost)                 \
    F(cuMemGetAllocationGranularity) \
    F(cuMemAddressReserve)           \
    F(cuMemAddressFree)              \
    F(cuMemCreate)                   \
    F(cuMemRelease)                  \
    F(cuMemMap)                      \
    F(cuMemUnmap)                    \
    F(cuMemSetAccess)                \
    F(cuMemcpyHtoDAsync)             \
    F(cuMemcpyDtoHAsync)             \
    F(cuMemsetD8Async)               \
    F(cuMemsetD32Async)              \
    F(cuStreamCreate)                \
    F(cuStreamDestroy)               \
    F(cuStreamSynchronize)           \
    F(cuStreamWaitEvent)             \
    F(cuEventCreate)                 \
    F(cuEventDestroy)                \
    F(cuEventRecord)                 \
    F(cuEventQuery)                  \
    F(cuEventSynchronize)            \
    F(cuModuleLoadData)              \
    F(cuModuleUnload)                \
    F(cuModuleGetFunction)           \
    F(cuFuncSetAttribute)            \
    F(cuLaunchKernel)                \
    F(cuStreamBeginCapture)          \
    F(cuStreamEndCapture)            \
    F(cuGraphInstantiate)            \
    F(cuGraphLaunch)                 \
    F(cuGraphExecDestroy)            \
    F(cuGraphDestroy)

/* A table's member for a function, with the type that the vendor's header gives it. */
#define FUNCTION_POINTER(name) __typeof__(name) *name; // NOLINT(bugprone-macro-parentheses): declares name

/* Filled in by the time a card is open. */
extern struct driver { DRIVER_FUNCTIONS(FUNCTION_POINTER) } driver;

enum { CUDA_MAJOR = CUDA_VERSION / 1000 };

/* Loads and starts the driver, unless that is done. */
wick_status driver_start(void);

/* Fails in a process that was forked after the driver started, where a call to it could hang. */
wick_status driver_check_process(void);

/* Calls the driver and yields a status:  TRY(CU(cuEventRecord, event, stream)).  A call whose failure does not matter,
 * as in cleaning up, goes straight through the table, and so leaves the recorded error alone. */
#define CU(function, ...) driver_status(driver.function(__VA_ARGS__), #function)

/* Records the error, if it is one: WICK_NO_MEMORY for a full card, or else WICK_DEVICE_ERROR. */
wick_status driver_status(CUresult result, const char *function);
