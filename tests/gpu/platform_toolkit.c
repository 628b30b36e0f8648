/* Broken installs made of the real toolkit's files, as far as they can be staged without a card. */
#include "platform_stage.h"

#include <cuda.h>
#include <cudnn_version.h>
#include <unistd.h>

static void need(const char *file) {
    if (access(file, R_OK) == 0) return;
    print_message("there is no %s\n", file);
    skip();
}

/* The doctor fails here in any case, for want of a card. */
static void doctor(const char *setting) {
    fails("%s CUDA_VISIBLE_DEVICES= real_wick doctor", setting);
}

/* The shell is copied, so that its folder is lib/ by any reckoning. */
static void stage_cudnn(void) {
    need(TOOLKIT_LIBRARIES "/libcudnn.so.9");
    succeeds("cp -L \"$TOOLKIT\"/libcudnn.so.9 lib && ln -s \"$TOOLKIT\"/libcudnn_*.so.9 lib");
}

static void the_toolkit_loads(void **state) {
    (void)state;
    need(TOOLKIT_LIBRARIES "/libcudnn.so.9");
    doctor("");
    says("^ok +NVRTC +%d[.].*libnvrtc", CUDA_VERSION / 1000);
    says("^ok +cuBLASLt +%d[.].*libcublasLt", CUDA_VERSION / 1000);
    says("^ok +cuDNN +%d[.]%d[.]%d ", CUDNN_MAJOR, CUDNN_MINOR, CUDNN_PATCHLEVEL);
    says("^ok +libcudnn_graph.so.9 +%d[.]%d[.]%d ", CUDNN_MAJOR, CUDNN_MINOR, CUDNN_PATCHLEVEL);
    expect_lines(7, "^ok +libcudnn_");
}

static void the_stub_driver_is_named(void **state) {
    (void)state;
    need(STUB_DRIVER);
    succeeds("ln -s '" STUB_DRIVER "' lib/libcuda.so.1");
    fails("real_wick check --device gpu \"$CASES\"/dense_rank3");
    says("/lib/libcuda.so.1 is a CUDA toolkit's stub.*CUDA %d[.].*LD_LIBRARY_PATH", CUDA_VERSION / 1000);
    succeeds("real_wick check \"$CASES\"/dense_rank3");
    says("using cpu.*because.*stub");
}

/* Left to itself, cuDNN aborts in the first case, and takes the file from the library path in the others. */
static void each_missing_sub_library_is_named(void **state) {
    static const char *const parts[] = {"graph", "ops", "heuristic", "engines_precompiled"};
    (void)state;
    stage_cudnn();
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        succeeds("mv lib/libcudnn_%s.so.9 aside", parts[i]);
        doctor("WICK_CUDA_ROOT=$PWD");
        says("^FAIL +libcudnn_%s.so.9", parts[i]);
        says("cause: .*cannot load its sub-library libcudnn_%s.so.9.*No such file", parts[i]);
        says("remedy: .*libcudnn.so.* is cuDNN %d[.]%d.*LD_LIBRARY_PATH", CUDNN_MAJOR, CUDNN_MINOR);
        succeeds("mv aside lib/libcudnn_%s.so.9", parts[i]);
    }
}

/* The stand-in has the name of a real sub-library and none of its contents, as one of another version nearly has. */
static void a_foreign_sub_library_on_the_path_is_not_used(void **state) {
    (void)state;
    need(TOOLKIT_LIBRARIES "/libcudnn.so.9");
    succeeds("cp -L \"$SIM\"/libcudnn_ops.so.9 \"$SIM\"/libcudnn_heuristic.so.9 lib");
    doctor("");
    says("^ok +cuDNN");
    never_says("wick-stage-.*libcudnn");
}

static void a_foreign_sub_library_beside_the_rest_is_named(void **state) {
    (void)state;
    stage_cudnn();
    succeeds("cp -L \"$TOOLKIT\"/libcudnn_cnn.so.9 lib/libcudnn_cnn.so.9.0.7 && ln -sf libcudnn_cnn.so.9.0.7 "
             "lib/libcudnn_cnn.so.9");
    doctor("WICK_CUDA_ROOT=$PWD");
    says("different versions: .*libcudnn_graph.so.9 is %d[.]%d.*libcudnn_cnn.so.9 is 9.0.7", CUDNN_MAJOR, CUDNN_MINOR);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STAGED(the_toolkit_loads),
        STAGED(the_stub_driver_is_named),
        STAGED(each_missing_sub_library_is_named),
        STAGED(a_foreign_sub_library_on_the_path_is_not_used),
        STAGED(a_foreign_sub_library_beside_the_rest_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
