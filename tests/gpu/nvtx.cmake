add_library(nvtx_listener MODULE gpu/nvtx_listener.c)
target_include_directories(nvtx_listener SYSTEM PRIVATE ${WICK_CUDA_INCLUDES})
wick_test(nvtx_names CARD ENVIRONMENT NVTX_INJECTION64_PATH=$<TARGET_FILE:nvtx_listener>
    COMMAND $<TARGET_FILE:wick_command> check --device gpu ${CMAKE_CURRENT_SOURCE_DIR}/conformance/wide/batch_norm_dense)
set_tests_properties(nvtx_names PROPERTIES PASS_REGULAR_EXPRESSION "range [a-z0-9_]+ statistics_backward ends.*1 of 1 cases pass")
