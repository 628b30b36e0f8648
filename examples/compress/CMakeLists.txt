add_executable(wick-compress main.c coding.c options.c photos.c report.c
               ../denoise/image.c ../denoise/noise.c ../denoise/patches.c)
target_link_libraries(wick-compress PRIVATE wick_common)
