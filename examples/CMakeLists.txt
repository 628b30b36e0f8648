pkg_check_modules(STB REQUIRED IMPORTED_TARGET stb)
find_path(CSV_INCLUDE csv.h REQUIRED)
find_library(CSV_LIBRARY csv REQUIRED)

add_executable(wick-denoise denoise/main.c denoise/images.c denoise/options.c denoise/picture.c)
target_link_libraries(wick-denoise PRIVATE wick_common PkgConfig::STB)

add_executable(wick-lstm lstm/main.c lstm/lexicon.c lstm/options.c lstm/route.c lstm/table.c lstm/text.c lstm/tickets.c)
target_include_directories(wick-lstm SYSTEM PRIVATE ${CSV_INCLUDE})
target_link_libraries(wick-lstm PRIVATE wick_common ${CSV_LIBRARY})
