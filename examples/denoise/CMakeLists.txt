add_executable(wick-denoise main.c images.c options.c picture.c)
target_link_libraries(wick-denoise PRIVATE wick_common PkgConfig::STB)
