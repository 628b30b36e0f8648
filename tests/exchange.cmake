# `wick plot`, wick-classify, and the exchange with Keras.
foreach(name plot classify)
    add_executable(test_program_${name} programs/test_${name}.c)
    set_target_properties(test_program_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/programs)
    target_link_libraries(test_program_${name} PRIVATE program_harness)
    add_dependencies(test_program_${name} wick_command wick-classify)
    add_test(NAME program_${name} COMMAND test_program_${name})
endforeach()

# Whole networks would take many minutes under a sanitizer.
set(WICK_KERAS_PYTHON python3 CACHE STRING "A Python with keras, jax, safetensors and pytest, to test the exchange")
if(NOT WICK_SANITIZE)
    wick_test(keras_exchange COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/keras/run.sh ${WICK_KERAS_PYTHON}
        ENVIRONMENT WICK_PROGRAMS=${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
endif()
