add_executable(wick-denoise main.c apply.c form.c idx.c images.c noise.c options.c patches.c photos.c picture.c tiles.c)
target_link_libraries(wick-denoise PRIVATE wick_common PkgConfig::STB)
