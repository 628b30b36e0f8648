/* Copies and fills, each as late as the driver's rules on synchronisation allow. */
#include "driver.h"

#include <stdlib.h>
#include <string.h>

struct copy {
    char *to;
    const char *from; /* null if the bytes are staged */
    size_t bytes;
    bool to_pageable, from_pageable;
    char staged[];
};

struct fill {
    char *to;
    size_t count, width;
    unsigned value;
};

static void run_copy(void *job) {
    const struct copy *copy = job;
    if (!copy->to_pageable) sim_touch(copy->to, copy->bytes, "the destination");
    if (!copy->from_pageable) sim_touch(copy->from, copy->bytes, "the source");
    memmove(copy->to, copy->from ? copy->from : copy->staged, copy->bytes);
}

static CUresult check_range(const void *address, size_t bytes) {
    if (is_reachable(address, bytes)) return CUDA_SUCCESS;
    return sim_complain(CUDA_ERROR_INVALID_VALUE, "a copy or fill of %zu bytes at %p is not all mapped", bytes,
                        address);
}

/* Pageable memory is read before the call returns, though the bytes may reach the card later, and it is written
   before the call returns. Pinned memory is not touched until the copy runs. */
static CUresult submit_copy(struct copy copy, CUstream stream) {
    TRY(resolve_stream(&stream));
    if (!copy.bytes) return CUDA_SUCCESS;
    if (!copy.to_pageable) TRY(check_range(copy.to, copy.bytes));
    if (!copy.from_pageable) TRY(check_range(copy.from, copy.bytes));
    const size_t staged = copy.from_pageable && !stream->capture ? copy.bytes : 0;
    struct copy *job = sim_alloc(sizeof *job + staged);
    *job = copy;
    if (staged) {
        memcpy(job->staged, copy.from, staged);
        job->from = NULL;
    }
    const CUresult status = sim_submit(stream, "a copy", run_copy, job, sizeof *job + staged);
    free(job);
    return !status && copy.to_pageable && !stream->capture ? finish_stream(stream) : status;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
    ENTER(CONTEXT_CALL);
    return submit_copy((struct copy){pointer(to), from, bytes, false, !is_pinned(from)}, stream);
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
    ENTER(CONTEXT_CALL);
    return submit_copy((struct copy){to, pointer(from), bytes, !is_pinned(to), false}, stream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
    ENTER(CONTEXT_CALL);
    const bool overlap = to != from && to < from + bytes && from < to + bytes;
    REQUIRE(!overlap);
    return submit_copy((struct copy){pointer(to), pointer(from), bytes, false, false}, stream);
}

/* The plain calls use the null stream, which is not ordered with non-blocking streams. */
CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t bytes) {
    ENTER(CONTEXT_CLEANUP | NO_CAPTURE);
    TRY(cuMemcpyHtoDAsync(to, from, bytes, NULL));
    return is_pinned(from) ? finish_stream(current_context()->null_stream) : CUDA_SUCCESS;
}

CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t bytes) {
    ENTER(CONTEXT_CLEANUP | NO_CAPTURE);
    TRY(cuMemcpyDtoHAsync(to, from, bytes, NULL));
    return finish_stream(current_context()->null_stream);
}

CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
    return cuMemcpyDtoDAsync(to, from, bytes, NULL);
}

static void run_fill(void *job) {
    const struct fill *fill = job;
    sim_touch(fill->to, fill->count * fill->width, "the destination");
    if (fill->width == 1) memset(fill->to, (int)fill->value, fill->count);
    for (size_t i = 0; fill->width == 4 && i < fill->count; i++) ((unsigned *)fill->to)[i] = fill->value;
}

static CUresult submit_fill(CUdeviceptr to, unsigned value, size_t count, size_t width, CUstream stream) {
    REQUIRE(to % width == 0);
    TRY(check_range(pointer(to), count * width));
    return sim_submit(stream, "a fill", run_fill, &(struct fill){pointer(to), count, width, value},
                      sizeof(struct fill));
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream) {
    ENTER(CONTEXT_CALL);
    return submit_fill(to, value, count, 1, stream);
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream) {
    ENTER(CONTEXT_CALL);
    return submit_fill(to, value, count, 4, stream);
}

CUresult cuMemsetD8(CUdeviceptr to, unsigned char value, size_t count) {
    return cuMemsetD8Async(to, value, count, NULL);
}

CUresult cuMemsetD32(CUdeviceptr to, unsigned value, size_t count) {
    return cuMemsetD32Async(to, value, count, NULL);
}
