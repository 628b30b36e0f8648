# wick's kernels and graphs. On the simulated card, these tests also leave the source of each kernel in a folder, for
# the real NVRTC. That takes a cold cache; the simulated compiler has a cache of its own, which stays warm.
set(kept ${PROJECT_BINARY_DIR}/tests/kernels)
add_test(NAME kernels_forget COMMAND ${CMAKE_COMMAND} -E rm -rf ${kept}/cache ${kept}/sources)
set_tests_properties(kernels_forget PROPERTIES FIXTURES_SETUP kernels_cold)

function(kernel_test name card)
    wick_test(${name} ${ARGN} ENVIRONMENT
        WICK_SIM_CARD=${card} WICK_SIM_SOURCES=${kept}/sources WICK_CACHE=${kept}/cache WICK_KERNELS=auto)
    set_tests_properties(${name} PROPERTIES FIXTURES_REQUIRED kernels_cold FIXTURES_SETUP kernels_sources)
endfunction()

# The second card's tests wait for the first's, and so find most of their kernels compiled.
foreach(kernels auto vendor plain)
    set(check $<TARGET_FILE:wick_command> check --device gpu --kernels ${kernels} ${WICK_CASES})
    kernel_test(conformance_gpu_${kernels} h100 CARD COMMAND ${check})
    kernel_test(conformance_gtx1050_${kernels} gtx1050 SIMULATED COMMAND ${check})
    set_tests_properties(conformance_gtx1050_${kernels} PROPERTIES DEPENDS conformance_gpu_${kernels})
endforeach()

kernel_test(kernels_shapes h100 CARD SOURCES gpu/kernels_shapes.c gpu/kernels_sketch.c)
kernel_test(kernels_shapes_gtx1050 gtx1050 SIMULATED COMMAND $<TARGET_FILE:kernels_shapes>)
set_tests_properties(kernels_shapes_gtx1050 PROPERTIES DEPENDS kernels_shapes)
kernel_test(kernels_steps h100 CARD SOURCES gpu/kernels_steps.c gpu/kernels_sketch.c)

kernel_test(layers_card h100 CARD COMMAND ${CMAKE_COMMAND} -E env WICK_DEVICE=gpu $<TARGET_FILE:layers_cpu>)
kernel_test(extending_card h100 CARD COMMAND ${CMAKE_COMMAND} -E env WICK_DEVICE=gpu $<TARGET_FILE:extending_cpu>)

find_library(real_nvrtc NAMES nvrtc libnvrtc.so.13 libnvrtc.so.12
    PATHS ${WICK_CUDA_INCLUDE}/.. PATH_SUFFIXES lib64 lib lib/${CMAKE_LIBRARY_ARCHITECTURE} NO_DEFAULT_PATH NO_CACHE)
if(NOT real_nvrtc)
    wick_test(kernels_nvrtc COMMAND sh -c "echo 'skipped: there is no NVRTC beside ${WICK_CUDA_INCLUDE}' && exit 77")
    return()
endif()

wick_test_program(kernels_nvrtc gpu/kernels_nvrtc.c)
target_link_libraries(kernels_nvrtc PRIVATE ${real_nvrtc})
get_filename_component(real_libraries ${real_nvrtc} DIRECTORY)
file(MAKE_DIRECTORY ${kept}/passed)
foreach(share 0 1)
    wick_test(kernels_nvrtc_${share} COMMAND $<TARGET_FILE:kernels_nvrtc> ${kept}/sources ${kept}/passed ${share} 2
        ENVIRONMENT LD_LIBRARY_PATH=${real_libraries} ASAN_OPTIONS=detect_leaks=0)
    set_tests_properties(kernels_nvrtc_${share} PROPERTIES FIXTURES_REQUIRED kernels_sources)
endforeach()
