# The tests of loading the CUDA stack, of sharing a card, and of cuDNN's and cuBLASLt's plans.

# A fetched set has no stub of the driver, but the machine's toolkit may.
get_filename_component(toolkit ${WICK_CUDA_INCLUDE} DIRECTORY)
find_file(cudnn_file libcudnn.so.9 HINTS ${toolkit} PATH_SUFFIXES lib64 lib lib/${CMAKE_LIBRARY_ARCHITECTURE} NO_CACHE)
find_file(stub_driver stubs/libcuda.so HINTS ${toolkit} ENV CUDA_HOME /usr/local/cuda /usr
          PATH_SUFFIXES lib64 lib lib/${CMAKE_LIBRARY_ARCHITECTURE} NO_CACHE)
get_filename_component(toolkit_libraries ${cudnn_file} DIRECTORY)

add_library(platform_abort MODULE gpu/platform_abort.c)
add_library(platform_stage STATIC gpu/platform_stage.c)
target_link_libraries(platform_stage PUBLIC wick_support)
target_compile_definitions(platform_stage PUBLIC
    SIM_FOLDER="${WICK_SIM_DIR}" TOOLKIT_LIBRARIES="${toolkit_libraries}" STUB_DRIVER="${stub_driver}"
    WICK_COMMAND="$<TARGET_FILE:wick_command>" ABORTING_LIBRARY="$<TARGET_FILE:platform_abort>")
add_dependencies(platform_stage platform_abort wick_command sim)

wick_test(platform_install SOURCES gpu/platform_install.c SIMULATED)
wick_test(platform_process SOURCES gpu/platform_process.c SIMULATED)
wick_test(platform_vendor SOURCES gpu/platform_vendor.c SIMULATED)
wick_test(platform_toolkit SOURCES gpu/platform_toolkit.c LABELS gpu)
# The real libraries leak when there is no card. The simulated one counts what wick leaves.
wick_test(platform_planning SOURCES gpu/platform_planning.c ENVIRONMENT ASAN_OPTIONS=detect_leaks=0)
foreach(test install process vendor toolkit planning)
    target_link_libraries(platform_${test} PRIVATE platform_stage)
endforeach()
