wick_test(tangles_cpu SOURCES tangles_test.c ENVIRONMENT WICK_DEVICE=cpu)
