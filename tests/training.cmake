foreach(topic batches course stepping predictor)
    set(host "")
    if(topic STREQUAL predictor)
        set(host failing_host.c)
    endif()
    wick_test(${topic}_cpu SOURCES ${topic}_test.c ${host} ENVIRONMENT WICK_DEVICE=cpu)
    if(WICK_HAS_CARD)
        wick_test(${topic}_card CARD COMMAND $<TARGET_FILE:${topic}_cpu> ENVIRONMENT WICK_DEVICE=gpu)
    endif()
endforeach()

# Tests write a wick_data as {{x}, {y}}, and mean the rest to be zero.
target_compile_options(wick_support PUBLIC -Wno-missing-field-initializers)
