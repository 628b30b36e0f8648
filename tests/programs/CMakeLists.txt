# The programs, run through a shell as users run them.
add_library(program_harness STATIC harness.c)
target_link_libraries(program_harness PUBLIC wick_common PkgConfig::CMOCKA)
target_compile_definitions(program_harness PRIVATE PROGRAMS="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
target_compile_definitions(program_harness PUBLIC SOURCE="${PROJECT_SOURCE_DIR}")

foreach(name command denoise lstm csv real_data)
    add_executable(test_program_${name} test_${name}.c)
    set_target_properties(test_program_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
    target_link_libraries(test_program_${name} PRIVATE program_harness)
    add_dependencies(test_program_${name} wick_command wick-denoise wick-lstm)
endforeach()

foreach(name command denoise lstm csv)
    add_test(NAME program_${name} COMMAND test_program_${name})
endforeach()

# Whole trainings would take many minutes under a sanitizer.
if(NOT WICK_SANITIZE)
    foreach(name fashion_mnist packages)
        add_test(NAME program_${name} COMMAND test_program_real_data *${name}*)
        set_tests_properties(program_${name} PROPERTIES SKIP_REGULAR_EXPRESSION "SKIPPED" PROCESSORS 2)
    endforeach()
endif()

# For `./run gpu-check`.
add_executable(fill-card fill_card.c)
target_link_libraries(fill-card PRIVATE wick_common ${CMAKE_DL_LIBS})
