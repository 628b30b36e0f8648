/* The simulated driver is as strict as a real one about memory, order and capture. */
#include "rig.h"

#include <dlfcn.h>
#include <signal.h>
#include <sys/mman.h>

#define ONE 0x3f800000
#define TWO 0x40000000

static const CUmemAllocationProp place = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                          .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE}};

TEST(calls_need_a_context_and_live_handles) {
    CUcontext context;
    CUdeviceptr address;
    CUevent event;
    OK(cuCtxPopCurrent(&context));
    assert_int_equal(cuMemAlloc(&address, 4), CUDA_ERROR_INVALID_CONTEXT);
    OK(cuCtxPushCurrent(context));
    OK(cuEventCreate(&event, 0));
    OK(cuEventDestroy(event));
    assert_int_equal(cuEventRecord(event, stream), CUDA_ERROR_INVALID_HANDLE);
    assert_int_equal(wick_sim_read().complaints, 2);
}

static int status_of(pid_t child) {
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    return status;
}

TEST(a_forked_child_cannot_use_it) {
    const pid_t child = fork();
    if (!child) _exit(cuInit(0) == CUDA_ERROR_NOT_INITIALIZED && cuCtxSynchronize() == CUDA_ERROR_NOT_INITIALIZED);
    assert_int_equal(WEXITSTATUS(status_of(child)), 1);
    OK(cuCtxSynchronize());
}

TEST(the_host_cannot_read_card_memory) {
    const int key = pkey_alloc(0, 0);
    if (key < 0) skip();
    pkey_free(key);
    const CUdeviceptr address = buffer(NULL, 4);
    assert_true(isnan(float_at(address, 0)));
    const pid_t child = fork();
    if (!child) {
        signal(SIGSEGV, _exit);
        _exit(*(volatile char *)address & 0);
    }
    assert_int_equal(WEXITSTATUS(status_of(child)), SIGSEGV);
}

TEST(memory_is_counted_and_runs_out) {
    CUdeviceptr address;
    size_t free_bytes, total;
    assert_int_equal(wick_sim_read().held_bytes, 528 * MIB);
    OK(cuCtxSetLimit(CU_LIMIT_STACK_SIZE, 0));
    assert_int_equal(wick_sim_read().held_bytes, 264 * MIB);
    set("WICK_SIM_TAKEN_MIB", "80810");
    OK(cuMemGetInfo(&free_bytes, &total));
    assert_int_equal(free_bytes, total - (80810 + 264) * MIB);
    assert_int_equal(cuMemAlloc(&address, 6 * MIB), CUDA_ERROR_OUT_OF_MEMORY);
    set("WICK_SIM_TAKEN_MIB", NULL);
    buffer(NULL, 6 * MIB);
}

TEST(the_nth_allocation_or_call_fails) {
    CUdeviceptr address;
    set("WICK_SIM_FAIL_ALLOCATION", "2");
    set("WICK_SIM_FAIL_CALL", "3");
    buffer(NULL, 4);
    assert_int_equal(cuMemAlloc(&address, 4), CUDA_ERROR_OUT_OF_MEMORY);
    assert_int_equal(cuCtxSynchronize(), CUDA_ERROR_UNKNOWN);
    buffer(NULL, 4);
    assert_int_equal(wick_sim_read().injected_failures, 2);
    set("WICK_SIM_FAIL_ALLOCATION", NULL);
    set("WICK_SIM_FAIL_CALL", NULL);
}

TEST(mappings_are_whole_and_must_outlive_their_work) {
    const CUmemAccessDesc access = {place.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle pages;
    CUdeviceptr base;
    OK(cuMemAddressReserve(&base, 64 * MIB, 0, 0, 0));
    OK(cuMemCreate(&pages, 4 * MIB, &place, 0));
    OK(cuMemMap(base, 4 * MIB, 0, pages, 0));
    OK(cuMemRelease(pages));
    assert_int_equal(cuMemsetD8Async(base, 0, 1, stream), CUDA_ERROR_INVALID_VALUE);
    OK(cuMemSetAccess(base, 4 * MIB, &access, 1));
    assert_int_equal(cuMemsetD8Async(base, 0, 4 * MIB + 1, stream), CUDA_ERROR_INVALID_VALUE);
    assert_int_equal(cuMemUnmap(base, 2 * MIB), CUDA_ERROR_INVALID_VALUE);
    assert_int_equal(cuMemAddressFree(base, 64 * MIB), CUDA_ERROR_INVALID_VALUE);
    OK(cuMemsetD8Async(base, 0, 1, stream));
    OK(cuMemUnmap(base, 4 * MIB));
    assert_int_equal(cuStreamSynchronize(stream), CUDA_ERROR_ILLEGAL_ADDRESS);
    assert_int_equal(cuMemAlloc(&base, 4), CUDA_ERROR_ILLEGAL_ADDRESS);
    OK(cuMemAddressFree(base, 64 * MIB));
}

TEST(work_waits_until_it_is_needed) {
    const CUdeviceptr address = buffer(NULL, 4);
    float *pinned;
    CUevent event;
    OK(cuMemHostAlloc((void **)&pinned, 8, 0));
    OK(cuEventCreate(&event, 0));
    pinned[0] = 1;
    OK(cuMemcpyHtoDAsync(address, pinned, 4, stream));
    OK(cuMemcpyDtoHAsync(pinned + 1, address, 4, stream));
    OK(cuEventRecord(event, stream));
    OK(cuMemsetD8Async(address, 0, 4, stream));
    pinned[0] = 2;
    assert_true(isnan(pinned[1]));
    assert_int_equal(cuEventQuery(event), CUDA_ERROR_NOT_READY);
    OK(cuEventSynchronize(event));
    assert_true(pinned[1] == 2);
    assert_int_equal(wick_sim_read().drains, 0);
    OK(cuStreamSynchronize(stream));
    assert_int_equal(wick_sim_read().drains, 1);
    OK(cuEventDestroy(event));
    OK(cuMemFreeHost(pinned));
}

/* Captures a write of 1 on `stream` and a write of 2 on a branch. */
static CUresult capture_two_writes(CUdeviceptr address, bool ordered, bool joined, CUgraph *graph) {
    CUstream side;
    CUevent event;
    OK(cuStreamCreate(&side, CU_STREAM_NON_BLOCKING));
    OK(cuEventCreate(&event, 0));
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    OK(cuEventRecord(event, stream));
    OK(cuMemsetD32Async(address, ONE, 1, stream));
    if (ordered) OK(cuEventRecord(event, stream));
    OK(cuStreamWaitEvent(side, event, 0));
    OK(cuMemsetD32Async(address, TWO, 1, side));
    OK(cuEventRecord(event, side));
    if (joined) OK(cuStreamWaitEvent(stream, event, 0));
    const CUresult status = cuStreamEndCapture(stream, graph);
    OK(cuEventDestroy(event));
    OK(cuStreamDestroy(side));
    return status;
}

/* How often of 32 the branch writes last. */
static int branch_wins(bool ordered) {
    const CUdeviceptr address = buffer(NULL, 4);
    CUgraph graph;
    CUgraphExec executable;
    int wins = 0;
    OK(capture_two_writes(address, ordered, true, &graph));
    OK(cuGraphInstantiate(&executable, graph, 0));
    OK(cuGraphDestroy(graph));
    for (int i = 0; i < 32; i++) {
        OK(cuGraphLaunch(executable, stream));
        wins += float_at(address, 0) == 2;
    }
    OK(cuGraphExecDestroy(executable));
    return wins;
}

TEST(only_edges_order_a_graph) {
    assert_int_equal(branch_wins(true), 32);
    assert_in_range(branch_wins(false), 1, 31);
}

TEST(a_capture_can_be_spoilt) {
    CUdeviceptr address = buffer(NULL, 4);
    CUgraph graph;
    assert_int_equal(capture_two_writes(address, true, false, &graph), CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
    for (int call = 0; call < 3; call++) {
        OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
        const CUresult status = call == 0   ? cuMemAlloc(&address, 4)
                                : call == 1 ? cuStreamSynchronize(stream)
                                            : cuCtxSynchronize();
        assert_int_equal(status, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
        assert_int_equal(cuStreamEndCapture(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    }
}

TEST(cards_can_be_hidden_or_a_stub) {
    int count = 0;
    set("WICK_SIM_CARDS", "3");
    set("CUDA_VISIBLE_DEVICES", "2,0,7,1");
    OK(cuInit(0));
    OK(cuDeviceGetCount(&count));
    assert_int_equal(count, 2);
    set("CUDA_VISIBLE_DEVICES", "-1");
    assert_int_equal(cuInit(0), CUDA_ERROR_NO_DEVICE);
    set("CUDA_VISIBLE_DEVICES", NULL);
    set("WICK_SIM_STUB", "1");
    assert_int_equal(cuInit(0), CUDA_ERROR_STUB_LIBRARY);
    set("WICK_SIM_STUB", NULL);
}

TEST(nvml_names_the_other_process) {
    void *nvml = dlopen("libnvidia-ml.so.1", RTLD_NOW), *card;
    unsigned long long list[2][3];
    unsigned count = 2;
    char bus[32];
    assert_non_null(nvml);
    set("WICK_SIM_TAKEN_MIB", "249");
    OK(cuDeviceGetPCIBusId(bus, sizeof bus, 0));
    OK(((int (*)(void))dlsym(nvml, "nvmlInit_v2"))());
    OK(((int (*)(const char *, void **))dlsym(nvml, "nvmlDeviceGetHandleByPciBusId_v2"))(bus, &card));
    OK(((int (*)(void *, unsigned *, void *))dlsym(nvml, "nvmlDeviceGetComputeRunningProcesses_v3"))(card, &count,
                                                                                                     list));
    OK(((int (*)(void))dlsym(nvml, "nvmlShutdown"))());
    assert_int_equal(count, 2);
    assert_int_equal((unsigned)list[0][0], WICK_SIM_OTHER_PID);
    assert_int_equal(list[0][1], 249 * MIB);
    set("WICK_SIM_TAKEN_MIB", NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_CARD(calls_need_a_context_and_live_handles),
        ON_CARD(a_forked_child_cannot_use_it),
        ON_CARD(the_host_cannot_read_card_memory),
        ON_CARD(memory_is_counted_and_runs_out),
        ON_CARD(the_nth_allocation_or_call_fails),
        ON_CARD(mappings_are_whole_and_must_outlive_their_work),
        ON_CARD(work_waits_until_it_is_needed),
        ON_CARD(only_edges_order_a_graph),
        ON_CARD(a_capture_can_be_spoilt),
        ON_CARD(nvml_names_the_other_process),
        cmocka_unit_test(cards_can_be_hidden_or_a_stub),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
