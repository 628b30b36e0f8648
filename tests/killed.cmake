wick_test(killed SOURCES killed_test.c)
