pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)

# What the `wick` command and the examples share.
file(GLOB common_sources CONFIGURE_DEPENDS common/*.c)
add_library(wick_common STATIC ${common_sources})
target_include_directories(wick_common PUBLIC .)
target_link_libraries(wick_common PUBLIC wick PkgConfig::JANSSON m)

file(GLOB command_sources CONFIGURE_DEPENDS *.c)
add_executable(wick_command ${command_sources})
set_target_properties(wick_command PROPERTIES OUTPUT_NAME wick)
target_link_libraries(wick_command PRIVATE wick_common)
