wick_test(images SOURCES images_test.c failing_host.c)
wick_test(npy SOURCES npy_test.c)
