/* cuDNN's stand-in: its versions, its sub-libraries and its handle. */
#include "cudnn_sim.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#define HANDLE_BYTES (10 * MIB)

/* Like the real library, this asks for each part by name, and aborts the process if there is none. */
cudnnStatus_t check_parts(void) {
    static const char *const parts[] = {
        "graph", "ops", "adv", "cnn", "heuristic", "engines_precompiled", "engines_runtime_compiled"};
    static int versions[COUNT(parts)];
    ENTER(0);
    cudnnStatus_t status = CUDNN_STATUS_SUCCESS;
    for (int i = 0; i < COUNT(parts); i++) {
        if (!versions[i]) {
            char name[64];
            snprintf(name, sizeof name, "libcudnn_%s.so.9", parts[i]);
            void *library = dlopen(name, RTLD_NOW);
            if (!library) {
                fprintf(stderr, "Unable to load any of {%s}\nInvalid handle. Cannot load symbol cudnnGetVersion\n",
                        name);
                abort();
            }
            int (*version)(void) = (int (*)(void))dlsym(library, "sim_part_version");
            versions[i] = version ? version() : -1; /* A real part is foreign too. */
        }
        if (versions[i] != versions[0]) status = CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH;
    }
    return status;
}

size_t cudnnGetVersion(void) {
    check_parts();
    return cudnn_version();
}

size_t cudnnGetCudartVersion(void) {
    return sim_setting("WICK_SIM_CUDNN_CUDA_VERSION", CUDA_VERSION);
}

cudnnStatus_t cudnnGetProperty(libraryPropertyType type, int *value) {
    *value = sim_version_part((int)cudnnGetVersion(), type);
    return CUDNN_STATUS_SUCCESS;
}

const char *cudnnGetErrorString(cudnnStatus_t status) {
    switch (status) {
        NAME_CASE(CUDNN_STATUS_SUCCESS);
        NAME_CASE(CUDNN_STATUS_NOT_INITIALIZED);
        NAME_CASE(CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH);
        NAME_CASE(CUDNN_STATUS_BAD_PARAM);
        NAME_CASE(CUDNN_STATUS_BAD_PARAM_MISALIGNED_POINTER);
        NAME_CASE(CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED);
        NAME_CASE(CUDNN_STATUS_NOT_SUPPORTED);
        NAME_CASE(CUDNN_STATUS_INTERNAL_ERROR);
        NAME_CASE(CUDNN_STATUS_EXECUTION_FAILED);
    default: return "CUDNN_UNKNOWN_STATUS";
    }
}

/* Reasons go to stderr instead. */
void cudnnGetLastErrorString(char *message, size_t room) {
    if (room) *message = 0;
}

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) {
    SIM_ENTER(CONTEXT_CALL | NO_CAPTURE, CUDNN_STATUS_NOT_INITIALIZED);
    check_parts();
    if (!sim_charge(sim_current_card(), HANDLE_BYTES)) return CUDNN_STATUS_INTERNAL_ERROR;
    *handle = sim_new("cuDNN handle", sizeof **handle);
    (*handle)->card = sim_current_card();
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t destroy(void *object, const char *kind) {
    ENTER(0);
    EXPECT(object, kind);
    sim_delete(object);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
    ENTER(CONTEXT_CLEANUP | NO_CAPTURE);
    EXPECT(handle, "cuDNN handle");
    sim_refund(handle->card, HANDLE_BYTES);
    return destroy(handle, "cuDNN handle");
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
    ENTER(CONTEXT_CALL);
    EXPECT(handle, "cuDNN handle");
    if (stream) EXPECT(stream, "stream");
    handle->stream = stream;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t submit(cudnnHandle_t handle, const char *what, void (*run)(void *job), const void *job, size_t bytes) {
    EXPECT(handle, "cuDNN handle");
    REQUIRE(handle->card == sim_current_card());
    TRY(check_parts());
    if (sim_broken(what, "run") || sim_submit_vendor(handle->stream, "cuDNN", run, job, bytes))
        return CUDNN_STATUS_EXECUTION_FAILED;
    return CUDNN_STATUS_SUCCESS;
}
