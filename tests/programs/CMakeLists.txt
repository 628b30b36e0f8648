# The programs, run through a shell as users run them.
add_library(program_harness STATIC harness.c)
target_link_libraries(program_harness PUBLIC wick_common PkgConfig::CMOCKA)
target_compile_definitions(program_harness PRIVATE PROGRAMS="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
target_compile_definitions(program_harness PUBLIC SOURCE="${PROJECT_SOURCE_DIR}")

set(plain_tests command inspect plot denoise photos lstm csv classify)
foreach(name ${plain_tests} compress real_data)
    set(program test_program_${name})
    add_executable(${program} test_${name}.c)
    set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
    target_include_directories(${program} PRIVATE ${PROJECT_SOURCE_DIR}/examples)
    target_compile_definitions(${program} PRIVATE $<$<BOOL:${WICK_HAS_CARD}>:HAS_GPU_BACK_END>)
    target_link_libraries(${program} PRIVATE program_harness)
    add_dependencies(${program} wick_installable)
endforeach()

foreach(name ${plain_tests})
    add_test(NAME program_${name} COMMAND test_program_${name})
endforeach()

wick_test(program_compress COMMAND $<TARGET_FILE:test_program_compress> cpu)
if(WICK_HAS_CARD)
    wick_test(program_compress_card CARD COMMAND $<TARGET_FILE:test_program_compress> gpu)
endif()

# Whole trainings would take many minutes under a sanitizer, which would also add to the memory that they measure.
if(NOT WICK_SANITIZE)
    foreach(name fashion_mnist packages wallpapers many_photos)
        add_test(NAME program_${name} COMMAND test_program_real_data *${name}*)
        set_tests_properties(program_${name} PROPERTIES SKIP_REGULAR_EXPRESSION "SKIPPED" PROCESSORS 2)
    endforeach()
endif()

# For `./run gpu-check`.
add_executable(fill-card fill_card.c)
target_link_libraries(fill-card PRIVATE wick_common ${CMAKE_DL_LIBS})
