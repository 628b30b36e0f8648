wick_test(kernels_cpu SOURCES kernels_test.c)
wick_test(kernels_cpu_baseline COMMAND kernels_cpu ENVIRONMENT WICK_CPU_VECTORS=baseline)
wick_test(pace SOURCES pace_test.c)
wick_test(scalar SOURCES scalar_test.c)
