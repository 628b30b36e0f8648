wick_test(layers_cpu SOURCES layers_test.c ENVIRONMENT WICK_DEVICE=cpu)
wick_test(extending_cpu SOURCES extending_test.c ENVIRONMENT WICK_DEVICE=cpu)
