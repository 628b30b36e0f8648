find_path(CSV_INCLUDE csv.h REQUIRED)
find_library(CSV_LIBRARY csv REQUIRED)
find_path(UNISTRING_INCLUDE unicase.h REQUIRED)
find_library(UNISTRING_LIBRARY unistring REQUIRED)

add_executable(wick-lstm main.c lexicon.c options.c route.c table.c text.c text_file.c tickets.c)
target_include_directories(wick-lstm SYSTEM PRIVATE ${CSV_INCLUDE} ${UNISTRING_INCLUDE})
target_link_libraries(wick-lstm PRIVATE wick_common ${CSV_LIBRARY} ${UNISTRING_LIBRARY})
