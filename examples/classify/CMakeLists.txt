add_executable(wick-classify main.c classifier.c)
target_link_libraries(wick-classify PRIVATE wick_common)
