# The simulated card: stand-ins for NVIDIA's libraries, in <build>/sim. See docs/simulated-card.md.
set(WICK_SIM_DIR ${CMAKE_BINARY_DIR}/sim CACHE INTERNAL "The folder to put on LD_LIBRARY_PATH for the simulated card")
find_program(WICK_SIM_COMPILER NAMES g++ c++ clang++ REQUIRED DOC "Compiles kernels for the simulated card")

file(STRINGS ${WICK_CUDA_INCLUDE}/cuda.h version REGEX "^#define CUDA_VERSION ")
string(REGEX MATCH "[0-9]+" version "${version}")
math(EXPR cuda_major "${version} / 1000")

# Compiled kernels are cached, and depend on these files too.
set(tools_hash "")
foreach(file abi.h prelude.cuh translate.c)
    file(MD5 ${CMAKE_CURRENT_SOURCE_DIR}/${file} hash)
    string(APPEND tools_hash ${hash})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
endforeach()

add_custom_target(sim)

# Like the real libraries, the stand-ins are optimised and have no sanitizer, whatever the build.
function(add_stand_in name soversion)
    add_library(sim_${name} SHARED ${ARGN})
    set_target_properties(sim_${name} PROPERTIES
        OUTPUT_NAME ${name} SOVERSION ${soversion} LIBRARY_OUTPUT_DIRECTORY ${WICK_SIM_DIR}
        C_VISIBILITY_PRESET default C_STANDARD 11 C_EXTENSIONS ON BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)
    target_include_directories(sim_${name} SYSTEM PRIVATE ${WICK_CUDA_INCLUDE})
    target_compile_definitions(sim_${name} PRIVATE _GNU_SOURCE)
    target_compile_options(sim_${name} PRIVATE -O2 -fno-sanitize=all -fcf-protection=none -fno-semantic-interposition)
    target_link_options(sim_${name} PRIVATE -fno-sanitize=all LINKER:-Bsymbolic)
    target_link_libraries(sim_${name} PRIVATE m ${CMAKE_DL_LIBS})
    if(NOT name STREQUAL "cuda")
        target_link_libraries(sim_${name} PRIVATE sim_cuda)
    endif()
    add_dependencies(sim sim_${name})
endfunction()

add_stand_in(cuda 1 sim.c context.c memory.c copy.c stream.c graph.c fault.c threads.c module.c)
target_compile_definitions(sim_cuda PRIVATE SIM_CACHE="${WICK_SIM_DIR}/cache")
# The counters outlive dlclose.
target_link_options(sim_cuda PRIVATE LINKER:-z,nodelete)

add_stand_in(nvrtc ${cuda_major} nvrtc.c translate.c)
target_compile_definitions(sim_nvrtc PRIVATE
    SIM_COMPILER="${WICK_SIM_COMPILER}" SIM_SOURCE="${CMAKE_CURRENT_SOURCE_DIR}" SIM_TOOLS_HASH="${tools_hash}")
