# The exchange with Keras. Whole networks would take many minutes under a sanitizer.
set(WICK_KERAS_PYTHON python3 CACHE STRING "A Python with keras, jax, safetensors and pytest, to test the exchange")
if(NOT WICK_SANITIZE)
    wick_test(keras_exchange COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/keras/run.sh ${WICK_KERAS_PYTHON}
        ENVIRONMENT WICK_PROGRAMS=${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
endif()
