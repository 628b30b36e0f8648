find_package(OpenMP REQUIRED COMPONENTS C)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_package(BLAS REQUIRED)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)

# The library with every symbol in reach, for the tests of its parts. Programs link `wick`, which exports only wick.h.
file(GLOB sources CONFIGURE_DEPENDS base/*.c memory/*.c program/*.c layers/*.c model/*.c device/*.c io/*.c cpu/*.c)
add_library(wick_parts STATIC ${sources})
set_target_properties(wick_parts PROPERTIES C_VISIBILITY_PRESET hidden POSITION_INDEPENDENT_CODE ON)
target_include_directories(wick_parts PUBLIC ${PROJECT_SOURCE_DIR}/include .)
target_link_libraries(wick_parts PUBLIC OpenMP::OpenMP_C Threads::Threads ZLIB::ZLIB BLAS::BLAS PkgConfig::JANSSON m)
# Neither flag changes a result. Without them, loops that hold a square root or a choice are not vectorised.
target_compile_options(wick_parts PRIVATE -fno-math-errno -fno-trapping-math)

include(cuda/cuda.cmake)

add_library(wick SHARED version.c)
target_include_directories(wick PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(wick PRIVATE -Wl,--whole-archive wick_parts -Wl,--no-whole-archive)
set_target_properties(wick PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
