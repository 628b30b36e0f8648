add_executable(wick-compress main.c coding.c options.c photos.c report.c)
target_link_libraries(wick-compress PRIVATE wick_common)
