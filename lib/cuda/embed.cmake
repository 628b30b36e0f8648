# Run with -P from lib/: writes OUTPUT, a C file that holds the text of each of FILES, for NVRTC to include.
set(arrays "")
set(names "")
set(texts "")
foreach(file IN LISTS FILES)
    string(MAKE_C_IDENTIFIER ${file} array)
    file(READ ${file} hex HEX)
    string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
    string(APPEND arrays "static const unsigned char ${array}[] = {${bytes} 0};\n")
    string(APPEND names "\"${file}\", ")
    string(APPEND texts "(const char *)${array}, ")
endforeach()
list(LENGTH FILES count)
file(WRITE ${OUTPUT} "/* Written by embed.cmake. */
${arrays}
const char *const embedded_names[] = {${names}};
const char *const embedded_texts[] = {${texts}};
const int embedded_count = ${count};
")
