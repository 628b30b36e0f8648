find_package(OpenMP REQUIRED COMPONENTS C)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_package(BLAS REQUIRED)
find_path(WICK_CBLAS_INCLUDE cblas.h PATH_SUFFIXES openblas REQUIRED)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(STB REQUIRED IMPORTED_TARGET GLOBAL stb)
pkg_check_modules(EXIF REQUIRED IMPORTED_TARGET libexif)

# cmake/libraries.cmake hides names in machine code, which link-time optimisation would not have made yet.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)
add_compile_options(-fno-lto)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# The library with every symbol in reach, for the tests of its parts. Programs link `wick`, which exports only wick.h.
file(GLOB sources CONFIGURE_DEPENDS base/*.c memory/*.c program/*.c layers/*.c model/*.c model/file/*.c device/*.c io/*.c cpu/*.c
    ranks/*.c)
add_library(wick_parts STATIC ${sources})
target_include_directories(wick_parts PUBLIC ${PROJECT_SOURCE_DIR}/include .)
target_include_directories(wick_parts SYSTEM PRIVATE ${WICK_CBLAS_INCLUDE})
# In the order that a static link needs, since wick.pc repeats it.
target_link_libraries(wick_parts PUBLIC BLAS::BLAS PkgConfig::JANSSON PkgConfig::STB PkgConfig::EXIF ZLIB::ZLIB
    OpenMP::OpenMP_C Threads::Threads ${CMAKE_DL_LIBS} m)
# Neither changes a result. Without them, a loop with a square root or a choice is not vectorised.
set(vectorising -fno-math-errno -fno-trapping-math)
target_compile_options(wick_parts PRIVATE ${vectorising})

# The CPU's kernels are built for each instruction set, and one is chosen when the device opens.
function(wick_vectors name)
    add_library(wick_${name} OBJECT cpu/vector/kernels.c)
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
include(${PROJECT_SOURCE_DIR}/cmake/libraries.cmake)
