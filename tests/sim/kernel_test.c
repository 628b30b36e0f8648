/* Kernels on the simulated card give right answers when they are right, and are caught when they are not. */
#include "rig.h"

#include <string.h>

static const char header[] = "struct step { char unused; double by; };\n"
                             "#define KERNEL(name) extern \"C\" __global__ void name(float *out, int n)\n";

static const char source[] =
    "#include \"deep/header.h\"\n"
    "extern \"C\" __global__ void __launch_bounds__((32 * 2)) count(char from, step s, float *__restrict__ out) {\n"
    "    unsigned i = (blockIdx.y * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x;\n"
    "    out[i] = from + s.by * i;\n"
    "}\n"
    "KERNEL(sum) {\n"
    "    __shared__ float sums[4];\n"
    "    float v = threadIdx.x;\n"
    "    for (int by = 16; by; by /= 2) v += __shfl_down_sync(~0u, v, by);\n"
    "    if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = v;\n"
    "    if (n) __syncthreads();\n"
    "    if (!threadIdx.x) out[blockIdx.x] = sums[0] + sums[1] + sums[2] + sums[3];\n"
    "}\n"
    "KERNEL(lanes) {\n"
    "    float v = threadIdx.x;\n"
    "    v = __shfl_sync(~0u, v, 1, 4) + 100 * __shfl_xor_sync(~0u, v, 3) + 1e4f * __shfl_up_sync(~0u, v, 2);\n"
    "    out[threadIdx.x] = v + 1e6f * __popc(__ballot_sync(~0u, threadIdx.x < 5));\n"
    "}\n"
    "KERNEL(global) { out[n] = 1; }\n"
    "KERNEL(vector) { *(float4 *)(out + n) = make_float4(1, 2, 3, 4); }\n"
    "KERNEL(dynamic) { extern __shared__ __align__(16) float shared[]; *out = shared[n]; shared[n] = 1; }\n"
    "KERNEL(indexed) { __shared__ float s[8]; s[n] = 1; __syncthreads(); *out = s[0]; }\n"
    "KERNEL(pointed) { __shared__ float s[8]; float *volatile p = s; p[n] = 1; }\n"
    "KERNEL(stranded) { if (threadIdx.x) __syncthreads(); else *out = __shfl_sync(~0u, 1.f, 1); }\n";

static CUmodule module;

static nvrtcResult compile(const char *text, const char *arch, char **image) {
    nvrtcProgram program;
    size_t bytes = 0;
    OK(nvrtcCreateProgram(&program, text, "test", 1, (const char *[]){header}, (const char *[]){"deep/header.h"}));
    const nvrtcResult status = nvrtcCompileProgram(program, 1, &arch);
    OK((status ? nvrtcGetProgramLogSize : nvrtcGetCUBINSize)(program, &bytes));
    *image = malloc(bytes);
    OK((status ? nvrtcGetProgramLog : nvrtcGetCUBIN)(program, *image));
    OK(nvrtcDestroyProgram(&program));
    return status;
}

static int load(void **state) {
    char *image;
    open_card(state);
    OK(compile(source, "--gpu-architecture=sm_90", &image));
    OK(cuModuleLoadData(&module, image));
    free(image);
    return 0;
}

static int unload(void **state) {
    OK(cuModuleUnload(module));
    return close_card(state);
}

static CUfunction kernel(const char *name) {
    CUfunction function;
    OK(cuModuleGetFunction(&function, module, name));
    return function;
}

static CUresult run(const char *name, unsigned blocks, unsigned threads, unsigned shared, CUdeviceptr out, int n) {
    const CUresult status =
        cuLaunchKernel(kernel(name), blocks, 1, 1, threads, 1, 1, shared, stream, (void *[]){&out, &n}, NULL);
    return status ? status : cuStreamSynchronize(stream);
}

TEST(parameters_of_any_size_arrive) {
    CUdeviceptr out = buffer(NULL, 6 * 50 * sizeof(float));
    struct {
        char unused;
        double by;
    } step = {0, 0.5};
    OK(cuLaunchKernel(kernel("count"), 3, 2, 1, 50, 1, 1, 0, stream, (void *[]){&(char){7}, &step, &out}, NULL));
    step.by = 0;
    for (int i = 0; i < 300; i++) assert_true(float_at(out, i) == 7 + 0.5 * i);
}

TEST(shuffles_and_votes_work) {
    const CUdeviceptr out = buffer(NULL, 32 * sizeof(float));
    OK(run("lanes", 1, 32, 0, out, 0));
    for (int i = 0; i < 32; i++)
        assert_int_equal(float_at(out, i), i / 4 * 4 + 1 + 100 * (i ^ 3) + 10000 * (i < 2 ? i : i - 2) + 5000000);
}

TEST(a_missing_barrier_shows) {
    const CUdeviceptr out = buffer(NULL, 16 * sizeof(float));
    for (int barrier = 0; barrier < 2; barrier++) {
        int right = 0;
        OK(run("sum", 16, 128, 0, out, barrier));
        for (int i = 0; i < 16; i++) right += float_at(out, i) == 127 * 64;
        assert_int_equal(right == 16, barrier);
    }
}

TEST(oversize_launches_are_refused) {
    CUdeviceptr out = buffer(NULL, 4);
    void *arguments[] = {&out, &out, &out};
    int bytes = 0;
    assert_int_equal(run("global", 1, 1025, 0, out, 0), CUDA_ERROR_INVALID_VALUE);
    assert_int_equal(run("global", 0, 1, 0, out, 0), CUDA_ERROR_INVALID_VALUE);
    assert_int_equal(run("count", 1, 65, 0, out, 0), CUDA_ERROR_INVALID_VALUE);
    assert_int_not_equal(cuLaunchKernel(kernel("global"), 1, 65536, 1, 1, 1, 1, 0, stream, arguments, NULL), 0);
    OK(cuFuncGetAttribute(&bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, kernel("sum")));
    assert_int_equal(bytes, 16);
    assert_int_equal(run("sum", 1, 128, 49152, out, 1), CUDA_ERROR_INVALID_VALUE);
    assert_int_equal(run("dynamic", 1, 1, 49153, out, 0), CUDA_ERROR_INVALID_VALUE);
    assert_int_not_equal(cuFuncSetAttribute(kernel("dynamic"), CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 232449),
                         0);
    OK(cuFuncSetAttribute(kernel("dynamic"), CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 232448));
    OK(run("dynamic", 2, 1, 232448, out, 232448 / 4 - 1));
    assert_true(isnan(float_at(out, 0)));
}

TEST(stray_accesses_fault) {
    static const struct {
        const char *kernel;
        int good, bad;
        CUresult status;
    } cases[] = {
        {"global", 63, 64, CUDA_ERROR_ILLEGAL_ADDRESS}, {"vector", 4, 2, CUDA_ERROR_MISALIGNED_ADDRESS},
        {"dynamic", 8, 9, CUDA_ERROR_ILLEGAL_ADDRESS},  {"dynamic", 8, 12, CUDA_ERROR_ILLEGAL_ADDRESS},
        {"dynamic", 0, -1, CUDA_ERROR_ILLEGAL_ADDRESS}, {"indexed", 7, 8, CUDA_ERROR_ILLEGAL_ADDRESS},
        {"pointed", 7, 8, CUDA_ERROR_ILLEGAL_ADDRESS},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        load(NULL);
        const CUdeviceptr out = buffer(NULL, 256);
        OK(run(cases[i].kernel, 2, 40, 36, out, cases[i].good));
        assert_int_equal(run(cases[i].kernel, 2, 40, 36, out, cases[i].bad), cases[i].status);
        assert_int_equal(cuCtxSynchronize(), cases[i].status);
        unload(NULL);
    }
}

TEST(a_shuffle_that_would_hang_faults) {
    assert_int_equal(run("stranded", 1, 32, 0, buffer(NULL, 4), 0), CUDA_ERROR_LAUNCH_FAILED);
}

TEST(bad_source_and_bad_images_are_refused) {
    CUmodule refused;
    char *text;
    assert_int_equal(compile("#include <math.h>\n", "-arch=sm_90", &text), NVRTC_ERROR_COMPILATION);
    assert_non_null(strstr(text, "math.h"));
    free(text);
    assert_int_equal(compile(source, "-arch=sm_12", &text), NVRTC_ERROR_INVALID_OPTION);
    free(text);
    OK(compile(source, "-arch=sm_61", &text));
    assert_int_equal(cuModuleLoadData(&refused, text), CUDA_ERROR_NO_BINARY_FOR_GPU);
    text[1000] ^= 1;
    assert_int_equal(cuModuleLoadData(&refused, text), CUDA_ERROR_INVALID_IMAGE);
    free(text);
}

#define LOADED(name) cmocka_unit_test_setup_teardown(name, load, unload)

int main(void) {
    const struct CMUnitTest tests[] = {
        LOADED(parameters_of_any_size_arrive),
        LOADED(shuffles_and_votes_work),
        LOADED(a_missing_barrier_shows),
        LOADED(oversize_launches_are_refused),
        cmocka_unit_test(stray_accesses_fault),
        LOADED(a_shuffle_that_would_hang_faults),
        ON_CARD(bad_source_and_bad_images_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
