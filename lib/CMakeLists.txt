find_package(OpenMP REQUIRED COMPONENTS C)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_package(BLAS REQUIRED)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(STB REQUIRED IMPORTED_TARGET GLOBAL stb)
pkg_check_modules(EXIF REQUIRED IMPORTED_TARGET libexif)

# The library with every symbol in reach, for the tests of its parts. Programs link `wick`, which exports only wick.h.
file(GLOB sources CONFIGURE_DEPENDS base/*.c memory/*.c program/*.c layers/*.c model/*.c device/*.c io/*.c cpu/*.c)
add_library(wick_parts STATIC ${sources})
set_target_properties(wick_parts PROPERTIES C_VISIBILITY_PRESET hidden POSITION_INDEPENDENT_CODE ON)
target_include_directories(wick_parts PUBLIC ${PROJECT_SOURCE_DIR}/include .)
target_link_libraries(wick_parts PUBLIC OpenMP::OpenMP_C Threads::Threads ZLIB::ZLIB BLAS::BLAS PkgConfig::JANSSON
    PkgConfig::STB PkgConfig::EXIF m)
# Neither changes a result. Without them, a loop with a square root or a choice is not vectorised.
set(vectorising -fno-math-errno -fno-trapping-math)
target_compile_options(wick_parts PRIVATE ${vectorising})

# The CPU's kernels are built for each instruction set, and one is chosen when the device opens.
function(wick_vectors name)
    add_library(wick_${name} OBJECT cpu/vector/kernels.c)
    set_target_properties(wick_${name} PROPERTIES C_VISIBILITY_PRESET hidden POSITION_INDEPENDENT_CODE ON)
    target_include_directories(wick_${name} PRIVATE ${PROJECT_SOURCE_DIR}/include .)
    target_compile_definitions(wick_${name} PRIVATE VECTORS=${name})
    target_compile_options(wick_${name} PRIVATE -fopenmp-simd -ffp-contract=fast ${vectorising} ${ARGN})
    if(WICK_SANITIZE)
        target_compile_options(wick_${name} PRIVATE -O1)
    endif()
    target_sources(wick_parts PRIVATE $<TARGET_OBJECTS:wick_${name}>)
endfunction()

wick_vectors(baseline)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    wick_vectors(avx2 -mavx2 -mfma)
    wick_vectors(avx512 -mavx512f -mavx512vl -mfma -mprefer-vector-width=512)
endif()

include(cuda/cuda.cmake)

add_library(wick SHARED version.c)
target_include_directories(wick PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(wick PRIVATE -Wl,--whole-archive wick_parts -Wl,--no-whole-archive)
set_target_properties(wick PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
