# wick-compress, run through a shell as users run it.
add_executable(test_program_compress programs/test_compress.c)
set_target_properties(test_program_compress PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/programs)
target_link_libraries(test_program_compress PRIVATE program_harness)
target_include_directories(test_program_compress PRIVATE ${PROJECT_SOURCE_DIR}/examples)
add_dependencies(test_program_compress wick-compress)

wick_test(program_compress COMMAND $<TARGET_FILE:test_program_compress> cpu)
if(WICK_HAS_CARD)
    wick_test(program_compress_card CARD COMMAND $<TARGET_FILE:test_program_compress> gpu)
endif()
