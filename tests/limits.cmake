wick_test(limits SOURCES limits_test.c)
wick_test(allocations SOURCES allocations_test.c failing_host.c)
