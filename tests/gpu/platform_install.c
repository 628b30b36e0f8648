/* What a user sees on a machine whose CUDA install or card is not in order, staged on the simulated card. */
#include "platform_stage.h"
#include "sim/wick_sim.h"

#include <cuda.h>
#include <cudnn_version.h>

/* Each passes only if the model's predictions, gradients and trained weights are right. */
#define CHECK "wick check --device gpu --kernels vendor \"$CASES\"/"
#define CONVOLUTION CHECK "transpose_same_stride2"
#define LSTM CHECK "lstm_stacked"
#define DENSE CHECK "dense_rank3"

#define FALLBACK "falling back on its own kernels: "
#define COPY_CUDNN "cp -L \"$SIM\"/libcudnn*.so.9 lib"

static void the_gpu_is_refused(const char *setting, const char *reason) {
    fails("%s " DENSE, setting);
    says_once("cannot use the GPU: .*%s", reason);
    succeeds("%s wick check \"$CASES\"/dense_rank3", setting);
    says_once("using cpu.*because .*%s", reason);
}

/* ---- The driver and the card ---- */

static void hidden_cards_leave_the_driver_unloaded(void **state) {
    (void)state;
    the_gpu_is_refused("CUDA_VISIBLE_DEVICES=-1", "CUDA_VISIBLE_DEVICES is \"-1\"");
    the_gpu_is_refused("CUDA_VISIBLE_DEVICES=", "CUDA_VISIBLE_DEVICES is \"\"");
    fails("test -e report"); /* which the driver writes as it is unloaded */
    succeeds(DENSE " && test -e report");
}

static void a_driver_that_cannot_serve_is_named(void **state) {
    (void)state;
    the_gpu_is_refused("WICK_SIM_STUB=1", "libcuda.so.1 is a CUDA toolkit's stub");
    the_gpu_is_refused("WICK_SIM_DRIVER_VERSION=11040", "libcuda.so.1 runs CUDA up to 11.4, and wick was built with");
    says("CUDA %d[.]%d; update the driver", CUDA_VERSION / 1000, CUDA_VERSION / 10 % 100);
    succeeds("WICK_SIM_DRIVER_VERSION=%d " DENSE, CUDA_VERSION / 1000 * 1000);
}

static void a_broken_nvrtc_is_named(void **state) {
    (void)state;
    succeeds("echo broken > lib/libnvrtc.so.%d", CUDA_VERSION / 1000);
    the_gpu_is_refused("", "NVRTC cannot be loaded .*/lib/libnvrtc.so.*run cuda");
}

static void cards_are_chosen_by_number(void **state) {
    (void)state;
    succeeds("WICK_SIM_CARDS=2 " DENSE " --device gpu:1");
    says("using gpu:1");
    fails("WICK_SIM_CARDS=2 " DENSE " --device gpu:2");
    says("there is no gpu:2, as the driver sees 2 cards");
}

static void an_old_card_is_told_which_stack_it_needs(void **state) {
    (void)state;
    the_gpu_is_refused("WICK_SIM_CARD=1050 WICK_SIM_OLDEST_ARCH=75", "GTX 1050.* 6.1, which is too old.*run cuda 12");
    succeeds("WICK_SIM_CARD=1050 WICK_SIM_CUDNN_VERSION=99000 " CONVOLUTION);
    says_once(FALLBACK ".*libcudnn.so.9 is cuDNN 9.90.0.*GTX 1050.*needs cuDNN 9.10.2 or older");
}

static void an_old_card_uses_the_cudnn_that_supports_it(void **state) {
    (void)state;
    if (CUDNN_VERSION >= 91100) {
        print_message("this needs a build against cuDNN 9.10 or older, as `./run cuda 12` gives\n");
        skip();
    }
    succeeds("WICK_SIM_CARD=1050 " CONVOLUTION " \"$CASES\"/lstm_stacked");
    never_says(FALLBACK);
}

static void a_card_newer_than_nvrtc_gets_ptx(void **state) {
    (void)state;
    succeeds("WICK_SIM_NEWEST_ARCH=80 " CONVOLUTION);
    never_says(FALLBACK);
}

static void a_card_without_virtual_memory_trains(void **state) {
    (void)state;
    succeeds("WICK_SIM_NO_VMM=1 " CONVOLUTION);
    assert_int_equal(sim_counter("held_bytes"), 0);
    assert_int_equal(sim_counter("complaints"), 0);
}

static void a_card_without_room_for_a_context_says_who_has_it(void **state) {
    (void)state;
    the_gpu_is_refused("WICK_SIM_CARD=1050 WICK_SIM_TAKEN_MIB=2040", "is full: a CUDA context needs about");
    says("has 8 MiB free of 2 GiB [(]process %d holds 2 GiB[)]", WICK_SIM_OTHER_PID);
    the_gpu_is_refused("WICK_SIM_CARD=1050 WICK_SIM_TAKEN_MIB=2040 WICK_SIM_NO_NVML=1", "is full: a CUDA context");
}

/* ---- cuDNN's and cuBLASLt's files ---- */

static void a_sound_install_uses_both_libraries(void **state) {
    (void)state;
    succeeds("wick explain --device gpu --kernels vendor \"$CASES\"/conv_classifier/model.safetensors");
    says("cuDNN");
    says("cuBLASLt");
    never_says(FALLBACK);
}

static void libraries_are_loaded_only_on_need(void **state) {
    (void)state;
    succeeds("LD_DEBUG=files " DENSE " 2>&1 | grep 'calling init'");
    says("libcublasLt");
    never_says("libcudnn");
    succeeds("LD_DEBUG=files " CONVOLUTION " --kernels plain 2>&1 | grep 'calling init'");
    never_says("libcudnn|libcublas");
}

static void a_missing_sub_library_is_named(void **state) {
    (void)state;
    succeeds(COPY_CUDNN " && rm lib/libcudnn_ops.so.9 && " CONVOLUTION);
    says_once(FALLBACK ".*cannot load its sub-library libcudnn_ops.so.9.*; .*run cuda");
    succeeds(LSTM);
    says_once(FALLBACK ".*libcudnn_ops.so.9");
}

static void a_sub_library_on_the_path_is_not_used(void **state) {
    (void)state;
    succeeds("echo foreign > lib/libcudnn_cnn.so.9 && " CONVOLUTION);
    never_says(FALLBACK);
}

static void a_foreign_sub_library_that_cannot_be_avoided_is_named(void **state) {
    (void)state;
    succeeds("WICK_SIM_CUDNN_VERSION=99000 WICK_SIM_FOREIGN_PART=ops " CONVOLUTION);
    says_once(FALLBACK ".*libcudnn_graph.so.9 is 9.90.0, and .*libcudnn_ops.so.9 is 9.89.0");

    /* This one does not state its version, so only cuDNN notices. */
    succeeds("WICK_SIM_FOREIGN_PART=heuristic " CONVOLUTION);
    says(FALLBACK ".*CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH.*run cuda");
}

static void another_cudnn_is_named_with_a_better_copy(void **state) {
    (void)state;
    succeeds("mkdir better && touch better/libcudnn.so.%d.%d.%d", CUDNN_MAJOR, CUDNN_MINOR, CUDNN_PATCHLEVEL);
    succeeds(COPY_CUDNN " && LD_LIBRARY_PATH=$PWD/better:$LD_LIBRARY_PATH WICK_SIM_CUDNN_VERSION=90000 " CONVOLUTION);
    says_once(FALLBACK ".*/lib/libcudnn.so.9 is cuDNN 9.0.0, and wick was built against cuDNN %d[.]%d[.]%d; "
                       ".*/better/libcudnn.so.* first in LD_LIBRARY_PATH",
              CUDNN_MAJOR, CUDNN_MINOR, CUDNN_PATCHLEVEL);

    succeeds("WICK_SIM_CUDNN_CUDA_VERSION=11080 " CONVOLUTION);
    says_once(FALLBACK ".*for CUDA 11.8, and wick was built with CUDA %d", CUDA_VERSION / 1000);

    succeeds("rm lib/*_* && mv lib/libcudnn.so.9 lib/libcudnn.so.8.9.7 && ln -s libcudnn.so.8.9.7 lib/libcudnn.so.9");
    succeeds(CONVOLUTION);
    says_once(FALLBACK ".*/lib/libcudnn.so.9 is cuDNN 8.9.7, and wick was built against cuDNN 9");
}

static void a_broken_cublas_costs_one_line(void **state) {
    (void)state;
    succeeds("echo broken > lib/libcublasLt.so.%d && " CHECK "conv_classifier", CUDA_VERSION / 1000);
    says_once(FALLBACK "cuBLASLt cannot be loaded .*/lib/libcublasLt.so");
}

static void the_chosen_set_wins_over_the_library_path(void **state) {
    (void)state;
    succeeds("echo broken | tee lib/libcudnn.so.9 lib/libnvrtc.so.%d && ROOT=$SIM " CONVOLUTION, CUDA_VERSION / 1000);
    never_says(FALLBACK);
}

/* ---- Engines ---- */

static void an_op_without_a_working_engine_falls_back(void **state) {
    (void)state;
    succeeds("WICK_SIM_BROKEN=filter:build " CONVOLUTION);
    says(FALLBACK "layer .*no cuDNN engine works for the filter gradient: [1-9] did not build, 0 failed to run");
    never_says(FALLBACK ".*for the (transposed )?convolution");
    succeeds("WICK_SIM_BROKEN=filter:run " CONVOLUTION);
    says(FALLBACK ".*filter gradient: .* [1-9] failed to run");
    succeeds("WICK_SIM_BROKEN=filter:wrong " CONVOLUTION);
    says(FALLBACK ".*filter gradient: .* [1-9] gave wrong numbers");
    assert_int_equal(sim_counter("live_objects"), 0);
}

static void lstms_and_products_fall_back_too(void **state) {
    (void)state;
    succeeds("WICK_SIM_BROKEN=lstm:build " LSTM);
    says(FALLBACK "layer .*CUDNN_STATUS_NOT_SUPPORTED");
    succeeds("WICK_SIM_BROKEN=lstm:run " LSTM);
    says(FALLBACK "layer .*CUDNN_STATUS_EXECUTION_FAILED");
    succeeds("WICK_SIM_BROKEN=lstm:wrong " LSTM);
    says(FALLBACK "layer .*wrong numbers");
    succeeds("WICK_SIM_BROKEN=product:build " DENSE);
    says_once(FALLBACK "cublasLtMatmulAlgoGetHeuristic in ");
    succeeds("WICK_SIM_BROKEN=product:run " DENSE);
    says_once(FALLBACK "cublasLtMatmul in ");
}

/* Like the real one, the simulated cuDNN has engines that are wrong where the padding is uneven. */
static void a_wrong_engine_is_passed_over_once(void **state) {
    (void)state;
    succeeds(CHECK "denoise");
    says("passed over cuDNN engines for the filter gradient: 0 failed to run and 1 gave wrong numbers");
    never_says(FALLBACK);
    long launches = sim_counter("vendor_launches");
    succeeds(CHECK "denoise");
    never_says("passed over");
    assert_true(sim_counter("vendor_launches") < launches);
}

static void tuning_tries_more_engines(void **state) {
    (void)state;
    succeeds(CONVOLUTION);
    long launches = sim_counter("vendor_launches");
    succeeds("WICK_TUNE=1 " CONVOLUTION);
    assert_true(sim_counter("vendor_launches") > launches);
}

/* ---- The cache ---- */

static void a_damaged_cache_is_made_again(void **state) {
    static const char *const damage[] = {"truncate -s 0 $f", "truncate -s -1 $f", "echo more >> $f",
                                         "printf '\\252\\125' | dd of=$f bs=1 seek=9 conv=notrunc"};
    (void)state;
    succeeds(CONVOLUTION);
    long compiles = sim_counter("compiles");
    assert_true(compiles > 0);
    for (size_t i = 0; i < sizeof damage / sizeof *damage; i++) {
        succeeds("for f in cache/*; do %s; done && " CONVOLUTION, damage[i]);
        assert_int_equal(sim_counter("compiles"), compiles);
    }
    succeeds(CONVOLUTION);
    assert_int_equal(sim_counter("compiles"), 0);
}

/* Permissions do not bind root, so the second cache is one that nobody can make. */
static void a_cache_that_cannot_be_written_is_harmless(void **state) {
    (void)state;
    succeeds("mkdir cache && chmod 500 cache && " CONVOLUTION);
    succeeds("touch file && WICK_CACHE=$PWD/file/cache " CONVOLUTION);
    never_says(FALLBACK "|cannot write");
}

static void two_processes_share_a_cache(void **state) {
    (void)state;
    succeeds(CONVOLUTION " & " CONVOLUTION " && wait $!");
    succeeds(CONVOLUTION " && ls cache");
    never_says("[.]part");
    assert_int_equal(sim_counter("compiles"), 0);
}

/* ---- The doctor ---- */

static void the_doctor_passes_a_sound_machine(void **state) {
    (void)state;
    succeeds("WICK_SIM_CARDS=2 wick doctor --json");
    expect_lines(16, "\"ok\": ?true");
    says("\"check\": ?\"driver\".*\"path\": ?\"[^\"]*libcuda.so.1\", ?\"version\": ?\"%d[.]", CUDA_VERSION / 1000);
    expect_lines(5, "\"check\": ?\"(gpu:0|gpu:1|convolution|LSTM|product)\"");
}

static void the_doctor_gives_a_cause_and_a_remedy(void **state) {
    (void)state;
    fails(COPY_CUDNN " && rm lib/libcudnn_adv.so.9 && wick doctor --json");
    says("\"libcudnn_adv.so.9\", ?\"ok\": ?false.*\"cause\": ?\"[^\"]*No such file.*\"remedy\": ?\"[^\"]*run cuda");
    says("\"LSTM\", ?\"ok\": ?false");
    says("\"product\", ?\"ok\": ?true");
    fails("rm lib/* && WICK_SIM_BROKEN=product:wrong wick doctor");
    says("cause: +the GPU's gradients differ from the CPU's");
}

static void the_doctor_survives_a_library_that_aborts(void **state) {
    (void)state;
    fails("ulimit -c 0; cp '" ABORTING_LIBRARY "' lib/libcudnn.so.9 && wick doctor");
    expect_lines(3, "^FAIL +(cuDNN|convolution|LSTM)$");
    says("cause: +a library ended the process [(]Aborted[)]");
    says("^ok +product");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STAGED(hidden_cards_leave_the_driver_unloaded),
        STAGED(a_driver_that_cannot_serve_is_named),
        STAGED(a_broken_nvrtc_is_named),
        STAGED(cards_are_chosen_by_number),
        STAGED(an_old_card_is_told_which_stack_it_needs),
        STAGED(an_old_card_uses_the_cudnn_that_supports_it),
        STAGED(a_card_newer_than_nvrtc_gets_ptx),
        STAGED(a_card_without_virtual_memory_trains),
        STAGED(a_card_without_room_for_a_context_says_who_has_it),
        STAGED(a_sound_install_uses_both_libraries),
        STAGED(libraries_are_loaded_only_on_need),
        STAGED(a_missing_sub_library_is_named),
        STAGED(a_sub_library_on_the_path_is_not_used),
        STAGED(a_foreign_sub_library_that_cannot_be_avoided_is_named),
        STAGED(another_cudnn_is_named_with_a_better_copy),
        STAGED(a_broken_cublas_costs_one_line),
        STAGED(the_chosen_set_wins_over_the_library_path),
        STAGED(an_op_without_a_working_engine_falls_back),
        STAGED(lstms_and_products_fall_back_too),
        STAGED(a_wrong_engine_is_passed_over_once),
        STAGED(tuning_tries_more_engines),
        STAGED(a_damaged_cache_is_made_again),
        STAGED(a_cache_that_cannot_be_written_is_harmless),
        STAGED(two_processes_share_a_cache),
        STAGED(the_doctor_passes_a_sound_machine),
        STAGED(the_doctor_gives_a_cause_and_a_remedy),
        STAGED(the_doctor_survives_a_library_that_aborts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
