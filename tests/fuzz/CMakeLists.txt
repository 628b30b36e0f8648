wick_test(mutation SOURCES mutation_test.c targets.c)

if(WICK_FUZZ)
    foreach(target load safetensors idx npy)
        wick_test_program(fuzz_${target} fuzzer.c targets.c)
        target_compile_definitions(fuzz_${target} PRIVATE FUZZ_TARGET=fuzz_${target})
        target_link_options(fuzz_${target} PRIVATE -fsanitize=fuzzer)
    endforeach()
endif()
