pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
file(GLOB WICK_CASES LIST_DIRECTORIES true CONFIGURE_DEPENDS conformance/*/*)

add_library(wick_support STATIC support.c random_model.c small_models.c)
target_include_directories(wick_support PUBLIC .)
target_compile_definitions(wick_support PUBLIC WICK_SOURCE="${PROJECT_SOURCE_DIR}")
target_link_libraries(wick_support PUBLIC wick_parts PkgConfig::CMOCKA)

# A test program, which can reach the library's parts as well as wick.h.
function(wick_test_program name)
    add_executable(${name} ${ARGN} ${PROJECT_SOURCE_DIR}/lib/version.c)
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
    target_link_libraries(${name} PRIVATE wick_support)
endfunction()

# wick_test(NAME [SOURCES file...] [COMMAND word...] [LABELS label...] [ENVIRONMENT variable=value...] [CARD | SIMULATED])
#
# With SOURCES it builds the program NAME, which is also the default COMMAND. A CARD test runs on the simulated card, or
# with WICK_TEST_REAL_GPU=1 on a real one; it gets the label "gpu". A SIMULATED test always runs on the simulated card.
function(wick_test name)
    cmake_parse_arguments(test "CARD;SIMULATED" "" "SOURCES;COMMAND;LABELS;ENVIRONMENT" ${ARGN})
    if(test_SOURCES)
        wick_test_program(${name} ${test_SOURCES})
    endif()
    if(NOT test_COMMAND)
        set(test_COMMAND $<TARGET_FILE:${name}>)
    endif()
    if(test_CARD)
        list(APPEND test_LABELS gpu)
    endif()
    if(test_SIMULATED)
        list(APPEND test_ENVIRONMENT WICK_TEST_REAL_GPU=)
    endif()
    if(test_CARD OR test_SIMULATED)
        list(PREPEND test_COMMAND ${PROJECT_SOURCE_DIR}/tests/on-card.sh ${WICK_SIM_DIR})
    endif()
    add_test(NAME ${name} COMMAND ${test_COMMAND})
    set_tests_properties(${name} PROPERTIES LABELS "${test_LABELS}" SKIP_RETURN_CODE 77
        ENVIRONMENT "WICK_CACHE=${PROJECT_BINARY_DIR}/tests/cache;${test_ENVIRONMENT}")
endfunction()

foreach(kernels auto vendor plain)
    wick_test(conformance_cpu_${kernels} COMMAND $<TARGET_FILE:wick_command> check --device cpu --kernels ${kernels} ${WICK_CASES})
endforeach()

wick_test(random_cpu SOURCES random_test.c ENVIRONMENT WICK_DEVICE=cpu)
wick_test(random_cpu_baseline COMMAND random_cpu auto_* ENVIRONMENT WICK_DEVICE=cpu WICK_CPU_VECTORS=baseline)

wick_test(building SOURCES building_test.c)
wick_test(weights SOURCES weights_test.c)
wick_test(settings SOURCES settings_test.c)
wick_test(data_cpu SOURCES data_test.c ENVIRONMENT WICK_DEVICE=cpu)
wick_test(training_cpu SOURCES training_test.c ENVIRONMENT WICK_DEVICE=cpu)
wick_test(saving SOURCES saving_test.c)
wick_test(reading SOURCES reading_test.c)

add_subdirectory(fuzz)
add_subdirectory(programs)

if(WICK_CUDA AND WICK_CUDA_INCLUDE)
    add_subdirectory(sim)
    wick_test(random_card CARD COMMAND $<TARGET_FILE:random_cpu> ENVIRONMENT WICK_DEVICE=gpu)
    wick_test(data_card CARD COMMAND $<TARGET_FILE:data_cpu> ENVIRONMENT WICK_DEVICE=gpu)
    wick_test(training_card CARD COMMAND $<TARGET_FILE:training_cpu> ENVIRONMENT WICK_DEVICE=gpu)
    file(GLOB gpu_tests CONFIGURE_DEPENDS gpu/*.cmake)
    foreach(file ${gpu_tests})
        include(${file})
    endforeach()
endif()
