wick_test(images SOURCES images_test.c failing_host.c)
wick_test(npy SOURCES npy_test.c)

add_executable(test_program_photos programs/test_photos.c)
set_target_properties(test_program_photos PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/programs)
target_link_libraries(test_program_photos PRIVATE program_harness)
add_dependencies(test_program_photos wick-denoise)
add_test(NAME program_photos COMMAND test_program_photos)

# A sanitizer would make these slow, and add its own memory to what they measure.
if(NOT WICK_SANITIZE)
    foreach(name wallpapers many_photos)
        add_test(NAME program_${name} COMMAND test_program_real_data *${name}*)
        set_tests_properties(program_${name} PROPERTIES SKIP_REGULAR_EXPRESSION "SKIPPED" PROCESSORS 2)
    endforeach()
endif()
