# `wick plot`, wick-classify, and the exchange with Keras.
foreach(name plot classify)
    add_executable(test_program_${name} programs/test_${name}.c)
    set_target_properties(test_program_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/programs)
    target_link_libraries(test_program_${name} PRIVATE program_harness)
    add_dependencies(test_program_${name} wick_command wick-classify)
    add_test(NAME program_${name} COMMAND test_program_${name})
endforeach()
